//! What a decoder made of a trace, in a form that a test can spell out.

use opencsd::packet::PacketKind;
use opencsd::{ElementKind, Item};

use crate::case::Case;

/// Checks the case, and names its ranges, messages, timestamps and gaps.
pub fn story(case: &Case) -> Vec<String> {
    case.check(1).iter().filter_map(line).collect()
}

pub fn line(item: &Item) -> Option<String> {
    match item {
        Item::Gap(gap) => Some(gap.cause.to_string()),
        Item::Element(element) => match element.kind {
            ElementKind::Range(range) => Some(format!("{:x}-{:x}", range.start, range.end)),
            ElementKind::Unreadable { address, .. } => Some(format!("unreadable {address:x}")),
            ElementKind::Timestamp { value, .. } => Some(format!("time {value}")),
            ElementKind::Stm(message) => Some(format!("value {:x}", message.value)),
            ElementKind::Itm(itm) if itm.timestamp.is_none() => {
                Some(format!("value {:x}", itm.value))
            }
            _ => None,
        },
        _ => None,
    }
}

/// The kind, bytes and text of each packet.
pub fn packets(items: &[Item]) -> Vec<(PacketKind, Vec<u8>, String)> {
    let packet = |item: &Item| match item {
        Item::Packet(packet) => Some((packet.kind, packet.bytes().to_vec(), packet.to_string())),
        _ => None,
    };
    items.iter().filter_map(packet).collect()
}
