//! PTM trace that unmodified OpenCSD mishandles.

use opencsd::Protocol;

use crate::case::{Case, Code, RANGE_LIMIT};
use crate::healthy::{ZERO_SYNC, config};
use crate::story::{line, packets, story};

/// I-syncs at 0x1000.
pub const START_A32: &[u8] = &[0x08, 0x00, 0x10, 0, 0, 0x21];
const START_T32: &[u8] = &[0x08, 0x01, 0x10, 0, 0, 0x21];

pub const TAKEN: &[u8] = &[0x80];

const BX_LR: [u8; 4] = 0xe12f_ff1e_u32.to_le_bytes();

pub fn case(packets: &[&[u8]]) -> Case {
    let config = config(Protocol::Ptm, &[("ETMIDR", 0x411c_f312)]);
    Case::new(config, Code::At(0x1000, BX_LR.to_vec()), [ZERO_SYNC, &packets.concat()].concat())
}

fn quick_story(case: &Case) -> Vec<String> {
    case.push(&mut case.decoder(), 1).iter().filter_map(line).collect()
}

#[test]
fn a_range_can_be_as_long_as_the_limit_and_no_longer() {
    let range_of = |instructions: u32| {
        let code = [&vec![0; 4 * (instructions as usize - 1)][..], &BX_LR].concat();
        quick_story(&Case { code: Code::At(0x1000, code), ..case(&[START_A32, TAKEN]) })
    };
    assert_eq!(range_of(RANGE_LIMIT), ["1000-401000"]);
    assert_eq!(range_of(RANGE_LIMIT + 1), ["limit"]);
}

#[test]
fn every_walk_through_endless_code_ends_and_decoding_resumes() {
    let (branch, waypoint_at_0) = (&[0x01][..], &[0x72, 0x80, 0x80, 0x80, 0x80, 0x08][..]);
    for walk in [TAKEN, branch, waypoint_at_0] {
        let packets = [START_A32, walk, TAKEN, ZERO_SYNC, START_A32, &[0x42, 7]];
        let case = Case { code: Code::Endless(vec![0]), ..case(&packets) };
        assert_eq!(quick_story(&case), ["limit", "time 7"]);
    }
}

#[test]
fn a_reserved_header_is_bad_trace() {
    let case = case(&[START_A32, &[0x04], TAKEN, ZERO_SYNC, START_A32, TAKEN]);
    assert_eq!(story(&case), ["bad-trace", "1000-1004"]);
}

#[test]
fn a_vmid_is_shown_in_digits() {
    let items = case(&[START_A32, &[0x3c, 0x1b]]).check(1);
    assert!(packets(&items).last().unwrap().2.contains("VMID=0x1b;"));
}

#[test]
fn only_a_short_thumb_instruction_fits_the_last_two_bytes() {
    let thumb =
        |code: &[u8]| Case { code: Code::At(0x1000, code.to_vec()), ..case(&[START_T32, TAKEN]) };
    assert_eq!(story(&thumb(&[0, 0, 0x70, 0x47])), ["1000-1004"]);
    assert_eq!(story(&thumb(&[0, 0, 0x00, 0xf0])), ["1000-1002", "unreadable 1002"]);
}

#[test]
fn an_isync_ends_thumbee() {
    let (to_thumbee, back_to_1000) = ([0x81, 0xa0, 0x80, 0x80, 0x50, 0x40], [0x01]);
    let case = case(&[START_T32, &to_thumbee, START_T32, &back_to_1000, TAKEN]);
    let thumb_return = Code::At(0x1000, vec![0x70, 0x47]);
    assert_eq!(story(&Case { code: thumb_return, ..case }), ["1000-1002"; 2]);
}
