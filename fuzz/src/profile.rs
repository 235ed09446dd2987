//! AutoFDO text. An input is the file as it is.

use std::hint::black_box;
use std::io::sink;

use opencsd::reports::{ProfileFormat, Profiles};

use crate::perf::finder;

pub fn check(input: &[u8]) {
    match Profiles::read_autofdo(input, &finder()) {
        Ok(profiles) => write_all(&profiles),
        Err(error) => drop(black_box(error.to_string())),
    }
}

pub fn write_all(profiles: &Profiles) {
    for profile in profiles.iter() {
        for format in [ProfileFormat::Llvm, ProfileFormat::Bolt] {
            let name = profile.file_name(format);
            assert!(!name.contains('/') && !name.starts_with(['.', '-']), "{name:?}");
            black_box(profile.write(format, sink()).map_err(|error| error.to_string())).ok();
        }
        let mut text = Vec::new();
        profile.write(ProfileFormat::AutoFdo, &mut text).unwrap();
        let again = Profiles::read_autofdo(&text[..], &finder()).unwrap();
        let again = again.iter().next().unwrap();
        assert!(again.ranges().eq(profile.ranges()) && again.branches().eq(profile.branches()));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |(id, path)| {
        let counts = "2\n1000-1004:1\n100c-1020:30\n0\n2\n1004->100c:1\n1020->0:30\n";
        format!("{counts}// build_id: 0x{id}\n// {path}\n").repeat(2).into_bytes()
    };
    [("00", "/bin/a"), ("00", "[kernel.kallsyms]"), ("12ab", "/a.ko")].map(seed).to_vec()
}
