//! A reader for gimli that limits the work done.
//!
//! DWARF refers to its tables by offset, so a damaged file can have one table read for each of its
//! entries. Counting every byte read keeps time and memory in proportion to the file.

use std::borrow::Cow;
use std::cell::Cell;

use gimli::{EndianSlice, Error, ReaderOffsetId, Result, RunTimeEndian};

/// How many more bytes may be read or kept.
#[derive(Debug)]
pub(super) struct Allowance(pub(super) Cell<u64>);

impl Allowance {
    #[inline]
    pub(super) fn spend(&self, bytes: usize) -> Result<()> {
        let left = self.0.get().checked_sub(bytes as u64);
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or(Error::TooManyIterations)
    }

    /// Adds an item to a table that will be kept.
    pub(super) fn push<T>(&self, table: &mut Vec<T>, item: T) -> Result<()> {
        self.spend(size_of::<T>()).map(|()| table.push(item))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reader<'a> {
    pub(super) bytes: EndianSlice<'a, RunTimeEndian>,
    pub(super) allowance: &'a Allowance,
}

impl gimli::Reader for Reader<'_> {
    type Endian = RunTimeEndian;
    type Offset = usize;

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.allowance.spend(buffer.len())?;
        self.bytes.read_slice(buffer)
    }

    fn find(&self, byte: u8) -> Result<usize> {
        self.allowance.spend(1)?;
        let found = gimli::Reader::find(&self.bytes, byte);
        self.allowance.spend(found.unwrap_or(self.bytes.len()))?;
        found
    }

    #[inline]
    fn split(&mut self, length: usize) -> Result<Self> {
        Ok(Self { bytes: gimli::Reader::split(&mut self.bytes, length)?, ..*self })
    }

    #[inline]
    fn endian(&self) -> RunTimeEndian {
        self.bytes.endian()
    }

    #[inline]
    fn len(&self) -> usize {
        self.bytes.len()
    }

    fn empty(&mut self) {
        self.bytes.empty();
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.bytes.truncate(length)
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<()> {
        self.bytes.skip(length)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.bytes.offset_from(base.bytes)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        self.bytes.offset_id()
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.bytes.lookup_offset_id(id)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        Ok(self.bytes.slice().into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        self.bytes.to_string().map(Cow::from)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(self.bytes.to_string_lossy())
    }
}
