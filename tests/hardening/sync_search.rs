//! The search for a synchronisation packet, in which ETMv3, PTM, STM and ITM each keep bytes from
//! one chunk to the next.

use opencsd::Protocol;
use opencsd::packet::PacketKind;
use test_support::Rng;

use crate::case::Case;
use crate::healthy::{STM_SYNC, ZERO_SYNC};
use crate::software::{self, ITM_VALUE, STM_VALUE};
use crate::story::{line, packets, story};
use crate::{etmv3, ptm};

/// For each protocol: trace that starts with its sync, and the one thing that it says.
fn shortest() -> [(Case, &'static str); 4] {
    [
        (etmv3::case(0, &[etmv3::START_A32, etmv3::EXECUTED]), "1000-1004"),
        (ptm::case(&[ptm::START_A32, ptm::TAKEN]), "1000-1004"),
        (software::case(Protocol::Stm, &[STM_SYNC, STM_VALUE]), "value 42"),
        (software::case(Protocol::Itm, &[ZERO_SYNC, ITM_VALUE]), "value 42"),
    ]
}

fn after(prefix: &[u8], case: &Case) -> Case {
    Case { trace: [prefix, &case.trace].concat(), ..case.clone() }
}

#[test]
fn skipped_bytes_are_listed_exactly_at_any_chunk_size() {
    let rng = &mut Rng::new(1);
    for (case, expected) in shortest() {
        for _ in 0..12 {
            // False starts: runs of the sync's first byte that end in something else.
            let mut junk = Vec::new();
            for _ in 0..rng.range(1..12) {
                junk.extend(vec![case.trace[0]; rng.below(24)]);
                junk.extend(vec![0x41 + rng.below(14) as u8; rng.range(1..20)]);
            }
            let case = after(&junk, &case);
            for chunk in [1, 2, 3, 5, 15, 16, 17, usize::MAX] {
                let items = case.push(&mut case.decoder(), chunk);
                let found = packets(&items).into_iter();
                let skipped = found.filter(|packet| packet.0 == PacketKind::Unsynchronised);
                let listed: Vec<_> = skipped.flat_map(|packet| packet.1).collect();
                assert_eq!(listed, junk, "{} in chunks of {chunk}", case.config.protocol());
                assert_eq!(items.iter().filter_map(line).next_back().unwrap(), expected);
            }
            case.check(rng.range(1..20));
        }
    }
}

#[test]
fn a_sync_is_found_after_padding_of_any_length() {
    for (case, expected) in shortest() {
        for length in (0..40).chain(110..135).chain(245..260).chain([5000]) {
            let padded = after(&vec![case.trace[0]; length], &case);
            assert_eq!(story(&padded), [expected], "{} after {length}", case.config.protocol());
        }
    }
}

#[test]
fn software_trace_stays_in_sync_through_padding_of_any_length() {
    for (case, expected) in &shortest()[2..] {
        for length in (50..70).chain(110..135).chain([5000]) {
            let twice = after(&[&case.trace[..], &vec![case.trace[0]; length]].concat(), case);
            assert_eq!(story(&twice), [*expected; 2], "{} after {length}", case.config.protocol());
        }
    }
}

#[test]
fn a_reset_at_any_byte_leaves_nothing_behind() {
    for (case, _) in shortest() {
        let case = after(&[case.trace[0], 0x41, case.trace[0], 0x42], &case);
        let mut decoder = case.decoder();
        let expected = case.push(&mut decoder, 3);
        for cut in 0..case.trace.len() {
            decoder.feed(&case.trace[..cut], |_| {}).unwrap();
            decoder.reset();
            let found = case.push(&mut decoder, 3);
            case.compare(&expected, &found, "after a reset");
            assert_eq!(packets(&found), packets(&expected));
        }
    }
}

#[test]
fn an_stm_sync_in_mid_byte_is_listed_the_same_at_any_chunk_size() {
    // One nibble of junk, 21 of 0xf and a zero; then the version packet, and the value 0x42.
    let shifted = [&[0xf7][..], &[0xff; 10], &[0xf0, 0x00, 0x43, 0x24]].concat();
    for junk in 0..20 {
        let case = software::case(Protocol::Stm, &[&vec![0x41; junk], &shifted]);
        assert_eq!(story(&case), ["unsynchronised", "value 42"]);
        (2..16).for_each(|chunk| drop(case.check(chunk)));
    }
}
