//! What the counts imply, given that execution which does not branch goes on to the next range.
//!
//! Working this out from the sums, and not from the trace, keeps AutoFDO text lossless.

use std::collections::BTreeMap;

use super::BinaryProfile;

const LONGEST_INSTRUCTION: u64 = 4;

/// How execution reaches one address at which ranges start.
#[derive(Default)]
struct Arrivals {
    /// Otherwise than from the instruction before.
    by_jump: u64,
    /// Those of them that no branch of the binary explains.
    from_outside: u64,
    /// How often the instruction before branched, if it always did, as a call does.
    after_call: u64,
}

/// Code that ran from a taken branch's target to the next taken branch.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) first: u64,
    pub(super) last: u64,
    pub(super) count: u64,
    /// Whether a call just before it may have returned to it.
    pub(super) follows_call: bool,
}

pub(super) struct Balance {
    arrivals: BTreeMap<u64, Arrivals>,
    /// How often execution did not go on from each last instruction to the next.
    departures: BTreeMap<u64, u64>,
}

impl Balance {
    pub(super) fn of(profile: &BinaryProfile) -> Self {
        let (mut arrivals, mut departures) = (BTreeMap::<_, Arrivals>::new(), BTreeMap::new());
        let add = |sum: &mut u64, count| *sum = sum.saturating_add(count);
        for (first, last, count) in profile.ranges() {
            let arrival = arrivals.entry(first).or_default();
            add(&mut arrival.by_jump, count);
            add(&mut arrival.from_outside, count);
            add(departures.entry(last).or_default(), count);
        }
        let mut taken = BTreeMap::new();
        for (from, to, count) in profile.branches() {
            add(taken.entry(from).or_default(), count);
            if let Some(arrival) = to.and_then(|to| arrivals.get_mut(&to)) {
                arrival.from_outside = arrival.from_outside.saturating_sub(count);
            }
        }
        for (last, count) in &mut departures {
            let next = last.saturating_add(1)..=last.saturating_add(LONGEST_INSTRUCTION);
            let Some((_, next)) = arrivals.range_mut(next).next() else { continue };
            let not_taken = count.saturating_sub(taken.get(last).copied().unwrap_or(0));
            let went_on = not_taken.min(next.from_outside);
            next.after_call = if not_taken == 0 { *count } else { 0 };
            next.from_outside -= went_on;
            next.by_jump -= went_on;
            *count -= went_on;
        }
        Self { arrivals, departures }
    }

    /// Where execution came from outside the binary, and how often. Without these, a callback
    /// would seem never to have been called.
    pub(super) fn entries(&self) -> impl Iterator<Item = (u64, u64)> {
        let all = self.arrivals.iter().map(|(&at, arrival)| (at, arrival.from_outside));
        all.filter(|&(_, count)| count > 0)
    }

    /// The ranges, joined across the branches that were not taken. Where runs overlap, the sums do
    /// not say which start goes with which end; every choice gives each edge the same count.
    pub(super) fn runs(&self) -> Vec<Run> {
        let (mut runs, mut open) = (Vec::new(), Vec::<Run>::new());
        let mut arrivals = self.arrivals.iter().peekable();
        for (&last, &count) in &self.departures {
            while let Some((&first, arrival)) = arrivals.next_if(|(first, _)| **first <= last) {
                let returns = arrival.by_jump.min(arrival.after_call);
                let kinds = [(returns, true), (arrival.by_jump - returns, false)];
                let kinds = kinds.into_iter().filter(|&(count, _)| count > 0);
                open.extend(kinds.map(|(count, follows_call)| Run {
                    first,
                    last,
                    count,
                    follows_call,
                }));
            }
            let mut left = count;
            while let Some(run) = open.last_mut().filter(|_| left > 0) {
                let count = run.count.min(left);
                runs.push(Run { last, count, ..*run });
                (run.count, left) = (run.count - count, left - count);
                if run.count == 0 {
                    open.pop();
                }
            }
        }
        runs.sort_by_key(|run| (run.first, run.last));
        runs
    }
}
