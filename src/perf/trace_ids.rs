//! Which CPU each trace ID in a formatted buffer stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::Error;
use super::cs_etm::Block;
use super::rings::{Content, Piece};
use super::warnings::{Warning, Warnings};
use crate::{Deformatter, Deframed, Framing};

const VALID_IDS: RangeInclusive<u8> = 0x01..=0x6f;
/// How much trace is searched for the ID of a CPU whose HW_ID record is lost.
const SEARCHED_BYTES: usize = 256 << 10;

/// An AUX_OUTPUT_HW_ID record.
pub(super) struct HwId {
    pub(super) word: u64,
    /// Absent from per-thread recordings by perf before 6.4.
    pub(super) cpu: Option<u32>,
}

/// The set of CPUs within which IDs are unique.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Machine,
    Sink(u32),
    /// The sink of this CPU alone, whose number is not known.
    Own(u32),
}

impl HwId {
    fn id_and_scope(&self) -> Result<(u8, Scope), Error> {
        let scope = match ((self.word >> 60) as u8, (self.word >> 56) as u8 & 0xf) {
            (0, 0) => Scope::Machine,
            (0, 1) => Scope::Sink((self.word >> 8) as u32),
            (major, minor) => return Err(Error::UnknownHwIdVersion { major, minor }),
        };
        Ok((self.word as u8, scope))
    }
}

/// The trace IDs of a recording.
#[derive(Default)]
pub(super) struct TraceIds {
    /// A CPU has several IDs if the threads that ran on it were given different sinks.
    scopes: BTreeMap<(u32, u8), Scope>,
    /// IDs that the kernel announced without saying for which CPU.
    unplaced: BTreeSet<u8>,
}

impl TraceIds {
    /// Takes the IDs from the HW_ID records if there are any, and otherwise from the metadata.
    pub(super) fn new(blocks: &[Block], hw_ids: &[HwId]) -> Result<Self, Error> {
        let mut ids = Self::default();
        for hw_id in hw_ids {
            match (hw_id.id_and_scope()?, hw_id.cpu) {
                ((id, _), _) if !VALID_IDS.contains(&id) => {}
                ((id, _), None) => drop(ids.unplaced.insert(id)),
                ((id, scope), Some(cpu))
                    if blocks.binary_search_by_key(&cpu, |block| block.cpu).is_ok() =>
                {
                    ids.scopes.insert((cpu, id), scope);
                }
                _ => {}
            }
        }
        // The kernel gives a CPU the ID that the metadata names whenever it can.
        let unplaced = ids.unplaced.clone();
        for block in blocks {
            let id = block.legacy_trace_id();
            if VALID_IDS.contains(&id) && (hw_ids.is_empty() || unplaced.contains(&id)) {
                ids.scopes.entry((block.cpu, id)).or_insert(Scope::Machine);
                ids.unplaced.remove(&id);
            }
        }
        Ok(ids)
    }

    /// The ID of `cpu`; the lowest, if it has several.
    pub(super) fn of_cpu(&self, cpu: u32) -> Option<u8> {
        self.entries_of(cpu).next().map(|(id, _)| id)
    }

    fn entries_of(&self, cpu: u32) -> impl Iterator<Item = (u8, Scope)> {
        self.scopes.range((cpu, 0)..=(cpu, u8::MAX)).map(|(&(_, id), &scope)| (id, scope))
    }

    /// The CPU behind each ID in a buffer that was drained on `cpu`; `None` where it is not known.
    /// If several CPUs have an ID, the nearest counts.
    pub(super) fn routes(&self, cpu: Option<u32>) -> BTreeMap<u8, Option<u32>> {
        let own: BTreeSet<Scope> =
            cpu.into_iter().flat_map(|cpu| self.entries_of(cpu)).map(|(_, scope)| scope).collect();
        let mut routes: BTreeMap<_, _> = self.unplaced.iter().map(|&id| (id, None)).collect();
        for (&(candidate, id), scope) in &self.scopes {
            if own.is_empty() || own.contains(scope) {
                let route = routes.entry(id).or_insert(Some(candidate));
                *route = match (*route, cpu) {
                    (Some(known), Some(cpu)) if cpu.abs_diff(candidate) < cpu.abs_diff(known) => {
                        Some(candidate)
                    }
                    (Some(known), None) if known != candidate => None,
                    (route, _) => route,
                };
            }
        }
        routes
    }

    /// Looks in the trace for the IDs of CPUs that ran, but whose HW_ID record was lost.
    pub(super) fn recover_lost(
        &mut self,
        blocks: &[Block],
        active_cpus: &BTreeSet<u32>,
        pieces: &[Piece],
        warnings: &mut Warnings,
    ) {
        let mut frames_by_cpu = BTreeMap::<Option<u32>, Vec<&[u8]>>::new();
        for piece in pieces {
            if let Content::Trace { bytes, is_raw: false } = &piece.content {
                frames_by_cpu.entry(piece.cpu()).or_default().push(bytes);
            }
        }
        // A CPU that shares a sink need not be the one to drain it, ever.
        let mut ids_anywhere = None;
        let mut ids_by_scope = BTreeMap::<Scope, BTreeSet<u8>>::new();
        for (&(_, id), &scope) in &self.scopes {
            ids_by_scope.entry(scope).or_default().insert(id);
        }
        for block in blocks {
            let cpu = block.cpu;
            let seen = match frames_by_cpu.get(&Some(cpu)) {
                _ if self.of_cpu(cpu).is_some() => continue,
                Some(frames) => ids_in(frames),
                None if active_cpus.contains(&cpu) => ids_anywhere
                    .get_or_insert_with(|| {
                        frames_by_cpu
                            .values()
                            .flat_map(|frames| ids_in(frames))
                            .collect::<BTreeSet<_>>()
                    })
                    .clone(),
                None => continue,
            };
            let is_alone = seen.len() == 1 && frames_by_cpu.contains_key(&Some(cpu));
            if is_alone && !ids_by_scope.contains_key(&Scope::Machine) {
                ids_by_scope.insert(Scope::Own(cpu), BTreeSet::new());
            }
            let found = ids_by_scope.iter_mut().rev().find_map(|(&scope, taken)| {
                let free: Vec<u8> = seen.difference(taken).copied().collect();
                let id = match free[..] {
                    _ if matches!(scope, Scope::Own(other) if other != cpu) => return None,
                    [id] => id,
                    _ => free.into_iter().find(|&id| id == block.legacy_trace_id())?,
                };
                taken.insert(id);
                Some((id, scope))
            });
            if let Some((trace_id, scope)) = found {
                self.scopes.insert((cpu, trace_id), scope);
                warnings.add(Warning::InferredTraceId { cpu, trace_id });
            }
        }
    }
}

/// The IDs in the first [`SEARCHED_BYTES`] of some runs of frames.
fn ids_in(runs: &[&[u8]]) -> BTreeSet<u8> {
    let (mut ids, mut budget) = (BTreeSet::new(), SEARCHED_BYTES);
    for run in runs {
        let searched = &run[..run.len().min(budget)];
        budget -= searched.len();
        Deformatter::new(Framing::Aligned).feed(searched, |found| {
            if let Deframed::Data { trace_id, .. } = found {
                ids.insert(trace_id);
            }
        });
    }
    ids
}
