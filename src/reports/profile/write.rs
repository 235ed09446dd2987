//! The formats that other tools read. They look alike, and each counts addresses in its own way.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{BUILD_ID_LENGTH, BinaryProfile, OUTSIDE, ProfileError};
use crate::binaries::Segment;

/// The address that llvm-profgen gives to all code outside the binary.
const LLVM_OUTSIDE: u64 = 1;
const LLVM_PAGE_SIZE: u64 = 4096;
const MAX_STEM_LENGTH: usize = 100;

/// A form in which a [`BinaryProfile`] is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProfileFormat {
    /// For `create_llvm_prof -profiler text`, and for merging. It has file offsets.
    AutoFdo,
    /// For `llvm-profgen --unsymbolized-profile`. It counts from the first executable segment.
    Llvm,
    /// For `perf2bolt --pa`. It has link addresses. Branches that were not taken are implied, so
    /// `llvm-bolt` should be given `--infer-fall-throughs`.
    Bolt,
}

/// Two addresses and a count.
type Line<A = u64, B = u64> = (A, B, u64);

/// A profile at link addresses. `None` is outside the binary.
struct Linked {
    ranges: Vec<Line>,
    branches: Vec<Line<Option<u64>, Option<u64>>>,
}

impl BinaryProfile {
    /// Writes the profile. `out` should be buffered.
    pub fn write(&self, format: ProfileFormat, mut out: impl Write) -> Result<(), ProfileError> {
        match format {
            ProfileFormat::AutoFdo => self.write_autofdo(&mut out)?,
            ProfileFormat::Llvm => self.linked()?.write_llvm(self.binary.segments(), &mut out)?,
            ProfileFormat::Bolt => self.linked()?.write_bolt(&mut out)?,
        }
        Ok(out.flush()?)
    }

    /// A name such as `libc.so.6-BUILDID.autofdo.txt` that no other binary has, and that is safe
    /// in a path and in a shell whatever the recording holds.
    pub fn file_name(&self, format: ProfileFormat) -> String {
        let is_safe = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
        let stem = self.path().rsplit('/').next().unwrap_or_default().replace(|c| !is_safe(c), "_");
        let stem = stem.trim_matches(['.', '-', '+', '_']);
        let stem =
            if stem.is_empty() { "binary" } else { &stem[..stem.len().min(MAX_STEM_LENGTH)] };
        let id = self.build_id.map_or_else(|| digest(self.path()), |id| id.to_string());
        let extension = match format {
            ProfileFormat::AutoFdo => "autofdo",
            ProfileFormat::Llvm => "llvm",
            ProfileFormat::Bolt => "bolt",
        };
        format!("{stem}-{id}.{extension}.txt")
    }

    fn write_autofdo(&self, out: &mut impl Write) -> io::Result<()> {
        write_section(out, "-", self.ranges())?;
        writeln!(out, "0")?;
        let branches = self.branches().map(|(from, to, n)| (from, to.unwrap_or(OUTSIDE), n));
        write_section(out, "->", branches)?;
        let (id, digits) = (self.build_id.map(|id| id.to_string()), 2 * BUILD_ID_LENGTH);
        writeln!(out, "// build_id: 0x{:0<digits$}\n// {}\n", id.unwrap_or_default(), self.path())
    }

    fn linked(&self) -> Result<Linked, ProfileError> {
        let mut segments = self.binary.segments().to_vec();
        segments.retain(|segment| segment.executable);
        let problem = self.binary.problem().map(ToString::to_string);
        if problem.is_some() || segments.is_empty() {
            let reason = problem.unwrap_or_else(|| "only a dump of its code was found".into());
            return Err(ProfileError::NoElf { path: self.path().to_owned(), reason });
        }
        segments.sort_by_key(|segment| segment.offset);
        let link = |offset: u64| {
            let segment = segments[..segments.partition_point(|s| s.offset <= offset)].last()?;
            let within = Some(offset - segment.offset).filter(|&within| within < segment.size);
            segment.address.checked_add(within?)
        };
        let ranges = self.ranges().filter_map(|(a, b, n)| Some((link(a)?, link(b)?, n)));
        let entries = self.entries().filter_map(|(to, n)| Some((None, Some(link(to)?), n)));
        let branches = self.branches();
        let branches = branches.filter_map(|(a, b, n)| Some((Some(link(a)?), b.and_then(link), n)));
        Ok(Linked { ranges: ranges.collect(), branches: branches.chain(entries).collect() })
    }

    /// Where execution came from outside, and how often: the starts of ranges that no branch or
    /// range before explains. Without them, a callback would seem never to have been called.
    fn entries(&self) -> impl Iterator<Item = (u64, u64)> {
        let (mut starts, mut ends) = (BTreeMap::new(), BTreeMap::new());
        for (first, last, count) in self.ranges() {
            for sum in [starts.entry(first).or_insert(0_u64), ends.entry(last).or_insert(0_u64)] {
                *sum = sum.saturating_add(count);
            }
        }
        let explain = |sum: Option<&mut u64>, count| sum.map(|n| *n = n.saturating_sub(count));
        for (from, to, count) in self.branches() {
            explain(ends.get_mut(&from), count);
            explain(to.and_then(|to| starts.get_mut(&to)), count);
        }
        for (last, count) in ends {
            let next = starts.range_mut(last.saturating_add(1)..=last.saturating_add(4)).next();
            explain(next.map(|(_, sum)| sum), count);
        }
        starts.into_iter().filter(|&(_, count)| count > 0)
    }
}

impl Linked {
    fn write_llvm(&self, segments: &[Segment], out: &mut impl Write) -> io::Result<()> {
        let code = segments.iter().find(|segment| segment.executable);
        let base = code.map_or(0, |segment| segment.address & !(LLVM_PAGE_SIZE - 1));
        let relative = |(a, b, count): Line| (a.wrapping_sub(base), b.wrapping_sub(base), count);
        write_section(out, "-", self.ranges.iter().copied().map(relative))?;
        let inwards =
            |&(from, to, n): &Line<Option<u64>, _>| Some((from.unwrap_or(LLVM_OUTSIDE), to?, n));
        let branches: Vec<Line> = self.branches.iter().filter_map(inwards).collect();
        write_section(out, "->", branches.into_iter().map(relative))
    }

    fn write_bolt(&self, out: &mut impl Write) -> io::Result<()> {
        for (first, last, count) in &self.ranges {
            writeln!(out, "F {first:x} {last:x} {count}")?;
        }
        let place = |address: Option<u64>| address.map_or("X:0".into(), |at| format!("{at:x}"));
        for &(from, to, count) in &self.branches {
            writeln!(out, "B {} {} {count} 0", place(from), place(to))?;
        }
        Ok(())
    }
}

fn write_section(
    out: &mut impl Write,
    separator: &str,
    mut lines: impl ExactSizeIterator<Item = Line>,
) -> io::Result<()> {
    writeln!(out, "{}", lines.len())?;
    lines.try_for_each(|(a, b, count)| writeln!(out, "{a:x}{separator}{b:x}:{count}"))
}

/// FNV-1a, which is the same on every machine and in every release.
fn digest(text: &str) -> String {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", text.bytes().fold(0xcbf2_9ce4_8422_2325, step))
}
