//! What the fuzz targets do with an input, and the inputs that they start from.

#[path = "../../tests/hardening/case.rs"]
pub mod case;
#[path = "../../tests/hardening/healthy.rs"]
pub mod healthy;

pub mod binaries;
pub mod capture;
pub mod decoder;
pub mod framing;
pub mod mapped;
pub mod perf;
pub mod profile;
mod recording;
pub mod snapshot;

use std::fs;
use std::path::Path;

/// Defines a target. `seeds` are added to its corpus before the fuzzer reads that.
#[macro_export]
macro_rules! target {
    ($seeds:expr, $check:expr) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::write_seeds(env!("CARGO_BIN_NAME"), $seeds),
            |input: &[u8]| $check(input)
        );
    };
}

pub fn write_seeds(target: &str, seeds: Vec<Vec<u8>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}

/// Takes `N` bytes off the front of `input`, with zeros for those that it lacks.
fn take<const N: usize>(input: &mut &[u8]) -> [u8; N] {
    let mut bytes = [0; N];
    let (front, rest) = input.split_at(N.min(input.len()));
    bytes[..front.len()].copy_from_slice(front);
    *input = rest;
    bytes
}
