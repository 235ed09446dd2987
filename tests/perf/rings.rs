//! AUX records matched to their bytes.

use opencsd::GapCause::{self, Collision, LostRecords, MissingTrace, Truncated, Unsynchronised};
use opencsd::perf::Error;
use test_support::perf::{aux, kind, sample_type};
use test_support::{Unit, frames};

use crate::rig::*;

/// Announces `bytes` at the end of `ring`, without saving them.
fn announce(rig: &mut Rig, ring: &mut Vec<u8>, bytes: &[u8], flags: u64) {
    let start = ring.len();
    ring.extend(bytes);
    let offset = if flags & aux::OVERWRITE == 0 { start } else { ring.len() };
    rig.perf.aux(offset as u64, bytes.len() as u64, flags);
}

/// A ring in which `count` runs are announced, and where each ends in it and among the ranges.
fn announce_runs(rig: &mut Rig, count: usize, flags: u64) -> (Vec<u8>, Vec<(usize, usize)>) {
    let (mut ring, mut ends) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let bytes = if flags & aux::RAW == 0 { rig.frames(&APP) } else { rig.packets(&APP) };
        announce(rig, &mut ring, &bytes, flags);
        ends.push((ring.len(), rig.expected.len()));
    }
    (ring, ends)
}

#[test]
fn runs_and_buffers_need_not_share_their_bounds() {
    for flags in [0, aux::RAW] {
        for buffer_size in [48, 1000, usize::MAX] {
            let mut rig = Rig::new(timed(), [0]);
            let (ring, _) = announce_runs(&mut rig, 12, flags);
            for (index, buffer) in ring.chunks(buffer_size).enumerate() {
                rig.perf.auxtrace((index * buffer_size) as u64, buffer);
            }
            rig.assert_exact();
        }
    }
}

#[test]
fn padding_is_not_taken_for_the_start_of_the_next_run() {
    let mut rig = Rig::new(Unit::ete().vmid(), [0]);
    for steps in 40..60 {
        rig.steps = steps;
        rig.run_raw(&APP);
    }
    assert!(rig.perf.records.iter().any(|record| record.payload.len() % 8 != 0));
    rig.assert_exact();
}

#[test]
fn an_aux_record_may_follow_its_bytes_and_be_empty() {
    let mut rig = Rig::new(timed(), [0]);
    let frames = rig.frames(&APP);
    let size = frames.len() as u64;
    rig.perf.aux(0, 0, 0).auxtrace(0, &frames).finished_round().aux(0, size, 0).aux(size, 0, 0);
    rig.assert_exact();
}

#[test]
fn ring_positions_have_64_bits() {
    for offset in [(1 << 31) - 16, (1 << 32) - 16, 1 << 40, u64::MAX - 15] {
        let mut rig = Rig::new(timed(), [0]);
        let frames = rig.frames(&APP);
        rig.perf.aux(offset, frames.len() as u64, 0).auxtrace(offset, &frames);
        rig.assert_exact();
    }
}

#[test]
fn the_decoder_starts_afresh_for_each_run() {
    let mut rig = Rig::new(Unit::ete().vmid(), [0]);
    let mut ring = Vec::new();
    for _ in 0..3 {
        // Without a reset, this start of an address would swallow the next run's synchronisation.
        let bytes = [rig.packets(&APP), vec![0x9d, 0x00]].concat();
        announce(&mut rig, &mut ring, &bytes, aux::RAW);
    }
    rig.perf.auxtrace(0, &ring);
    rig.decode().assert_ranges(&rig.expected);
}

#[test]
fn what_trbe_skips_between_runs_is_no_trace() {
    let mut rig = Rig::new(Unit::ete().vmid(), [0]);
    let mut ring = Vec::new();
    for _ in 0..3 {
        let packets = rig.packets(&APP);
        announce(&mut rig, &mut ring, &packets, aux::RAW);
        ring.resize(ring.len().next_multiple_of(256), 0x70);
    }
    rig.perf.auxtrace(0, &ring);
    rig.assert_exact();
}

#[test]
fn formatted_and_raw_trace_share_a_file_and_a_ring() {
    for per_thread in [false, true] {
        let mut rig = Rig::new(timed(), [0, 1]);
        rig.perf.per_thread = per_thread;
        for _ in 0..3 {
            rig.on(0).run(&APP).on(1).run_raw(&APP);
        }
        rig.assert_exact();
    }
}

#[test]
fn a_ring_whose_positions_start_again_is_decoded_each_time() {
    let mut rig = Rig::new(timed(), [0]);
    for _ in 0..3 {
        let (ring, _) = announce_runs(&mut rig, 2, 0);
        rig.perf.auxtrace(0, &ring);
    }
    rig.assert_exact();
}

#[test]
fn records_that_repeat_a_run_do_not_repeat_its_trace() {
    let mut rig = Rig::new(timed(), [0]);
    let frames = rig.frames(&APP);
    for _ in 0..3 {
        rig.perf.aux(0, frames.len() as u64, 0);
    }
    rig.perf.auxtrace(0, &frames).auxtrace(0, &frames);
    rig.decode()
        .assert_ranges(&rig.expected)
        .assert_gaps(&[])
        .assert_warnings(&["offsets that are taken"]);
}

#[test]
fn a_wrong_size_costs_no_other_run() {
    let mut rig = Rig::new(timed(), [0]);
    let first = rig.frames(&APP);
    rig.perf.aux(0, u64::MAX, 0).auxtrace(0, &first);
    let second = rig.exec(&OTHER).frames(&OTHER);
    rig.perf.aux(first.len() as u64, second.len() as u64, 0).auxtrace(first.len() as u64, &second);
    rig.assert_exact();
}

#[test]
fn flags_are_gaps_on_the_side_where_trace_was_lost() {
    let cases: [(u64, GapCause, usize); 5] = [
        (aux::TRUNCATED, Truncated, 1),
        (aux::PARTIAL, Truncated, 1),
        (aux::RAW | aux::TRUNCATED, Truncated, 2),
        (aux::RAW | aux::COLLISION, Collision, 2),
        (aux::COLLISION, Collision, 2),
    ];
    for (flags, cause, runs_before) in cases {
        let mut rig = Rig::new(timed(), [0]);
        rig.run(&APP);
        let bytes = if flags & aux::RAW == 0 { rig.frames(&APP) } else { rig.packets(&APP) };
        rig.perf.trace(&bytes, flags);
        rig.run(&APP);
        let decoded = rig.decode();
        assert_eq!(decoded.assert_ranges(&rig.expected).gaps, [(cause, runs_before * rig.steps)]);
    }
}

#[test]
fn a_truncation_without_bytes_and_lost_records_are_gaps() {
    let mut rig = Rig::new(timed(), [0]);
    let size = rig.run(&APP).perf.records.iter().map(|record| record.payload.len() as u64).sum();
    rig.later().aux(size, 0, aux::TRUNCATED);
    rig.run(&APP).later().lost(12).lost(30);
    let decoded = rig.run(&APP).decode();
    decoded.assert_ranges(&rig.expected).assert_warnings(&["lost 42 records"]);
    assert_eq!(decoded.gaps, [(Truncated, 60), (LostRecords, 120), (LostRecords, 120)]);
}

#[test]
fn trace_goes_on_after_the_barrier_of_a_full_sink() {
    let mut rig = Rig::new(timed(), [0]);
    let barrier = [0xff, 0xff, 0xff, 0x7f].repeat(4);
    let stale = frames::format(&[(0x10, [0xf7; 40])]);
    let frames = [barrier, stale, rig.frames(&APP)].concat();
    rig.perf.trace(&frames, aux::TRUNCATED);
    rig.decode().assert_ranges(&rig.expected).assert_gaps(&[Unsynchronised, Truncated]);
}

#[test]
fn an_aux_record_without_bytes_is_a_gap() {
    for run in [Rig::run, Rig::run_raw] {
        let mut rig = Rig::new(timed(), [0, 1]);
        run(&mut rig, &APP);
        run(rig.on(1), &APP);
        for cpu in [0, 1] {
            run(rig.on(cpu), &APP).expected.truncate(120);
            rig.perf.records.remove(rig.perf.records.len() - 2);
        }
        run(rig.on(0), &APP);
        let decoded = rig.decode();
        decoded.assert_ranges(&rig.expected).assert_warnings(&["are not in the file"]);
        assert_eq!(decoded.gaps, [(MissingTrace, 60), (MissingTrace, 120)]);
    }
}

#[test]
fn bytes_without_an_aux_record_are_decoded() {
    for run in [Rig::run, Rig::run_raw] {
        for kept in [&[][..], &[0], &[1], &[0, 2]] {
            let mut rig = Rig::new(timed(), [0]);
            for index in 0..3 {
                run(&mut rig, &APP);
                if !kept.contains(&index) {
                    rig.perf.records.remove(rig.perf.records.len() - 3);
                }
            }
            rig.decode().assert_ranges(&rig.expected).assert_warnings(&["have no AUX record"]);
        }
    }
}

#[test]
fn aux_records_that_name_no_ring_leave_whole_buffers() {
    let mut rig = two_processes();
    rig.without(sample_type::CPU);
    rig.decode().assert_ranges(&rig.expected).assert_warnings(&["have no AUX record"]);
}

#[test]
fn a_file_without_any_trace_bytes_says_why() {
    let mut rig = Rig::new(timed(), [0]);
    assert!(matches!(rig.error(), Error::NothingTraced));
    rig.run(&APP).perf.records.retain(|record| record.kind != kind::AUXTRACE);
    assert!(matches!(rig.error(), Error::TraceDropped { .. }));
    assert_says(rig.error(), &["dropped", "no trace data", "larger buffers"]);
}

fn snapshot_rig() -> Rig {
    let mut rig = Rig::per_thread(Unit::etmv4(), [0]);
    rig.perf.snapshot = true;
    rig
}

#[test]
fn in_snapshot_mode_the_offset_is_the_end() {
    let mut rig = snapshot_rig();
    let (ring, _) = announce_runs(&mut rig, 4, aux::OVERWRITE);
    rig.perf.auxtrace(0, &ring);
    rig.assert_exact();
    assert!(rig.file().trace().unwrap().is_snapshot());
}

#[test]
fn snapshots_that_overlap_give_their_trace_once() {
    let mut rig = snapshot_rig();
    let (ring, ends) = announce_runs(&mut rig, 4, aux::OVERWRITE);
    let overlap = ends[0].0 + 32;
    rig.perf.auxtrace(0, &ring[..ends[2].0]).auxtrace(0, &ring[..ends[2].0]);
    rig.perf.auxtrace(overlap as u64, &ring[overlap..]);
    rig.assert_exact();
}

#[test]
fn runs_that_were_overwritten_between_snapshots_are_gaps() {
    let mut rig = snapshot_rig();
    let (ring, ends) = announce_runs(&mut rig, 5, aux::OVERWRITE);
    rig.perf.auxtrace(ends[0].0 as u64, &ring[ends[0].0..ends[1].0]);
    rig.perf.auxtrace(ends[3].0 as u64, &ring[ends[3].0..]);
    let expected = [&rig.expected[ends[0].1..ends[1].1], &rig.expected[ends[3].1..]].concat();
    rig.decode()
        .assert_ranges(&expected)
        .assert_gaps(&[MissingTrace])
        .assert_warnings(&["overwritten"]);
}

#[test]
fn a_partly_overwritten_run_is_decoded_from_its_first_whole_synchronisation() {
    for flags in [aux::OVERWRITE, aux::OVERWRITE | aux::RAW] {
        // The second is not at a frame, as with a snapshot size that is no multiple of 16.
        for overwritten in [208, 216] {
            let mut rig = snapshot_rig();
            (rig.steps, rig.sync_period) = (2000, 100);
            let (ring, ends) = announce_runs(&mut rig, 2, flags);
            rig.perf.auxtrace(overwritten as u64, &ring[overwritten..]);
            let decoded = rig.decode();
            let lost = rig.expected.len() - decoded.ranges.len();
            assert!((1..ends[0].1 / 2).contains(&lost), "{lost} ranges are lost");
            decoded
                .assert_ranges(&rig.expected[lost..])
                .assert_gaps(&[Unsynchronised, MissingTrace]);
        }
    }
}

#[test]
fn a_wrapped_run_may_claim_more_than_the_ring_holds() {
    let mut rig = snapshot_rig();
    let frames = rig.frames(&APP);
    let end = 1 << 20;
    rig.perf.aux(end, (1 << 24) + 5, aux::OVERWRITE).auxtrace(end - frames.len() as u64, &frames);
    rig.decode().assert_ranges(&rig.expected).assert_gaps(&[MissingTrace]);
}

#[test]
fn many_fragments_cpus_and_mappings_stay_exact() {
    let mut rig = Rig::new(timed(), 0..256);
    for cpu in 0..256 {
        let id = rig.on(cpu).legacy_id();
        rig.perf.hw_id(id, Some(cpu / 32));
    }
    rig.steps = 2;
    for index in 0..10_000 {
        rig.perf.mmap2(0x1000_0000 + 0x1000 * index, 0x1000, 0, format!("/lib/lib{index}.so"));
        rig.on(index as u32 * 7 % 256).run(&APP);
    }
    rig.assert_exact();
}
