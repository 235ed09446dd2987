//! Names addresses by their binary, function and source lines, and remembers what it made of each.

use std::fmt::{self, Display};
use std::ptr;

use opencsd::Printable;
use opencsd::binaries::{Binary, Frame, Function, Mapping};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

/// An address in the code. It displays as `function+0x10 (binary) at file:line`.
pub struct Place<'r> {
    binary: Option<&'r Binary>,
    /// The function, and the distance from its start.
    function: Option<(&'r Function, u64)>,
    /// `None` unless source lines were asked for.
    source: Option<Vec<Frame<'r>>>,
}

impl<'r> Place<'r> {
    pub fn new(mapping: Option<&'r Mapping>, address: u64, with_source: bool) -> Self {
        let binary = mapping.map(|mapping| &**mapping.binary());
        let linked = binary.zip(mapping.and_then(|mapping| mapping.link_address(address)));
        let function = linked.and_then(|(binary, address)| {
            binary.function(address).map(|function| (function, address - function.start()))
        });
        let source = || linked.map(|(binary, address)| binary.source(address)).unwrap_or_default();
        Self { binary, function, source: with_source.then(source) }
    }

    /// An object whose keys start with `prefix`.
    pub fn json(&self, prefix: &str) -> Value {
        let members = [
            ("binary", json!(self.binary.map(Binary::path))),
            ("function", json!(self.function.map(|(function, _)| function.name()))),
            ("function_offset", json!(self.function.map(|(_, offset)| offset))),
        ];
        let source =
            self.source.as_ref().map(|frames| ("source", frames.iter().map(frame_json).collect()));
        members
            .into_iter()
            .chain(source)
            .map(|(key, value)| (format!("{prefix}{key}"), value))
            .collect()
    }
}

impl Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.function {
            Some((function, offset)) => write!(f, "{}+{offset:#x}", Printable(function.name()))?,
            None => f.write_str("?")?,
        }
        if let Some(binary) = self.binary {
            write!(f, " ({})", Printable(file_name(binary.path())))?;
        }
        let frames = self.source.as_deref().unwrap_or_default();
        for (index, frame) in frames.iter().enumerate() {
            write!(f, "{} {}", if index == 0 { " at" } else { ", inlined at" }, line(frame))?;
            if let Some(inlined) = frame.function().filter(|_| index + 1 < frames.len()) {
                write!(f, " in {}", Printable(inlined))?;
            }
        }
        Ok(())
    }
}

pub fn frame_json(frame: &Frame) -> Value {
    json!({ "function": frame.function(), "file": frame.file(), "line": frame.line() })
}

/// `file:line`.
pub fn line(frame: &Frame) -> String {
    let number = frame.line().map_or("?".into(), |line| line.to_string());
    format!("{}:{number}", Printable(frame.file().unwrap_or("?")))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// Tells one mapping from another, in a key for a [`Memo`].
#[inline]
pub fn identity(mapping: Option<&Mapping>) -> usize {
    mapping.map_or(0, |mapping| ptr::from_ref(mapping).addr())
}

/// The text that was made for each key. Code repeats itself, so most lines come from here.
pub struct Memo<K> {
    /// Where each text lies in `texts`.
    spans: FxHashMap<K, (usize, usize)>,
    texts: Vec<u8>,
}

impl<K: Eq + std::hash::Hash> Memo<K> {
    /// It starts afresh when it holds about this many bytes.
    const CAPACITY: usize = 12 << 20;

    pub fn new() -> Self {
        Self { spans: FxHashMap::default(), texts: Vec::new() }
    }

    #[inline(always)]
    pub fn get(&mut self, key: K, make: impl FnOnce() -> String) -> &[u8] {
        let (start, end) = match self.spans.get(&key) {
            Some(&span) => span,
            None => self.insert(key, &make()),
        };
        &self.texts[start..end]
    }

    #[cold]
    fn insert(&mut self, key: K, text: &str) -> (usize, usize) {
        let table_size = 2 * self.spans.len() * size_of::<(K, (usize, usize))>();
        if self.texts.len() + table_size > Self::CAPACITY {
            self.spans.clear();
            self.texts.clear();
        }
        let span = (self.texts.len(), self.texts.len() + text.len());
        self.texts.extend(text.as_bytes());
        self.spans.insert(key, span);
        span
    }
}
