//! The corpus's recordings whose path is known.

use serde_json::json;
use test_support::corpus;

use crate::run::{Run, address, dump, dump_of};

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn ranges_are_exactly_the_known_paths() {
    let recordings = corpus::expected("known-path");
    assert_eq!(recordings.len(), 14);
    for known in recordings {
        let input = corpus::path("known-path").join(&known.name);
        let output = Run::of(&mut dump_of("ranges", input, &corpus::sysroot()));
        assert_eq!(output.status, 0, "{}", output.stderr);
        for thread in known.threads {
            let ids = format!(" {}/{} ", thread.pid, thread.tid);
            let lines = output.stdout.lines().filter(|line| line.contains(&ids));
            let seen = lines.map(|line| {
                let span = line.split_whitespace().find(|word| word.starts_with("0x")).unwrap();
                let [start, end] =
                    <[_; 2]>::from(span.split_once('-').unwrap()).map(|a| address(&json!(a)));
                (start, end, !line.contains(" not-taken "))
            });
            let ranges = thread.ranges().into_iter();
            let expected = ranges.map(|range| (range.start, range.end, range.taken != Some(false)));
            assert!(seen.eq(expected), "{}, thread {}", known.name, thread.tid);
        }
    }
}

/// The flow decodes with other options, and in other chunks, than a listing of elements does.
#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn snapshots_of_each_protocol_have_the_instructions_that_the_lister_counts() {
    for name in ["TC2", "tc2-ptm-rstk-t32", "juno-uname-002", "armv8_1m_branches", "src_addr"] {
        if name == "armv8_1m_branches" && opencsd::library().version < (1, 8, 0) {
            continue;
        }
        let listed = corpus::read(format!("snapshots-expected/{name}.txt.xz"));
        let listed = String::from_utf8(listed).unwrap();
        let counts = listed.split("num_i(").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        let expected: u64 = counts.map(|count| count.parse::<u64>().unwrap()).sum();
        let run = Run::of(dump("--json").arg(corpus::path("snapshots").join(name)));
        assert_eq!(run.objects()[0]["instructions"], expected, "{name}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn real_trace_has_the_instructions_that_the_lister_counts() {
    let (input, symfs) =
        (corpus::path("juno/juno-uname.data"), corpus::path("snapshots/juno-uname-002"));
    let summary = Run::of(&mut dump_of("--json", input, &symfs)).objects().remove(0);
    assert_eq!(summary["cpus"], json!([{ "cpu": 3, "instructions": 31_566 }]));
}
