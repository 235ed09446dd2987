//! Recordings whose answers come from elsewhere.

use opencsd::binaries::Finder;
use opencsd::flow::Options;
use opencsd::perf::{Error, PerfFile, Recorder};
use opencsd::{Architecture, GapCause, Protocol};
use test_support::corpus;

use crate::features::pmus;
use crate::rig::*;

fn open(name: &str) -> PerfFile {
    PerfFile::open(corpus::path(name)).unwrap()
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn known_paths_are_exact_for_each_thread_and_in_order() {
    let recordings = corpus::expected("known-path");
    assert_eq!(recordings.len(), 14);
    let finder = Finder::new().symfs(corpus::sysroot());
    let cases = recordings.iter().flat_map(|recording| [(recording, false), (recording, true)]);
    for (corpus::KnownRecording { name, threads }, timeless) in cases {
        println!("{name}, timeless: {timeless}");
        let options = Options::new().timeless(timeless);
        let decoded = Decoded::new(&open(&format!("known-path/{name}")), &finder, &options);
        assert!(decoded.times.is_sorted());
        decoded.assert_gaps(&[]).assert_warnings(if name == "unfinished.data" {
            &["unfinished"]
        } else {
            &[]
        });
        let found = by_thread(&decoded.ranges);
        assert_eq!(found.len(), threads.len());
        for thread in threads {
            let (found, expected) = (&found[&Some(thread.tid)], thread.ranges());
            for (index, (Ran { pid, range, .. }, known)) in found.iter().zip(&expected).enumerate()
            {
                let wanted =
                    (Some(thread.pid), known.start, known.end, known.taken.unwrap_or(range.taken));
                assert_eq!((*pid, range.start, range.end, range.taken), wanted, "range {index}");
            }
            assert_eq!(found.len(), expected.len());
            assert_eq!(
                found.iter().map(|ran| u64::from(ran.range.instructions)).sum::<u64>(),
                thread.instructions
            );
        }
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn known_recordings_are_described_as_they_were_made() {
    let timeless = ["v0-per-thread", "v0-mixed-etmv3-etmv4", "kcore-timeless", "snapshot-mode"];
    for corpus::KnownRecording { name, .. } in corpus::expected("known-path") {
        let file = open(&format!("known-path/{name}"));
        assert_eq!(
            file.trace().unwrap().is_timeless(),
            timeless.contains(&name.trim_end_matches(".data")),
            "{name}"
        );
    }
    let file = open("known-path/arch-aa64-beside-v8.data");
    let cpus = file.trace().unwrap().cpus();
    let architectures: Vec<_> =
        cpus.iter().map(|cpu| cpu.config().unwrap().architecture()).collect();
    assert!(
        architectures.contains(&Architecture::V8) && architectures.contains(&Architecture::Aa64)
    );
    assert!(file.pmus().filter(|pmu| pmu.cpus().is_some()).count() >= 2);
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn juno_ran_31566_instructions_on_cpu_3() {
    let finder = Finder::new().symfs(corpus::path("snapshots/juno-uname-002"));
    let ranges = Decoded::new(&open("juno/juno-uname.data"), &finder, &Options::default()).ranges;
    assert_eq!(ranges.iter().map(|ran| ran.range.instructions).sum::<u32>(), 31_566);
    assert!(ranges.iter().all(|ran| ran.cpu == Some(3)));
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn real_simpleperf_recordings_give_packets() {
    // The protocol, whether a buffer was truncated, and the sizes in the AUX records added up.
    let recordings = [
        ("perf_20190808", Protocol::Etmv4, false, 0xa2160),
        ("perf_20190820", Protocol::Etmv4, false, 0x320),
        ("perf_etm", Protocol::Etmv4, false, 0x180),
        ("perf_kernel", Protocol::Etmv4, true, 0x9920),
        ("perf_with_recording_process", Protocol::Etmv4, true, 0x7fe0),
        ("perf_with_unformatted_trace", Protocol::Ete, false, 0x4c),
        ("perf_with_unformatted_trace_20210525", Protocol::Ete, false, 0x4c),
    ];
    for (name, protocol, is_truncated, size) in recordings {
        println!("{name}");
        let file = open(&format!("simpleperf/{name}.data"));
        let trace = file.trace().unwrap();
        assert_eq!((file.recorder(), trace.size()), (Recorder::Simpleperf, size));
        assert!(trace.cpus().iter().all(|cpu| cpu.config().unwrap().protocol() == protocol));
        let decoded = Decoded::new(&file, &Finder::new(), &Options::default());
        let has = |cause| decoded.assert_warnings(&[]).gaps.iter().any(|gap| gap.0 == cause);
        // Without the binaries, packets that are understood lead to code that cannot be read.
        assert!(has(GapCause::UnreadableCode) && !has(GapCause::UnknownTraceId));
        assert_eq!(has(GapCause::Truncated), is_truncated);
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn a_real_recording_whose_trace_was_dropped_says_so() {
    let file = open("simpleperf/perf_with_missing_aux_data.data");
    assert!(matches!(file.recording(&Finder::new()), Err(Error::TraceDropped { .. })));
    assert!(
        file.trace()
            .unwrap()
            .cpus()
            .iter()
            .all(|cpu| cpu.config().unwrap().protocol() == Protocol::Etmv4)
    );
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn other_recordings_are_read_to_the_end_and_say_what_they_hold() {
    // The records were counted by a separate walk over each file, with zstd's own tool.
    let recordings = [
        ("perf.data.branch_stack_hw_index", 5728, "perf inject"),
        ("perf.data.ctx_switch_namespaces-4.14", 42, "2 samples of"),
        ("perf.data.hybrid_topology", 124, "7 samples of cpu_core/cycles"),
        ("perf.data.intel_pt-4.14", 257, "Intel PT"),
        ("perf.data.piped.header_features-4.16", 57, "2 samples of"),
        ("perf.data.piped.header_features_aligned-6.12", 45, "9 samples of"),
        ("perf.data.piped.no_attr_ids-4.14", 57, "7 samples of"),
        ("sleep.compressed.data", 96, "8 samples of"),
        ("sleep.compressed.pipe.data", 119, "8 samples of"),
        ("sleep.compressed2.data", 21, "7 samples of"),
        ("sleep.compressed2.pipe.data", 210, "7 samples of"),
        ("sleep.data", 20, "7 samples of"),
    ];
    assert_eq!(corpus::list("containers").len(), recordings.len());
    for (name, records, holds) in recordings {
        println!("{name}");
        let file = open(&format!("containers/{name}"));
        assert_eq!(file.record_counts().map(|count| count.1).sum::<u64>(), records);
        assert!(file.trace().is_none() && file.hostname().is_some());
        assert_says(
            file.recording(&Finder::new()).map(drop).unwrap_err(),
            &["no CoreSight trace", holds],
        );
        match name {
            "sleep.compressed2.pipe.data" => {
                assert_says(file.warnings().concat(), &["standard error"])
            }
            _ => assert_eq!(file.warnings(), [""; 0]),
        }
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn a_real_hybrid_machine_has_the_pmus_that_perf_shows() {
    let expected = [
        "cpu_atom [4-11] branches=32 max_precise=3 pmu_name=alderlake_hybrid",
        "cpu_core [0-3] branches=32 max_precise=3 pmu_name=alderlake_hybrid",
    ];
    assert_eq!(pmus(&open("containers/perf.data.hybrid_topology")), expected);
}
