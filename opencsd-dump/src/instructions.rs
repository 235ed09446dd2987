//! `instructions`: every instruction that ran.

use std::io::Write;

use opencsd::flow::{Event, Range};
use opencsd::reports::Disassembly;
use serde_json::json;

use crate::args::Common;
use crate::lines::{Prefix, hex, members};
use crate::path::Args;
use crate::places::{Memo, Place, identity};

pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    let input = common.open(&args.input.input)?;
    let disassembly = Disassembly::new(&input.recording);
    let (mut prefix, mut memo, mut has_lines) = (Prefix::new(common.json), Memo::new(), false);
    common.write(|out| {
        let verdict = input.list(out, |event, out| match event {
            Event::Range(range) => {
                let place = (identity(range.mapping()), range.start(), range.end());
                let key = (place, range.taken(), range.isa());
                let text = memo.get(key, || lines(range, &disassembly, args, common.json));
                has_lines |= !text.is_empty();
                text.split_inclusive(|&byte| byte == b'\n').try_for_each(|line| {
                    prefix.write(range.origin(), out)?;
                    out.write_all(line)
                })
            }
            Event::Gap(gap) => prefix.write_gap(gap, "", out),
            _ => Ok(()),
        });
        verdict?.report()?;
        args.narrowing.check(has_lines)
    })
}

/// What follows the prefix, for each wanted instruction of a range.
fn lines<'r>(range: &Range<'r>, disassembly: &Disassembly<'r>, args: &Args, json: bool) -> String {
    let mut lines = String::new();
    for (mapping, instruction, text) in disassembly.of(range) {
        let (address, size) = (instruction.address(), instruction.bytes().len());
        if !args.narrowing.keeps(Some(mapping), address) {
            continue;
        }
        let opcode = format!("{:01$x}", instruction.opcode(), 2 * size);
        let failed = !range.taken() && address == range.last_address();
        let place = Place::new(Some(mapping), address, args.source);
        lines += &if json {
            let object = json!({
                "address": hex(address),
                "isa": range.isa().name(),
                "size": size,
                "opcode": format!("0x{opcode}"),
                "text": text,
                "condition_failed": failed,
            });
            format!("{}{}}}\n", members(&object), members(&place.json("")))
        } else {
            let text = if failed { text + " (not taken)" } else { text };
            format!("{:>14}  {opcode:8}  {text:36} {place}\n", hex(address))
        };
    }
    lines
}
