//! The branches that each of the two programs prints, in one form.

use std::path::Path;
use std::process::Command;

use test_support::Folder;

#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub cpu: u64,
    pub tid: u64,
    /// 0 where there is none, as perf prints it.
    pub from: u64,
    pub to: u64,
    /// Our name for it.
    pub kind: String,
}

pub fn ours(recording: &Path, symfs: &Path) -> Vec<Branch> {
    let mut command = test_support::command(env!("CARGO_BIN_EXE_opencsd-dump"));
    let mut branches = Vec::new();
    for line in run(command.args(["branches", "--json"]).arg(recording), symfs).lines() {
        let json: serde_json::Value = serde_json::from_str(line).unwrap();
        let [from, to] = ["from", "to"].map(|key| json[key].as_str().map_or(0, hex));
        let [cpu, tid] = ["cpu", "tid"].map(|key| json[key].as_u64().unwrap());
        let kind = json["kind"].as_str().unwrap().into();
        branches.push(Branch { cpu, tid, from, to, kind });
    }
    branches
}

pub fn perfs(recording: &Path, symfs: &Path) -> Vec<Branch> {
    let mut command = Command::new("perf");
    command.args(["script", "--itrace=b", "-F", "tid,cpu,flags,ip,addr", "-i"]).arg(recording);
    let mut branches = Vec::new();
    for line in run(&mut command, symfs).lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let [tid, cpu, flags @ .., from, "=>", to] = &words[..] else {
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
        let [cpu, tid] = [cpu.trim_matches(['[', ']']), tid].map(|word| word.parse().unwrap());
        branches.push(Branch { cpu, tid, from: hex(from), to: hex(to), kind: kind.into() });
    }
    branches
}

fn run(command: &mut Command, symfs: &Path) -> String {
    // An empty home keeps the user's perf configuration and build ID cache out.
    let home = Folder::new();
    command.arg("--symfs").arg(symfs).env("HOME", home.path());
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn hex(word: &str) -> u64 {
    u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap()
}
