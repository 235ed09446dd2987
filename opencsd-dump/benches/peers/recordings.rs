//! The recordings that the programs are run on.

use std::path::PathBuf;

use test_support::perf::{PerfData, aux};
use test_support::{Binary, Encoder, Folder, Isa, Program, Rng, Unit, corpus, instructions};

/// A perf.data in a temporary folder.
pub struct Input {
    pub name: String,
    pub folder: Folder,
    pub symfs: PathBuf,
    /// How many it is known to hold.
    pub instructions: u64,
}

/// The corpus's large recordings, unpacked.
pub fn large() -> Vec<Input> {
    let unpack = |recording: corpus::KnownRecording| {
        let folder = Folder::new();
        folder.write(folder.perf_data(), corpus::read(format!("large/{}.xz", recording.name)));
        let instructions = recording.threads.iter().map(|thread| thread.instructions).sum();
        Input { name: recording.name, folder, symfs: corpus::sysroot(), instructions }
    };
    corpus::expected("large").into_iter().map(unpack).collect()
}

/// A timed, per-CPU recording of one random program. A step takes about 1.5 bytes of trace.
#[derive(Clone, Copy)]
pub struct Shape {
    pub steps: usize,
    pub fragments: usize,
    /// Each runs a thread of its own, at the same time as the others.
    pub cpus: u32,
    /// Libraries that are mapped one by one while the program runs.
    pub mappings: usize,
    /// The program's functions, of about 100 bytes each. All are equally hot.
    pub functions: usize,
}

impl Shape {
    /// About as much trace as a large recording.
    pub const USUAL: Self =
        Self { steps: 14_000_000, fragments: 400, cpus: 4, mappings: 0, functions: 500 };

    pub fn write(self, name: &str) -> Input {
        const PID: u32 = 1000;
        let mut rng = Rng::new(1);
        let program = Program::random(&mut rng, Isa::A64, 0x40_0000, self.functions);
        let path = program.walk(&mut rng, 1_000_000);
        let Binary { path: file, bytes, addresses, offset, .. } =
            Binary::new("/bin/app", &program.elf());
        let folder = Folder::new();
        folder.install(&file, &bytes);

        let unit = Unit::ete().timestamps().context_id();
        let mut perf = PerfData::new(unit, 0..self.cpus);
        perf.header_version = 2;
        perf.thread(PID, PID).exec("app").mmap2(
            addresses.start,
            addresses.end - addresses.start,
            offset,
            &file,
        );
        for cpu in 1..self.cpus {
            perf.fork(PID, PID + cpu);
        }
        let (mut total, mut mapped, mut round_start) = (0, 0, 0);
        let steps = self.steps / self.fragments;
        for fragment in 0..self.fragments {
            let cpu = fragment as u32 % self.cpus;
            if cpu == 0 {
                round_start = perf.cursor.time + 1000;
            }
            let mut encoder = Encoder::new(unit);
            encoder.thread(PID + cpu).at(round_start);
            for done in (0..steps).step_by(path.len()) {
                let len = path.len().min(steps - done);
                let run = &path[rng.below(path.len() - len + 1)..][..len];
                encoder.run(run);
                total += instructions(run);
            }
            let end = perf.cursor.time.max(encoder.now()) + 1;
            perf.cpu(cpu).thread(PID, PID + cpu).at(end).trace(&encoder.finish(), aux::RAW);
            while mapped < self.mappings * (fragment + 1) / self.fragments {
                perf.mmap2(
                    0x7f00_0000_0000 + 0x10_0000 * mapped as u64,
                    0x1000,
                    0,
                    format!("/lib/{mapped}.so"),
                );
                mapped += 1;
            }
        }
        folder.write(folder.perf_data(), perf.file());
        Input { name: name.into(), symfs: folder.symfs(), folder, instructions: total }
    }
}
