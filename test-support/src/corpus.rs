//! The corpus that `OPENCSD_CORPUS` names: inputs whose answers did not come from this project.

use std::fs;
use std::path::{Path, PathBuf};

/// The file or folder `relative` in the corpus, which must exist.
pub fn path(relative: impl AsRef<Path>) -> PathBuf {
    let root = std::env::var_os("OPENCSD_CORPUS").expect("OPENCSD_CORPUS is not set");
    let path = Path::new(&root).join(relative);
    assert!(path.exists(), "{} is not in the corpus", path.display());
    path
}

/// The bytes of the file `relative`, unpacked if its name ends in `.xz`.
pub fn read(relative: impl AsRef<Path>) -> Vec<u8> {
    let path = path(relative);
    let bytes = fs::read(&path).unwrap();
    if path.extension().is_none_or(|extension| extension != "xz") {
        return bytes;
    }
    let mut unpacked = Vec::new();
    lzma_rs::xz_decompress(&mut bytes.as_slice(), &mut unpacked).unwrap();
    unpacked
}

/// The entries of the folder `relative`, sorted.
pub fn list(relative: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut entries: Vec<_> =
        fs::read_dir(path(relative)).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
}

/// The `--symfs` of the recordings in `known-path/` and `large/`.
pub fn sysroot() -> PathBuf {
    path("sysroot")
}

/// A recording listed in an `expected.json`.
#[derive(Clone, Debug)]
pub struct KnownRecording {
    /// The file's name, such as `v1-per-cpu.data`. Files in `large/` are stored with `.xz` added.
    pub name: String,
    /// What ran.
    pub threads: Vec<KnownThread>,
}

/// What one thread of a [`KnownRecording`] ran.
#[derive(Clone, Debug)]
pub struct KnownThread {
    /// Its process.
    pub pid: u32,
    /// Its own ID.
    pub tid: u32,
    /// How many instructions it ran.
    pub instructions: u64,
    /// The files in `known-path/paths/` that hold its ranges, in order.
    pub paths: Vec<String>,
}

/// One line of a file in `known-path/paths/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KnownRange {
    /// The first instruction.
    pub start: u64,
    /// The address after the last instruction.
    pub end: u64,
    /// Whether the last instruction was a taken branch; `None` for a system call.
    pub taken: Option<bool>,
}

/// The recordings in the `expected.json` of `folder`: `known-path` or `large`.
pub fn expected(folder: &str) -> Vec<KnownRecording> {
    let json: serde_json::Value =
        serde_json::from_slice(&read(format!("{folder}/expected.json"))).unwrap();
    let thread = |thread: &serde_json::Value| KnownThread {
        pid: thread["pid"].as_u64().unwrap() as u32,
        tid: thread["tid"].as_u64().unwrap() as u32,
        instructions: thread["instructions"].as_u64().unwrap(),
        paths: thread["paths"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|name| name.as_str().unwrap().into())
            .collect(),
    };
    let recording = |(name, threads): (&String, &serde_json::Value)| KnownRecording {
        name: name.clone(),
        threads: threads.as_array().unwrap().iter().map(thread).collect(),
    };
    json.as_object().unwrap().iter().map(recording).collect()
}

/// The threads of the recording `name` in `known-path/`.
pub fn known_threads(name: &str) -> Vec<KnownThread> {
    expected("known-path").into_iter().find(|recording| recording.name == name).expect(name).threads
}

/// The ranges in the file `name` of `known-path/paths/`.
pub fn known_path(name: &str) -> Vec<KnownRange> {
    let text = fs::read_to_string(path("known-path/paths").join(name)).unwrap();
    let hex = |word| u64::from_str_radix(word, 16).unwrap();
    let range = |line| match str::split_whitespace(line).collect::<Vec<_>>()[..] {
        [start, end, outcome] => KnownRange {
            start: hex(start),
            end: hex(end),
            taken: (outcome != "X").then_some(outcome == "E"),
        },
        _ => panic!("{name}: unexpected line {line:?}"),
    };
    text.lines().map(range).collect()
}

impl KnownThread {
    /// Every range that the thread ran, in order.
    pub fn ranges(&self) -> Vec<KnownRange> {
        self.paths.iter().flat_map(|name| known_path(name)).collect()
    }
}
