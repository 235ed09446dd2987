//! `packets` and `elements`: the trace as the decoder sees it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Context, bail};
use opencsd::flow::{Listed, Listing};
use opencsd::packet::PacketKind;
use opencsd::{ElementKind, GapCause, Item, Printable};
use serde_json::{Value, json};

use crate::args::Common;
use crate::input::{Input, InputArg};
use crate::lines::{Prefix, hex, members};
use crate::output::Output;
use crate::verdict::{cost, meaning};

#[derive(clap::Args, Debug)]
pub struct ElementsArgs {
    #[command(flatten)]
    input: InputArg,

    /// Show the packets too, each before its elements
    #[arg(long)]
    packets: bool,
}

/// What a listing held.
#[derive(Default)]
struct Tally {
    /// Whether anything came after a synchronisation point.
    has_content: bool,
    has_unreadable_code: bool,
    /// The gaps, and the bytes that they skipped.
    gaps: BTreeMap<GapCause, (u64, u64)>,
}

pub fn packets(arg: &InputArg, common: &Common) -> anyhow::Result<()> {
    let input = common.open(&arg.input)?;
    run(&input, input.recording.items(&input.options()).packets(true).elements(false))
}

pub fn elements(args: &ElementsArgs, common: &Common) -> anyhow::Result<()> {
    let input = common.open(&args.input.input)?;
    run(&input, input.recording.items(&input.options()).packets(args.packets))
}

fn run(input: &Input, listing: Listing) -> anyhow::Result<()> {
    let json = input.common.json;
    input.common.write(|out| {
        let (mut tally, mut prefix, mut fragment) = (Tally::default(), Prefix::new(json), 0);
        for listed in listing {
            let listed = listed?;
            tally.add(&listed.item);
            let printed = if json {
                prefix
                    .write(&listed.origin, out)
                    .and_then(|()| writeln!(out, "{}}}", members(&object(&listed))))
            } else {
                write_text(&listed, &mut fragment, out)
            };
            printed.context("cannot write the results")?;
        }
        out.flush().context("cannot write the results")?;
        tally.report(input)
    })
}

/// Offsets start afresh in each fragment, so each but the first gets a heading.
fn write_text(listed: &Listed, fragment: &mut usize, out: &mut Output) -> io::Result<()> {
    if std::mem::replace(fragment, listed.fragment) != listed.fragment {
        writeln!(out, "# fragment {fragment}")?;
    }
    match &listed.item {
        Item::Packet(packet) => {
            writeln!(out, "Idx:{}; ID:{:x};\t{packet}", packet.offset, packet.trace_id)
        }
        Item::Element(element) => {
            writeln!(out, "Idx:{}; ID:{:x}; {element}", element.offset, element.trace_id)
        }
        Item::Gap(gap) => match gap.trace_id {
            Some(id) => writeln!(out, "# gap in ID {id:x}: {}", Printable(gap)),
            None => writeln!(out, "# gap: {}", Printable(gap)),
        },
        _ => Ok(()),
    }
}

fn object(listed: &Listed) -> Value {
    let fragment = listed.fragment;
    match &listed.item {
        Item::Packet(packet) => json!({
            "fragment": fragment,
            "offset": packet.offset,
            "trace_id": packet.trace_id,
            "packet": packet.to_string(),
            "bytes": packet.bytes().iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
        }),
        Item::Element(element) => {
            let mut object = json!({
                "fragment": fragment,
                "offset": element.offset,
                "trace_id": element.trace_id,
                "element": element.to_string(),
                "cycles": element.cycles,
            });
            if let ElementKind::Range(range) = element.kind {
                object["start"] = hex(range.start).into();
                object["end"] = hex(range.end).into();
                object["instructions"] = range.instructions.into();
                object["taken"] = range.taken.into();
            }
            object
        }
        Item::Gap(gap) => json!({
            "fragment": fragment,
            "offset": gap.offset,
            "trace_id": gap.trace_id,
            "gap": gap.cause.name(),
            "skipped": gap.skipped,
            "message": gap.message,
        }),
        _ => json!({ "fragment": fragment }),
    }
}

impl Tally {
    fn add(&mut self, item: &Item) {
        match item {
            Item::Packet(packet) => {
                self.has_content |=
                    !matches!(packet.kind, PacketKind::Unsynchronised | PacketKind::Incomplete);
            }
            Item::Element(element) => {
                self.has_content |=
                    !matches!(element.kind, ElementKind::NoSync(_) | ElementKind::EndOfTrace(_));
                self.has_unreadable_code |= matches!(element.kind, ElementKind::Unreadable { .. });
            }
            Item::Gap(gap) => {
                let (gaps, bytes) = self.gaps.entry(gap.cause).or_default();
                (*gaps, *bytes) = (*gaps + 1, bytes.saturating_add(gap.skipped));
            }
            _ => {}
        }
    }

    fn report(&self, input: &Input) -> anyhow::Result<()> {
        if self.has_unreadable_code {
            // Only the flow knows which binaries those addresses belong to.
            input.fold(|_| {})?.warn();
        } else {
            for (&cause, &(gaps, bytes)) in &self.gaps {
                log::warn!("{cause}: {}: {}", cost(gaps, bytes), meaning(cause));
            }
        }
        if !self.has_content {
            let costliest = self.gaps.iter().max_by_key(|(_, (_, bytes))| bytes);
            let costliest = costliest.filter(|_| input.common.filters.is_empty());
            let reason = costliest.map_or(input.why_no_trace(), |(&cause, _)| meaning(cause));
            bail!("nothing was decoded: {}", input.diagnosis().as_deref().unwrap_or(reason));
        }
        input.check_strict(self.has_unreadable_code || !self.gaps.is_empty())
    }
}
