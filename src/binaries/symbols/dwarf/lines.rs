//! The line table of one compilation unit.

use std::ops::Range;

use gimli::{FileEntry, LineProgramHeader, Result};

use super::reader::Reader;
use super::session::{Session, Unit, UnitId};
use crate::binaries::symbols::intervals::Intervals;

/// The index of a file in the unit's table, and a line.
pub(super) type Place = (u32, u32);

#[derive(Default)]
pub(super) struct Lines {
    files: Vec<Option<Box<str>>>,
    rows: Vec<Row>,
    sequences: Vec<Sequence>,
    by_address: Intervals,
}

struct Row {
    address: u64,
    place: Place,
}

/// Consecutive rows, in order of address, for code without a break.
struct Sequence {
    addresses: Range<u64>,
    rows: Range<usize>,
}

impl Lines {
    pub(super) fn read(session: &Session<'_>, id: UnitId) -> Self {
        let mut lines = Self::default();
        session.report(id, lines.fill(session, id));
        lines.by_address = Intervals::innermost(lines.ranges().zip(0..).collect());
        lines
    }

    fn fill(&mut self, session: &Session<'_>, id: UnitId) -> Result<()> {
        let mut unit = session.unit(id)?;
        let Some(program) = unit.line_program.take() else { return Ok(()) };
        let header = program.header();
        // Files count from 0 in DWARF 5, and from 1 before it.
        for index in 0..=header.file_names().len() as u64 {
            let path =
                header.file(index).and_then(|file| path_of(session, id, &unit, header, file));
            session.allowance.spend(path.as_ref().map_or(0, |path| path.len()))?;
            session.allowance.push(&mut self.files, path.map(Into::into))?;
        }
        let mut program = program.rows();
        let mut first = 0;
        while let Some((_, row)) = program.next_row()? {
            let address = row.address();
            if !row.end_sequence() {
                let line = row.line().map_or(0, |line| u32::try_from(line.get()).unwrap_or(0));
                let place = (u32::try_from(row.file_index()).unwrap_or(u32::MAX), line);
                session.allowance.push(&mut self.rows, Row { address, place })?;
                continue;
            }
            let rows = &self.rows[first..];
            let is_ordered = rows.is_sorted_by_key(|row| row.address);
            match rows.first().zip(rows.last()).map(|(first, last)| (first.address, last.address)) {
                Some((start, last)) if is_ordered && last <= address && session.is_live(start) => {
                    let sequence =
                        Sequence { addresses: start..address, rows: first..self.rows.len() };
                    session.allowance.push(&mut self.sequences, sequence)?;
                    first = self.rows.len();
                }
                _ => self.rows.truncate(first),
            }
        }
        Ok(())
    }

    pub(super) fn at(&self, address: u64) -> Option<Place> {
        let rows = &self.rows[self.sequences[self.by_address.get(address)?].rows.clone()];
        rows[..rows.partition_point(|row| row.address <= address)].last().map(|row| row.place)
    }

    pub(super) fn file(&self, index: u32) -> Option<&str> {
        self.files.get(index as usize)?.as_deref()
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.sequences.iter().map(|sequence| sequence.addresses.clone())
    }

    /// The code of each row for which [`at`](Self::at) gives that row.
    pub(super) fn rows(&self) -> impl Iterator<Item = (Range<u64>, Place)> {
        self.sequences.iter().enumerate().flat_map(move |(index, sequence)| {
            let rows = &self.rows[sequence.rows.clone()];
            let ends = rows.iter().skip(1).map(|row| row.address).chain([sequence.addresses.end]);
            let rows = rows.iter().zip(ends).map(|(row, end)| (row.address..end, row.place));
            rows.filter(move |(code, _)| {
                !code.is_empty() && self.by_address.get(code.start) == Some(index)
            })
        })
    }
}

fn path_of<'a>(
    session: &Session<'a>,
    id: UnitId,
    unit: &Unit<'a>,
    header: &LineProgramHeader<Reader<'a>>,
    file: &FileEntry<Reader<'a>>,
) -> Option<String> {
    let text =
        |value| Some(String::from_utf8_lossy(&session.string(id, unit, value)?).into_owned());
    let mut path = text(file.path_name())?;
    // Directory 0 is that of the compilation, and the others start from there.
    let own_directory = Some(file.directory_index()).filter(|&index| index != 0);
    let base = || header.directory(0).and_then(text).filter(|directory| !directory.is_empty());
    let directories = [own_directory.and_then(|index| text(header.directory(index)?)), base()];
    for directory in directories.into_iter().flatten() {
        // Firmware is often built on Windows.
        let is_absolute =
            matches!(path.as_bytes(), [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]);
        if !is_absolute && !directory.is_empty() {
            path = format!("{}/{path}", directory.trim_end_matches(['/', '\\']));
        }
    }
    Some(path)
}
