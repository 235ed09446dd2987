//! `calls`: call stacks.

use std::io::{self, Write};

use anyhow::{Context, bail};
use opencsd::reports::{CallTree, Calls, Timeline};
use serde_json::json;

use crate::args::{Common, WrongUsage};
use crate::input::{Input, InputArg};
use crate::output::Output;

#[derive(clap::Args, Debug)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    input: InputArg,

    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Tree, ignore_case = true)]
    format: Format,

    /// Keep threads of the same name apart in `folded` and `svg`, as the other formats do
    #[arg(long)]
    per_thread: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    /// Each function indented below its caller, with its instructions and calls
    Tree,
    /// A line `thread;outer;inner instructions` for each stack
    Folded,
    /// A flame graph for a browser
    Svg,
    /// A timeline of every call, as JSON for Perfetto's UI
    Perfetto,
}

pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    if common.json && matches!(args.format, Format::Folded | Format::Svg) {
        bail!(WrongUsage("--json goes with --format tree, which has the same counts".into()));
    }
    let input = common.open(&args.input.input)?;
    common.write(|out| match args.format {
        Format::Tree if common.json => count(&input, true, out, write_json),
        Format::Tree => count(&input, true, out, |tree, out| tree.write_indented(out)),
        Format::Folded => count(&input, args.per_thread, out, |tree, out| tree.write_folded(out)),
        Format::Svg => count(&input, args.per_thread, out, |tree, out| tree.write_flame_graph(out)),
        Format::Perfetto => timeline(&input, out),
    })
}

fn count(
    input: &Input,
    per_thread: bool,
    out: &mut Output,
    write: fn(&CallTree, &mut Output) -> io::Result<()>,
) -> anyhow::Result<()> {
    let recording = &input.recording;
    let mut calls =
        if per_thread { Calls::new(recording) } else { Calls::by_thread_name(recording) };
    let verdict = input.fold(
        #[inline(always)]
        |event| calls.add(event),
    )?;
    if verdict.has_ranges {
        write(&calls.finish(), out)
            .and_then(|()| out.flush())
            .context("cannot write the results")?;
    }
    verdict.report()
}

fn timeline(input: &Input, out: &mut Output) -> anyhow::Result<()> {
    let mut timeline = Timeline::new(&input.recording, out);
    let verdict = input.try_fold(|event| timeline.add(event))?;
    if verdict.has_ranges {
        timeline.finish().context("cannot write the results")?;
    }
    verdict.report()
}

fn write_json(tree: &CallTree, out: &mut Output) -> io::Result<()> {
    tree.iter().try_for_each(|call| {
        let object = json!({
            "pid": call.pid,
            "tid": call.tid,
            "depth": call.depth,
            "name": call.name,
            "total": call.total,
            "self": call.own,
            "calls": call.calls,
        });
        writeln!(out, "{object}")
    })
}
