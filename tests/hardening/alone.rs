//! Tests that need a process of their own: for its environment, or to measure its memory.

use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use opencsd::Protocol;
use test_support::{Rng, command};

use crate::case::{Case, Code};
use crate::damage::damaged;
use crate::edges::ete_atom_at;
use crate::healthy::{PROTOCOLS, STM_SYNC, ZERO_SYNC, config};
use crate::sharing::through_bad_opcodes;
use crate::story::story;
use crate::{etmv3, ptm, software};

/// Tells the child process from its parent.
const IS_CHILD: &str = "HARDENING_TEST_CHILD";

/// Only there to stop a hang: each test needs a few seconds.
const TIME_CAP: Duration = Duration::from_secs(600);

/// Runs the calling test again in a new process, with `variables` set. There, runs `body`.
fn alone(variables: &[(&str, &str)], body: impl FnOnce()) {
    if env::var_os(IS_CHILD).is_some() {
        return body();
    }
    let mut child = command(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--include-ignored"])
        .envs(variables.iter().copied().chain([(IS_CHILD, "1")]))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let started = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if started.elapsed() > TIME_CAP {
            child.kill().unwrap();
        }
        thread::sleep(Duration::from_millis(20));
    }
    let report = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

/// By how many KiB `work` raises the most memory that the process has had.
fn growth(work: impl FnOnce()) -> u64 {
    let peak = || -> u64 {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        field.trim_end_matches("kB").trim().parse().unwrap()
    };
    let before = peak();
    work();
    peak().saturating_sub(before)
}

#[test]
fn environment_variables_change_nothing() {
    let variables = [
        ("OPENCSD_ERR_ON_AA64_BAD_OPCODE", "1"),
        ("OPENCSD_INSTR_RANGE_LIMIT", "1"),
        ("OPENCSD_MEMACC_CACHE_OFF", "1"),
        ("OPENCSD_MEMACC_CACHE_PAGE_SIZE", "1"),
        ("OPENCSD_MEMACC_CACHE_PAGE_NUM", "1"),
    ];
    alone(&variables, || assert_eq!(story(&through_bad_opcodes()), ["1000-100c"]));
}

fn decoders_leak_nothing(count: usize) {
    let cases = PROTOCOLS.map(|protocol| damaged(protocol, &mut Rng::new(7)));
    let churn = |count| {
        for case in cases.iter().cycle().take(count) {
            case.decoder().feed(&case.trace[..case.trace.len().min(24)], |_| {}).unwrap();
        }
    };
    churn(600);
    let grown = growth(|| churn(count));
    assert!(grown < 400, "{count} decoders left {grown} KiB behind");
}

#[test]
fn many_decoders_leak_nothing() {
    alone(&[], || decoders_leak_nothing(15_000));
}

#[test]
#[ignore = "slow"]
fn a_million_decoders_leak_nothing() {
    alone(&[], || decoders_leak_nothing(1_000_000));
}

/// Starts of traces, each with a byte that can follow it for ever.
fn floods() -> Vec<(Case, u8)> {
    let mut ete = ete_atom_at(0x1000, Code::Tiled(0x1400_0000_u32.to_le_bytes().to_vec()));
    ete.config = config(Protocol::Ete, &[("TRCIDR0", 0x0801_cea1), ("TRCIDR8", 4096)]);
    let deep = [&ete.trace[..12], &[0x01, 0x04, 0xff, 0xff, 0xff, 0xff, 0x07]].concat();
    let (event, timestamp_marker) = (0x71, 0x88);
    vec![
        (etmv3::case(0, &[&[0x42]]), 0x81),
        (etmv3::case(0, &[]), 0),
        (Case { trace: Vec::new(), ..ptm::case(&[]) }, 0),
        (software::case(Protocol::Stm, &[]), 0xff),
        (software::case(Protocol::Stm, &[STM_SYNC]), 0xff),
        (software::case(Protocol::Itm, &[]), 0),
        (software::case(Protocol::Itm, &[ZERO_SYNC]), 0),
        (Case { trace: deep, ..ete.clone() }, 0),
        (ete.clone(), event),
        (ete, timestamp_marker),
    ]
}

#[test]
fn no_flood_of_bytes_takes_memory_in_proportion() {
    let flood = |case: &Case, byte, kib| {
        // STM keeps its bytes only for packets.
        let builder = case.builder().packets(case.config.protocol() == Protocol::Stm);
        let mut decoder = builder.build(case.code.clone()).unwrap();
        decoder.feed(&case.trace, |_| {}).unwrap();
        (0..kib).for_each(|_| decoder.feed(&[byte; 1024], |_| {}).unwrap());
        decoder.finish(|_| {}).unwrap();
    };
    alone(&[], || {
        for (case, byte) in floods() {
            let bounded = growth(|| flood(&case, byte, 64));
            let more = growth(|| flood(&case, byte, 3072));
            assert!(
                bounded < 8192 && more < 1024,
                "{bounded}, {more} KiB: {byte:x} in {case:02x?}"
            );
        }
    });
}
