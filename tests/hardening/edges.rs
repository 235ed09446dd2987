//! The ends of the address space, of a block of frames and of the trace.

use opencsd::{Framing, Protocol};
use test_support::{Unit, frames};

use crate::case::{Case, Code};
use crate::healthy::{STM_SYNC, TRACE_ID, config};
use crate::software::{self, STM_VALUE};
use crate::story::story;

const FULL_SYNC: &[u8] = &[0xff, 0xff, 0xff, 0x7f];

/// One taken atom at a 64-bit address.
pub fn ete_atom_at(address: u64, code: Code) -> Case {
    let mut trace = [&[0; 11][..], &[0x80, 0x01, 0x00, 0x04, 0x85]].concat();
    trace.extend([(address >> 2) as u8 & 0x7f, (address >> 9) as u8 & 0x7f]);
    trace.extend(&address.to_le_bytes()[2..]);
    trace.extend([0x30, 0xf7]);
    Case::new(config(Protocol::Ete, &Unit::ete().registers()), code, trace)
}

#[test]
fn code_at_the_top_of_the_address_space_is_read_without_wrapping() {
    let ret = 0xd65f_03c0_u32.to_le_bytes().to_vec();
    for below_top in [8, 252, 256, 2048] {
        let address = 0u64.wrapping_sub(below_top);
        let range = format!("{address:x}-{:x}", address.wrapping_add(4));
        for code in [Code::Endless(ret.clone()), Code::At(address, ret.clone())] {
            assert_eq!(story(&ete_atom_at(address, code)), [range.as_str()]);
        }
    }
    // No range can end after the last instruction.
    assert_eq!(
        story(&ete_atom_at(u64::MAX - 3, Code::Endless(ret))),
        ["unreadable fffffffffffffffc"]
    );
}

#[test]
fn a_port_finds_its_sync_at_any_offset() {
    let frames = frames::format(&[(TRACE_ID, [STM_SYNC, STM_VALUE].concat())]);
    for framing in [Framing::Tpiu, Framing::Dstream] {
        for junk in 1..20 {
            let pieces = [&vec![0x41; junk], FULL_SYNC, &frames];
            let case = Case { framing, ..software::case(Protocol::Stm, &pieces) };
            assert_eq!(story(&case), ["unsynchronised", "value 42"], "after {junk} bytes");
        }
    }
}

#[test]
fn a_port_capture_that_is_cut_before_its_first_frame_says_nothing() {
    let capture = [&[0xce, 0xf0, 0x7f], FULL_SYNC, &[0xff, 0x7f, 0xff]].concat();
    for length in 1..=capture.len() {
        let raw = software::case(Protocol::Stm, &[&capture[..length]]);
        let mut lines = story(&Case { framing: Framing::Tpiu, ..raw });
        lines.dedup();
        assert_eq!(lines, ["unsynchronised"], "{length} bytes");
    }
}

#[test]
fn trace_that_ends_inside_a_packet_is_not_called_damaged() {
    let ret = 0xd65f_03c0_u32.to_le_bytes().to_vec();
    let address = [0x9d, 0, 0x10, 0, 0, 0, 0, 0, 0];
    for length in 1..address.len() {
        let mut case = ete_atom_at(0x1000, Code::At(0x1000, ret.clone()));
        case.trace.extend(&address[..length]);
        assert_eq!(story(&case), ["1000-1004", "incomplete"], "{length} bytes");
    }
}
