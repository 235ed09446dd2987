//! Profiles of many inputs.

use std::fs::{self, File};
use std::process::Command;
use std::sync::Barrier;

use opencsd::binaries::Finder;
use opencsd::reports::{ProfileError, ProfileFormat, Profiles};
use test_support::{Binary, Folder, Isa, Program, Rng, Scene, Thread, Walk};

use crate::rig::{BASE, Outcome, dump};

/// Recordings `0.data` to `3.data` of one build under two names, with its kernel, and `other.data`
/// of another build under the first name.
fn fleet() -> Folder {
    let (fleet, rng) = (Folder::new(), &mut Rng::new(5));
    let [app, other] = [(); 2].map(|()| Program::random(rng, Isa::A64, BASE, 20));
    let kernel = Program::random_kernel(rng, Isa::A64, 0xffff_8000_0800_0000, 6);
    let walk = Walk { interrupt_one_in: Some(50), kernel: Some(&kernel), ..Walk::new(600) };
    for (index, name) in ["0", "1", "2", "3", "other"].into_iter().enumerate() {
        let program = if name == "other" { &other } else { &app };
        let thread =
            Thread::new(100, ["app", "a copy"][index % 2], program, walk.through(program, rng));
        fleet.write(format!("builds/{name}"), Binary::new("", &program.elf()).bytes);
        let scene = Scene { kernel: Some(kernel.clone()), ..Scene::new([thread]) };
        fleet.write(format!("{name}.data"), scene.record().perf.file());
    }
    fleet.write("vmlinux", kernel.elf().kernel_labels().bytes());
    fleet
}

fn profile(fleet: &Folder, arguments: &str) -> Command {
    let arguments = format!("profile --symdir builds -k vmlinux {arguments}");
    let mut command = dump(&arguments, fleet.path(), &[""; 0]);
    command.current_dir(fleet.path());
    command
}

/// The sum of a profile's ranges and branches.
fn total(autofdo: &str) -> u64 {
    autofdo.lines().filter_map(|line| line.split_once(':')?.1.parse::<u64>().ok()).sum()
}

#[test]
fn recordings_merge_by_build_id() {
    let fleet = fleet();
    let alone = |input| total(&profile(&fleet, &format!("{input} --binary app")).text());
    let merged = profile(&fleet, "0.data 2.data 0.data --binary app").text();
    assert_eq!(total(&merged), 2 * alone("0.data") + alone("2.data"));
    let copies = profile(&fleet, "0.data 1.data --binary app").text();
    assert!(total(&copies) > alone("0.data") && copies.ends_with("// /bin/a copy\n\n"));

    profile(&fleet, "0.data other.data --binary app").fails(2, "/bin/app (");
    let id = merged.split_once("0x").unwrap().1[..40].to_uppercase();
    assert_eq!(
        total(&profile(&fleet, &format!("0.data other.data --binary {id}")).text()),
        alone("0.data")
    );
}

#[test]
fn shards_merge_to_the_result_of_one_run() {
    let fleet = fleet();
    let files = |directory: &str| {
        let files = fs::read_dir(fleet.path().join(directory)).unwrap().map(Result::unwrap);
        let read =
            |file: fs::DirEntry| (file.file_name(), fs::read_to_string(file.path()).unwrap());
        files.map(read).collect::<std::collections::BTreeMap<_, _>>()
    };
    profile(&fleet, "2.data other.data --output-dir first").text();
    profile(&fleet, "3.data 1.data --output-dir second").text();
    fleet.write("first.txt", files("first").into_values().collect::<String>());
    let second =
        files("second").into_keys().map(|name| format!("second/{}\n", name.to_str().unwrap()));
    fleet.write("second.list", second.collect::<String>());
    for format in ["autofdo", "llvm", "bolt"] {
        let options = |directory| format!("--format {format} --output-dir {directory}-{format}");
        profile(&fleet, &format!("0.data 1.data 2.data 3.data other.data -j1 {}", options("one")))
            .text();
        profile(&fleet, &format!("first.txt @second.list 0.data -j3 {}", options("many"))).text();
        let one = files(&format!("one-{format}"));
        assert_eq!((one.len(), &one), (3, &files(&format!("many-{format}"))));

        let kernel = format!("--format {format} --binary [kernel.kallsyms]");
        let shard = File::open(fleet.path().join("first.txt")).unwrap();
        let piped = profile(&fleet, &format!("- {kernel}")).stdin(shard).text();
        assert_eq!(piped, profile(&fleet, &format!("2.data other.data {kernel}")).text());
    }
    profile(&fleet, "first.txt --pid 100").fails(2, "first.txt is a profile");
}

#[test]
fn a_list_may_be_typed_in_many_ways() {
    let fleet = fleet();
    fs::copy(fleet.path().join("2.data"), fleet.path().join("the 2nd.data")).unwrap();
    let expected = profile(&fleet, "0.data 2.data --binary app").text();
    let lists = [
        "0.data\nthe 2nd.data",
        "\u{feff}0.data\r\n\r\nthe 2nd.data\r\n",
        "# Monday\n  0.data\t\n\n\"the 2nd.data\" \n",
    ];
    for list in lists {
        let file = fleet.write("list", list);
        assert_eq!(profile(&fleet, "@list --binary app").text(), expected, "{list:?}");
        assert_eq!(
            profile(&fleet, "@- --binary app").stdin(File::open(file).unwrap()).text(),
            expected
        );
    }
    let mistakes = [
        ("0.data\n1.data 2.data\n", "line 2 should be one path"),
        ("0\0.\0d\0a\0t\0a\0", "UTF-16"),
        ("\n# none\n", "names no file"),
    ];
    for (list, message) in mistakes {
        fleet.write("list", list);
        profile(&fleet, "@list").fails(1, message);
    }
    profile(&fleet, "list").fails(1, "needs an @");
    profile(&fleet, "@absent").fails(1, "the list absent");
    profile(&fleet, "0.data absent.data").fails(1, "cannot open absent.data");
}

#[test]
fn a_bad_recording_among_many_is_named_and_left_out() {
    let fleet = fleet();
    fleet.write("bad.data", [0; 200]);
    let (status, out, errors) = profile(&fleet, "bad.data 0.data --binary app").outcome();
    assert_eq!((status, out), (0, profile(&fleet, "0.data --binary app").text()));
    assert!(errors.contains("bad.data is left out"), "{errors}");
    profile(&fleet, "bad.data 0.data --binary app --strict").fails(1, "bad.data");
    profile(&fleet, "bad.data bad.data").fails(1, "no input holds code");
}

const SHARD: &str = "1\n10-1c:18446744073709551615\n0\n1\n1c->10:7\n\
    // build_id: 0xab00000000000000000000000000000000000000\n// /bin/gone\n\n";

fn rewrite(text: &str, format: ProfileFormat) -> Result<String, ProfileError> {
    let mut out = Vec::new();
    for profile in Profiles::read_autofdo(text.as_bytes(), &Finder::new())?.iter() {
        profile.write(format, &mut out)?;
    }
    Ok(String::from_utf8(out).unwrap())
}

#[test]
fn profile_text_is_read_whole_or_not_at_all() {
    let retyped = SHARD.replace("1c", "1C").replace("0xab", "0XAB").replace('\n', " \r\n\n");
    assert_eq!(
        rewrite(&format!("\u{feff}// From Monday\n{retyped}"), ProfileFormat::AutoFdo).unwrap(),
        SHARD
    );
    assert_eq!(
        rewrite(&SHARD.repeat(2), ProfileFormat::AutoFdo).unwrap(),
        SHARD.replace(":7", ":14")
    );

    let cut = (0..SHARD.find("/ /bin").unwrap()).map(|length| SHARD[..length].to_owned());
    let others = ["F 10 1c 1\n", "1\n10-1c:1\n1\n1c->10:1\n", "18446744073709551615\n"];
    for text in cut.chain(others.map(String::from)).chain(["1".repeat(2 << 20)]) {
        let result = rewrite(&text, ProfileFormat::AutoFdo);
        assert!(matches!(result, Err(ProfileError::Syntax { .. })), "{text:.80}");
    }
    assert!(matches!(rewrite(SHARD, ProfileFormat::Bolt), Err(ProfileError::NoElf { .. })));
}

#[test]
fn inputs_are_decoded_side_by_side_and_share_the_jobs() {
    let together = Barrier::new(3);
    let merged = Profiles::merge_all(&[SHARD; 3], 6, |text, jobs| {
        together.wait();
        assert_eq!(jobs, 2);
        Profiles::read_autofdo(text.as_bytes(), &Finder::new())
    });
    let branches: Vec<_> = merged.unwrap().iter().flat_map(|profile| profile.branches()).collect();
    assert_eq!(branches, [(0x1c, Some(0x10), 21)]);
}
