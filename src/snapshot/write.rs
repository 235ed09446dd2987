//! Writes a fragment of a recording as a snapshot.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::path::Path;
use std::{fs, io};

use super::buffers::FORMATS;
use super::device::SOURCE_TYPES;
use super::{Error, INDEX};
use crate::binaries::Mapping;
use crate::flow::{Event, Options};
use crate::raw::{Core, Survey};
use crate::recording::Fragment;
use crate::{Framing, Recording, Unit};

/// Code is copied in pieces of this size, so a snapshot gives away little more than what ran.
const PAGE: u64 = 4096;

/// Writes one fragment of a recording, with the code that ran in it, as a snapshot in a directory
/// that is new or empty. Fragments count from 0, in the order in which they were recorded.
///
/// A snapshot has one address space. If the fragment ran different code at the same address, the
/// first is written, and a warning is logged.
pub fn write(
    recording: &Recording,
    fragment: usize,
    directory: impl AsRef<Path>,
) -> Result<(), Error> {
    let directory = directory.as_ref();
    let trace = recording.0.fragments.get(fragment).ok_or(Error::NoTrace(fragment))?;
    let units = units_in(recording, trace);
    if units.is_empty() {
        return Err(Error::NoTrace(fragment));
    }
    let mut code = Code::default();
    let path_taken =
        follow(recording, fragment, |mapping, start, end| code.add(mapping, start, end))?;

    create_empty(directory).map_err(|error| Error::Io { path: directory.to_owned(), error })?;
    let save = |name: &str, bytes: &[u8]| {
        let path = directory.join(name);
        fs::write(&path, bytes).map_err(|error| Error::Io { path, error })
    };
    let mut dumps = String::new();
    for (index, (address, bytes)) in code.runs().iter().enumerate() {
        let name = format!("code_{address:x}.bin");
        save(&name, bytes)?;
        let length = bytes.len();
        dumps +=
            &format!("\n[dump{index}]\nfile={name}\naddress={address:#x}\nlength={length:#x}\n");
    }
    for (name, text) in describe(&units, trace.framing, dumps) {
        save(&name, text.as_bytes())?;
    }
    // Other readers refuse a buffer that ends in part of a frame.
    let excess = if trace.framing == Framing::Aligned { trace.bytes.len() % 16 } else { 0 };
    save("trace.bin", &trace.bytes[..trace.bytes.len() - excess])?;

    if follow(&super::open(directory)?, 0, |_, _, _| {})? != path_taken {
        log::warn!(
            "the snapshot decodes to another path than fragment {fragment} does, because the \
             fragment ran different code at the same addresses"
        );
    }
    Ok(())
}

fn create_empty(directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    match fs::read_dir(directory)?.next() {
        None => Ok(()),
        Some(_) => Err(io::Error::new(io::ErrorKind::AlreadyExists, "the directory is not empty")),
    }
}

/// The units that have bytes in a fragment.
fn units_in<'r>(recording: &'r Recording, fragment: &Fragment) -> Vec<&'r Unit> {
    let sources = Survey::new(fragment.framing, &fragment.bytes).sources();
    let has_bytes = |unit: &&Unit| {
        sources
            .iter()
            .any(|&(id, _)| fragment.framing == Framing::Raw || id == unit.config.trace_id())
    };
    fragment.units.iter().map(|&unit| &recording.units()[unit]).filter(has_bytes).collect()
}

/// Decodes a fragment, tells `ran` of the code that it reads, and returns a checksum of its ranges
/// that does not depend on how the units' ranges interleave.
fn follow<'r>(
    recording: &'r Recording,
    fragment: usize,
    mut ran: impl FnMut(&'r Mapping, u64, u64),
) -> Result<u64, Error> {
    let mut options = Options::new();
    options.fragment = Some(fragment);
    let mut checksum = 0_u64;
    let _ = recording.flow(&options).visit(|event| {
        let (mapping, start, end) = match event {
            Event::Range(range) => {
                let mut hasher = DefaultHasher::new();
                (range.start(), range.end(), range.taken()).hash(&mut hasher);
                checksum = checksum.wrapping_add(hasher.finish());
                (range.mapping(), range.start(), range.end())
            }
            // The decoder read some way on from here before it gave up.
            Event::Gap(gap) => match gap.address() {
                Some(address) => (gap.mapping(), address, address.saturating_add(PAGE)),
                None => (None, 0, 0),
            },
            Event::Branch(_) => (None, 0, 0),
        };
        if let Some(mapping) = mapping {
            ran(mapping, start, end);
        }
        ControlFlow::<()>::Continue(())
    })?;
    Ok(checksum)
}

/// The pages of code that ran.
#[derive(Default)]
struct Code<'r> {
    /// Pairs of a mapping's ID and a page.
    seen: HashSet<(u32, u64)>,
    /// Parts of pages by their addresses, none of which overlap.
    pieces: BTreeMap<u64, &'r [u8]>,
}

impl<'r> Code<'r> {
    fn add(&mut self, mapping: &'r Mapping, start: u64, end: u64) {
        // OpenCSD reads four bytes even of a two-byte instruction.
        let last = end.saturating_add(1).min(mapping.end());
        for page in start / PAGE..=last / PAGE {
            if self.seen.insert((mapping.id, page)) {
                let address = (page * PAGE).max(mapping.start());
                let bytes = mapping.code(address);
                let length = bytes.len().min((PAGE - address % PAGE) as usize);
                self.fill(address, &bytes[..length]);
            }
        }
    }

    /// Adds those of `bytes` that no earlier piece covers.
    fn fill(&mut self, address: u64, bytes: &'r [u8]) {
        let end = address.saturating_add(bytes.len() as u64);
        let taken = self.pieces.range(address / PAGE * PAGE..end);
        let taken: Vec<_> = taken.map(|(&at, piece)| (at, at + piece.len() as u64)).collect();
        let mut free = address;
        for (piece_start, piece_end) in taken.into_iter().chain([(end, end)]) {
            if free < piece_start {
                let hole = (free - address) as usize..(piece_start - address) as usize;
                self.pieces.insert(free, &bytes[hole]);
            }
            free = free.max(piece_end);
        }
    }

    /// The pieces, with neighbours joined.
    fn runs(&self) -> Vec<(u64, Vec<u8>)> {
        let mut runs: Vec<(u64, Vec<u8>)> = Vec::new();
        for (&address, &piece) in &self.pieces {
            match runs.last_mut() {
                Some((start, run)) if *start + run.len() as u64 == address => run.extend(piece),
                _ => runs.push((address, piece.to_vec())),
            }
        }
        // OpenCSD refuses a dump of an odd size.
        runs.iter_mut().for_each(|(_, run)| run.truncate(run.len() & !1));
        runs.retain(|(_, run)| !run.is_empty());
        runs
    }
}

/// The names and texts of the `.ini` files. The first core gets the dumps, and the others share them.
fn describe(units: &[&Unit], framing: Framing, mut dumps: String) -> Vec<(String, String)> {
    let mut files = Vec::new();
    let (mut source_buffers, mut core_sources) = (String::new(), String::new());
    let mut cores = HashSet::new();
    for (index, Unit { cpu, config, .. }) in units.iter().enumerate() {
        let (source, protocol) = (format!("source_{index}"), config.protocol());
        let mut text = device(&source, "trace_source", name_of(SOURCE_TYPES, protocol));
        for &register in protocol.registers() {
            text += &format!("{register}={:#010x}\n", config.register(register));
        }
        source_buffers += &format!("{source}=buffer_0\n");
        if protocol.traces_instructions() {
            let core = cpu.map_or(format!("core_of_{source}"), |cpu| format!("cpu_{cpu}"));
            core_sources += &format!("{core}={source}\n");
            if cores.insert(core.clone()) {
                let kind = Core { architecture: config.architecture(), profile: config.profile() };
                let text = device(&core, "core", &kind.name()) + &std::mem::take(&mut dumps);
                files.push((format!("{core}.ini"), text));
            }
        }
        files.push((format!("{source}.ini"), text));
    }

    let mut index = String::from("[snapshot]\nversion=1.0\n\n[device_list]\n");
    for (number, (name, _)) in files.iter().enumerate() {
        index += &format!("device{number}={name}\n");
    }
    files.push((INDEX.to_owned(), index + "\n[trace]\nmetadata=trace.ini\n"));
    let format = name_of(FORMATS, framing);
    let metadata = format!(
        "[trace_buffers]\nbuffers=buffer0\n\n[buffer0]\nname=buffer_0\nfile=trace.bin\n\
         format={format}\n\n[source_buffers]\n{source_buffers}\n[core_trace_sources]\n{core_sources}"
    );
    files.push(("trace.ini".to_owned(), metadata));
    files
}

fn device(name: &str, class: &str, kind: &str) -> String {
    format!("[device]\nname={name}\nclass={class}\ntype={kind}\n\n[regs]\n")
}

fn name_of<T: PartialEq>(names: &[(&'static str, T)], wanted: T) -> &'static str {
    names.iter().find(|(_, value)| *value == wanted).map_or("", |&(name, _)| name)
}
