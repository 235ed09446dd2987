//! The forms that a perf.data takes.

use std::io::{self, Read};

use opencsd::flow::Options;
use opencsd::perf::{Error, PerfFile};
use test_support::perf::{Attr, Compression, Fields, Record, feature, kind, sample_type};
use test_support::{Folder, Unit};

use crate::rig::*;

const TRACING_DATA: u32 = 66;

/// Checks the file, the pipe and the unfinished form of a recording.
#[track_caller]
fn assert_exact_in_every_form(rig: &Rig) {
    rig.assert_exact();
    rig.decode_bytes(&rig.perf.pipe())
        .assert_ranges(&rig.expected)
        .assert_gaps(&[])
        .assert_warnings(&[]);
    let unfinished = rig.decode_bytes(&rig.perf.unfinished());
    unfinished.assert_ranges(&rig.expected).assert_gaps(&[]).assert_warnings(&["unfinished"]);
}

#[test]
fn every_form_is_read_in_either_byte_order_with_or_without_compression() {
    let compressions = [kind::COMPRESSED, kind::COMPRESSED2]
        .into_iter()
        .flat_map(|kind| [13, 4096].map(|chunk| Some(Compression { kind, chunk })));
    for compression in compressions.chain([None]) {
        for (big_endian, long_is_32_bits) in [(false, false), (true, false), (true, true)] {
            let mut rig = two_processes();
            rig.perf.cpu(0).hw_id(0x10, Some(1)).cpu(1).hw_id(0x12, Some(2));
            rig.perf.compression = compression;
            (rig.perf.big_endian, rig.perf.long_is_32_bits) = (big_endian, long_is_32_bits);
            assert_exact_in_every_form(&rig);
            for (bytes, is_pipe) in [(rig.perf.file(), false), (rig.perf.pipe(), true)] {
                let file = PerfFile::read(bytes.as_slice()).unwrap();
                assert_eq!(
                    (file.is_pipe(), file.is_compressed()),
                    (is_pipe, compression.is_some())
                );
                assert_eq!((file.hostname(), file.machine()), (Some("target"), Some("aarch64")));
            }
        }
    }
}

#[test]
fn a_file_a_directory_and_a_pipe_in_a_file_are_opened_by_path() {
    let rig = two_processes();
    let in_directory = rig.folder.write("directory/data", rig.perf.file());
    let paths =
        [rig.folder.write("file", rig.perf.file()), rig.folder.write("pipe", rig.perf.pipe())];
    for path in paths.iter().map(|path| path.as_path()).chain(in_directory.parent()) {
        Decoded::new(&PerfFile::open(path).unwrap(), &rig.finder, &Options::default())
            .assert_ranges(&rig.expected);
    }
}

#[cfg(unix)]
#[test]
fn a_named_pipe_is_read_as_a_stream() {
    let rig = two_processes();
    let path = rig.folder.path().join("fifo");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let bytes = rig.perf.pipe();
    std::thread::scope(|scope| {
        scope.spawn(|| std::fs::write(&path, &bytes).unwrap());
        Decoded::new(&PerfFile::open(&path).unwrap(), &rig.finder, &Options::default())
            .assert_ranges(&rig.expected);
    });
}

/// Gives a few bytes at a time, and is interrupted in between.
struct Trickle<'a>(&'a [u8], bool);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1 = !self.1;
        if self.1 {
            Err(io::ErrorKind::Interrupted.into())
        } else {
            Read::take(&mut self.0, 5).read(buffer)
        }
    }
}

#[test]
fn a_stream_may_come_in_pieces() {
    let rig = two_processes();
    let file = PerfFile::read(Trickle(&rig.perf.pipe(), false)).unwrap();
    Decoded::new(&file, &rig.finder, &Options::default()).assert_ranges(&rig.expected);
}

#[test]
fn tracing_data_is_skipped_even_in_a_stream_too_long_for_memory() {
    let mut rig = two_processes();
    let size = 9 << 20;
    rig.perf.record(TRACING_DATA, 0, Fields::new().u32(size).u32(0)).last().payload =
        vec![0xee; size as usize];
    rig.run(&OTHER);
    rig.decode_bytes(&rig.perf.pipe()).assert_ranges(&rig.expected).assert_warnings(&[]);
}

#[test]
fn trace_or_compressed_data_may_be_the_first_record_of_a_pipe() {
    let mut rig = Rig::new(timed(), [0]);
    rig.run(&APP);
    rig.perf.features.clear();
    rig.perf.time_conv = None;
    let block = rig.perf.cpus.remove(0);
    let info = Fields::new()
        .u32(3)
        .u32(0)
        .u64s(&[1, 10 << 32 | 1, 0, block.magic, 0, 8])
        .u64s(&block.parameters);
    rig.perf.record(kind::AUXTRACE_INFO, 0, info).compression =
        Some(Compression { kind: kind::COMPRESSED, chunk: 100 });
    rig.decode_bytes(&rig.perf.pipe()).assert_ranges(&rig.expected).assert_warnings(&[]);
    rig.perf.records.sort_by_key(|record| record.kind != kind::AUXTRACE);
    rig.decode_bytes(&rig.perf.pipe()).assert_ranges(&rig.expected).assert_warnings(&[]);
}

#[test]
fn messages_that_joined_a_pipe_are_skipped() {
    let mut rig = two_processes();
    let first_part = rig.perf.pipe().len();
    let pipe = rig.run(&OTHER).perf.pipe();
    let text = b"[ perf record: Woken up 1 times to write data ]\n";
    let bytes = [&pipe[..first_part], text, &pipe[first_part..], text].concat();
    rig.decode_bytes(&bytes)
        .assert_ranges(&rig.expected)
        .assert_gaps(&[])
        .assert_warnings(&["standard error"]);
}

#[test]
fn attributes_of_any_size_are_read() {
    for size in [64, 72, 112, 136, 144, 400] {
        let mut rig = two_processes();
        rig.perf.attrs.iter_mut().for_each(|attr| attr.size = size);
        assert_exact_in_every_form(&rig);
    }
}

#[test]
fn the_flags_of_a_big_endian_attribute_may_have_been_swapped_as_one_number() {
    let mut rig = two_processes();
    rig.perf.big_endian = true;
    let mut file = rig.perf.file();
    let word = |at: usize| u64::from_be_bytes(file[at..at + 8].try_into().unwrap()) as usize;
    let (entry_size, first) = (word(16), word(24));
    for (index, attr) in rig.perf.attrs.iter().enumerate() {
        file[first + index * entry_size + 40..][..8].copy_from_slice(&attr.flags.to_be_bytes());
    }
    rig.decode_bytes(&file).assert_ranges(&rig.expected).assert_warnings(&[]);
}

#[test]
fn attributes_may_follow_the_data() {
    let rig = two_processes();
    let mut file = rig.perf.file();
    let word = |at: usize| u64::from_le_bytes(file[at..at + 8].try_into().unwrap()) as usize;
    let (attributes, moved_to) = (word(24)..word(24) + word(32), file.len() as u64);
    file.extend_from_within(attributes.clone());
    file[attributes].fill(0xff);
    file[24..32].copy_from_slice(&moved_to.to_le_bytes());
    rig.decode_bytes(&file).assert_ranges(&rig.expected).assert_warnings(&[]);
}

#[test]
fn each_event_has_its_own_trailer() {
    use sample_type::*;
    let layouts = [
        (TID | TIME | CPU | IDENTIFIER, TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER),
        (TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER, TIME | IDENTIFIER),
        (TID | TIME | ID | CPU, TIME | ID | CPU),
    ];
    for (trace, sideband) in layouts {
        let mut rig = two_processes();
        rig.exec(&APP).run(&APP);
        (rig.perf.attrs[0].sample_type, rig.perf.attrs[1].sample_type) = (trace, sideband);
        // File order must not be what gets the second exec right.
        rig.perf.records.sort_by_key(|record| matches!(record.kind, kind::AUX | kind::AUXTRACE));
        assert_exact_in_every_form(&rig);
    }
}

#[test]
fn records_of_unknown_types_and_longer_records_are_skipped() {
    let mut rig = two_processes();
    for record in rig
        .perf
        .records
        .iter_mut()
        .filter(|record| matches!(record.kind, kind::AUX | kind::AUXTRACE))
    {
        record.body = record.body.clone().u64(u64::MAX);
    }
    for (index, kind) in [50, 99, 4000, 40_000].into_iter().enumerate() {
        rig.perf.records.insert(3 * index, Record::new(kind, 2, Fields::new().bytes([0xff; 21])));
    }
    assert_exact_in_every_form(&rig);
    assert!(rig.file().record_counts().any(|count| count == (4000, 1)));
}

#[test]
fn an_unfinished_file_needs_no_feature_bits() {
    let rig = two_processes();
    let mut file = rig.perf.unfinished();
    file[72..104].fill(0);
    rig.decode_bytes(&file).assert_ranges(&rig.expected).assert_warnings(&["unfinished"]);
}

#[test]
fn a_finished_file_without_records_is_not_taken_for_unfinished() {
    let mut perf = test_support::perf::PerfData::new(Unit::etmv4(), []);
    perf.time_conv = None;
    let file = PerfFile::read(perf.file().as_slice()).unwrap();
    assert_eq!(
        (file.hostname(), file.warnings(), file.record_counts().count()),
        (Some("target"), vec![], 0)
    );
}

#[test]
fn build_ids_come_from_the_feature_from_records_and_from_mmap2() {
    for source in ["feature", "record", "mmap2"] {
        let mut rig = Rig::new(timed(), [0]);
        let binary = &OTHER.binary;
        let size = binary.addresses.end - binary.addresses.start;
        // Only its build ID leads to the file.
        let file = rig.folder.write("symbols/unrelated-name", &binary.bytes);
        rig.finder = rig.finder.clone().symdir(file.parent().unwrap());
        match source {
            "mmap2" => {
                rig.later().mmap2_build_id(BASE, size, binary.offset, "/gone", &binary.build_id)
            }
            _ => rig
                .later()
                .mmap2(BASE, size, binary.offset, "/gone")
                .build_id("/gone", &binary.build_id),
        };
        rig.run(&OTHER);
        let bytes = if source == "record" { rig.perf.pipe() } else { rig.perf.file() };
        rig.decode_bytes(&bytes).assert_ranges(&rig.expected).assert_gaps(&[]);
    }
}

#[test]
fn what_is_no_recording_is_refused_with_a_remedy() {
    let error = |bytes: &[u8]| PerfFile::read(bytes).unwrap_err();
    assert!(matches!(error(b""), Error::Empty));
    assert!(matches!(error(b"PERF"), Error::DamagedHeader));
    assert!(matches!(error(b"PERFILE2\x68\0\0\0\0\0\0\0"), Error::DamagedHeader));
    for bytes in [&b"hello\n"[..], b"\x7fELF\x02\x01\x01\0\0\0\0\0", &[0; 5000]] {
        assert_says(error(bytes), &["not a recording", "perf record"]);
    }
    assert!(matches!(PerfFile::read(io::repeat(0)), Err(Error::NotARecording)));

    let folder = Folder::new();
    assert_says(PerfFile::open(folder.path()).unwrap_err(), &["not a recording", "directory"]);
    assert_says(PerfFile::open(folder.path().join("a\nb")).unwrap_err(), &["cannot open", r"a\nb"]);
}

#[test]
fn a_recording_of_something_else_says_what_it_holds() {
    const SAMPLE: u32 = 9;
    let mut rig = Rig::new(timed(), []);
    rig.perf.attrs[0] = Attr::new(0, 0, 100);
    let names = Fields::new().u32(1).u32(8).u64(0).u32(1).string("cycles:u").u64(100);
    rig.perf.feature(12, names);
    assert_says(rig.error(), &["no CoreSight trace", "only side-band records", "cs_etm"]);
    rig.perf.record(SAMPLE, 2, Fields::new()).record(SAMPLE, 2, Fields::new());
    assert_says(rig.error(), &["no CoreSight trace", "2 samples of cycles:u"]);
    rig.perf.record(kind::AUXTRACE_INFO, 0, Fields::new().u32(4).u32(0).u64(99));
    assert_says(rig.error(), &["no CoreSight trace", "Arm SPE"]);

    let mut rig = Rig::new(timed(), []);
    rig.perf.record(SAMPLE, 2, Fields::new());
    assert!(rig.perf.features.contains_key(&feature::PMU_MAPPINGS));
    assert_says(rig.error(), &["perf inject --strip"]);
}
