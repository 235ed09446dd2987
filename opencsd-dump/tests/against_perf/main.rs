//! `branches` must agree with `perf script --itrace=b`, thread by thread, bar the [`Difference`]s.
//!
//! Debian 12's perf 6.1 reads only header versions 0 and 1, from finished files that are not pipes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use test_support::{Folder, corpus, sample};

/// Where perf and we may part, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    /// perf calls every indirect branch without link a return. We tell `BR` from `RET`.
    IndirectJumpAsReturn,
    /// perf never sends OpenCSD the end of a run, and in timed trace drops what it still holds there, so it lacks
    /// the last few branches before a thread leaves a CPU or its trace ends.
    EndOfRunLost,
}

/// At most so many branches can wait in OpenCSD and perf at the end of a run: those of one atom packet.
const MOST_LOST: usize = 24;

#[derive(Clone, Debug, PartialEq)]
struct Branch {
    cpu: u64,
    /// 0 where there is none, as perf prints it.
    from: u64,
    to: u64,
    /// Our name for it.
    kind: String,
}

type Threads = BTreeMap<u64, Vec<Branch>>;

fn lines(command: &mut Command) -> Vec<String> {
    // An empty home keeps the user's perf configuration and build ID cache out.
    let home = Folder::new();
    let output = command
        .env("HOME", home.path())
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
}

fn hex(word: &str) -> u64 {
    u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap()
}

fn ours(recording: &Path, symfs: &Path) -> Threads {
    let mut command = Command::new(env!("CARGO_BIN_EXE_opencsd-dump"));
    let mut threads = Threads::new();
    for line in lines(command.args(["branches", "--json"]).arg(recording).arg("--symfs").arg(symfs))
    {
        let json: serde_json::Value = serde_json::from_str(&line).unwrap();
        if json.get("from").is_some() {
            let [from, to] = ["from", "to"].map(|key| json[key].as_str().map_or(0, hex));
            let branch = Branch {
                cpu: json["cpu"].as_u64().unwrap(),
                from,
                to,
                kind: json["kind"].as_str().unwrap().into(),
            };
            threads.entry(json["tid"].as_u64().unwrap()).or_default().push(branch);
        }
    }
    threads
}

fn perfs(recording: &Path, symfs: &Path) -> Threads {
    let mut command = Command::new("perf");
    command.args(["script", "--itrace=b", "-F", "tid,cpu,flags,ip,addr", "-i"]).arg(recording);
    let mut threads = Threads::new();
    for line in lines(command.arg("--symfs").arg(symfs)) {
        let [tid, cpu, flags @ .., from, "=>", to] =
            &line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            panic!("unexpected line from perf: {line}");
        };
        let kind = match flags {
            ["tr", "strt", ..] => "trace-start",
            ["tr", "end"] => "trace-end",
            [.., "jmp"] => "jump",
            [.., "jcc"] => "conditional",
            [.., "hw", "int"] => "interrupt",
            [.., "int"] => "exception",
            [.., "iret" | "sysret"] => "exception-return",
            [.., same] => same,
            [] => panic!("no flags in: {line}"),
        };
        let cpu = cpu.trim_matches(['[', ']']).parse().unwrap();
        threads.entry(tid.parse().unwrap()).or_default().push(Branch {
            cpu,
            from: hex(from),
            to: hex(to),
            kind: kind.into(),
        });
    }
    threads
}

/// Explains how the fronts of the two lists differ, if they do, and says how many branches of each that covers.
fn step(ours: &[Branch], perfs: &[Branch]) -> Option<(Option<Difference>, usize, usize)> {
    if let (Some(our), Some(perf)) = (ours.first(), perfs.first()) {
        if our == perf {
            return Some((None, 1, 1));
        }
        if our.kind == "indirect" && *perf == (Branch { kind: "return".into(), ..our.clone() }) {
            return Some((Some(Difference::IndirectJumpAsReturn), 1, 1));
        }
    }
    let end = ours.iter().take(MOST_LOST).position(|branch| branch.to == 0)?;
    let perf_ends = perfs.first().is_some_and(|branch| branch.to == 0);
    Some((Some(Difference::EndOfRunLost), end + 1, perf_ends.into()))
}

/// Checks that the two agree on `recording`, with exactly the `expected` differences.
fn compare(recording: &Path, symfs: &Path, expected: &[Difference]) {
    let (ours, perfs) = (ours(recording, symfs), perfs(recording, symfs));
    assert!(
        !ours.is_empty() && ours.keys().eq(perfs.keys()),
        "threads {:?} and {:?}",
        ours.keys(),
        perfs.keys()
    );
    let mut differences = BTreeSet::new();
    for (tid, all) in &ours {
        let (mut ours, mut perfs) = (&all[..], &perfs[tid][..]);
        while !(ours.is_empty() && perfs.is_empty()) {
            let Some((difference, ours_taken, perfs_taken)) = step(ours, perfs) else {
                let [ours, perfs] = [ours, perfs].map(|rest| &rest[..rest.len().min(4)]);
                panic!("{}, thread {tid}:\n  we: {ours:x?}\nperf: {perfs:x?}", recording.display());
            };
            if difference.is_some_and(|d| d != Difference::IndirectJumpAsReturn) {
                println!(
                    "{difference:?} {:x?}\n {:x?}",
                    &ours[..ours.len().min(ours_taken + 1)],
                    &perfs[..perfs.len().min(2)]
                );
            }
            differences.extend(difference);
            (ours, perfs) = (&ours[ours_taken..], &perfs[perfs_taken..]);
        }
    }
    assert_eq!(Vec::from_iter(differences), expected, "{}", recording.display());
}

use Difference::{EndOfRunLost, IndirectJumpAsReturn};

#[test]
#[cfg_attr(not(tools), ignore = "needs OPENCSD_TEST_TOOLS")]
fn the_sample() {
    compare(&sample::perf_data(), &sample::sysroot(), &[EndOfRunLost]);
}

#[test]
#[cfg_attr(not(all(tools, corpus)), ignore = "needs OPENCSD_TEST_TOOLS and OPENCSD_CORPUS")]
fn per_thread_recordings() {
    for name in ["known-path/v0-per-thread.data", "known-path/v0-mixed-etmv3-etmv4.data"] {
        compare(&corpus::path(name), &corpus::sysroot(), &[IndirectJumpAsReturn, EndOfRunLost]);
    }
}

#[test]
#[cfg_attr(not(all(tools, corpus)), ignore = "needs OPENCSD_TEST_TOOLS and OPENCSD_CORPUS")]
fn per_cpu_recordings() {
    for name in ["known-path/v1-per-cpu.data", "known-path/v1-shared-sink.data"] {
        compare(&corpus::path(name), &corpus::sysroot(), &[IndirectJumpAsReturn, EndOfRunLost]);
    }
}

#[test]
#[cfg_attr(not(all(tools, corpus)), ignore = "needs OPENCSD_TEST_TOOLS and OPENCSD_CORPUS")]
fn trace_from_real_hardware() {
    let symfs = corpus::path("snapshots/juno-uname-002");
    compare(&corpus::path("juno/juno-uname.data"), &symfs, &[IndirectJumpAsReturn, EndOfRunLost]);
}
