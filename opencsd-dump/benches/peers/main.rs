//! Measures speed and memory beside perf and unmodified OpenCSD, and holds each figure against its target.
//!
//! ```sh
//! OPENCSD_CORPUS=DIR cargo bench -p opencsd-dump --bench peers [-- SECTION...]
//! ```
//!
//! `docs/performance.md` gives the method. The exit status is 1 if a target is missed.

mod measure;
mod recordings;
mod unmodified;
mod workload;

use std::fs;
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use measure::{best, best_in_turn, discarding, dump, peak_memory, perf_script, summary};
use opencsd::binaries::Finder;
use opencsd::flow::{Event, Options};
use opencsd::perf::PerfFile;
use recordings::{Input, Shape};
use workload::Workload;

type Section = (&'static str, fn(&[Input]));

const SECTIONS: [Section; 7] = [
    ("library", library),
    ("summary", summary_against_perf),
    ("branches", branches_against_perf),
    ("jobs", jobs),
    ("reports", reports),
    ("memory", memory),
    ("scale", scale),
];

const MEMORY_LIMIT: Target = Target::AtMost(64.0);
/// How much slower for each instruction a larger input may be, and still count as linear.
const LINEAR: Target = Target::AtMost(1.5);

/// Whether any target has been missed.
static MISSED: AtomicBool = AtomicBool::new(false);

fn main() -> ExitCode {
    let (flags, wanted): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this too, without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return ExitCode::SUCCESS;
    }
    let names = SECTIONS.map(|section| section.0);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no section {unknown:?}; choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    let large = recordings::large();
    for (name, section) in SECTIONS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n{name}");
            section(&large);
        }
    }
    if MISSED.load(Ordering::Relaxed) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

fn report(what: &str, detail: &str, value: f64, unit: &str, target: Target) {
    let outcome = |met: bool| {
        MISSED.fetch_or(!met, Ordering::Relaxed);
        if met { "met" } else { "MISSED" }
    };
    let verdict = match target {
        Target::AtLeast(limit) => format!("at least {limit}: {}", outcome(value >= limit)),
        Target::AtMost(limit) => format!("at most {limit}: {}", outcome(value <= limit)),
        Target::None => String::new(),
    };
    println!(
        "{}",
        format!("  {what:<62} {detail:>20} {value:>7.2} {unit:<3}  {verdict}").trim_end()
    );
}

fn report_ratio(what: &str, dividend: f64, divisor: f64, target: Target) {
    report(what, &format!("{dividend:.2} s / {divisor:.2} s"), dividend / divisor, "x", target);
}

fn report_memory(what: &str, mebibytes: f64) {
    report(what, "", mebibytes, "MiB", MEMORY_LIMIT);
}

/// The safe API on one thread, against the unmodified C API and against its packet processor alone.
fn library(large: &[Input]) {
    let driver = unmodified::Driver::build();
    let compare = |name: &str, workload: Workload, target| {
        let peer = driver.decode(&workload);
        let ours = best(|| {
            let ours = workload.decode();
            assert_eq!(ours.count, peer.count, "instructions in {name}");
            ours.seconds
        });
        let floor = best(|| driver.split_packets(&workload).seconds);
        report_ratio(&format!("{name}: unmodified OpenCSD / Decoder"), peer.seconds, ours, target);
        report_ratio(&format!("{name}: Decoder / packets alone"), ours, floor, Target::None);
        peer
    };
    let target = Target::AtLeast(5.0);
    for input in large {
        let peer = compare(
            &input.name,
            Workload::large(&fs::read(input.folder.perf_data()).unwrap()),
            target,
        );
        assert_eq!(peer.count, input.instructions, "instructions in {}", input.name);
        let what = format!("{}: unmodified OpenCSD / flow, one job", input.name);
        report_ratio(&what, peer.seconds, best(|| flow(input)), target);
    }
    compare("bugfix-exact-match", Workload::real_capture(), Target::None);
    compare("6 MB of hot code", Workload::hot_code(), Target::None);
}

/// The seconds from opening `input` to its last event.
fn flow(input: &Input) -> f64 {
    let start = Instant::now();
    let file = PerfFile::open(input.folder.perf_data()).unwrap();
    let recording = file.recording(&Finder::new().symfs(&input.symfs)).unwrap();
    let mut instructions = 0;
    let count = |event: Event<'_>| {
        if let Event::Range(range) = event {
            instructions += u64::from(range.instructions());
        }
        ControlFlow::<()>::Continue(())
    };
    let _ = recording.flow(&Options::default().jobs(1)).visit(count).unwrap();
    assert_eq!(instructions, input.instructions, "instructions in {}", input.name);
    start.elapsed().as_secs_f64()
}

fn summary_against_perf(large: &[Input]) {
    for input in large {
        let (samples, peer) =
            measure::run(&mut perf_script(input, &["--itrace=i100000i", "-F", "ip"]));
        // perf counts by CPU, and loses a little at the end of each run.
        let seen = 100_000 * samples.lines().count() as u64;
        assert!(
            seen.abs_diff(input.instructions) < input.instructions / 100,
            "perf saw {seen} instructions"
        );
        let what = format!("{}: perf script --itrace=i100000i / summary", input.name);
        report_ratio(&what, peer, best(|| summary(input, 2)), Target::AtLeast(10.0));
    }
}

fn branches_against_perf(large: &[Input]) {
    for input in large {
        let peer =
            discarding(&mut perf_script(input, &["--itrace=b", "-F", "tid,cpu,flags,ip,addr"]));
        let ours = best(|| discarding(&mut dump(input, &["branches", "--strict", "-j", "2"])));
        report_ratio(
            &format!("{}: perf script --itrace=b / branches", input.name),
            peer,
            ours,
            Target::AtLeast(10.0),
        );
    }
}

fn one_long_fragment() -> Input {
    Shape { fragments: 1, cpus: 1, ..Shape::USUAL }.write("one long fragment")
}

fn jobs(large: &[Input]) {
    // Two virtual CPUs may be halves of one core, and then no program doubles its speed.
    let alone = || summary(&large[0], 1);
    let side_by_side = || {
        std::thread::scope(|scope| {
            let other = scope.spawn(alone);
            alone().max(other.join().unwrap()) / 2.0
        })
    };
    let (in_turn, at_once) = best_in_turn(alone, side_by_side);
    report_ratio("the machine: two runs in turn / side by side", in_turn, at_once, Target::None);
    for input in large.iter().chain([&one_long_fragment()]) {
        let (one, two) = best_in_turn(|| summary(input, 1), || summary(input, 2));
        report_ratio(
            &format!("{}: summary, one job / two", input.name),
            one,
            two,
            Target::AtLeast(1.7),
        );
    }
}

fn reports(large: &[Input]) {
    let commands: [(&[&str], f64); 3] = [
        (&["profile", "--format", "autofdo", "--binary", "work"], 1.5),
        (&["coverage", "--format", "lcov"], 1.5),
        (&["calls", "--format", "folded"], 2.0),
    ];
    for input in large {
        for (command, limit) in commands {
            let run = || discarding(dump(input, command).args(["--strict", "-j", "2"]));
            let (seconds, base) = best_in_turn(run, || summary(input, 2));
            let what = format!("{}: {} / summary", input.name, command[..3].join(" "));
            report_ratio(&what, seconds, base, Target::AtMost(limit));
        }
    }
}

/// Memory beyond the mapped files.
fn memory(large: &[Input]) {
    let hot_code = Shape { functions: 60_000, ..Shape::USUAL }.write("6 MB of hot code");
    for input in large.iter().chain([&one_long_fragment(), &hot_code]) {
        report_memory(&format!("{}: summary", input.name), peak_memory(input, "summary"));
        report_memory(&format!("{}: branches", input.name), peak_memory(input, "branches"));
        report_memory(
            &format!("{}: branches, slow reader", input.name),
            measure::peak_memory_with_slow_reader(input),
        );
    }
}

/// Each row holds an extreme recording against one with a tenth of its size, fragments, CPUs or mappings.
fn scale(_: &[Input]) {
    let usual = Shape::USUAL;
    let tiny = |fragments| Shape { steps: 20 * fragments, fragments, ..usual };
    let mapped =
        |mappings| Shape { steps: 1000 * mappings, fragments: mappings, mappings, ..usual };
    let cpus = |cpus| Shape { fragments: 1024, cpus, ..usual };
    let rows = [
        (
            "ten times the size",
            Shape { steps: 10 * usual.steps, fragments: 10 * usual.fragments, ..usual },
            usual,
        ),
        ("100,000 tiny fragments", tiny(100_000), tiny(10_000)),
        ("256 CPUs", cpus(256), cpus(25)),
        ("10,000 mappings", mapped(10_000), mapped(1000)),
    ];
    for (name, extreme, tenth) in rows {
        let (extreme, tenth) = (extreme.write(name), tenth.write(name));
        let size = extreme.instructions as f64 / tenth.instructions as f64;
        let compare = |command: &str, time: &dyn Fn(&Input) -> f64| {
            let (extreme_time, tenth_time) = (time(&extreme), time(&tenth));
            let detail = format!("{extreme_time:.2} s / {tenth_time:.2} s");
            let what = format!("{name}: {command}, time an instruction");
            report(&what, &detail, extreme_time / tenth_time / size, "x", LINEAR);
            report_memory(&format!("{name}: {command}"), peak_memory(&extreme, command));
        };
        compare("summary", &|input| best(|| summary(input, 2)));
        compare("branches", &|input| {
            discarding(&mut dump(input, &["branches", "--strict", "-j", "2"]))
        });
    }
}
