//! Delivers each strand's batches in order, and keeps the workers ahead of the caller.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use super::batch::Batch;
use super::plan::{MAX_AHEAD, Plan};
use super::pool::{Pool, Ticket};
use super::task::Task;
use crate::DecodeError;
use crate::decoder::UnitDecoder;

/// How far a strand has been delivered.
pub(super) struct Progress {
    next: Next,
    position: usize,
    latest_timestamp: u64,
}

enum Next {
    Start(usize),
    /// The rest of a piece, which has been submitted.
    Rest(Ticket),
    /// The piece after the one that this task has finished.
    Handover(Box<Task>),
    End,
}

pub(super) struct Supply {
    plan: Arc<Plan>,
    pool: Pool,
    submitted: Vec<bool>,
    /// How many pieces have been submitted and not yet asked for.
    ahead: usize,
    /// How many pieces of each unit to have ahead; `None` without workers.
    depth: Option<usize>,
    /// The unit that was asked for last, and how often in a row.
    streak: (usize, usize),
    spare_batches: Vec<Batch>,
    /// Units that differ in their trace IDs alone share their spare decoders.
    kinds: Vec<usize>,
    spare_decoders: Vec<Vec<UnitDecoder>>,
    /// The bytes of all strands' fragments: those delivered, and the total.
    bytes: (u64, u64),
}

impl Supply {
    pub(super) fn new(plan: &Arc<Plan>) -> Self {
        let units = &plan.recording.units;
        let workers = plan.options.thread_count().min(plan.pieces.len()).saturating_sub(1);
        let lanes = if plan.merged_by_time { plan.lanes() } else { 1 };
        // With many lanes a piece takes many batches, and those keep the workers busy.
        let depth =
            if lanes > 2 * MAX_AHEAD { 0 } else { (12 * workers).min(MAX_AHEAD).div_ceil(lanes) };
        let mut configs = HashMap::new();
        let kinds = units.iter().enumerate();
        let kinds = kinds.map(|(n, unit)| *configs.entry(unit.config.without_id()).or_insert(n));
        let total = plan.strands.iter().map(|strand| plan.fragment(strand).bytes.len() as u64);
        Self {
            plan: Arc::clone(plan),
            pool: Pool::new(plan, workers),
            submitted: vec![false; plan.pieces.len()],
            ahead: 0,
            depth: (workers > 0).then_some(depth),
            streak: (0, 0),
            spare_batches: Vec::new(),
            kinds: kinds.collect(),
            spare_decoders: units.iter().map(|_| Vec::new()).collect(),
            bytes: (0, total.sum()),
        }
    }

    pub(super) fn start(&self, strand: usize) -> Progress {
        let next = Next::Start(self.plan.strands[strand].first_piece);
        Progress { next, position: 0, latest_timestamp: 0 }
    }

    /// Replaces `batch` with the strand's next. Returns false at the strand's end.
    pub(super) fn refill(
        &mut self,
        progress: &mut Progress,
        batch: &mut Batch,
    ) -> Result<bool, DecodeError> {
        if batch.steps.capacity() + batch.marks.capacity() > 0 {
            self.spare_batches.push(mem::take(batch));
        }
        let mut task = match mem::replace(&mut progress.next, Next::End) {
            Next::End => return Ok(false),
            Next::Start(piece) => self.first_run(piece)?,
            Next::Rest(ticket) => self.pool.wait(ticket)?,
            Next::Handover(previous) => self.hand_over(previous, progress.latest_timestamp)?,
        };
        *batch = mem::take(&mut task.batch);
        progress.latest_timestamp =
            batch.timestamps().next_back().unwrap_or(progress.latest_timestamp);
        self.bytes.0 +=
            (task.position - mem::replace(&mut progress.position, task.position)) as u64;
        if let Some(report) = &self.plan.options.progress {
            report(self.bytes.0, self.bytes.1);
        }
        if !task.is_done {
            progress.next = Next::Rest(self.resume(task));
        } else if self.plan.cut_after(task.piece).is_some() {
            progress.next = Next::Handover(task);
        } else {
            self.recycle(*task);
        }
        Ok(true)
    }

    /// Takes the next piece's own result if its decoder arrived where the previous one did.
    /// Otherwise the previous decoder goes on, as if there had been no cut.
    fn hand_over(
        &mut self,
        mut previous: Box<Task>,
        latest_timestamp: u64,
    ) -> Result<Box<Task>, DecodeError> {
        let next = self.first_run(previous.piece + 1)?;
        // A timestamp may give only the bits that changed since one that `next` has not seen.
        let in_time = next.batch.timestamps().next().is_none_or(|first| first >= latest_timestamp);
        if in_time && next.entry.is_some() && next.entry == previous.exit {
            self.recycle(*previous);
            return Ok(next);
        }
        self.recycle(*next);
        previous.take_over_next_piece(&self.plan);
        let ticket = self.resume(previous);
        self.pool.wait(ticket)
    }

    fn first_run(&mut self, piece: usize) -> Result<Box<Task>, DecodeError> {
        self.submit(piece);
        self.ahead -= 1;
        let unit = self.unit_of(piece);
        self.streak = (unit, if self.streak.0 == unit { self.streak.1 + 1 } else { 0 });
        // A unit that keeps being asked for gets more than its share.
        let depth = self.depth.map_or(0, |depth| depth.max(self.streak.1.min(MAX_AHEAD / 2)));
        let mut upcoming = piece;
        for _ in 0..depth {
            match self.successor(upcoming) {
                Some(next) if self.ahead < MAX_AHEAD + self.kinds.len() => upcoming = next,
                _ => break,
            }
            self.submit(upcoming);
        }
        self.pool.wait((piece, false))
    }

    /// The piece that will probably be needed after this one, of those in its lane.
    fn successor(&self, piece: usize) -> Option<usize> {
        let plan = &self.plan;
        if plan.merged_by_time && plan.cut_after(piece).is_none() {
            let next = plan.strands[plan.pieces[piece].strand].next?;
            return Some(plan.strands[next].first_piece);
        }
        (piece + 1 < plan.pieces.len()).then_some(piece + 1)
    }

    fn submit(&mut self, piece: usize) {
        if !mem::replace(&mut self.submitted[piece], true) {
            self.ahead += 1;
            let kind = self.kinds[self.unit_of(piece)];
            let batch = self.spare_batches.pop().unwrap_or_default();
            let task = Task::new(piece, batch, self.spare_decoders[kind].pop());
            self.pool.submit((piece, false), Box::new(task));
        }
    }

    fn resume(&mut self, mut task: Box<Task>) -> Ticket {
        let ticket = (task.piece, true);
        task.batch = self.spare_batches.pop().unwrap_or_default();
        self.pool.submit(ticket, task);
        ticket
    }

    fn recycle(&mut self, task: Task) {
        let kind = self.kinds[self.unit_of(task.piece)];
        let (mut batch, decoder) = task.into_parts();
        if batch.steps.capacity() > 0 {
            batch.clear();
            self.spare_batches.push(batch);
        }
        if let Some(mut decoder) = decoder {
            decoder.reset();
            self.spare_decoders[kind].push(decoder);
        }
    }

    fn unit_of(&self, piece: usize) -> usize {
        self.plan.strands[self.plan.pieces[piece].strand].unit
    }
}
