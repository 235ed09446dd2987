//! A perf.data, from its header through to the flow. An input is the file as it is.

use std::hint::black_box;

use opencsd::binaries::Finder;
use opencsd::perf::PerfFile;
use test_support::perf::{Compression, PerfData, aux, kind};
use test_support::{Folder, Isa, Program, Rng, Scene, Sink, Thread, Unit};

use crate::recording;

thread_local! {
    static BINARIES: Folder = scene().save();
}

pub fn check(input: &[u8]) {
    let file = match PerfFile::read(input) {
        Ok(file) => file,
        Err(error) => return drop(black_box(error.to_string())),
    };
    black_box((format!("{file:?}"), file.warnings(), file.events(), file.pmus().count()));
    match file.recording(&finder()) {
        // A byte added at the end changes the choices, and little else.
        Ok(recording) => recording::check(&recording, input.len()),
        Err(error) => drop(black_box(error.to_string())),
    }
}

/// Finds the binaries of the seeds, and nothing else on this machine.
pub fn finder() -> Finder {
    BINARIES.with(finder_in)
}

pub fn finder_in(folder: &Folder) -> Finder {
    Finder::new().symfs(folder.symfs()).buildid_dir(folder.path()).vmlinux(folder.vmlinux())
}

/// Two processes at the same addresses, and a kernel.
fn scene() -> Scene {
    let rng = &mut Rng::new(1);
    let threads = [(100, "a"), (200, "b")].map(|(pid, name)| {
        let program = Program::random(rng, Isa::A64, 0x40_0000, 4);
        Thread::new(pid, name, &program, program.walk(rng, 50))
    });
    let kernel = Some(Program::random(rng, Isa::A64, 0xffff_8000_0800_0000, 2));
    Scene { kernel, cpus: 2, slice_steps: 25, sync_period: 64, ..Scene::new(threads) }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let scenes = [
        scene(),
        Scene { sink: Sink::Shared, ..scene() },
        Scene { sink: Sink::Raw, unit: Unit::ete().timestamps().vmid(), ..scene() },
        Scene { unit: Unit::etmv4().timestamps(), ..scene() },
        Scene { unit: Unit::etmv4(), per_thread: true, ..scene() },
    ];
    let changes: [fn(&mut PerfData); 7] = [
        |_| {},
        |perf| perf.big_endian = true,
        |perf| perf.snapshot = true,
        |perf| perf.compression = Some(Compression { kind: kind::COMPRESSED, chunk: 300 }),
        |perf| _ = perf.simpleperf().move_to_init_map(),
        |perf| _ = perf.hw_id(0x20, Some(1)).lost(3).trace(&[0; 16], aux::TRUNCATED),
        |perf| _ = perf.text_poke(0xffff_8000_0800_0000, &[0; 4], &[1; 4]).switch_to(100, 100),
    ];
    let mut seeds = Vec::new();
    for scene in scenes {
        let perf = scene.record().perf;
        seeds.extend([perf.pipe(), perf.unfinished()]);
        seeds.extend(changes.map(|change| {
            let mut perf = perf.clone();
            change(&mut perf);
            perf.file()
        }));
    }
    seeds
}
