//! Finds where in a strand a process started another program.
//!
//! Tracing goes on across an exec, and timestamps are often missing or too far apart to place it.
//! But the trace shows it: a system call comes back at the entry point of the new program.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::exception::exception_kind;
use super::plan::{Cursor, Plan, Strand};
use super::scout::Scout;
use super::{BranchKind, threads};
use crate::recording::{Moment, Thread, Window};
use crate::{Context, Element, ElementKind, MemorySpaces};

/// An exec that was found in the trace.
pub(super) struct Exec {
    pid: u32,
    /// The offset of the system call.
    offset: u64,
    moment: Moment,
}

/// A system call that did not come back to where it was made: an exec, or a signal.
struct Detour {
    thread: Thread,
    offset: u64,
    resumes_at: u64,
    /// When the thread had certainly resumed.
    resumed_by: Moment,
}

/// The moments between the execs of a process that come before and after an offset.
pub(super) fn span(plan: &Plan, strand: &Strand, pid: u32, offset: u64) -> RangeInclusive<Moment> {
    let window = plan.window(strand);
    if plan.recording.history.last_exec(pid, window.start, window.end).is_none() {
        return 0..=Moment::MAX;
    }
    let execs = strand.execs.get_or_init(|| find(plan, strand));
    let (before, after) =
        execs.split_at(execs.partition_point(|exec| (exec.pid, exec.offset) < (pid, offset)));
    let own = |exec: Option<&Exec>| exec.filter(|exec| exec.pid == pid).map(|exec| exec.moment);
    own(before.last()).unwrap_or(0)..=own(after.first()).map_or(Moment::MAX, |next| next - 1)
}

/// Pairs detours with the recorded execs from the last one back. Sorted by process and offset.
fn find(plan: &Plan, strand: &Strand) -> Vec<Exec> {
    let history = &plan.recording.history;
    let mut limits = FxHashMap::default();
    let pair = |Detour { thread, offset, resumes_at, resumed_by }| {
        let pid = thread.pid?;
        let now = resumed_by.min(limits.get(&pid).copied().unwrap_or(Moment::MAX));
        let moment = history.last_exec(pid, strand.since, now)?;
        let window = Window { start: now, now, end: now, horizon: now };
        let view = history.view(strand.unit, Some(thread), false, window);
        let mapping = history.resolve(&view, resumes_at, MemorySpaces::ANY).mapping?;
        history.mappings()[mapping as usize].is_entry_point(resumes_at).then(|| {
            limits.insert(pid, moment - 1);
            Exec { pid, offset, moment }
        })
    };
    let mut execs: Vec<_> = detours(plan, strand).into_iter().rev().filter_map(pair).collect();
    execs.sort_by_key(|exec| (exec.pid, exec.offset));
    execs
}

fn detours(plan: &Plan, strand: &Strand) -> Vec<Detour> {
    let (fragment, window) = (plan.fragment(strand), plan.window(strand));
    let config = &plan.recording.units[strand.unit].config;
    let (mut detours, mut dated) = (Vec::<Detour>::new(), 0);
    let (mut context, mut user_thread) = (Context::default(), None);
    // The offset and return address of the system call that each thread is in.
    let mut calls = FxHashMap::<u32, (u64, u64)>::default();

    let take = |Element { offset, kind, .. }| {
        let (address, is_call) = match kind {
            ElementKind::Context(next) => {
                context = next.following(&context);
                user_thread = threads::running(plan, strand, &context, window)
                    .filter(|_| context.exception_level == Some(0));
                return;
            }
            ElementKind::Timestamp { value: value @ 1.., .. } => {
                let time = plan.clock.map_or(window.end, |clock| clock.nanoseconds(value));
                for detour in &mut detours[dated..] {
                    detour.resumed_by = time.min(window.end);
                }
                dated = detours.len();
                return;
            }
            ElementKind::Unreadable { address, .. } => (Some(address), false),
            ElementKind::Exception(exception) => (
                exception.return_address,
                exception_kind(config, exception.number) == BranchKind::SystemCall,
            ),
            _ => return,
        };
        let Some((thread, address)) = user_thread.zip(address) else { return };
        if let Some((offset, _)) = calls.remove(&thread.tid).filter(|call| call.1 != address) {
            detours.push(Detour { thread, offset, resumes_at: address, resumed_by: window.end });
        }
        calls.extend(is_call.then_some((thread.tid, (offset, address))));
    };
    if let Some(mut scout) = Scout::new(plan, strand, Cursor::new(fragment)) {
        scout.read((plan, strand), fragment.bytes.len(), take);
    }
    detours
}
