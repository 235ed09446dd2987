//! `coverage`: which code ran, for genhtml or a disassembler.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, bail};
use opencsd::binaries::Binary;
use opencsd::reports::Coverage;

use crate::args::{Common, WrongUsage};
use crate::input::InputArg;
use crate::narrowing::names_binary;

#[derive(clap::Args, Debug)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    input: InputArg,

    /// What to write
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Lcov)]
    format: Format,

    /// Cover only this binary: its file name, recorded path or build ID; may be repeated
    #[arg(long, value_name = "NAME")]
    binary: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Lines, functions and branches, for genhtml; needs debug information
    Lcov,
    /// The blocks that ran, for Lighthouse, bncov or Cartographer
    Drcov,
}

pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    if common.json {
        bail!(WrongUsage("`coverage` has no JSON form; choose one with --format".into()));
    }
    if args.format == Format::Drcov && common.output.is_none() && io::stdout().is_terminal() {
        bail!(WrongUsage("drcov is a binary format; give a file with -o FILE".into()));
    }
    let input = common.open(&args.input.input)?;
    let mut coverage = Coverage::new();
    input.fold(|event| coverage.add(event))?.report()?;

    let ran = coverage.binaries();
    for name in &args.binary {
        if !ran.iter().any(|binary| names_binary(name, binary)) {
            bail!("nothing that ran passes --binary {name}; `summary` lists what ran");
        }
    }
    let wanted = |binary: &Binary| {
        args.binary.is_empty() || args.binary.iter().any(|name| names_binary(name, binary))
    };
    let bytes = match args.format {
        Format::Lcov => coverage.lcov(wanted)?.map(String::into_bytes).context(
            "the code that ran has no source lines; build it with -g, give its debug files with \
             --symdir DIR, or use --format drcov",
        )?,
        Format::Drcov => coverage.drcov(wanted).context(
            "the code that ran is in no file; for the kernel, give one with --vmlinux FILE",
        )?,
    };
    common.write(|out| out.write_all(&bytes).context("cannot write the results"))
}
