//! Counts the instructions in a recording by perf or simpleperf.
//!
//! ```text
//! cargo run --example count -- sample/perf.data sample/sysroot
//! ```

use std::env;
use std::error::Error;

use opencsd::binaries::Finder;
use opencsd::perf::PerfFile;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [input, sysroot] = arguments.as_slice() else {
        return Err("usage: count PERF.DATA SYSROOT".into());
    };
    let recording = PerfFile::open(input)?.recording(&Finder::new().symfs(sysroot))?;
    let mut instructions = 0;
    for range in recording.ranges() {
        instructions += u64::from(range?.instructions());
    }
    println!("{instructions}");
    Ok(())
}
