//! The file header: where the attributes, the records and the feature sections lie.

use std::ops::Range;

use super::Error;
use super::attributes::Attributes;
use super::cursor::{Cursor, Endian};
use super::features::feature;

const PIPE_HEADER_SIZE: usize = 16;
const FILE_HEADER_SIZE: usize = 104;
const FEATURE_BITS_AT: usize = 72;
const DESCRIPTOR_SIZE: usize = 16;
const SMALLEST_ATTRIBUTE: usize = 64;
/// How much of a file decides whether it is a recording.
pub(super) const RECOGNISED_WITHIN: usize = 64 << 10;

/// The parts of a perf.data. All ranges lie inside the file.
pub(super) struct Layout {
    pub(super) endian: Endian,
    pub(super) is_pipe: bool,
    /// The recorder did not get to complete the header.
    pub(super) is_unfinished: bool,
    /// The file is shorter than its header says.
    pub(super) is_cut: bool,
    /// The records run to the end of the file, so the last one may be incomplete.
    pub(super) is_open_ended: bool,
    pub(super) is_simpleperf: bool,
    pub(super) records: Range<usize>,
    pub(super) features: Vec<(u64, Range<usize>)>,
}

impl Layout {
    /// Reads the header, and adds the attributes that it lists to `attributes`.
    pub(super) fn read(file: &[u8], attributes: &mut Attributes) -> Result<Self, Error> {
        let endian = match file.first_chunk() {
            Some(b"PERFILE2") => Endian::Little,
            Some(b"2ELIFREP") => Endian::Big,
            Some(_) => {
                return Self::of_killed_simpleperf(file, attributes).ok_or(Error::NotARecording);
            }
            None if file.is_empty() => return Err(Error::Empty),
            None if b"PERFILE2".starts_with(file) => return Err(Error::DamagedHeader),
            None => return Err(Error::NotARecording),
        };
        Self::after_magic(Cursor::new(file, endian), attributes).ok_or(Error::DamagedHeader)
    }

    fn open_ended(file: Cursor, start: usize) -> Self {
        Self {
            endian: file.endian(),
            is_pipe: false,
            is_unfinished: false,
            is_cut: false,
            is_open_ended: true,
            is_simpleperf: false,
            records: start..file.rest().len(),
            features: Vec::new(),
        }
    }

    fn after_magic(file: Cursor, attributes: &mut Attributes) -> Option<Self> {
        let length = file.rest().len();
        let mut header = file.at(8)?;
        if header.u64()? == PIPE_HEADER_SIZE as u64 {
            return Some(Self { is_pipe: true, ..Self::open_ended(file, PIPE_HEADER_SIZE) });
        }
        let entry_size = usize::try_from(header.u64()?).ok()?;
        let (entries, data) = (section(&mut header)?, section(&mut header)?);
        let features = feature_numbers(file.at(FEATURE_BITS_AT)?)?;
        if entry_size < SMALLEST_ATTRIBUTE + DESCRIPTOR_SIZE || data.start < FILE_HEADER_SIZE {
            return None;
        }

        let mut layout = Self::open_ended(file, data.start.min(length));
        layout.is_simpleperf = features.contains(&feature::META_INFO);
        layout.is_cut = entries.end.max(data.end) > length;
        let entries = &file.rest()[entries.start.min(length)..entries.end.min(length)];
        // Lists of IDs do not overlap, so together they are no longer than the file.
        let mut id_bytes_left = length;
        for entry in entries.chunks_exact(entry_size) {
            let mut entry = Cursor::new(entry, layout.endian);
            let attribute = entry.take(entry_size - DESCRIPTOR_SIZE)?;
            let ids =
                file.rest().get(section(&mut entry)?).filter(|ids| ids.len() <= id_bytes_left);
            let ids = ids.unwrap_or_default();
            id_bytes_left -= ids.len();
            attributes.add(attribute, Cursor::new(ids, layout.endian).words());
        }

        let mut table = file.at(data.end.min(length))?;
        let table_end = data.end.saturating_add(features.len() * DESCRIPTOR_SIZE);
        // Only a recording without a single record has both a size of zero and a feature table.
        layout.is_unfinished = data.is_empty()
            && !layout.is_cut
            && section(&mut { table }).is_none_or(|first| first.start != table_end);
        if layout.is_unfinished || data.end > length {
            return Some(layout);
        }
        layout.is_open_ended = false;
        layout.records = data;
        for number in features {
            match section(&mut table).filter(|section| section.end <= length) {
                Some(section) => layout.features.push((number, section)),
                None => layout.is_cut = true,
            }
        }
        Some(layout)
    }

    /// simpleperf leaves the header zero until it ends. The event IDs follow, and then the
    /// attributes, the first of which gives itself away by pointing back at the IDs.
    fn of_killed_simpleperf(file: &[u8], attributes: &mut Attributes) -> Option<Self> {
        if file.get(..FILE_HEADER_SIZE)?.iter().any(|&byte| byte != 0) {
            return None;
        }
        let file = Cursor::new(file, Endian::Little);
        let entry_at = |position: usize, ids_start: usize| {
            let mut entry = file.at(position)?;
            let size = entry.at(4)?.u32()? as usize;
            let attribute = entry.take(size).filter(|_| size >= SMALLEST_ATTRIBUTE)?;
            let ids =
                section(&mut entry).filter(|ids| ids.start == ids_start && ids.end <= position)?;
            Some((attribute, ids))
        };
        let mut position = (FILE_HEADER_SIZE..RECOGNISED_WITHIN / 2)
            .step_by(8)
            .find(|&position| entry_at(position, FILE_HEADER_SIZE).is_some())?;
        let mut ids_start = FILE_HEADER_SIZE;
        while let Some((attribute, ids)) = entry_at(position, ids_start) {
            attributes.add(attribute, file.at(ids.start)?.take(ids.len())?.words());
            position += attribute.rest().len() + DESCRIPTOR_SIZE;
            ids_start = ids.end;
        }
        Some(Self { is_unfinished: true, is_simpleperf: true, ..Self::open_ended(file, position) })
    }
}

/// An offset and a size, as a range that stops at the top of the address space.
fn section(cursor: &mut Cursor) -> Option<Range<usize>> {
    let mut field = || Some(usize::try_from(cursor.u64()?).unwrap_or(usize::MAX));
    let (offset, size) = (field()?, field()?);
    Some(offset..offset.saturating_add(size))
}

/// The set bits of the feature bitmap, in the order of their sections.
fn feature_numbers(mut bitmap: Cursor) -> Option<Vec<u64>> {
    let mut words = [bitmap.u64()?, bitmap.u64()?, bitmap.u64()?, bitmap.u64()?];
    // The bitmap is an array of `long`, whose size the file does not state. perf always sets the
    // host name's bit, which a 32-bit big-endian machine puts in the other half of our word.
    let has_hostname = |word: u64| word >> feature::HOSTNAME & 1 == 1;
    if bitmap.endian() == Endian::Big && !has_hostname(words[0]) && has_hostname(words[0] >> 32) {
        words = words.map(|word| word.rotate_left(32));
    }
    Some((0..256).filter(|&bit| words[bit as usize / 64] >> (bit % 64) & 1 == 1).collect())
}
