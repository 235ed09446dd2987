//! Looks ahead for timestamps.
//!
//! A timestamp follows the instructions that it dates, but their code must be chosen before they
//! are decoded. Where the choice depends on the time, a scout runs ahead.

use std::collections::VecDeque;

use super::plan::{Cursor, Plan, Strand};
use super::scout::Scout;
use crate::decoder::PULL_SIZE;
use crate::recording::Clock;
use crate::{Element, ElementKind};

/// How many bytes ahead a timestamp is sought.
const REACH: u64 = 16 << 10;
/// How many strands decide whether the clock fits the records, so that a damaged one does not.
const SAMPLES: usize = 7;

/// The first timestamp of a strand, if it has one near its start.
pub(super) fn first_timestamp(plan: &Plan, strand: &Strand) -> Option<u64> {
    let mut foresight = Foresight::new(plan, strand, Cursor::new(plan.fragment(strand)))?;
    Some(foresight.after(plan, strand, strand.offset)?.timestamp)
}

/// Whether a clock puts the trace between the records that it ran between. The last strands tell
/// most, as they have records on both sides.
pub(super) fn fits_records(plan: &Plan, clock: Clock) -> bool {
    // For each bound, how many more strands break it than keep it.
    let (mut early, mut late) = (0, 0);
    for strand in plan.strands.iter().rev().take(SAMPLES) {
        let Some(timestamp) = first_timestamp(plan, strand) else { continue };
        let (time, window) = (clock.nanoseconds(timestamp), plan.window(strand));
        late += if time > window.end { 1 } else { -1 };
        if window.start > 0 {
            early += if time < window.start { 1 } else { -1 };
        }
    }
    early <= 0 && late <= 0
}

pub(super) struct Foresight {
    scout: Scout,
    seen: Seen,
}

/// The offsets of timestamps, and of the points (`None`) at which a process may have changed.
struct Seen(VecDeque<(u64, Option<u64>)>);

/// The next timestamp in a strand.
pub(super) struct Upcoming {
    pub(super) timestamp: u64,
    /// Whether no exception and no pause in the trace comes before it.
    pub(super) in_this_run: bool,
}

impl Foresight {
    pub(super) fn new(plan: &Plan, strand: &Strand, cursor: Cursor) -> Option<Self> {
        Some(Self { scout: Scout::new(plan, strand, cursor)?, seen: Seen(VecDeque::new()) })
    }

    /// Offsets must not decrease from call to call.
    pub(super) fn after(&mut self, plan: &Plan, strand: &Strand, offset: u64) -> Option<Upcoming> {
        let end = (plan.fragment(strand).bytes.len() as u64).min(offset + REACH);
        let mut searched = 0;
        loop {
            let seen = &mut self.seen.0;
            while seen.front().is_some_and(|&(passed, _)| passed <= offset) {
                seen.pop_front();
            }
            for (index, &(_, timestamp)) in seen.iter().enumerate().skip(searched) {
                if let Some(timestamp) = timestamp {
                    return Some(Upcoming { timestamp, in_this_run: index == 0 });
                }
            }
            searched = seen.len();
            let position = self.scout.position();
            if position as u64 >= end {
                return None;
            }
            self.scout.read((plan, strand), position + PULL_SIZE, |next| self.seen.add(next))?;
        }
    }
}

impl Seen {
    fn add(&mut self, Element { offset, kind, .. }: Element) {
        match kind {
            ElementKind::Timestamp { value: timestamp @ 1.., .. } => {
                self.0.push_back((offset, Some(timestamp)));
            }
            ElementKind::Exception(_) | ElementKind::TraceOn(_) => {
                // Of several such points in a row, only the last matters.
                if let Some((_, None)) = self.0.back() {
                    self.0.pop_back();
                }
                self.0.push_back((offset, None));
            }
            _ => {}
        }
    }
}
