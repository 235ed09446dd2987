//! The drcov format.

use std::collections::BTreeSet;
use std::fs;

use test_support::opcodes::{a64, words};
use test_support::{Binary, Elf, Exit, Folder, Scene, Step, Thread};

use crate::run::{on, two_processes};

/// The rows of the module table, and the module, offset and size of each block.
fn drcov(folder: &Folder, options: &str) -> (Vec<String>, BTreeSet<(u64, u64, u64)>) {
    let file = folder.path().join("drcov.log");
    let run = on(folder, &format!("coverage --format drcov {options} -o {}", file.display()));
    assert_eq!(run.status, 0, "{}", run.stderr);
    let bytes = fs::read(file).unwrap();
    let end = bytes.windows(5).position(|window| window == b" bbs\n").unwrap() + 5;
    let lines: Vec<_> = std::str::from_utf8(&bytes[..end]).unwrap().lines().collect();
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |n, &byte| (n << 8) | u64::from(byte));
    let records =
        bytes[end..].chunks(8).map(|r| (number(&r[6..8]), number(&r[..4]), number(&r[4..6])));
    let blocks: BTreeSet<_> = records.collect();
    let rows = &lines[4..lines.len() - 1];
    let frame = [
        "DRCOV VERSION: 2",
        "DRCOV FLAVOR: drcov",
        &format!("Module Table: version 2, count {}", rows.len()),
        "Columns: id, base, end, entry, checksum, timestamp, path",
        &format!("BB Table: {} bbs", blocks.len()),
    ];
    assert_eq!([&lines[..4], &lines[lines.len() - 1..]].concat(), frame);
    assert_eq!(bytes.len() - end, 8 * blocks.len());
    (rows.iter().map(ToString::to_string).collect(), blocks)
}

#[test]
fn each_block_that_ran_is_listed_once_under_its_module() {
    let scene = two_processes();
    let folder = scene.save();
    let blocks_of = |thread: usize, module| {
        let path = scene.threads[thread].path.iter();
        path.map(move |step| (module, step.start - 0x40_0000, step.end - step.start))
    };
    let (rows, blocks) = drcov(&folder, "");
    assert!(rows[0].starts_with("0, 0x0000000000400000, ") && rows[0].ends_with(", /bin/first"));
    assert!(rows[1].starts_with("1, ") && rows[1].ends_with(", /bin/second"));
    assert_eq!(blocks, blocks_of(0, 0).chain(blocks_of(1, 1)).collect());
    assert_eq!(drcov(&folder, "--binary second").1, blocks_of(1, 0).collect());
}

#[test]
fn a_library_counts_once_wherever_it_was_loaded_and_a_long_block_is_cut() {
    let mut code = vec![a64::NOP; 0x4000];
    code.extend([a64::RET, a64::RET]);
    let elf = Elf::shared_object(0x3010, &words(&code)).build_id(&[1; 20]);
    let runs = [(1, 0x7000_0000, 0, 0x4001), (2, 0x5000_0000, 0x1_0004, 1)];
    let threads = runs.map(|(pid, shift, offset, count)| {
        let mut binary = Binary::new("/lib/a\nb.so", &elf);
        binary.addresses = binary.addresses.start + shift..binary.addresses.end + shift;
        let path = vec![Step::a64(shift + 0x3010 + offset, count, Exit::Return)];
        Thread { pid, tid: pid, name: "app".into(), binaries: vec![binary], path }
    });
    let (rows, blocks) = drcov(&Scene::new(threads).save(), "");
    assert_eq!(rows, [r"0, 0x0000000050003000, 0x0000000050013018, 0x0, 0x0, 0x0, /lib/a\nb.so"]);
    assert_eq!(blocks, [(0, 0x10, 0xfffc), (0, 0x1_000c, 8), (0, 0x1_0014, 4)].into());
}
