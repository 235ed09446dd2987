//! Many inputs, given as arguments or in a file.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

/// No system has paths this long.
const MAX_LINE_LENGTH: u64 = 64 << 10;

/// Replaces each `@FILE` with the paths that it lists. A mistyped path is found here, and not
/// after hours of decoding.
pub fn expand(arguments: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for argument in arguments {
        let Some(list) = argument.as_os_str().as_encoded_bytes().strip_prefix(b"@").map(path)
        else {
            paths.push(existing(argument.clone())?);
            continue;
        };
        let listed = if list == Path::new("-") {
            read(io::stdin().lock())
        } else {
            File::open(&list).map_err(Into::into).and_then(|file| read(BufReader::new(file)))
        };
        paths.extend(listed.with_context(|| format!("cannot use the list {}", list.display()))?);
    }
    Ok(paths)
}

fn read(mut list: impl BufRead) -> anyhow::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for number in 1_u64.. {
        let mut line = Vec::new();
        let length = list.by_ref().take(MAX_LINE_LENGTH).read_until(b'\n', &mut line)?;
        if length == 0 {
            break;
        }
        if line.contains(&0) || length as u64 == MAX_LINE_LENGTH {
            bail!("it must be plain text (not UTF-16) with one path a line");
        }
        let entry = match line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii() {
            [] | [b'#', ..] => continue,
            [b'"', quoted @ .., b'"'] | [b'\'', quoted @ .., b'\''] => quoted,
            plain => plain,
        };
        paths.push(existing(path(entry)).with_context(|| {
            format!("line {number} should be one path, taken from the current directory")
        })?);
    }
    if paths.is_empty() {
        bail!("it names no file");
    }
    Ok(paths)
}

fn existing(path: PathBuf) -> anyhow::Result<PathBuf> {
    if path != Path::new("-") {
        fs::metadata(&path).with_context(|| format!("cannot open {}", path.display()))?;
    }
    Ok(path)
}

#[cfg(unix)]
fn path(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
fn path(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
