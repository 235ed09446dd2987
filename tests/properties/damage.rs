//! Properties of damaged and cut recordings.

use std::collections::BTreeSet;
use std::fs;

use opencsd::flow::{BranchKind, Options};
use test_support::etmv4::{self, Packets};
use test_support::opcodes::{a64, words};
use test_support::perf::{PerfData, Record, aux, kind};
use test_support::{Elf, Folder, Range, Scene, Slice, Unit, ranges};

use crate::seen::{self, What};
use crate::{cases, for_seeds};

fn buffers(perf: &mut PerfData) -> Vec<&mut Record> {
    perf.records.iter_mut().filter(|record| record.kind == kind::AUXTRACE).collect()
}

/// The index of the first of `some` that `all` does not hold in the same order.
fn first_missing(some: &[Range], all: &[Range]) -> Option<usize> {
    let mut all = all.iter();
    some.iter().position(|range| !all.any(|other| other == range))
}

/// The ranges of those of `slices` that belong to a thread.
fn ranges_in<'a>(
    scene: &Scene,
    thread: usize,
    slices: impl Iterator<Item = &'a Slice>,
) -> Vec<Range> {
    let own = slices.filter(|slice| slice.thread == thread);
    own.flat_map(|slice| ranges(&scene.threads[thread].path[slice.steps.clone()])).collect()
}

#[test]
#[cfg_attr(not(bundled), ignore = "a system library is not safe on damaged trace")]
fn mutated_recordings_never_panic() {
    for_seeds(20, |rng| {
        let unit = cases::unit(rng);
        let scene = cases::scene(rng, unit, 100);
        let file = cases::container(rng, scene.record().perf);
        let folder = scene.save();
        let mut decoded = 0;
        for _ in 0..30 {
            folder.write(folder.perf_data(), rng.mutate(&file));
            if let Ok(recording) = seen::open(&folder) {
                let seen = seen::pushed(&recording, &Options::new().jobs(rng.range(1..3)));
                seen::assert_time_never_runs_backwards_in_a_thread(&seen);
                decoded += usize::from(seen.iter().any(|seen| seen.range().is_some()));
            }
        }
        assert!(decoded > 0, "no mutation got as far as the decoder");
    });
}

#[test]
#[cfg_attr(not(bundled), ignore = "a system library is not safe on damaged trace")]
fn damage_in_one_fragment_costs_nothing_in_another() {
    for_seeds(100, |rng| {
        let unit = cases::waypoint_unit(rng);
        let scene = cases::scene(rng, unit, 800);
        let mut recorded = scene.record();
        let mut buffers = buffers(&mut recorded.perf);
        let damaged = rng.below(buffers.len());
        let places = rng.pick(&[1, 10, 100]);
        rng.damage(&mut buffers[damaged].payload, places);
        let seen = seen::decode(&scene.save_as(&recorded.perf.file()));
        for (index, thread) in scene.threads.iter().enumerate() {
            let intact = ranges_in(
                &scene,
                index,
                recorded.slices.iter().filter(|slice| slice.buffer != damaged),
            );
            let lost = first_missing(&intact, &seen::ranges_of_thread(&seen, thread.tid));
            assert_eq!(
                lost,
                None,
                "{}: thread {}, buffer {damaged}",
                cases::describe(&scene),
                thread.tid
            );
        }
        seen::assert_time_never_runs_backwards_in_a_thread(&seen);
    });
}

#[test]
#[cfg_attr(not(bundled), ignore = "a system library is not safe on damaged trace")]
fn no_branch_crosses_a_gap() {
    for_seeds(60, |rng| {
        let unit = cases::unit(rng);
        let scene = cases::scene(rng, unit, 800);
        let mut perf = scene.record().perf;
        for buffer in buffers(&mut perf) {
            let places = 1 + buffer.payload.len() / 30;
            rng.damage(&mut buffer.payload, places);
        }
        let seen = seen::decode(&scene.save_as(&perf.file()));
        // The CPUs whose latest event is a gap in their own trace.
        let mut interrupted = BTreeSet::new();
        for (index, event) in seen.iter().enumerate() {
            if let What::Gap { trace_id, .. } = event.what {
                interrupted.extend(trace_id.and(event.origin.cpu));
            } else if interrupted.remove(&event.origin.cpu.unwrap_or(u32::MAX)) {
                let resumes = matches!(event.what, What::Branch(BranchKind::TraceStart, None, _));
                assert!(
                    resumes,
                    "{}: {:?}",
                    cases::describe(&scene),
                    &seen[index.saturating_sub(2)..=index]
                );
            }
        }
        assert!(seen.iter().any(|seen| seen.is_gap()));
    });
}

#[test]
fn an_exception_in_unreadable_code_does_not_hide_its_unreadable_handler() {
    let (code, nowhere) = (0x40_0000, 0x80_0000);
    let elf = Elf::executable(code, &words(&[a64::b(0)]));
    let mut packets = Packets::new();
    packets.start(nowhere).atoms("E").exception(etmv4::IRQ, nowhere + 8);
    packets.address(nowhere + 0x100).atoms("E").address(code).atoms("E");
    let mut perf = PerfData::new(Unit::etmv4(), [0]);
    perf.thread(100, 100).exec("app").mmap2(code, 0x1000, elf.code[0].offset, "/app");
    perf.at(1000).trace(&packets.finish(), aux::RAW);
    let folder = Folder::new();
    folder.write(folder.perf_data(), perf.file());
    folder.install("/app", elf.bytes());

    let seen = seen::decode(&folder);
    let arrival = seen.iter().position(|seen| seen.range().is_some()).unwrap() - 1;
    assert_eq!(seen[arrival].what, What::Branch(BranchKind::TraceStart, None, Some(code)));
    assert!(seen[arrival - 1].is_gap(), "{seen:?}");
}

#[test]
fn a_file_cut_at_any_byte_gives_all_that_is_whole_and_a_warning() {
    for_seeds(2, |rng| {
        let unit = cases::waypoint_unit(rng);
        let mut scene = Scene { slice_steps: 20, cpus: 2, ..cases::scene(rng, unit, 40) };
        scene.threads.truncate(2);
        let mut recorded = scene.record();
        let file = recorded.perf.file();
        let mut searched = 0;
        let mut end_in_file = |buffer: &mut Record| {
            let len = buffer.payload.len();
            searched +=
                file[searched..].windows(len).position(|window| window == buffer.payload).unwrap()
                    + len;
            searched
        };
        let buffer_ends: Vec<_> =
            buffers(&mut recorded.perf).into_iter().map(&mut end_in_file).collect();

        let folder = scene.save();
        let on_disk = fs::File::options().write(true).open(folder.perf_data()).unwrap();
        for cut in (0..file.len()).rev() {
            on_disk.set_len(cut as u64).unwrap();
            let case = format!("{}: cut at {cut} of {}", cases::describe(&scene), file.len());
            let recording = match seen::open(&folder) {
                Ok(recording) => recording,
                Err(_) if cut < buffer_ends[0] => continue,
                Err(error) => panic!("{case}: {error}"),
            };
            assert!(!recording.warnings().is_empty(), "{case}: no warning");
            let seen = seen::pushed(&recording, &Options::new().jobs(1));
            for (index, thread) in scene.threads.iter().enumerate() {
                let whole = recorded.slices.iter().filter(|slice| buffer_ends[slice.buffer] <= cut);
                let found = seen::ranges_of_thread(&seen, thread.tid);
                // The thread's earlier slices may lie in another CPU's buffer, past the cut.
                let whole = ranges_in(&scene, index, whole);
                assert_eq!(first_missing(&whole, &found), None, "{case}: whole trace is missing");
                let invented = first_missing(&found, &ranges(&thread.path));
                assert_eq!(invented, None, "{case}: ranges that never ran");
            }
        }
    });
}
