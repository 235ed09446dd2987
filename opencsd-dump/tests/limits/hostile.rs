//! Input that is made to exhaust or block its reader.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use test_support::perf::{Compression, Fields, PerfData, aux, kind};
use test_support::{Folder, frames};

use crate::capped::{summary, summary_with};
use crate::{BASE, PID, UNIT, process, program, save, start};

/// A recording of three instructions from the file `path`.
fn small(path: &str) -> PerfData {
    let mut perf = process([0], path);
    let trace = start(BASE, 100).atoms("EEE").finish();
    perf.at(200).trace(&frames::format(&[(UNIT().legacy_id(0).trace_id, trace)]), 0);
    perf
}

#[track_caller]
fn assert_refused(perf: &PerfData, reason: &str) {
    let (ended, json) = summary(&save(&perf.file()));
    assert!(ended.status == 1 && ended.stderr.contains(reason), "{ended:?}");
    assert!(json.is_null(), "{json}");
}

/// A zstd frame of 2 GiB of zeros.
fn bomb() -> Vec<u8> {
    const HEADER: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x58];
    const BLOCK_OF_128_KIB: [u8; 4] = [0x02, 0x00, 0x10, 0x00];
    [&HEADER[..], &BLOCK_OF_128_KIB.repeat(16_000)].concat()
}

#[test]
fn a_bomb_among_the_records_is_refused() {
    let mut perf = small("/bin/app");
    perf.record(kind::COMPRESSED, 0, Fields::new().bytes(bomb()));
    assert_refused(&perf, "expands past the limit");
}

#[test]
fn a_bomb_in_the_trace_is_refused() {
    let mut perf = small("/bin/app");
    perf.record(kind::COMPRESSED, 0, Fields::new()).auxtrace(0, &bomb());
    assert_refused(&perf, "expands past the limit");
}

#[test]
fn the_last_cpu_is_read_and_the_next_is_refused() {
    let on_cpu = |cpu| {
        let mut perf = process([cpu], "/bin/app");
        perf.at(200).trace(&start(BASE, 100).atoms("EEE").finish(), aux::RAW);
        perf
    };
    let (_, json) = summary(&save(&on_cpu(8191).file()));
    assert_eq!(json["cpus"], serde_json::json!([{ "cpu": 8191, "instructions": 3 }]));
    for cpu in [8192, 1 << 30] {
        assert_refused(&on_cpu(cpu), "the limit is 8192 CPUs");
    }
}

/// Any word that is not zero may be a size, a count or an offset, or half of one.
fn make_each_word_huge(file: &[u8]) {
    let folder = save(file);
    assert_eq!(summary(&folder).1["instructions"], 3);
    let is_text = |word: &[u8]| word.iter().filter(|byte| byte.is_ascii_graphic()).count() > 2;
    let words = file.chunks_exact(4).enumerate();
    for (index, _) in words.filter(|(_, word)| *word != [0; 4] && !is_text(word)) {
        let mut changed = file.to_vec();
        changed[4 * index..][..4].copy_from_slice(&0x7fff_fff8_u32.to_le_bytes());
        folder.write(folder.perf_data(), changed);
        println!("offset {}", 4 * index);
        let (ended, json) = summary(&folder);
        assert!(json["instructions"].as_u64() > Some(0) || !ended.stderr.is_empty(), "{json}");
    }
}

#[test]
fn no_size_in_a_file_is_allocated() {
    make_each_word_huge(&small("/bin/app").build_id("/bin/other", &[7; 20]).file());
}

#[test]
fn no_size_in_a_compressed_pipe_is_allocated() {
    let mut perf = small("/bin/app");
    perf.compression = Some(Compression { kind: kind::COMPRESSED2, chunk: 1000 });
    make_each_word_huge(&perf.pipe());
}

#[test]
fn no_size_in_a_file_of_simpleperf_is_allocated() {
    let mut perf = process([0], "/bin/app");
    perf.simpleperf().move_to_init_map().thread(PID, PID).at(200);
    make_each_word_huge(&perf.trace(&start(BASE, 100).atoms("EEE").finish(), aux::RAW).file());
}

/// Checks that the code mapped as `path` is reported as missing.
#[track_caller]
fn assert_unread(folder: &Folder, path: &str, args: &[&str]) {
    folder.write(folder.perf_data(), small(path).file());
    let (ended, json) = summary_with(folder, args);
    assert_eq!((ended.status, &json["instructions"]), (1, &0.into()), "{path}: {ended:?}");
    assert_eq!(json["missing_binaries"][0]["path"], path, "{json}");
}

#[test]
fn a_mapped_fifo_or_device_is_not_read() {
    let folder = Folder::new();
    assert!(Command::new("mkfifo").arg(folder.symfs().join("fifo")).status().unwrap().success());
    symlink("fifo", folder.symfs().join("link")).unwrap();
    symlink("/dev/zero", folder.symfs().join("zero")).unwrap();
    for name in ["fifo", "link", "zero"] {
        assert_unread(&folder, &format!("/{name}"), &["--symfs", "symfs"]);
        assert_unread(&folder, folder.symfs().join(name).to_str().unwrap(), &[]);
    }
}

#[test]
fn a_mapped_path_does_not_leave_symfs() {
    let folder = Folder::new();
    let outside = folder.write("app", program().bytes());
    fs::create_dir(folder.symfs().join("bin")).unwrap();
    let links = [("absolute", &*outside), ("relative", "../app".as_ref()), ("up", "..".as_ref())];
    for (name, target) in links.into_iter().chain([("loop", "loop".as_ref())]) {
        symlink(target, folder.symfs().join(name)).unwrap();
    }
    let paths = ["/../app", "/bin/../../app", "/absolute", "/relative", "/up/app", "/loop"];
    for path in paths.into_iter().chain(outside.to_str()) {
        assert_unread(&folder, path, &["--symfs", "symfs"]);
    }

    // The same file serves once it is inside.
    folder.write(folder.perf_data(), small("/app").file());
    assert_eq!(summary_with(&folder, &["--symfs", "."]).1["instructions"], 3);
}
