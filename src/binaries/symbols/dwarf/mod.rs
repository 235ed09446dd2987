//! Source lines and inlined calls, from DWARF.
//!
//! A compilation unit is read when an address in it is first looked up. Damage costs the rest of
//! the table that it is in, and nothing in other units.

mod lines;
mod reader;
mod scopes;
mod sections;
mod session;

use std::ops::Range;
use std::sync::OnceLock;

use gimli::DebugInfoOffset;
use object::elf::{SHT_SYMTAB, STT_FUNC};

use super::intervals::Intervals;
use super::name::Name;
use crate::binaries::elf::Elf;
use lines::Lines;
use scopes::Scopes;
pub(super) use sections::is_in;
use session::{Session, Store, UnitId};

/// A place in the source: an instruction's own line, or the call of an inlined function.
///
/// Its names are untrusted text; print them through [`Printable`](crate::Printable).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame<'a> {
    pub(super) function: Option<&'a str>,
    file: Option<&'a str>,
    line: u32,
}

impl<'a> Frame<'a> {
    /// The demangled name of the function that the line is in.
    pub fn function(&self) -> Option<&'a str> {
        self.function
    }

    /// The path of the source file, where it was compiled.
    pub fn file(&self) -> Option<&'a str> {
        self.file
    }

    /// The line, counted from 1. Some code that a compiler adds has none.
    pub fn line(&self) -> Option<u32> {
        (self.line != 0).then_some(self.line)
    }
}

/// Code that comes from one line of a file.
#[derive(Clone, Debug)]
pub(crate) struct LineRow<'a> {
    /// The link addresses.
    pub(crate) code: Range<u64>,
    pub(crate) file: &'a str,
    pub(crate) line: u32,
    /// Tells apart the copies of a line that inlining and templates make.
    pub(crate) copy: (usize, Option<usize>),
    /// If the code is that of an inlined call: the function's mangled name, and its first line.
    pub(crate) callee: Option<(&'a [u8], u32)>,
}

pub(super) struct DebugInfo {
    store: Store,
    units: Vec<Unit>,
    by_address: OnceLock<Intervals>,
}

struct Unit {
    id: UnitId,
    lines: OnceLock<Lines>,
    scopes: OnceLock<Scopes>,
}

impl DebugInfo {
    /// Reads the DWARF of the binary `name` from `file`, which may refer to a `shared` one.
    pub(super) fn new(name: &str, file: &Elf, shared: Option<&Elf>) -> Self {
        let store = Store::new(name, file, shared, live_code(file));
        let units = store.own_units().iter().map(|&offset| Unit {
            id: UnitId { is_shared: false, offset: DebugInfoOffset(offset) },
            lines: OnceLock::new(),
            scopes: OnceLock::new(),
        });
        Self { units: units.collect(), store, by_address: OnceLock::new() }
    }

    /// The frames at an address, innermost first.
    pub(super) fn frames(&self, address: u64) -> Vec<Frame<'_>> {
        let Some(index) = self.by_address().get(address) else { return Vec::new() };
        let unit = &self.units[index];
        let lines = self.lines(unit);
        let mut place = lines.at(address);
        let mut frames = Vec::new();
        for (name, call) in self.scopes(unit).around(address) {
            let (file, line) = place.map_or((None, 0), |(file, line)| (lines.file(file), line));
            frames.push(Frame { function: name.map(Name::readable), file, line });
            place = call;
        }
        frames.extend(place.map(|(file, line)| Frame {
            function: None,
            file: lines.file(file),
            line,
        }));
        frames
    }

    /// The line that declares the function at an address.
    pub(super) fn declaration(&self, address: u64) -> Option<u32> {
        self.scopes(&self.units[self.by_address().get(address)?]).declaration(address)
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = LineRow<'_>> {
        self.units.iter().enumerate().flat_map(move |(index, unit)| {
            let (lines, scopes) = (self.lines(unit), self.scopes(unit));
            let own = lines
                .rows()
                .map(|(code, place)| (code.clone(), scopes.at(code.start), place, None));
            let calls =
                scopes.calls().map(|call| (call.code, call.caller, call.place, Some(call.callee)));
            own.chain(calls).filter_map(move |(code, scope, (file, line), callee)| {
                // Several units can describe one function, of which the linker kept a single copy.
                (line != 0 && self.by_address().get(code.start) == Some(index)).then_some(())?;
                Some(LineRow { code, file: lines.file(file)?, line, copy: (index, scope), callee })
            })
        })
    }

    /// Each part of each function that has code of its own.
    pub(super) fn functions(&self) -> impl Iterator<Item = (&Name, Range<u64>)> {
        self.units.iter().flat_map(|unit| self.scopes(unit).functions())
    }

    fn lines<'a>(&self, unit: &'a Unit) -> &'a Lines {
        unit.lines.get_or_init(|| self.store.read(|session| Lines::read(session, unit.id)))
    }

    fn scopes<'a>(&self, unit: &'a Unit) -> &'a Scopes {
        unit.scopes.get_or_init(|| self.store.read(|session| Scopes::read(session, unit.id)))
    }

    fn by_address(&self) -> &Intervals {
        self.by_address.get_or_init(|| {
            let mut ranges = Vec::new();
            for (index, unit) in self.units.iter().enumerate() {
                let stated = self.store.read(|session: &Session| session.unit_ranges(unit.id));
                // Some assemblers leave the ranges out.
                let found = stated.unwrap_or_else(|| self.lines(unit).ranges().collect());
                ranges.extend(found.into_iter().map(|range| (range, index)));
            }
            Intervals::innermost(ranges)
        })
    }
}

/// Where a function can start. Linkers leave the DWARF of dropped functions in, at address 0.
fn live_code(file: &Elf) -> Intervals {
    let starts_function = || {
        let mut defined = file.symbols(SHT_SYMTAB).filter(|symbol| symbol.section != 0);
        defined.any(|symbol| symbol.kind == STT_FUNC && symbol.address & !1 == 0)
    };
    let code: Vec<_> = file.sections.iter().filter(|section| section.is_code()).collect();
    let has_zero = code.iter().any(|section| section.address == 0);
    let first = u64::from(!(has_zero && (file.is_relocatable() || starts_function())));
    Intervals::innermost(code.iter().map(|code| (code.address.max(first)..code.end(), 0)).collect())
}
