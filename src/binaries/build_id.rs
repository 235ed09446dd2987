//! The identity of one build of a binary.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

/// Recorders pad or cut every ID to this many bytes.
const RECORDED_LENGTH: usize = 20;
const MAX_LENGTH: usize = 32;

/// The GNU build ID of a binary. It displays as lower-case hexadecimal.
///
/// Recorders pad IDs with zeros to 20 bytes and cut longer ones, so IDs are compared in that form.
#[derive(Clone, Copy)]
pub struct BuildId {
    bytes: [u8; MAX_LENGTH],
    length: u8,
}

impl BuildId {
    /// Takes the first 32 of `bytes`. No bytes, or only zeros, are no ID.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let length = bytes.len().min(MAX_LENGTH);
        let mut id = Self { bytes: [0; MAX_LENGTH], length: length as u8 };
        id.bytes[..length].copy_from_slice(&bytes[..length]);
        id.bytes.iter().any(|&byte| byte != 0).then_some(id)
    }

    /// The bytes, with any padding that they came with.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.length)]
    }

    /// Each name under which a cache may have filed this ID: with and without padding.
    pub(super) fn spellings(&self) -> Vec<String> {
        let mut lengths = vec![usize::from(self.length), RECORDED_LENGTH];
        // The lengths of the linkers' MD5 and fast hashes.
        lengths.extend([16, 8].iter().filter(|&&n| self.bytes[n..].iter().all(|&byte| byte == 0)));
        lengths.sort_unstable();
        lengths.dedup();
        lengths.iter().map(|&length| Self { length: length as u8, ..*self }.to_string()).collect()
    }

    fn as_recorded(&self) -> &[u8] {
        &self.bytes[..RECORDED_LENGTH]
    }
}

impl PartialEq for BuildId {
    fn eq(&self, other: &Self) -> bool {
        self.as_recorded() == other.as_recorded()
    }
}

impl Eq for BuildId {}

impl PartialOrd for BuildId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for BuildId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_recorded().cmp(other.as_recorded())
    }
}

impl Hash for BuildId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_recorded().hash(state);
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes().iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BuildId({self})")
    }
}
