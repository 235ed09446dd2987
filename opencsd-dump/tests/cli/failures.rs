//! Inputs that give nothing, and what is said about them.

use std::fs;

use test_support::perf::PerfData;
use test_support::{Folder, Scene, Unit, sample};

use crate::run::{Run, dump, on, two_processes};

const DECODING: [&str; 5] = ["summary", "packets", "elements", "ranges", "branches"];

#[test]
fn what_is_no_recording_gets_its_cause_and_a_remedy() {
    let folder = Folder::new();
    on(&folder, "").fails(1, &["cannot open", "perf.data"]);
    Run::of(dump("").arg(folder.symfs())).fails(1, &["not a recording", "snapshot.ini"]);
    for (bytes, words) in
        [(&b""[..], ["empty", "check"]), (b"some text\n", ["not a recording", "--protocol"])]
    {
        folder.write(folder.perf_data(), bytes);
        for command in DECODING.into_iter().chain(["info"]) {
            let run = on(&folder, command);
            run.fails(1, &words);
            assert_eq!(run.stdout, "");
        }
    }
}

#[test]
fn a_recording_without_trace_has_only_info() {
    let folder = Folder::new();
    folder.write(folder.perf_data(), PerfData::new(Unit::etmv4(), []).file());
    for command in DECODING {
        on(&folder, command).fails(1, &["no CoreSight trace", "cs_etm"]);
    }
    assert_eq!(on(&folder, "info --json").objects().len(), 1);
}

#[test]
fn without_any_binary_the_summary_still_lists_them() {
    let run = Run::of(dump("--json").arg(sample::perf_data()));
    run.fails(1, &["no instruction was decoded", sample::PROGRAM, "--symfs"]);
    let summary: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(summary["instructions"], 0);
    assert_eq!(summary["missing_binaries"][0]["path"], sample::PROGRAM);
}

#[test]
fn another_build_of_a_binary_is_not_used() {
    let folder = two_processes().save();
    let binary = |name: &str| folder.symfs().join("bin").join(name);
    fs::copy(binary("first"), binary("second")).unwrap();
    on(&folder, "ranges --pid 200").fails(1, &["/bin/second", "does not match"]);
}

#[test]
fn trace_that_never_synchronises_says_so() {
    let mut perf = PerfData::new(Unit::etmv4(), [0]);
    perf.trace(&test_support::frames::format(&[(Unit::etmv4().trace_id, &[0x55; 300])]), 0);
    let folder = Folder::new();
    folder.write(folder.perf_data(), perf.file());
    for command in DECODING {
        on(&folder, command).fails(1, &["error: no", "synchronisation point"]);
    }
}

#[test]
fn a_time_filter_needs_times() {
    let folder = Scene { unit: Unit::etmv4().context_id(), ..two_processes() }.save();
    on(&folder, "ranges --time 0,").fails(1, &["--time", "timestamp"]);
}

#[test]
fn a_cut_file_gives_what_is_whole_and_fails_only_if_strict() {
    let scene = two_processes();
    let bytes = scene.record().perf.pipe();
    let folder = scene.save_as(&bytes[..bytes.len() * 3 / 4 + 1]);
    let run = on(&folder, "ranges");
    run.fails(0, &["warning"]);
    assert!(run.stdout.lines().count() > 1000);
    on(&folder, "ranges --strict").fails(1, &["--strict"]);
}
