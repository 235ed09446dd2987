//! Trace that made unmodified OpenCSD run or allocate without end.

use opencsd::{CodeRequest, Memory};

use crate::trace::{NOP, RET, Trace, Unit, jump, program};

const LONGEST_RANGE: u64 = 4 << 20;

/// Code without a branch at every address, but for one return.
#[derive(Clone)]
struct Straight {
    return_at: u64,
}

impl Memory for Straight {
    fn read(&mut self, request: &CodeRequest, buffer: &mut [u8]) -> usize {
        if request.address == self.return_at {
            buffer[..4].copy_from_slice(&RET.to_le_bytes());
            return 4;
        }
        let length = self.return_at.wrapping_sub(request.address).min(buffer.len() as u64) as usize;
        buffer[..length].fill(NOP.to_le_bytes()[0]);
        length
    }
}

#[test]
fn the_longest_range_decodes() {
    let story =
        Unit::ete().story(Straight { return_at: LONGEST_RANGE - 4 }, &Trace::at(0).atoms("E"));
    assert_eq!(story, ["0-400000 E"]);
}

#[test]
fn every_kind_of_walk_ends() {
    let start = || Trace::at(0x1000);
    for trace in [
        start().atoms("EE"),
        start().exception().address(1 << 40),
        start().q(1 << 30).address(0x1000),
        start().q(u32::MAX).address(0x1000),
        start().source_address(0x1000 + LONGEST_RANGE),
    ] {
        let story = Unit::ete().story(Straight { return_at: 0x10 }, &trace.restart(0x8).atoms("E"));
        assert_eq!(story, ["limit", "8-14 E"]);
    }
}

#[test]
fn trace_info_cannot_claim_more_speculation_than_the_unit_has() {
    let unit = Unit { max_speculation: 2, ..Unit::ete() };
    let info = Trace::default().a_sync().bytes(&[0x01, 0x04]).number(u32::MAX);
    let trace = info.commit(2).enter(0x1000, opencsd::Isa::A64, 0).atoms("E").commit(1);
    assert_eq!(unit.story(program(&[RET]), &trace), ["1000-1004 E"]);
}

#[test]
fn uncommitted_elements_are_limited() {
    let unit = Unit { max_speculation: 255, ..Unit::ete() };
    let waiting = |events| Trace::at(0x1000).atoms("E").bytes(&vec![0x71; events]).commit(1);
    assert_eq!(unit.story(program(&[jump(0)]), &waiting(8000))[0], "1000-1004 E");

    let trace = waiting(8200).restart(0x1000).atoms("N").commit(1);
    assert_eq!(unit.story(program(&[jump(0)]), &trace), ["limit", "1000-1004 N"]);
}

#[test]
fn trace_of_nothing_but_events_is_not_limited() {
    let trace = Trace::at(0x1000).bytes(&[0x71; 100_000]).atoms("E");
    let story = Unit::ete().story(program(&[RET]), &trace);
    assert_eq!(story.len(), 100_001);
    assert_eq!(story[99_999..], ["event 1", "1000-1004 E"]);
}

#[test]
fn a_field_that_never_ends_is_a_bad_packet() {
    for header in [&[0x2d][..], &[0x01], &[0x01, 0x01], &[0x03, 0x01], &[0x0e], &[0xac]] {
        let trace = Trace::at(0x1000).bytes(header).bytes(&[0xff; 100]);
        assert_eq!(Unit::ete().story(program(&[RET]), &trace), ["bad-trace"], "{header:02x?}");
    }
}
