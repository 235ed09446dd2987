//! The sample recording decodes to what the emulator logged.

use std::collections::BTreeSet;

use opencsd::binaries::Finder;
use opencsd::flow::{BranchKind, Options};
use opencsd::perf::PerfFile;
use test_support::sample;

use crate::seen::{self, Seen, What};

#[test]
fn the_sample_matches_its_log() {
    let file = PerfFile::open(sample::perf_data()).unwrap();
    let recording = file.recording(&Finder::new().symfs(sample::sysroot())).unwrap();
    let seen = seen::pushed(&recording, &Options::new());
    let expected = sample::expected();
    assert!(recording.warnings().is_empty() && !seen.iter().any(Seen::is_gap));

    let ranges = seen::ranges_of_thread(&seen, expected["pid"].as_u64().unwrap() as u32);
    assert_eq!(expected["ranges"], ranges.len());
    assert_eq!(
        expected["instructions"],
        ranges.iter().map(|range| range.instructions).sum::<u32>()
    );
    assert_eq!(expected["not_taken"], ranges.iter().filter(|range| !range.taken).count());
    let addresses = ranges.iter().flat_map(|range| (range.start..range.end).step_by(4));
    assert_eq!(expected["checksum"], sample::checksum(addresses));

    let count = |wanted| {
        seen.iter()
            .filter(|seen| matches!(seen.what, What::Branch(kind, ..) if kind == wanted))
            .count()
    };
    assert_eq!(expected["calls"], count(BranchKind::Call));
    assert_eq!(expected["returns"], count(BranchKind::Return));
    assert_eq!(expected["system_calls"], count(BranchKind::SystemCall));
    assert_eq!(
        seen.iter().map(|seen| seen.origin.cpu).collect::<BTreeSet<_>>(),
        [Some(0), Some(1)].into()
    );
}
