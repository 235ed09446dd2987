//! Follows which thread a unit is tracing, and which code that thread sees.

use rustc_hash::FxHashMap;

use super::foresight::Foresight;
use super::plan::{Cursor, Plan, Strand};
use crate::memory::copy_code;
use crate::recording::{Clock, Moment, Region, Thread, ThreadSource, View, Window};
use crate::{CodeRequest, Context, Element, ElementKind, MemorySpaces};

/// Numbers views, as keys for one block cache.
#[derive(Default)]
pub(super) struct ViewKeys {
    keys: FxHashMap<View, u64>,
    count: u64,
}

impl ViewKeys {
    /// A view that is forgotten only gets a new key.
    const REMEMBERED: usize = 1 << 12;

    pub(super) fn key(&mut self, view: View) -> u64 {
        if self.keys.len() == Self::REMEMBERED {
            self.keys.clear();
        }
        *self.keys.entry(view).or_insert_with(|| {
            self.count += 1;
            self.count
        })
    }
}

/// A thread, and what it sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Scope {
    pub(super) thread: Option<Thread>,
    pub(super) view: View,
}

pub(super) struct Tracker {
    strand: usize,
    /// Present if timestamps can be compared with the moments of the records.
    clock: Option<Clock>,
    window: Window,
    /// Whether `window.now` comes from a timestamp.
    dated: bool,
    /// Whether time can change the scope no more.
    settled: bool,
    pub(super) context: Context,
    pub(super) scope: Scope,
    /// The regions used last, the latest first.
    regions: [Region; 4],
    /// Where the decoder started, until the foresight starts there too.
    start: Option<Cursor>,
    foresight: Option<Box<Foresight>>,
}

impl Tracker {
    const NO_REGION: Region = Region { first: 1, last: 0, mapping: None };

    pub(super) fn new(plan: &Plan, strand: usize, start: &Cursor) -> Self {
        let timing = plan.recording.timing;
        let end = plan.fragment(&plan.strands[strand]).moment;
        // The order of a file is no promise: buffers are saved in turn.
        let horizon = if timing.moments_are_times { end } else { Moment::MAX };
        let mut tracker = Self {
            strand,
            clock: timing.clock.filter(|_| plan.timed && timing.moments_are_times),
            window: Window { start: plan.strands[strand].since, now: end, end, horizon },
            dated: false,
            settled: false,
            context: Context::default(),
            scope: Scope::default(),
            regions: [Self::NO_REGION; 4],
            start: Some(start.clone()),
            foresight: None,
        };
        tracker.refresh(plan);
        tracker
    }

    /// Returns whether the scope changed.
    pub(super) fn observe(&mut self, plan: &Plan, element: &Element) -> bool {
        let before = self.scope;
        match element.kind {
            ElementKind::Timestamp { value: value @ 1.., .. } => {
                self.date(value);
                if self.clock.is_some() && !self.settled {
                    self.refresh(plan);
                }
            }
            ElementKind::Context(context) => {
                let context = context.following(&self.context);
                if context != self.context {
                    self.context = context;
                    self.regions = [Self::NO_REGION; 4];
                    self.start_run(plan, element.offset);
                }
            }
            ElementKind::TraceOn(_) if !self.settled => self.start_run(plan, element.offset),
            _ => {}
        }
        self.scope != before
    }

    fn date(&mut self, timestamp: u64) {
        if let Some(clock) = self.clock {
            self.window.now = clock.nanoseconds(timestamp).min(self.window.end);
            self.dated = true;
        }
    }

    /// Any amount of time may have passed since the last timestamp.
    fn start_run(&mut self, plan: &Plan, offset: u64) {
        self.refresh(plan);
        if self.settled {
            return;
        }
        let strand = &plan.strands[self.strand];
        if let Some(start) = self.start.take() {
            self.foresight = Foresight::new(plan, strand, start).map(Box::new);
        }
        let upcoming = self.foresight.as_mut().and_then(|ahead| ahead.after(plan, strand, offset));
        if let Some(upcoming) = upcoming.filter(|next| next.in_this_run || !self.dated) {
            self.date(upcoming.timestamp);
            self.refresh(plan);
        }
    }

    fn refresh(&mut self, plan: &Plan) {
        let scope = self.scope_at(plan, self.window.now);
        if scope != self.scope {
            self.scope = scope;
            self.regions = [Self::NO_REGION; 4];
        }
        let other_bound = if self.dated { self.window.end } else { self.window.start };
        // A thread may be switched out and in again between the bounds.
        self.settled = self.clock.is_none()
            || (self.traced_tid(plan).is_some() && self.scope_at(plan, other_bound) == scope);
    }

    fn scope_at(&self, plan: &Plan, now: Moment) -> Scope {
        let recording = &*plan.recording;
        let window = Window { now, ..self.window };
        let strand = &plan.strands[self.strand];
        let tid = self.traced_tid(plan).or_else(|| recorded_tid(plan, strand, window));
        let thread = tid.map(|tid| recording.history.thread(tid, now));
        let level = self.context.exception_level;
        // Under a kernel at EL2, EL1 is a guest, whose code the recording does not describe.
        if level == Some(1) && recording.thread_source == ThreadSource::Vmid {
            return Scope { thread, view: View::default() };
        }
        let in_kernel = level.map(|level| level > 0);
        let window = if self.dated { Window { start: now, ..window } } else { window };
        Scope { thread, view: recording.history.view(strand.unit, thread, in_kernel, window) }
    }

    /// The thread as far as the trace or its buffer tells.
    fn traced_tid(&self, plan: &Plan) -> Option<u32> {
        let recording = &*plan.recording;
        let in_context = match recording.thread_source {
            ThreadSource::Records => None,
            ThreadSource::ContextId => self.context.context_id,
            ThreadSource::Vmid => self.context.vmid,
        };
        let fragment = plan.fragment(&plan.strands[self.strand]);
        if !fragment.per_thread {
            return in_context;
        }
        // Not every kernel puts the thread into the register.
        let is_known = |&tid: &u32| recording.history.thread(tid, self.window.now).pid.is_some();
        in_context.filter(is_known).or(fragment.tid)
    }

    /// The ID of the mapping at an address.
    #[inline]
    pub(super) fn mapping_at(&mut self, plan: &Plan, address: u64) -> Option<u32> {
        if !self.regions[0].contains(address) {
            self.find_region(plan, address);
        }
        self.regions[0].mapping
    }

    #[inline(never)]
    fn find_region(&mut self, plan: &Plan, address: u64) {
        let known = self.regions.iter().position(|region| region.contains(address));
        let slot = known.unwrap_or(self.regions.len() - 1);
        self.regions[..=slot].rotate_right(1);
        if known.is_none() {
            let spaces = MemorySpaces::of(&self.context);
            self.regions[0] = plan.recording.history.resolve(&self.scope.view, address, spaces);
        }
    }

    pub(super) fn read(&self, plan: &Plan, request: &CodeRequest, buffer: &mut [u8]) -> usize {
        let (history, address) = (&plan.recording.history, request.address);
        let known = self.regions.iter().find(|region| region.contains(address));
        let region = match known {
            Some(&region) if request.spaces == MemorySpaces::of(&self.context) => region,
            _ => history.resolve(&self.scope.view, address, request.spaces),
        };
        let Some(mapping) = region.mapping else { return 0 };
        let code = history.mappings()[mapping as usize].code(address);
        copy_code(code, (region.last - address).saturating_add(1), buffer)
    }
}

/// The thread that the records put on a strand's CPU.
fn recorded_tid(plan: &Plan, strand: &Strand, window: Window) -> Option<u32> {
    let fragment = plan.fragment(strand);
    let cpu = plan.recording.units[strand.unit].cpu;
    let at_end = fragment.tid.filter(|_| fragment.cpu.is_none() || fragment.cpu == cpu);
    match cpu.and_then(|cpu| plan.recording.history.switched_in(cpu, window)) {
        Some((tid, true)) => Some(tid),
        // Most recordings note only a thread's first time on a CPU.
        older => at_end.or(older.map(|(tid, _)| tid)),
    }
}
