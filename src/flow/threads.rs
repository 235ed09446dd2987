//! Works out which thread a strand's trace belongs to.

use super::plan::{Plan, Strand};
use crate::Context;
use crate::recording::{Moment, Thread, ThreadSource, Window};

/// A 32-bit kernel keeps the address space's number in this many bits below the thread's ID.
const ASID_BITS: u32 = 8;

pub(super) fn running(
    plan: &Plan,
    strand: &Strand,
    context: &Context,
    window: Window,
) -> Option<Thread> {
    let tid = traced(plan, strand, context, window.now).or_else(|| recorded(plan, strand, window));
    tid.map(|tid| plan.recording.history.thread(tid, window.now))
}

/// The thread as far as the trace or its buffer tells.
pub(super) fn traced(plan: &Plan, strand: &Strand, context: &Context, now: Moment) -> Option<u32> {
    let recording = &*plan.recording;
    let is_known = |&tid: &u32| recording.history.thread(tid, now).pid.is_some();
    let in_context = match recording.thread_source {
        ThreadSource::Records => None,
        ThreadSource::ContextId => context.context_id,
        ThreadSource::ContextIdWithAsid => {
            context.context_id.map(|id| if is_known(&id) { id } else { id >> ASID_BITS })
        }
        ThreadSource::Vmid => context.vmid,
    };
    // A kernel without CONFIG_PID_IN_CONTEXTIDR leaves 0 in the register. That is the ID of the
    // idle thread, which never runs in user space.
    let in_context = in_context.filter(|&tid| tid != 0 || context.exception_level != Some(0));
    let fragment = plan.fragment(strand);
    match fragment.per_thread {
        true => in_context.filter(|tid| *tid != 0 && is_known(tid)).or(fragment.tid),
        false => in_context,
    }
}

/// The thread that the records put on a strand's CPU.
fn recorded(plan: &Plan, strand: &Strand, window: Window) -> Option<u32> {
    let fragment = plan.fragment(strand);
    let cpu = plan.recording.units[strand.unit].cpu;
    let at_end = fragment.tid.filter(|_| fragment.cpu.is_none() || fragment.cpu == cpu);
    match cpu.and_then(|cpu| plan.recording.history.switched_in(cpu, window)) {
        Some((tid, true)) => Some(tid),
        // Most recordings note only a thread's first time on a CPU.
        older => at_end.or(older.map(|(tid, _)| tid)),
    }
}
