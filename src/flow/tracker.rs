//! Follows which thread a unit is tracing, and which code that thread sees.

use rustc_hash::FxHashMap;

use super::foresight::Foresight;
use super::plan::{Cursor, Plan};
use super::{execs, threads};
use crate::memory::copy_code;
use crate::recording::{Clock, Moment, Region, Thread, ThreadSource, View, Window};
use crate::{CodeRequest, Context, Element, ElementKind, MemorySpaces, Printable};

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
    clock: Option<Clock>,
    window: Window,
    /// Where the current run of trace started.
    offset: u64,
    /// Whether `window.now` comes from a timestamp.
    dated: bool,
    /// Whether time can change the scope no more.
    settled: bool,
    pub(super) context: Context,
    pub(super) scope: Scope,
    /// The regions found last, the latest first.
    regions: [Region; 8],
    /// Where the decoder started, until the foresight starts there too.
    start: Option<Cursor>,
    foresight: Option<Box<Foresight>>,
}

impl Tracker {
    const NO_REGION: Region = Region { first: 1, last: 0, mapping: None };

    pub(super) fn new(plan: &Plan, strand: usize, start: &Cursor) -> Self {
        let mut tracker = Self {
            strand,
            clock: plan.clock,
            window: plan.window(&plan.strands[strand]),
            offset: start.position as u64,
            dated: false,
            settled: false,
            context: Context::default(),
            scope: Scope::default(),
            regions: [Self::NO_REGION; 8],
            start: Some(start.clone()),
            foresight: None,
        };
        tracker.refresh(plan);
        tracker
    }

    /// Returns whether the scope changed.
    pub(super) fn observe(&mut self, plan: &Plan, element: &Element) -> bool {
        let before = self.scope;
        let names_threads = plan.recording.thread_source != ThreadSource::Records;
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
                    self.regions = [Self::NO_REGION; 8];
                    self.start_run(plan, element.offset);
                }
            }
            // The first context is about to start the run, and may make looking ahead needless.
            ElementKind::TraceOn(_) if names_threads && self.context == Context::default() => {}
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
        self.offset = offset;
        self.refresh(plan);
        if self.settled || self.clock.is_none() {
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
        let strand = &plan.strands[self.strand];
        let Window { start, now, end, .. } = self.window;
        let thread = threads::running(plan, strand, &self.context, self.window);
        let span = match thread.and_then(|thread| thread.pid) {
            Some(pid) => execs::span(plan, strand, pid, self.offset),
            None => 0..=Moment::MAX,
        };
        let within_span = |moment: Moment| moment.max(*span.start()).min(*span.end());
        let scope = Scope { thread, view: self.view_at(plan, thread, within_span(now)) };
        if scope != self.scope {
            self.scope = scope;
            self.regions = [Self::NO_REGION; 8];
        }

        let other_bound = within_span(if self.dated { end } else { start });
        let is_same_throughout = || {
            // Records may switch a thread out and in again between the bounds.
            let traced = threads::traced(plan, strand, &self.context, other_bound);
            traced.map(|tid| plan.recording.history.thread(tid, other_bound)) == thread
                && thread.is_some()
                && self.view_at(plan, thread, other_bound) == scope.view
        };
        self.settled = *span.end() == Moment::MAX && (self.clock.is_none() || is_same_throughout());
    }

    fn view_at(&self, plan: &Plan, thread: Option<Thread>, now: Moment) -> View {
        let recording = &*plan.recording;
        let level = self.context.exception_level;
        // Under a kernel at EL2, EL1 is a guest, whose code the recording does not describe.
        if level == Some(1) && recording.thread_source == ThreadSource::Vmid {
            return View::default();
        }
        let start = if self.dated { now } else { self.window.start };
        let (unit, in_kernel) = (plan.strands[self.strand].unit, level > Some(0));
        recording.history.view(unit, thread, in_kernel, Window { start, now, ..self.window })
    }

    /// The region around an address, with its mapping.
    #[inline]
    pub(super) fn region_at(&mut self, plan: &Plan, address: u64) -> Region {
        match self.regions.iter().find(|region| region.contains(address)) {
            Some(&known) => known,
            None => self.find_region(plan, address),
        }
    }

    #[cold]
    fn find_region(&mut self, plan: &Plan, address: u64) -> Region {
        let spaces = MemorySpaces::of(&self.context);
        self.regions.rotate_right(1);
        self.regions[0] = plan.recording.history.resolve(&self.scope.view, address, spaces);
        if let Some(mapping) = self.regions[0].mapping.filter(|_| !self.dated) {
            self.warn_if_replaced(plan, mapping, address);
        }
        self.regions[0]
    }

    /// Only time tells trace of a library from that of another which took its addresses.
    fn warn_if_replaced(&self, plan: &Plan, mapping: u32, address: u64) {
        let history = &plan.recording.history;
        let Some(old) = history.replaced_by(mapping, address, self.window.start) else { return };
        plan.doubt.call_once(|| {
            log::warn!(
                "{} took the addresses of {}, and the trace has no kernel time: a run in which that \
                 happened is decoded against the later code throughout",
                Printable(history.mappings()[mapping as usize].binary().path()),
                Printable(old.binary().path()),
            );
        });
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
