//! Files that are cut short, damaged, or made to exhaust the reader.

use opencsd::GapCause;
use opencsd::flow::Options;
use opencsd::perf::{Error, PerfFile};
use test_support::Rng;
use test_support::perf::{Compression, Fields, feature, kind};

use crate::rig::*;

fn word(file: &[u8], at: usize) -> usize {
    u64::from_le_bytes(file[at..at + 8].try_into().unwrap()) as usize
}

fn set_word(file: &mut [u8], at: usize, value: u64) {
    file[at..at + 8].copy_from_slice(&value.to_le_bytes());
}

/// The type, start and end of each record of an uncompressed recording, with its trace.
fn records(file: &[u8]) -> Vec<(u32, usize, usize)> {
    let (mut at, end) = match word(file, 8) {
        16 => (16, file.len()),
        _ => (word(file, 40), word(file, 40) + word(file, 48)),
    };
    let mut records = Vec::new();
    while at < end {
        let (kind, size) = (word(file, at) as u32, word(file, at) >> 48);
        let next = at + size + if kind == kind::AUXTRACE { word(file, at + 8) } else { 0 };
        records.push((kind, at, next));
        at = next;
    }
    records
}

fn buffers(file: &[u8]) -> Vec<(usize, usize)> {
    records(file)
        .into_iter()
        .filter(|record| record.0 == kind::AUXTRACE)
        .map(|(_, start, end)| (start, end))
        .collect()
}

fn three_runs() -> Rig {
    let mut rig = Rig::new(timed(), [0]);
    rig.steps = 10;
    rig.run(&APP).run(&APP).run(&APP);
    rig
}

fn one_job() -> Options {
    Options::default().jobs(1)
}

#[test]
fn a_file_cut_at_any_byte_gives_what_is_whole_and_a_warning() {
    let rig = three_runs();
    for (whole, is_pipe) in [(rig.perf.file(), false), (rig.perf.pipe(), true)] {
        let (records, buffers) = (records(&whole), buffers(&whole));
        for length in 1..whole.len() {
            let Ok(file) = PerfFile::read(&whole[..length]) else {
                assert!(length < if is_pipe { 16 } else { 104 }, "cut at {length}");
                continue;
            };
            // Nothing shows that a stream was cut between two records.
            let is_visible = !is_pipe || records.iter().all(|record| record.1 != length);
            assert_eq!(
                file.warnings().iter().any(|warning| warning.contains("cut short")),
                is_visible,
                "cut at {length}"
            );
            let whole_runs = buffers.iter().filter(|buffer| buffer.1 <= length).count();
            let recording = match file.recording(&rig.finder) {
                Ok(recording) => recording,
                Err(error) => {
                    assert!(length < buffers[0].0 + 48 + 16, "cut at {length}: {error}");
                    assert_eq!(
                        matches!(error, Error::CutBeforeTrace { .. }),
                        is_visible,
                        "{error}"
                    );
                    continue;
                }
            };
            let decoded = Decoded::of(&recording, &one_job());
            assert!(decoded.ranges.len() >= whole_runs * rig.steps, "cut at {length}");
            assert!(rig.expected.starts_with(&decoded.ranges), "cut at {length}");
            assert!(!is_visible || !decoded.gaps.is_empty(), "cut at {length}");
        }
    }
}

#[test]
fn a_buffer_that_is_cut_gives_its_start() {
    let mut rig = Rig::new(timed(), [0]);
    rig.steps = 2000;
    let file = rig.run(&APP).perf.file();
    let (start, end) = buffers(&file)[0];
    let decoded = rig.decode_bytes(&file[..start.midpoint(end)]);
    assert!(
        (600..1400).contains(&decoded.ranges.len()) && rig.expected.starts_with(&decoded.ranges)
    );
}

#[test]
fn a_compressed_file_cut_at_any_byte_gives_a_start_of_its_trace() {
    let mut rig = three_runs();
    rig.perf.compression = Some(Compression { kind: kind::COMPRESSED, chunk: 50 });
    let whole = rig.perf.file();
    let mut counts = Vec::new();
    for length in (104..whole.len()).step_by(7) {
        let file = PerfFile::read(&whole[..length]).unwrap();
        assert_says(&file.warnings()[0], &["cut short"]);
        if let Ok(recording) = file.recording(&rig.finder) {
            let ranges = Decoded::of(&recording, &one_job()).ranges;
            assert!(rig.expected.starts_with(&ranges), "cut at {length}");
            counts.push(ranges.len());
        }
    }
    assert!(counts.is_sorted() && counts.last() == Some(&rig.expected.len()), "{counts:?}");
}

#[test]
fn a_bad_size_in_the_last_record_costs_no_other() {
    let mut rig = three_runs();
    rig.perf.exit();
    for size in [0u16, 7, 0xffff] {
        let mut file = rig.perf.file();
        let last = records(&file).last().unwrap().1;
        file[last + 6..last + 8].copy_from_slice(&size.to_le_bytes());
        let decoded = rig.decode_bytes(&file);
        decoded.assert_ranges(&rig.expected).assert_gaps(&[GapCause::LostRecords]);
        decoded.assert_warnings(&[&format!("offset {last} is damaged")]);
    }
}

#[test]
fn records_are_found_again_after_one_with_a_bad_type_or_size() {
    let rig = two_processes();
    for whole in [rig.perf.file(), rig.perf.pipe()] {
        // The mapping that the second process needs comes next.
        let name = records(&whole).iter().rfind(|record| record.0 == kind::COMM).unwrap().1;
        for (at, value) in [(0, 0u16), (2, 0x1234), (6, 0), (6, 0xffff)] {
            let mut file = whole.clone();
            file[name + at..][..2].copy_from_slice(&value.to_le_bytes());
            let decoded = rig.decode_bytes(&file);
            decoded.assert_ranges(&rig.expected).assert_gaps(&[GapCause::LostRecords]);
            decoded.assert_warnings(&[&format!("offset {name} is damaged")]);
        }
    }
}

#[test]
fn the_index_of_either_recorder_leads_past_a_damaged_record() {
    for is_simpleperf in [false, true] {
        let mut rig = three_runs();
        if is_simpleperf {
            rig.perf.simpleperf();
        }
        let mut file = rig.perf.file();
        let first_aux = records(&file).iter().find(|record| record.0 == kind::AUX).unwrap().1;
        set_word(&mut file, first_aux, 0);
        // So that no records in a row show the way.
        let next_aux = records(&rig.perf.file())
            .iter()
            .filter(|record| record.0 == kind::AUX)
            .nth(1)
            .unwrap()
            .1;
        set_word(&mut file, next_aux, 0);
        rig.decode_bytes(&file)
            .assert_ranges(&rig.expected)
            .assert_warnings(&["is damaged", "no AUX record"]);
    }
}

#[test]
fn a_bad_size_of_trace_is_not_believed() {
    let rig = three_runs();
    for size in [1 << 30, 1 << 40, 1 << 63, u64::MAX] {
        for index in 0..3 {
            let mut file = rig.perf.file();
            let start = buffers(&file)[index].0;
            set_word(&mut file, start + 8, size);
            let decoded = rig.decode_bytes(&file);
            decoded.assert_ranges(&rig.expected).assert_gaps(&[GapCause::LostRecords]);
            assert_says(&decoded.warnings[0], &[&format!("offset {start} is damaged")]);
        }
    }
}

#[test]
fn bad_sizes_in_the_header_and_the_feature_table_are_not_believed() {
    let rig = three_runs();
    let whole = rig.perf.file();
    let (attributes, table) = (word(&whole, 24), word(&whole, 40) + word(&whole, 48));
    let first_ids_size = attributes + word(&whole, 16) - 8;
    for at in [48, first_ids_size, table, table + 8] {
        for size in [1 << 40, u64::MAX] {
            let mut file = whole.clone();
            set_word(&mut file, at, size);
            rig.decode_bytes(&file).assert_ranges(&rig.expected);
        }
    }
}

#[test]
fn a_damaged_feature_costs_only_itself() {
    for number in
        [feature::BUILD_ID, feature::HOSTNAME, 11, 12, feature::PMU_MAPPINGS, 28, 30, 31, 128, 132]
    {
        let mut rig = three_runs();
        rig.perf.feature(number, Fields::new().bytes([0xff; 24]));
        let warning = format!("feature {number} is damaged");
        rig.decode().assert_ranges(&rig.expected).assert_gaps(&[]).assert_warnings(&[&warning]);
        assert_eq!(rig.file().machine(), Some("aarch64"));
    }
}

#[test]
fn a_build_id_that_is_too_long_is_none() {
    let mut rig = Rig::new(timed(), [0]);
    let binary = &OTHER.binary;
    rig.folder.install(&binary.path, &binary.bytes);
    let body = Fields::new().u32(PID).u32(PID).u64s(&[BASE, 0x1000, binary.offset]);
    let body = body.padded([200], 4).bytes([1; 20]).u32(5).u32(2).name(&binary.path);
    rig.later().record(kind::MMAP2, 2 | 1 << 14, body);
    rig.run(&OTHER).assert_exact();
}

#[test]
fn a_record_too_short_for_its_kind_is_skipped() {
    for kind in [kind::MMAP, kind::MMAP2, kind::FORK, kind::AUX, kind::TEXT_POKE, kind::AUXTRACE] {
        let mut rig = three_runs();
        rig.perf.records.insert(0, test_support::perf::Record::new(kind, 2, Fields::new().u32(0)));
        rig.decode().assert_ranges(&rig.expected).assert_warnings(&["is damaged"]);
    }
}

#[test]
fn damaged_compression_leaves_the_plain_trace() {
    let mut rig = three_runs();
    rig.perf.compression = Some(Compression { kind: kind::COMPRESSED, chunk: 4096 });
    let mut file = rig.perf.file();
    let second =
        records(&file).iter().filter(|record| record.0 == kind::COMPRESSED).nth(1).unwrap().1;
    file[second + 8..second + 12].fill(0xff);
    rig.decode_bytes(&file)
        .assert_ranges(&rig.expected)
        .assert_warnings(&["compressed data at offset", "no AUX record"]);
}

/// A zstd frame of `blocks` times 128 KiB of `byte`, which takes four bytes for each.
fn zstd_run(byte: u8, blocks: usize) -> Vec<u8> {
    const RUN_OF_128_KIB: [u8; 3] = [0x02, 0x00, 0x10];
    let block = RUN_OF_128_KIB.into_iter().chain([byte]);
    [0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x58].into_iter().chain(block.cycle().take(4 * blocks)).collect()
}

#[test]
fn data_that_expands_past_the_limit_is_refused() {
    let mut rig = three_runs();
    rig.perf.record(kind::COMPRESSED, 0, Fields::new().bytes(zstd_run(0, 16_000)));
    assert!(matches!(rig.error(), Error::ExpandsTooFar { .. }));
    assert_says(rig.error(), &["limit of 64 MiB"]);

    let mut rig = three_runs();
    rig.perf.record(kind::COMPRESSED, 0, Fields::new()).auxtrace(0, &zstd_run(0, 16_000));
    assert_says(rig.error(), &["limit of 512 MiB"]);
}

#[test]
fn no_change_of_a_few_bytes_makes_the_reader_panic() {
    let mut rig = two_processes();
    let mut originals = vec![rig.perf.file(), rig.perf.pipe(), rig.perf.unfinished()];
    rig.perf.compression = Some(Compression { kind: kind::COMPRESSED2, chunk: 200 });
    originals.extend([rig.perf.file(), rig.perf.simpleperf().file()]);
    let (mut rng, mut recordings) = (Rng::new(1), 0);
    for round in 0..2000 {
        let mut file = originals[round % originals.len()].clone();
        rng.damage(&mut file, 4);
        let recording =
            PerfFile::read(file.as_slice()).and_then(|file| file.recording(&rig.finder));
        recordings += usize::from(recording.is_ok());
    }
    assert!(recordings > 1500, "only {recordings} of 2000 files gave any trace");
}
