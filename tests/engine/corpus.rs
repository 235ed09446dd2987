//! The block cache and the direct paths against OpenCSD's plain path, on the corpus.

#![cfg(all(feature = "perf", feature = "snapshot"))]

use std::path::Path;

use opencsd::binaries::Finder;
use opencsd::flow::Options;
use opencsd::perf::PerfFile;
use opencsd::{Element, ElementKind, Item, Recording};
use test_support::corpus;

/// Compares up to `limit` elements and gaps, and returns the instructions among them.
fn compare(recording: &Recording, name: &Path, limit: usize) -> u64 {
    let [mut tuned, plain] = [true, false].map(|shortcuts| {
        let listing = recording.items(&Options::new()).block_cache(shortcuts);
        listing.map(Result::unwrap).take(limit)
    });
    let mut instructions = 0;
    for (index, expected) in plain.enumerate() {
        assert_eq!(tuned.next().as_ref(), Some(&expected), "item {index} of {}", name.display());
        if let Item::Element(Element { kind: ElementKind::Range(range), .. }) = expected.item {
            instructions += u64::from(range.instructions);
        }
    }
    assert_eq!(tuned.next(), None, "after the last item of {}", name.display());
    instructions
}

fn compare_perf_data(path: &Path, symfs: &Path) -> u64 {
    let recording = PerfFile::open(path).unwrap().recording(&Finder::new().symfs(symfs)).unwrap();
    compare(&recording, path, usize::MAX)
}

fn known_instructions(recording: &corpus::KnownRecording) -> u64 {
    recording.threads.iter().map(|thread| thread.instructions).sum()
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn recordings_with_a_known_path() {
    for known in corpus::expected("known-path") {
        let path = corpus::path("known-path").join(&known.name);
        let instructions = compare_perf_data(&path, &corpus::sysroot());
        assert_eq!(instructions, known_instructions(&known), "{}", known.name);
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn recordings_from_hardware() {
    let dumps = corpus::path("snapshots/juno-uname-002");
    assert_eq!(compare_perf_data(&corpus::path("juno/juno-uname.data"), &dumps), 31_566);

    // The corpus lacks their binaries, so these cover unreadable code.
    for path in corpus::list("simpleperf") {
        let name = path.to_str().unwrap();
        if name.ends_with(".data") && !name.ends_with("missing_aux_data.data") {
            compare_perf_data(&path, &corpus::sysroot());
        }
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn snapshots() {
    let instructions = corpus::list("snapshots")
        .into_iter()
        .map(|path| compare(&opencsd::snapshot::open(&path).unwrap(), &path, usize::MAX));
    assert!(instructions.filter(|&count| count > 0).count() > 25);
}

/// A debug build would take minutes over the whole of them.
#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn large_recordings() {
    for known in corpus::expected("large") {
        let bytes = corpus::read(format!("large/{}.xz", known.name));
        let finder = Finder::new().symfs(corpus::sysroot());
        let recording = PerfFile::read(&bytes[..]).unwrap().recording(&finder).unwrap();
        if cfg!(debug_assertions) {
            assert!(compare(&recording, known.name.as_ref(), 300_000) > 300_000);
        } else {
            let instructions = compare(&recording, known.name.as_ref(), usize::MAX);
            assert_eq!(instructions, known_instructions(&known));
        }
    }
}
