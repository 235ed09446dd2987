//! Where perf and we may part, and why.

use crate::listings::Branch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    /// perf calls every indirect branch without link a return. We tell `BR` from `RET`.
    IndirectJumpAsReturn,
    /// Where a run of trace ends, perf lists a conditional branch even if it was not taken, has no
    /// name for a jump, and may miss that the last instruction was a system call.
    KindAtEndOfRun,
    /// perf gives the last branch of a run the thread or CPU of the next run.
    OriginAtEndOfRun,
    /// perf drops what OpenCSD still holds at the end of a run of trace, and does not list the last
    /// branch of a buffer.
    EndOfRunLost,
    /// perf ignores unreadable code. For an exception whose handler it cannot read, it joins the
    /// last instruction before it to the first after it, in place of any branch that this took. We
    /// list that branch, the exception, a gap, and where the trace starts again.
    UnreadableHandlerHidden,
    /// perf has no line for lost trace.
    GapUnlisted,
}

/// What waits in OpenCSD at the end of a run comes from its last two or three atom packets.
const MOST_LOST: usize = 3 * 24;

/// How many of our branches, and how many of perf's, a difference covers.
type Taken = (usize, usize);

/// Explains why two lists start differently, if a known difference does.
pub fn explain(ours: &[Branch], perfs: &[Branch]) -> Option<(Difference, Taken)> {
    let (our, perf) = (ours.first()?, perfs.first());
    if let Some(difference) = perf.and_then(|perf| in_one_branch(our, perf)) {
        return Some((difference, (1, 1)));
    }
    if let Some(taken) = perf.and_then(|perf| hidden_handler(ours, perf)) {
        return Some((Difference::UnreadableHandlerHidden, taken));
    }
    if our.kind == "gap" {
        return Some((Difference::GapUnlisted, (1, 0)));
    }
    lost_end(ours, perf).map(|taken| (Difference::EndOfRunLost, taken))
}

fn in_one_branch(our: &Branch, perf: &Branch) -> Option<Difference> {
    if (our.from, our.to) != (perf.from, perf.to) {
        return None;
    }
    let (ends_run, same_origin) = (our.to == 0, (our.cpu, our.tid) == (perf.cpu, perf.tid));
    match (our.kind.as_str(), perf.kind.as_str()) {
        ("indirect", "return") if same_origin => Some(Difference::IndirectJumpAsReturn),
        ("trace-end", "conditional") | ("jump" | "syscall", "trace-end") if ends_run => {
            Some(Difference::KindAtEndOfRun)
        }
        (ours, perfs) if ours == perfs && ends_run => Some(Difference::OriginAtEndOfRun),
        _ => None,
    }
}

fn hidden_handler(ours: &[Branch], perf: &Branch) -> Option<Taken> {
    let is_exception =
        |branch: &Branch| matches!(&*branch.kind, "syscall" | "interrupt" | "exception");
    // An exception may strike before any instruction has run.
    let resumes = |index: usize| {
        let strikes = |next: &Branch| is_exception(next) && next.from == ours[index].to;
        ours[index].kind == "trace-start" && !ours.get(index + 1).is_some_and(strikes)
    };
    // An interrupt's source is the instruction that did not run; perf gives the one before.
    if ![perf.from, perf.from + 4].contains(&ours[0].from) {
        return None;
    }
    let end = (1..ours.len()).find(|&index| resumes(index)).unwrap_or(ours.len());
    let is_unseen =
        |branch: &Branch| is_exception(branch) || matches!(&*branch.kind, "gap" | "trace-start");
    let is_hidden = ours[1..end].iter().all(is_unseen)
        && ours[..end].iter().any(is_exception)
        && ours[..end].iter().any(|branch| branch.kind == "gap");
    match perf.to {
        _ if !is_hidden => None,
        0 => Some((end, 1)),
        to => (ours.get(end)?.to == to).then_some((end + 1, 1)),
    }
}

fn lost_end(ours: &[Branch], perf: Option<&Branch>) -> Option<Taken> {
    let end = ours.iter().take(MOST_LOST).position(|branch| branch.to == 0)?;
    // perf may mark the end of the run at the last range that it got.
    let stops_short = perf.is_some_and(|perf| perf.to == 0);
    (end > 0 || !stops_short).then_some((end + 1, stops_short.into()))
}
