//! `profile`: counts for a compiler or for BOLT.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use opencsd::reports::{BinaryProfile, ProfileError, ProfileFormat, Profiler, Profiles};
use opencsd::snapshot;

use crate::args::{Common, WrongUsage};
use crate::input::Input;
use crate::input_list;
use crate::narrowing::is_name_of;
use crate::output::{Output, write_file};

/// How many binaries an error message lists.
const LISTED: usize = 12;

#[derive(clap::Args, Debug)]
#[group(skip)]
pub struct Args {
    /// Recordings, and AutoFDO profiles from earlier runs, to be merged. @FILE stands for the paths
    /// in FILE, one a line
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,

    /// Which tool the profile is for
    #[arg(long, value_enum, default_value_t = Format::Autofdo, ignore_case = true)]
    format: Format,

    /// The binary to profile: its file name, recorded path or build ID; may be repeated with
    /// --output-dir
    #[arg(long, value_name = "NAME")]
    binary: Vec<String>,

    /// Write one file for each binary into DIR, as -o does if it names a directory
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Format {
    /// Text for `create_llvm_prof -profiler text`; the one format that can be an INPUT again
    Autofdo,
    /// For `llvm-profgen --unsymbolized-profile`
    Llvm,
    /// For `perf2bolt --pa`
    Bolt,
}

pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    if common.json {
        bail!(WrongUsage("a profile has no JSON form; choose one with --format".into()));
    }
    if common.output.is_some() && args.output_dir.is_some() {
        bail!(WrongUsage("give either -o or --output-dir".into()));
    }
    let format = match args.format {
        Format::Autofdo => ProfileFormat::AutoFdo,
        Format::Llvm => ProfileFormat::Llvm,
        Format::Bolt => ProfileFormat::Bolt,
    };
    let paths = input_list::expand(&args.inputs)?;
    match args.output_dir.as_ref().or(common.output.as_ref().filter(|path| path.is_dir())) {
        Some(directory) => write_each(args, common, &paths, format, directory),
        None => common.write(|out| write(args.choose_one(&merge(&paths, common)?)?, format, out)),
    }
}

fn write_each(
    args: &Args,
    common: &Common,
    paths: &[PathBuf],
    format: ProfileFormat,
    directory: &Path,
) -> anyhow::Result<()> {
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot make {}", directory.display()))?;
    let profiles = merge(paths, common)?;
    let chosen = args.choose(&profiles)?;
    let mut failures = 0;
    for profile in &chosen {
        let file = directory.join(profile.file_name(format));
        match write_file(&file, |out| write(profile, format, out)) {
            Ok(()) => log::info!("wrote {}", file.display()),
            Err(error) if error.is::<ProfileError>() && !common.strict => {
                log::warn!("{error:#}");
                failures += 1;
            }
            Err(error) => return Err(error),
        }
    }
    if failures == chosen.len() {
        bail!("no profile could be written");
    }
    Ok(())
}

/// One bad recording among many costs only its own counts.
fn merge(paths: &[PathBuf], common: &Common) -> anyhow::Result<Profiles> {
    let is_alone = paths.len() == 1;
    let profiles = Profiles::merge_all(paths, common.jobs, |path, jobs| {
        let name = || path.display().to_string();
        if let Some(text) = open_text(path, common).with_context(name)? {
            if !common.filters.is_empty() {
                let problem = "is a profile, to which --cpu, --pid, --tid and --time cannot apply";
                bail!(WrongUsage(format!("{} {problem}", name())));
            }
            return Profiles::read_autofdo(text, &common.finder()).with_context(|| {
                format!(
                    "cannot read {} as a profile (a list of inputs needs an @ before its name)",
                    name()
                )
            });
        }
        let made = common.open(path).and_then(|input| {
            decode(&Input { jobs, shows_progress: input.shows_progress && is_alone, ..input })
        });
        match made {
            Err(error) if is_alone || error.is::<WrongUsage>() => Err(error),
            Err(error) if !common.strict => {
                log::warn!("{} is left out: {error:#}", name());
                Ok(Profiles::new())
            }
            made => made.with_context(name),
        }
    })?;
    if profiles.iter().len() == 0 {
        bail!("no input holds code that can be profiled, for the reasons above");
    }
    Ok(profiles)
}

fn decode(input: &Input) -> anyhow::Result<Profiles> {
    let mut profiler = Profiler::new();
    let verdict = input.fold(
        #[inline(always)]
        |event| profiler.add(event),
    )?;
    verdict.report()?;
    Ok(profiler.finish())
}

/// Opens an input that is text, which no recording is.
fn open_text(path: &Path, common: &Common) -> io::Result<Option<Box<dyn BufRead>>> {
    let mut reader: Box<dyn BufRead> = match path == Path::new("-") {
        _ if common.raw.protocol.is_some() || snapshot::is_snapshot(path) => return Ok(None),
        true if !io::stdin().is_terminal() => Box::new(io::stdin().lock()),
        false if path.is_file() => Box::new(BufReader::new(File::open(path)?)),
        _ => return Ok(None),
    };
    let start = reader.fill_buf()?;
    let is_text = !start.is_empty() && !start.contains(&0) && !start.starts_with(b"PERF");
    Ok(is_text.then_some(reader))
}

impl Args {
    fn choose<'a>(&self, profiles: &'a Profiles) -> anyhow::Result<Vec<&'a BinaryProfile>> {
        let is_called = |profile: &BinaryProfile, name: &str| {
            profile.paths().any(|path| is_name_of(name, path, profile.build_id()))
        };
        let mut all: Vec<_> = profiles.iter().collect();
        all.sort_by_key(|profile| profile.path());
        if let Some(name) = self.binary.iter().find(|name| !all.iter().any(|p| is_called(p, name)))
        {
            bail!("no code of {name} was decoded, only that of {}", list(&all));
        }
        all.retain(|p| self.binary.is_empty() || self.binary.iter().any(|name| is_called(p, name)));
        Ok(all)
    }

    fn choose_one<'a>(&self, profiles: &'a Profiles) -> anyhow::Result<&'a BinaryProfile> {
        let chosen = self.choose(profiles)?;
        let (count, list) = (chosen.len(), list(&chosen));
        let problem = match (&chosen[..], &self.binary[..]) {
            ([profile], _) => return Ok(profile),
            (_, []) => format!("{count} binaries ran: {list}; choose one with --binary"),
            _ => format!(
                "--binary matches {count} different builds: {list}; give one build ID or path"
            ),
        };
        bail!(WrongUsage(format!("{problem}, or write a profile for each with --output-dir")))
    }
}

fn write(profile: &BinaryProfile, format: ProfileFormat, out: &mut Output) -> anyhow::Result<()> {
    match profile.write(format, out) {
        Err(ProfileError::Io(error)) => Err(error).context("cannot write the results"),
        written => Ok(written?),
    }
}

fn list(profiles: &[&BinaryProfile]) -> String {
    let describe = |profile: &&BinaryProfile| match profile.build_id() {
        Some(id) => format!("{} ({id})", profile.path()),
        None => profile.path().to_owned(),
    };
    let mut names: Vec<String> = profiles.iter().take(LISTED).map(describe).collect();
    if profiles.len() > LISTED {
        names.push(format!("and {} more", profiles.len() - LISTED));
    }
    names.join(", ")
}
