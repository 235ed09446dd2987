//! STM and ITM trace that unmodified OpenCSD mishandles.

use opencsd::{ElementKind, Item, Protocol};

use crate::case::{Case, Code};
use crate::healthy::{STM_SYNC, ZERO_SYNC, config};
use crate::story::story;

/// Packets that carry the value 0x42.
pub const STM_VALUE: &[u8] = &[0x44, 0x02];
pub const ITM_VALUE: &[u8] = &[0x01, 0x42];

pub fn case(protocol: Protocol, packets: &[&[u8]]) -> Case {
    Case::new(config(protocol, &[]), Code::Absent, packets.concat())
}

#[test]
fn itm_goes_on_after_each_kind_of_bad_packet() {
    let reserved: &[u8] = &[0x04];
    let too_long = [[0xc0; 5], [0x94; 5], [0x88; 5]].map(|packet| packet.to_vec());
    let others = [reserved.to_vec(), vec![0xb4; 7], vec![0, 0, 1]];
    for bad in too_long.iter().chain(&others) {
        let case = case(Protocol::Itm, &[ZERO_SYNC, bad, ITM_VALUE, ZERO_SYNC, ITM_VALUE]);
        assert_eq!(story(&case), ["bad-trace", "value 42"], "{bad:x?}");
    }
}

#[test]
fn stm_goes_on_after_each_kind_of_bad_packet() {
    // A reserved header, an unknown version, a timestamp of no valid length, a short ASYNC.
    let packets: [&[u8]; 4] = [&[0x1f], &[0x0f, 0x70], &[0xfe], &[0xff, 0xff, 0x11]];
    for bad in packets {
        let case = case(Protocol::Stm, &[STM_SYNC, bad, STM_VALUE, STM_SYNC, STM_VALUE]);
        assert_eq!(story(&case), ["bad-trace", "value 42"], "{bad:x?}");
    }
}

#[test]
fn an_itm_reset_forgets_the_page_the_time_and_the_overflow() {
    let (page_3, five_ticks, overflow) = (&[0x38], &[0x50], &[0x70]);
    let before = case(Protocol::Itm, &[ZERO_SYNC, page_3, five_ticks, overflow]);
    let mut decoder = before.decoder();
    before.push(&mut decoder, 1);

    let after = case(Protocol::Itm, &[ZERO_SYNC, ITM_VALUE, five_ticks]);
    let message = |item: &Item| match item {
        Item::Element(element) => match element.kind {
            ElementKind::Itm(itm) => Some((itm.source, itm.timestamp, itm.after_overflow)),
            _ => None,
        },
        _ => None,
    };
    let messages: Vec<_> = after.push(&mut decoder, 1).iter().filter_map(message).collect();
    assert_eq!(messages, [(0, None, false), (0, Some(5), false)]);
}
