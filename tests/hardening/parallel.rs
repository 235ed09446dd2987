//! Workers decode a damaged recording, and hand their decoders to one another.

use std::thread;

use opencsd::Recording;
use opencsd::binaries::Finder;
use opencsd::flow::{Event, Options, Origin};
use opencsd::perf::PerfFile;
use test_support::perf::kind;
use test_support::{Isa, Program, Rng, Scene, Sink, Thread};

/// Origin, what happened, and two addresses or an offset and a length.
fn outline(recording: &Recording, jobs: usize) -> Vec<(Origin, &'static str, u64, u64)> {
    let events = recording.flow(&Options::new().jobs(jobs));
    let outline = events.map(|event| match event.unwrap() {
        Event::Range(range) => (*range.origin(), "range", range.start(), range.end()),
        Event::Branch(branch) => {
            let [from, to] = [branch.from(), branch.to()].map(Option::unwrap_or_default);
            (*branch.origin(), "branch", from, to)
        }
        Event::Gap(gap) => (*gap.origin(), "gap", gap.offset(), gap.skipped()),
        _ => unreachable!(),
    });
    outline.collect()
}

#[test]
fn workers_decode_a_damaged_recording_as_one_thread_does() {
    let rng = &mut Rng::new(8);
    let threads = [(100, "a"), (200, "b"), (300, "c")].map(|(pid, name)| {
        let program = Program::random(rng, Isa::A64, 0x40_0000, 20);
        Thread::new(pid, name, &program, program.walk(rng, 20_000))
    });
    for sink in [Sink::Formatted, Sink::Raw, Sink::Shared] {
        let scene = Scene { cpus: 3, sink, sync_period: 128, ..Scene::new(threads.clone()) };
        let mut perf = scene.record().perf;
        for record in perf.records.iter_mut().filter(|record| record.kind == kind::AUXTRACE) {
            rng.damage(&mut record.payload, 4);
        }
        let folder = scene.save_as(&perf.file());
        let file = PerfFile::open(folder.perf_data()).unwrap();
        let recording = file.recording(&Finder::new().symfs(folder.symfs())).unwrap();

        // Two flows with workers go first, so that they also race to open the binaries.
        let (found, beside) = thread::scope(|scope| {
            let beside = scope.spawn(|| outline(&recording, 2));
            (outline(&recording, 4), beside.join().unwrap())
        });
        let count = |what| found.iter().filter(|event| event.1 == what).count();
        assert!(count("gap") > 20 && count("range") > 2000, "{sink:?}: too much or little damage");
        assert!(found == beside && found == outline(&recording, 1), "{sink:?}");
    }
}
