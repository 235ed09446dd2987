//! Access to the compilation units of a file.
//!
//! gimli's structures borrow the sections, so they last for one [`Session`], and only the tables
//! that are made from them are kept.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use gimli::{
    Abbreviations, Attribute, AttributeValue, DebugInfoOffset, EndianSlice, Result, SectionId,
};

use super::reader::{Allowance, Reader};
use super::sections::Sections;
use crate::Printable;
use crate::binaries::FileBytes;
use crate::binaries::elf::{Elf, MAX_NAME_LENGTH};
use crate::binaries::symbols::intervals::Intervals;

/// Bytes that may be read or kept for each byte of DWARF in the file.
const WORK_PER_BYTE: u64 = 256;
const WORK_FOR_ANY_FILE: u64 = 1 << 20;
/// Abbreviation tables are cached, as many units can share one. The cache starts afresh past this.
const MAX_CACHED_ABBREVIATIONS: usize = 64;

pub(super) type Unit<'a> = gimli::Unit<Reader<'a>>;
pub(super) type Value<'a> = AttributeValue<Reader<'a>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct UnitId {
    /// It is in the file that `dwz` made for several binaries.
    pub(super) is_shared: bool,
    pub(super) offset: DebugInfoOffset,
}

/// What lasts from one session to the next.
pub(super) struct Store {
    binary: String,
    own: File,
    shared: Option<File>,
    live_code: Intervals,
    allowance: AtomicU64,
}

struct File {
    sections: Sections,
    /// The offset of each unit.
    units: Vec<usize>,
    abbreviations: Mutex<HashMap<usize, Arc<Abbreviations>>>,
}

pub(super) struct Session<'a> {
    store: &'a Store,
    dwarf: gimli::Dwarf<Reader<'a>>,
    pub(super) allowance: &'a Allowance,
}

impl File {
    fn new(binary: &str, file: &Elf) -> Self {
        let sections = Sections::load(binary, file);
        let mut headers =
            gimli::DebugInfo::new(sections.get(SectionId::DebugInfo), sections.endian).units();
        let headers = std::iter::from_fn(|| headers.next().ok()?);
        let units = headers.filter_map(|header| Some(header.offset().as_debug_info_offset()?.0));
        Self { units: units.collect(), sections, abbreviations: Mutex::default() }
    }

    fn borrow<'a>(&'a self, allowance: &'a Allowance) -> gimli::Dwarf<Reader<'a>> {
        let Ok(dwarf) = gimli::Dwarf::load(|id| {
            let bytes = EndianSlice::new(self.sections.get(id), self.sections.endian);
            Ok::<_, std::convert::Infallible>(Reader { bytes, allowance })
        });
        dwarf
    }
}

impl Store {
    pub(super) fn new(binary: &str, own: &Elf, shared: Option<&Elf>, live_code: Intervals) -> Self {
        let (own, shared) = (File::new(binary, own), shared.map(|file| File::new(binary, file)));
        let size =
            own.sections.stored_size + shared.as_ref().map_or(0, |file| file.sections.stored_size);
        let allowance = AtomicU64::new(size.saturating_mul(WORK_PER_BYTE).max(WORK_FOR_ANY_FILE));
        Self { binary: binary.to_owned(), own, shared, live_code, allowance }
    }

    pub(super) fn own_units(&self) -> &[usize] {
        &self.own.units
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Session<'_>) -> T) -> T {
        let before = self.allowance.load(Ordering::Relaxed);
        let allowance = Allowance(Cell::new(before));
        let mut dwarf = self.own.borrow(&allowance);
        if let Some(shared) = &self.shared {
            dwarf.set_sup(shared.borrow(&allowance));
        }
        let result = read(&Session { store: self, dwarf, allowance: &allowance });
        let spent = before - allowance.0.get();
        let spend = |left: u64| Some(left.saturating_sub(spent));
        let left = self.allowance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend);
        if left.is_ok_and(|left| (1..=spent).contains(&left)) {
            log::warn!(
                "the DWARF of {} takes more work than its size explains; some lines are left out",
                Printable(&self.binary)
            );
        }
        result
    }
}

impl<'a> Session<'a> {
    fn file(&self, is_shared: bool) -> Result<(&'a File, &gimli::Dwarf<Reader<'a>>)> {
        let shared = self.store.shared.as_ref().zip(self.dwarf.sup());
        if is_shared {
            shared.ok_or(gimli::Error::NoEntryAtGivenOffset)
        } else {
            Ok((&self.store.own, &self.dwarf))
        }
    }

    pub(super) fn unit(&self, id: UnitId) -> Result<Unit<'a>> {
        let (file, dwarf) = self.file(id.is_shared)?;
        let header = dwarf.debug_info.header_from_offset(id.offset)?;
        let mut cache = file.abbreviations.lock().unwrap_or_else(PoisonError::into_inner);
        let abbreviations = match cache.get(&header.debug_abbrev_offset().0) {
            Some(cached) => Arc::clone(cached),
            None => dwarf.abbreviations(&header)?,
        };
        if cache.len() >= MAX_CACHED_ABBREVIATIONS {
            cache.clear();
        }
        cache.insert(header.debug_abbrev_offset().0, Arc::clone(&abbreviations));
        drop(cache);
        // Attributes can take no bytes, and so are counted here.
        let root = header.entries_raw(&abbreviations, None)?.read_abbreviation()?;
        self.allowance.spend(root.map_or(0, |root| root.attributes().len()))?;
        gimli::Unit::new_with_abbreviations(dwarf, header, abbreviations)
    }

    /// The unit that holds an offset into `.debug_info`.
    pub(super) fn unit_at(&self, is_shared: bool, offset: DebugInfoOffset) -> Option<UnitId> {
        let units = &self.file(is_shared).ok()?.0.units;
        let start = units[..units.partition_point(|&start| start <= offset.0)].last()?;
        Some(UnitId { is_shared, offset: DebugInfoOffset(*start) })
    }

    /// The addresses that a unit says it covers, or `None` if only its line table can tell.
    pub(super) fn unit_ranges(&self, id: UnitId) -> Option<Vec<Range<u64>>> {
        let read = || -> Result<_> {
            let unit = self.unit(id)?;
            let mut entries = unit.entries_raw(None)?;
            let root = entries.read_abbreviation()?.ok_or(gimli::Error::MissingUnitDie)?;
            let attributes = root.attributes().iter().map(|spec| entries.read_attribute(*spec));
            let ranges = self.ranges(&unit, &attributes.collect::<Result<Vec<_>>>()?)?;
            let has_code =
                matches!(root.tag(), gimli::DW_TAG_compile_unit | gimli::DW_TAG_skeleton_unit);
            Ok((!ranges.is_empty() || !has_code).then_some(ranges))
        };
        self.report(id, read()).flatten()
    }

    /// The live code that an entry of one of the file's own units covers.
    pub(super) fn ranges(
        &self,
        unit: &Unit<'a>,
        entry: &[Attribute<Reader<'a>>],
    ) -> Result<Vec<Range<u64>>> {
        let mut ranges = Vec::new();
        let mut add = |range: Range<u64>| match self.is_live(range.start) && !range.is_empty() {
            true => self.allowance.spend(64).map(|()| ranges.push(range)),
            false => Ok(()),
        };
        let address = |value| self.dwarf.attr_address(unit, value);
        if let Some(list) = value_of(entry, gimli::DW_AT_ranges) {
            if let Some(mut list) = self.dwarf.attr_ranges(unit, list)? {
                while let Some(range) = list.next()? {
                    add(range.begin..range.end)?;
                }
            }
        } else if let Some(low) = value_of(entry, gimli::DW_AT_low_pc).map_or(Ok(None), address)? {
            let high = match value_of(entry, gimli::DW_AT_high_pc) {
                Some(AttributeValue::Udata(size)) => low.checked_add(size),
                high => high.map_or(Ok(None), address)?,
            };
            add(low..high.unwrap_or(low))?;
        }
        Ok(ranges)
    }

    pub(super) fn is_live(&self, address: u64) -> bool {
        self.store.live_code.get(address).is_some()
    }

    pub(super) fn string(
        &self,
        id: UnitId,
        unit: &Unit<'a>,
        value: Value<'a>,
    ) -> Option<FileBytes> {
        let text = self.file(id.is_shared).ok()?.1.attr_string(unit, value).ok()?.bytes.slice();
        let text = &text[..text.len().min(MAX_NAME_LENGTH as usize)];
        self.store
            .own
            .sections
            .share(text)
            .or_else(|| self.store.shared.as_ref()?.sections.share(text))
    }

    pub(super) fn report<T>(&self, id: UnitId, result: Result<T>) -> Option<T> {
        let binary = Printable(&self.store.binary);
        let log =
            |error: &_| log::info!("damaged DWARF in {binary}, unit {:#x}: {error}", id.offset.0);
        result.inspect_err(log).ok()
    }
}

pub(super) fn value_of<'a>(
    entry: &[Attribute<Reader<'a>>],
    name: gimli::DwAt,
) -> Option<Value<'a>> {
    entry.iter().find(|attribute| attribute.name() == name).map(Attribute::value)
}
