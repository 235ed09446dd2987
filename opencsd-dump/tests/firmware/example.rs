//! The example of a probe tool.

use std::io::Read;

use opencsd::Image;
use test_support::{Rng, Unit, frames};

use crate::framing::through_port;
use crate::packets::SHORT_SYNC;
use crate::rig::{FLASH, Firmware};

#[allow(dead_code, reason = "its `main` only opens files")]
#[path = "../../../examples/probe.rs"]
mod probe;

#[test]
#[cfg_attr(not(bundled), ignore = "needs a recent OpenCSD")]
fn it_prints_the_path_and_the_messages() {
    let firmware = Firmware::new(7);
    let itm = [&SHORT_SYNC[..], &[0x01, b'o', 0x09, b'k']].concat();
    let sources = [(1, firmware.trace(Unit::etmv4())), (2, itm)];
    let port = through_port(&frames::interleave(&mut Rng::new(7), &sources, 9));
    let chunks = port[..7].chain(&port[7..50]).chain(&port[50..]);
    let mut printed = Vec::new();
    probe::decode(Image::new().with(FLASH, &firmware.program.code), chunks, &mut printed).unwrap();

    let printed = String::from_utf8(printed).unwrap();
    let lines = |start| printed.lines().filter(move |line| line.starts_with(start));
    let path = firmware.ranges().into_iter();
    assert!(path.map(|range| format!("ran {:#x}..{:#x}", range.start, range.end)).eq(lines("ran")));
    assert!(lines("port").eq(["port 0 wrote 0x6f", "port 1 wrote 0x6b"]));
    assert_eq!(lines("gap").next(), None);
}
