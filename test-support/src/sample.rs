//! The recording in the repository's `sample/` folder.

use std::path::{Path, PathBuf};

/// The traced program, as the recording names it.
pub const PROGRAM: &str = "/usr/bin/primes";

/// The `sample/` folder.
pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("sample")
}

/// The recording.
pub fn perf_data() -> PathBuf {
    folder().join("perf.data")
}

/// Its `--symfs`.
pub fn sysroot() -> PathBuf {
    folder().join("sysroot")
}

/// The traced program's file.
pub fn binary() -> PathBuf {
    sysroot().join(&PROGRAM[1..])
}

/// The totals of the emulator's log that the recording was made from; `sample/README.md` lists the keys.
pub fn expected() -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(folder().join("expected.json")).unwrap()).unwrap()
}

/// A digest of the addresses of all executed instructions, in order.
pub fn checksum(addresses: impl IntoIterator<Item = u64>) -> String {
    format!(
        "{:016x}",
        addresses.into_iter().fold(0, |digest, address| crate::Rng::new(digest ^ address).u64())
    )
}
