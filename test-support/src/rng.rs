//! Seeded randomness, and damage made with it.

use std::ops::Range;

/// A small generator (SplitMix64) that gives the same numbers for a seed on every machine.
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    /// Starts the sequence for `seed`.
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// The next 64 bits.
    pub fn u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// A number in `0..limit`.
    pub fn below(&mut self, limit: usize) -> usize {
        (self.u64() % limit as u64) as usize
    }

    /// A number in `range`.
    pub fn range(&mut self, range: Range<usize>) -> usize {
        range.start + self.below(range.len())
    }

    /// True once in `n` calls, on average.
    pub fn one_in(&mut self, n: usize) -> bool {
        self.below(n) == 0
    }

    /// One of `choices`.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// `len` random bytes.
    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.u64() as u8).collect()
    }

    /// Cuts `bytes` into consecutive pieces of 1 to `longest` bytes.
    pub fn chunks<'a>(&mut self, mut bytes: &'a [u8], longest: usize) -> Vec<&'a [u8]> {
        let mut chunks = Vec::new();
        while !bytes.is_empty() {
            let (chunk, rest) = bytes.split_at(1 + self.below(longest.min(bytes.len())));
            chunks.push(chunk);
            bytes = rest;
        }
        chunks
    }

    /// Overwrites `places` spots of `bytes` with flipped bits, noise, extreme values or copies of other spots.
    pub fn damage(&mut self, bytes: &mut [u8], places: usize) {
        if bytes.is_empty() {
            return;
        }
        for _ in 0..places {
            let width = self.pick(&[1, 2, 4, 8, 16]).min(bytes.len());
            // Aligned, so that a spot often covers exactly one field of a header.
            let at = self.below(bytes.len() / width) * width;
            match self.below(5) {
                0 => bytes[at + self.below(width)] ^= 1 << self.below(8),
                1 => bytes[at..at + width].copy_from_slice(&self.bytes(width)),
                2 => bytes[at..at + width].fill(self.pick(&[0, 0x7f, 0x80, 0xff])),
                3 => bytes[at] = bytes[at].wrapping_add(self.pick(&[1, 8, 0xf8, 0xff])),
                _ => {
                    let from = self.below(bytes.len() - width + 1);
                    bytes.copy_within(from..from + width, at);
                }
            }
        }
    }

    /// A damaged copy of `bytes`, which may also have lost or gained some.
    pub fn mutate(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut copy = bytes.to_vec();
        let places = self.range(1..9);
        self.damage(&mut copy, places);
        let (at, len) = (self.below(copy.len() + 1), self.range(1..64));
        match self.below(10) {
            0 => copy.truncate(at),
            1 => drop(copy.drain(at..bytes.len().min(at + len))),
            2 => drop(copy.splice(at..at, self.bytes(len))),
            _ => {}
        }
        copy
    }
}
