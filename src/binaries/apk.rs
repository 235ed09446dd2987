//! Libraries that Android maps straight out of an APK, which is a ZIP archive.

use std::io;

use super::FileBytes;

const END_OF_DIRECTORY: &[u8] = b"PK\x05\x06";
const DIRECTORY_ENTRY: &[u8] = b"PK\x01\x02";
const LOCAL_HEADER: &[u8] = b"PK\x03\x04";
const END_LENGTH: usize = 22;
const ENTRY_LENGTH: usize = 46;
const LOCAL_LENGTH: usize = 30;
const STORED: usize = 0;

/// The bytes of the member `name`. Only an uncompressed member can have been mapped.
pub(super) fn member(archive: &FileBytes, name: &str) -> io::Result<FileBytes> {
    let invalid = |reason: String| io::Error::new(io::ErrorKind::InvalidData, reason);
    let mut entries = directory(archive).ok_or_else(|| invalid("not a ZIP archive".into()))?;
    let (entry, _) = entries
        .find(|(_, entry_name)| *entry_name == name.as_bytes())
        .ok_or_else(|| invalid(format!("the archive has no {name}")))?;
    if field::<2>(entry, 10) != STORED {
        return Err(invalid(format!("{name} is compressed, so this is not the archive that ran")));
    }
    contents(archive, entry).ok_or_else(|| invalid(format!("the entry for {name} is damaged")))
}

/// The fixed part and the name of each entry of the central directory.
fn directory(archive: &[u8]) -> Option<impl Iterator<Item = (&[u8], &[u8])>> {
    // A comment of up to 64 KiB may follow the last record, and may itself look like one.
    let mut ends = archive.windows(END_LENGTH).rev().take(1 << 16);
    let mut rest = ends.find_map(|end| {
        let start = end.starts_with(END_OF_DIRECTORY).then(|| field::<4>(end, 16))?;
        archive.get(start..).filter(|entries| entries.starts_with(DIRECTORY_ENTRY))
    })?;
    Some(std::iter::from_fn(move || {
        let (entry, variable) = rest.split_at_checked(ENTRY_LENGTH)?;
        let [name, extra, comment] = [28, 30, 32].map(|offset| field::<2>(entry, offset));
        rest = variable.get(name + extra + comment..)?;
        entry.starts_with(DIRECTORY_ENTRY).then(|| (entry, &variable[..name]))
    }))
}

fn contents(archive: &FileBytes, entry: &[u8]) -> Option<FileBytes> {
    let offset = field::<4>(entry, 42);
    let header = archive.get(offset..)?.get(..LOCAL_LENGTH)?;
    header.starts_with(LOCAL_HEADER).then_some(())?;
    // The local header has lengths of its own: alignment padding is only there.
    let start =
        offset.checked_add(LOCAL_LENGTH + field::<2>(header, 26) + field::<2>(header, 28))?;
    archive.slice(start..start.checked_add(field::<4>(entry, 24))?)
}

/// A little-endian number of `N` bytes in the fixed part of a record.
fn field<const N: usize>(record: &[u8], offset: usize) -> usize {
    record[offset..offset + N].iter().rev().fold(0, |value, &byte| (value << 8) | usize::from(byte))
}
