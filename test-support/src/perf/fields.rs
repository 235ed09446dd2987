//! Record and feature bodies, before their byte order is chosen.

use std::ops::Range;

/// A sequence of numbers and bytes that can be written in either byte order.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    little_endian: Vec<u8>,
    numbers: Vec<Range<usize>>,
}

impl Fields {
    /// No fields yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a 16-bit number.
    pub fn u16(self, value: u16) -> Self {
        self.number(&value.to_le_bytes())
    }

    /// Adds a 32-bit number.
    pub fn u32(self, value: u32) -> Self {
        self.number(&value.to_le_bytes())
    }

    /// Adds a 64-bit number.
    pub fn u64(self, value: u64) -> Self {
        self.number(&value.to_le_bytes())
    }

    /// Adds 64-bit numbers.
    pub fn u64s(self, values: &[u64]) -> Self {
        values.iter().fold(self, |fields, &value| fields.u64(value))
    }

    /// Adds bytes that are never swapped.
    pub fn bytes(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.little_endian.extend(bytes.as_ref());
        self
    }

    /// Adds `bytes` and enough zeros to make `len`.
    pub fn padded(self, bytes: impl AsRef<[u8]>, len: usize) -> Self {
        self.bytes(&bytes).bytes(vec![0; len - bytes.as_ref().len()])
    }

    /// Adds a name as records hold it: with a NUL, padded to 8 bytes.
    pub fn name(self, name: impl AsRef<[u8]>) -> Self {
        self.padded(&name, (name.as_ref().len() + 1).next_multiple_of(8))
    }

    /// Adds a string as features hold it: a length, then the text with a NUL, padded to 64 bytes.
    pub fn string(self, text: impl AsRef<[u8]>) -> Self {
        let len = (text.as_ref().len() + 1).next_multiple_of(64);
        self.u32(len as u32).padded(text, len)
    }

    /// The bytes.
    pub fn encode(&self, big_endian: bool) -> Vec<u8> {
        let mut bytes = self.little_endian.clone();
        if big_endian {
            self.numbers.iter().for_each(|number| bytes[number.clone()].reverse());
        }
        bytes
    }

    fn number(mut self, bytes: &[u8]) -> Self {
        let start = self.little_endian.len();
        self.numbers.push(start..start + bytes.len());
        self.bytes(bytes)
    }
}
