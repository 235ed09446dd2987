//! `ranges` and `branches`: the executed path.

use std::io::Write;
use std::iter;

use opencsd::flow::{Branch, Event, Range};
use serde_json::json;

use crate::args::Common;
use crate::input::InputArg;
use crate::lines::{Prefix, hex, members};
use crate::narrowing::Narrowing;
use crate::places::{Memo, Place, identity};

#[derive(clap::Args, Debug)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    pub input: InputArg,

    #[command(flatten)]
    pub narrowing: Narrowing,

    /// Add source files and lines, with inlined functions
    #[arg(long)]
    pub source: bool,
}

pub fn ranges(args: &Args, common: &Common) -> anyhow::Result<()> {
    let input = common.open(&args.input.input)?;
    let (mut prefix, mut memo, mut has_lines) = (Prefix::new(common.json), Memo::new(), false);
    common.write(|out| {
        let verdict = input.list(
            out,
            #[inline(always)]
            |event, out| match event {
                Event::Range(range) => {
                    let place = (identity(range.mapping()), range.start(), range.end());
                    let key = (place, range.taken(), range.isa(), range.exception_level());
                    let text = memo.get(key, || range_text(*range, args, common.json));
                    if text.is_empty() {
                        return Ok(());
                    }
                    has_lines = true;
                    prefix.write(range.origin(), out)?;
                    out.write_all(text)?;
                    match (range.cycles(), common.json) {
                        (None, false) => out.write_all(b"\n"),
                        (None, true) => out.write_all(b",\"cycles\":null}\n"),
                        (Some(cycles), false) => writeln!(out, " {cycles} cycles"),
                        (Some(cycles), true) => writeln!(out, ",\"cycles\":{cycles}}}"),
                    }
                }
                Event::Gap(gap) => prefix.write_gap(gap, "", out),
                _ => Ok(()),
            },
        );
        verdict?.report()?;
        args.narrowing.check(has_lines)
    })
}

pub fn branches(args: &Args, common: &Common) -> anyhow::Result<()> {
    let input = common.open(&args.input.input)?;
    let (mut prefix, mut memo, mut has_lines) = (Prefix::new(common.json), Memo::new(), false);
    common.write(|out| {
        let verdict = input.list(
            out,
            #[inline(always)]
            |event, out| match event {
                Event::Branch(branch) => {
                    let mappings = [branch.source_mapping(), branch.target_mapping()].map(identity);
                    let key = (mappings[0], mappings[1], branch.from(), branch.to(), branch.kind());
                    let text = memo.get(key, || branch_text(*branch, args, common.json));
                    if text.is_empty() {
                        return Ok(());
                    }
                    has_lines = true;
                    prefix.write(branch.origin(), out)?;
                    out.write_all(text)
                }
                Event::Gap(gap) => {
                    prefix.write_gap(gap, r#","from":null,"to":null,"kind":"gap""#, out)
                }
                _ => Ok(()),
            },
        );
        verdict?.report()?;
        args.narrowing.check(has_lines)
    })
}

/// Empty unless one of the range's instructions is wanted.
#[cold]
fn range_text(range: Range, args: &Args, json: bool) -> String {
    let (mapping, start, end) = (range.mapping(), range.start(), range.end());
    let instructions = mapping.into_iter().flat_map(|m| m.instructions(start, end, range.isa()));
    let mut addresses = iter::once(start).chain(instructions.map(|each| each.address()));
    if !addresses.any(|address| args.narrowing.keeps(mapping, address)) {
        return String::new();
    }
    let place = Place::new(mapping, start, args.source);
    if json {
        let object = json!({
            "start": hex(start),
            "end": hex(end),
            "instructions": range.instructions(),
            "taken": range.taken(),
            "isa": range.isa().name(),
            "exception_level": range.exception_level(),
        });
        return members(&object) + &members(&place.json(""));
    }
    let level = range.exception_level().map_or("EL?".into(), |level| format!("EL{level}"));
    let outcome = match (range.taken(), range.last_kind().is_branch()) {
        (true, true) => "taken",
        (true, false) => "-",
        (false, _) => "not-taken",
    };
    let (start, end, count, isa) = (hex(start), hex(end), range.instructions(), range.isa());
    format!("{start:>14}-{end:<14} {count:>4} {isa} {level} {outcome:9} {place}")
}

/// Empty unless one of the branch's ends is wanted.
#[cold]
fn branch_text(branch: Branch, args: &Args, json: bool) -> String {
    let ends = [(branch.source_mapping(), branch.from()), (branch.target_mapping(), branch.to())];
    if !ends.iter().any(|&(mapping, at)| at.is_some_and(|at| args.narrowing.keeps(mapping, at))) {
        return String::new();
    }
    let [from, to] = ends.map(|(mapping, address)| {
        (address.map(hex), Place::new(mapping, address.unwrap_or(0), args.source))
    });
    if json {
        let object = json!({ "from": from.0, "to": to.0, "kind": branch.kind().name() });
        let parts = [object, from.1.json("from_"), to.1.json("to_")];
        return parts.iter().map(members).collect::<String>() + "}\n";
    }
    let [from, to] = [from, to].map(|(address, place)| match address {
        Some(address) => format!("{address} {place}"),
        None => "?".into(),
    });
    format!("{:16} {from} => {to}\n", branch.kind())
}
