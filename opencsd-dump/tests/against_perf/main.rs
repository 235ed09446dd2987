//! `branches` must agree with `perf script --itrace=b`, bar the differences in [`differences`].
//!
//! Debian 12's perf 6.1 reads only header versions 0 and 1, from finished files that are not pipes.

mod differences;
mod listings;

use std::collections::BTreeSet;
use std::path::Path;

use differences::Difference::{self, *};
use test_support::{corpus, sample};

#[derive(Clone, Copy)]
enum Order {
    AsPrinted,
    /// perf merges CPUs by times that it estimates, which can put a thread's branches out of order.
    CpuByCpu,
}

/// Checks that the two agree on `recording`, with exactly the `expected` differences.
fn compare(recording: &Path, symfs: &Path, order: Order, expected: &[Difference]) {
    let name = recording.display();
    let mut lists = [listings::ours(recording, symfs), listings::perfs(recording, symfs)];
    if let Order::CpuByCpu = order {
        lists.iter_mut().for_each(|list| list.sort_by_key(|branch| branch.cpu));
    }
    let (mut ours, mut perfs) = (&lists[0][..], &lists[1][..]);
    let (mut found, mut equal, total) = (BTreeSet::new(), 0, perfs.len());
    while !(ours.is_empty() && perfs.is_empty()) {
        let (ours_taken, perfs_taken) = if ours.first() == perfs.first() {
            equal += 1;
            (1, 1)
        } else if let Some((difference, taken)) = differences::explain(ours, perfs) {
            found.insert(difference);
            taken
        } else {
            let [ours, perfs] = [ours, perfs].map(|rest| &rest[..rest.len().min(6)]);
            panic!("{name}:\n  we: {ours:x?}\nperf: {perfs:x?}");
        };
        (ours, perfs) = (&ours[ours_taken..], &perfs[perfs_taken..]);
    }
    assert_eq!(Vec::from_iter(found), expected, "{name}");
    assert!(equal > total * 9 / 10, "{name}: only {equal} of perf's {total} branches are ours too");
}

#[test]
#[cfg_attr(not(tools), ignore = "needs OPENCSD_TEST_TOOLS")]
fn the_sample() {
    compare(&sample::perf_data(), &sample::sysroot(), Order::CpuByCpu, &[EndOfRunLost]);
}

#[test]
#[cfg_attr(not(all(tools, corpus)), ignore = "needs OPENCSD_TEST_TOOLS and OPENCSD_CORPUS")]
fn per_thread_recordings() {
    let check = |name, expected: &[Difference]| {
        compare(&corpus::path(name), &corpus::sysroot(), Order::AsPrinted, expected);
    };
    check("known-path/v0-per-thread.data", &[IndirectJumpAsReturn, KindAtEndOfRun, EndOfRunLost]);
    let on_several_cpus = [IndirectJumpAsReturn, KindAtEndOfRun, OriginAtEndOfRun, EndOfRunLost];
    check("known-path/v0-mixed-etmv3-etmv4.data", &on_several_cpus);
}

#[test]
#[cfg_attr(not(all(tools, corpus)), ignore = "needs OPENCSD_TEST_TOOLS and OPENCSD_CORPUS")]
fn per_cpu_recordings() {
    for name in ["known-path/v1-per-cpu.data", "known-path/v1-shared-sink.data"] {
        let expected = [IndirectJumpAsReturn, KindAtEndOfRun, OriginAtEndOfRun, EndOfRunLost];
        compare(&corpus::path(name), &corpus::sysroot(), Order::CpuByCpu, &expected);
    }
}

#[test]
#[cfg_attr(not(all(tools, corpus)), ignore = "needs OPENCSD_TEST_TOOLS and OPENCSD_CORPUS")]
fn trace_from_real_hardware() {
    let symfs = corpus::path("snapshots/juno-uname-002");
    let expected = [IndirectJumpAsReturn, KindAtEndOfRun, UnreadableHandlerHidden, GapUnlisted];
    compare(&corpus::path("juno/juno-uname.data"), &symfs, Order::AsPrinted, &expected);
}
