//! What the tools that read our profiles make of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use test_support::{Folder, corpus, sample};

use crate::rig::{Outcome, dump};

/// BOLT tells from this very name that it is to convert a profile.
const PERF2BOLT: &str = "/usr/lib/llvm-19/bin/perf2bolt";

struct Case {
    perf_data: PathBuf,
    symfs: PathBuf,
    binary: PathBuf,
    folder: Folder,
}

impl Case {
    /// A program at fixed addresses.
    fn sample() -> Self {
        let (perf_data, symfs, binary) = (sample::perf_data(), sample::sysroot(), sample::binary());
        Self { perf_data, symfs, binary, folder: Folder::new() }
    }

    /// A position-independent program with libraries, run once by each of two processes.
    fn known_path() -> Self {
        let (perf_data, symfs) = (corpus::path("known-path/v1-per-cpu.data"), corpus::sysroot());
        Self { perf_data, binary: symfs.join("usr/bin/work"), symfs, folder: Folder::new() }
    }

    fn profile(&self, format: &str) -> String {
        let name = self.binary.file_name().unwrap().to_str().unwrap();
        let arguments = format!("profile --format {format} --binary {name}");
        dump(&arguments, &self.symfs, &[&self.perf_data]).text()
    }

    /// Runs a tool in the folder, where the program is called `program`.
    fn run(&self, line: &str) -> String {
        self.folder.write("program", fs::read(&self.binary).unwrap());
        self.folder.run(line)
    }

    /// The instructions and calls of each function, the hottest first.
    fn llvm_profgen(&self) -> Vec<(String, u64, u64)> {
        self.folder.write("in", self.profile("llvm"));
        self.run("llvm-profgen-19 --binary program --unsymbolized-profile in --format text -o out");
        let text = fs::read_to_string(self.folder.path().join("out")).unwrap();
        let function = |line: &str| {
            let [name, bytes, calls] = line.split(':').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            (name.to_owned(), bytes.parse::<u64>().unwrap() / 4, calls.parse().unwrap())
        };
        text.lines().filter(|line| !line.starts_with(' ')).map(function).collect()
    }

    /// Writes `fdata`, and gives the numbers of mismatching and of stray traces.
    fn perf2bolt(&self, profile: &str) -> [u64; 2] {
        self.folder.write("in", profile);
        let report = self.run(&format!("{PERF2BOLT} program --pa -p in -o fdata"));
        ["function contents: ", "unknown regions: "].map(|label| {
            report.split_once(label).unwrap().1.split(' ').next().unwrap().parse().unwrap()
        })
    }
}

#[test]
#[cfg_attr(not(tools), ignore = "needs OPENCSD_TEST_TOOLS")]
fn llvm_profgen_finds_the_emulators_counts() {
    let (functions, expected) = (Case::sample().llvm_profgen(), sample::expected());
    let counts: BTreeMap<_, _> = functions.iter().map(|(name, count, _)| (name, count)).collect();
    assert_eq!(serde_json::json!(counts), expected["functions"]);
    assert_eq!(functions[0].0, "digit_sum");
    // It is asked about each number from 2 to 1499.
    assert_eq!((functions[1].0.as_str(), functions[1].2), ("is_prime", 1498));
}

#[test]
#[cfg_attr(not(all(tools, corpus)), ignore = "needs OPENCSD_TEST_TOOLS and OPENCSD_CORPUS")]
fn llvm_profgen_counts_the_calls_of_a_callback() {
    const BY_VALUE: u64 = 0x55_0000_0d60;
    let paths = ["work-1.txt", "work-2.txt"].map(corpus::known_path).concat();
    let calls = paths.iter().filter(|range| range.start == BY_VALUE).count() as u64;
    let functions = Case::known_path().llvm_profgen();
    assert_eq!(functions[0].0, "find_matches");
    assert!(functions.contains(&("by_value".into(), 7 * calls, calls)), "{functions:?}");
}

#[test]
#[cfg_attr(not(tools), ignore = "needs OPENCSD_TEST_TOOLS")]
fn bolt_finds_every_edge() {
    let case = Case::sample();
    assert_eq!(case.perf2bolt(&case.profile("bolt")), [0, 0]);
    let report = case.run("llvm-bolt-19 program -data fdata -o out --print-cfg");
    let number = |text: &str| {
        text.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse::<u64>().unwrap()
    };
    let mut checked = 0;
    for function in report.split("Binary Function \"").skip(1) {
        // Each block must be left as often as it is entered.
        for block in function.split("\n.L").skip(1).filter(|block| block.contains("Successors")) {
            let runs = block.split_once("Exec Count : ").map_or(0, |(_, rest)| number(rest));
            let edges: u64 = block.split(", count: ").skip(1).map(number).sum();
            assert_eq!(runs, edges, "{block}");
            checked += u64::from(runs > 0);
        }
    }
    assert!(checked > 20, "{report}");
    // The first test in `is_prime` sends 2 and 3 one way, and 4 to 1499 straight on.
    let is_prime = report.split_once("Binary Function \"is_prime").unwrap().1;
    let first = is_prime.lines().find(|line| line.contains("Successors")).unwrap();
    assert_eq!(first.split(", count: ").skip(1).map(number).collect::<Vec<_>>(), [2, 1496]);
}

#[test]
#[cfg_attr(not(all(tools, corpus)), ignore = "needs OPENCSD_TEST_TOOLS and OPENCSD_CORPUS")]
fn bolt_gets_runs_in_all_the_code_that_it_can_model_and_in_no_other() {
    // The PLT, two of the start-up functions and `interpret`: they jump to computed addresses.
    const UNMODELLED: [std::ops::Range<u64>; 3] = [0x970..0xaa0, 0xc90..0xd00, 0x1000..0x1114];
    let case = Case::known_path();
    let (profile, hex) = (case.profile("bolt"), |digits| u64::from_str_radix(digits, 16).unwrap());
    assert_eq!(case.perf2bolt(&profile), [0, 0]);
    let runs = profile.lines().filter(|line| !line.starts_with('B')).map(|line| {
        let words: Vec<_> = line.split(' ').collect();
        ((hex(words[2]) - hex(words[1])) / 4 + 1) * words[3].parse::<u64>().unwrap()
    });
    let ranges = ["work-1.txt", "work-2.txt"].map(corpus::known_path).concat();
    let modelled = ranges.iter().filter(|range| {
        let offset = range.start.wrapping_sub(0x55_0000_0000);
        offset < 0x2000 && !UNMODELLED.iter().any(|code| code.contains(&offset))
    });
    assert_eq!(runs.sum::<u64>(), modelled.map(|range| (range.end - range.start) / 4).sum::<u64>());
    let fdata = fs::read_to_string(case.folder.path().join("fdata")).unwrap();
    assert!(fdata.contains("1 main ") && fdata.contains("0 [unknown] 0 1 by_value/1 0 0 1022\n"));
}
