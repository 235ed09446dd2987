//! The `snapshot` command, against known paths and against OpenCSD's own reader.

use std::fs;
use std::path::Path;
use std::process::Command;

use opencsd::snapshot;
use test_support::etmv4::Packets;
use test_support::opcodes::{t32, thumb};
use test_support::{Folder, Isa, Program, Range, Rng, Scene, Sink, Thread, Unit, corpus};

use crate::rig::{elements, ranges, run_in};
use crate::run::{Run, dump_of, two_processes};

const INPUT: &str = "perf.data --symfs symfs";

/// The elements that `trc_pkt_lister` prints for ranges, each with its offset and ID.
fn lister_ranges(directory: &Path) -> Vec<String> {
    let mut lister = Command::new("trc_pkt_lister");
    let run =
        Run::of(lister.args(["-ss_dir", ".", "-decode_only", "-logstdout"]).current_dir(directory));
    run.stdout.lines().filter(|line| line.contains("INSTR_RANGE")).map(plain).collect()
}

/// Older versions mark fewer instructions as conditional.
fn plain(line: &str) -> String {
    line.replace(" <cond>", "")
}

/// Writes a fragment of a recording, and checks that the lister finds the ranges that we do there.
#[track_caller]
fn check_with_lister(recording: &Path, symfs: &Path, fragment: usize) {
    let folder = Folder::new();
    let directory = folder.path().join("out");
    let mut export = dump_of(&format!("snapshot --fragment {fragment}"), recording, symfs);
    assert_eq!(Run::of(export.arg("-o").arg(&directory)).status, 0);

    let listing = Run::of(&mut dump_of("elements", recording, symfs)).stdout;
    let own = listing.split("# fragment ").nth(fragment).unwrap().lines();
    let expected: Vec<_> = own.filter(|line| line.contains("INSTR_RANGE")).map(plain).collect();
    let found = lister_ranges(&directory);
    assert!(
        found.len() > 50 && found == expected,
        "{recording:?}: {:?}",
        (found.first(), expected.first())
    );
}

fn scene(unit: Unit, isa: Isa, sink: Sink) -> Scene {
    let mut rng = Rng::new(6);
    let threads = [100, 200].map(|pid| {
        let program = Program::random(&mut rng, isa, u64::from(pid) << 16, 100);
        Thread::new(pid, &format!("app{pid}"), &program, program.walk(&mut rng, 1000))
    });
    Scene { cpus: 2, unit: unit.timestamps().context_id(), sink, ..Scene::new(threads) }
}

#[test]
#[cfg_attr(not(tools), ignore = "needs OPENCSD_TEST_TOOLS")]
fn the_lister_decodes_every_kind_of_recording_alike() {
    let scenes = [
        scene(Unit::etmv4(), Isa::A64, Sink::Formatted),
        scene(Unit::etmv4().minor_version(4).return_stack(), Isa::A64, Sink::Shared),
        scene(Unit::ete(), Isa::A64, Sink::Raw),
        scene(Unit::etmv3(), Isa::T32, Sink::Formatted),
        scene(Unit::ptm(), Isa::A32, Sink::Formatted),
    ];
    for scene in scenes {
        let folder = scene.save();
        for fragment in [0, 1] {
            check_with_lister(&folder.perf_data(), &folder.symfs(), fragment);
        }
    }
}

#[test]
#[cfg_attr(not(all(corpus, tools)), ignore = "needs OPENCSD_CORPUS and OPENCSD_TEST_TOOLS")]
fn the_lister_decodes_real_programs_alike() {
    for name in ["arch-aa64-beside-v8", "ete-raw-vmid", "v1-shared-sink", "v2-hw-id"] {
        check_with_lister(&corpus::path(format!("known-path/{name}.data")), &corpus::sysroot(), 0);
    }
    let juno = corpus::path("juno/juno-uname.data");
    check_with_lister(&juno, &corpus::path("snapshots/juno-uname-002"), 0);
}

#[test]
#[cfg_attr(not(all(bundled, tools)), ignore = "needs OPENCSD_TEST_TOOLS and the bundled OpenCSD")]
fn the_lister_reads_a_short_instruction_that_ends_an_image() {
    let folder = Folder::new();
    folder.write("trace.bin", Packets::new().isa(Isa::T32).start(0x1000).atom(true).finish());
    folder.write("code.bin", thumb(&[t32::NOP, t32::BX_LR]));
    let line = "snapshot -o out trace.bin --protocol etmv4 --core m33 --image code.bin@0x1000";
    assert_eq!(run_in(&folder, line).stderr, "");
    let found = lister_ranges(&folder.path().join("out"));
    assert!(matches!(&found[..], [only] if only.contains("0x1000:[0x1004]")), "{found:?}");
}

#[test]
fn each_fragment_gets_the_code_of_its_own_process() {
    let scene = two_processes();
    let (folder, slices) = (scene.save(), scene.record().slices);
    let path_of = |slice: &test_support::Slice| -> Vec<Range> {
        test_support::ranges(&scene.threads[slice.thread].path[slice.steps.clone()])
    };
    let written = |name: &str, options: &str| {
        let run = run_in(&folder, &format!("snapshot --json -o {name} {options} {INPUT}"));
        assert_eq!((&run.objects()[0]["directory"], run.stderr.as_str()), (&name.into(), ""));
        ranges(&snapshot::open(folder.path().join(name)).unwrap())
    };
    for slice in &slices[..4] {
        let found =
            written(&format!("a/{}", slice.buffer), &format!("--fragment {}", slice.buffer));
        assert!(found == path_of(slice), "{slice:?}");
    }
    for (thread, pid) in [(0, 100), (1, 200)] {
        let first = slices.iter().find(|slice| slice.thread == thread).unwrap();
        assert!(written(&format!("{pid}"), &format!("--pid {pid}")) == path_of(first));
    }
}

#[test]
fn only_the_pages_that_ran_are_given_away() {
    let mut rng = Rng::new(6);
    let program = Program::random(&mut rng, Isa::A64, 0x40_0000, 2000);
    let folder = Scene::new([Thread::new(1, "app", &program, program.walk(&mut rng, 3))]).save();
    assert_eq!(run_in(&folder, &format!("snapshot -o out {INPUT}")).status, 0);
    let recording = snapshot::open(folder.path().join("out")).unwrap();
    let size: u64 = recording.mappings().iter().map(|dump| dump.end() - dump.start()).sum();
    assert!(ranges(&recording).len() == 3 && size <= 3 * 4096, "{size}");
}

#[test]
fn what_a_snapshot_cannot_hold_is_a_warning() {
    let folder = Scene { cpus: 1, rounds_per_buffer: 2, ..two_processes() }.save();
    run_in(&folder, &format!("snapshot -o both {INPUT}")).fails(0, &["different code at the same"]);
    for name in ["first", "second"] {
        fs::remove_file(folder.symfs().join("bin").join(name)).unwrap();
    }
    run_in(&folder, &format!("snapshot -o none {INPUT}")).fails(0, &["lacks code that ran"]);
    assert!(!elements(&snapshot::open(folder.path().join("none")).unwrap()).is_empty());
}

#[test]
fn nothing_is_overwritten_or_made_in_vain() {
    let folder = two_processes().save();
    let cases = [
        ("", 2, "-o DIR"),
        ("-o symfs", 1, "symfs: the directory is not empty"),
        ("-o out --fragment 999", 1, "fragment 999 holds no trace"),
        ("-o out --pid 7", 1, "there is no trace to write"),
    ];
    for (options, status, words) in cases {
        run_in(&folder, &format!("snapshot {options} {INPUT}")).fails(status, &[words]);
    }
    assert!(!folder.path().join("out").exists() && !folder.symfs().join("snapshot.ini").exists());
}
