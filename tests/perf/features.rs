//! Header features.

use opencsd::perf::{PerfFile, Recorder};
use test_support::perf::{Fields, KERNEL_RELEASE};

use crate::rig::*;

const CMDLINE: u8 = 11;
const CPU_PMU_CAPS: u8 = 28;
const HYBRID_TOPOLOGY: u8 = 30;
const PMU_CAPS: u8 = 31;

fn pairs(fields: Fields, pairs: &[(&str, &str)]) -> Fields {
    let fields = fields.u32(pairs.len() as u32);
    pairs.iter().fold(fields, |fields, (name, value)| fields.string(name).string(value))
}

/// A line for each PMU.
pub fn pmus(file: &PerfFile) -> Vec<String> {
    let line = |pmu: &opencsd::perf::Pmu| {
        let capabilities = pmu.capabilities().map(|(name, value)| format!(" {name}={value}"));
        format!("{} [{}]{}", pmu.name(), pmu.cpus().unwrap_or(""), capabilities.collect::<String>())
    };
    file.pmus().map(line).collect()
}

#[test]
fn the_machine_and_the_recorder_are_described() {
    let mut rig = two_processes();
    rig.perf.feature(CMDLINE, Fields::new().u32(2).string("perf").string(b"caf\xe9"));
    let file = rig.file();
    assert_eq!((file.recorder(), file.recorder_version()), (Recorder::Perf, Some("6.12")));
    assert_eq!(file.kernel_release(), Some(KERNEL_RELEASE));
    assert_eq!(file.command_line(), ["perf", "caf\u{fffd}"]);
    assert_eq!(file.events(), ["cs_etm/config=0x10004000/", "software/config=0x9/"]);
}

#[test]
fn capabilities_and_topology_are_read_whatever_the_pmus_are_called() {
    for big_endian in [false, true] {
        let mut rig = two_processes();
        let capabilities = pairs(Fields::new().u32(3), &[("slots", "8"), ("bus_width", "0x20")])
            .string("armv8_pmuv3_0");
        let capabilities =
            pairs(pairs(capabilities, &[]).string("cpu_like"), &[("a", "b")]).string("arm_spe_0");
        rig.perf.big_endian = big_endian;
        rig.perf.feature(CPU_PMU_CAPS, pairs(Fields::new(), &[("cpu_atom", "1")]));
        rig.perf.feature(
            HYBRID_TOPOLOGY,
            pairs(Fields::new(), &[("armv8_pmuv3_0", "0-3"), ("big", "4,6")]),
        );
        rig.perf.feature(PMU_CAPS, capabilities);
        rig.assert_exact();
        let expected = [
            "arm_spe_0 [] a=b",
            "armv8_pmuv3_0 [0-3] slots=8 bus_width=0x20",
            "big [4,6]",
            "cpu [] cpu_atom=1",
            "cpu_like []",
        ];
        assert_eq!(pmus(&rig.file()), expected);
        assert_eq!(pmus(&PerfFile::read(rig.perf.pipe().as_slice()).unwrap()), expected);
    }
}

#[test]
fn sections_are_bounded_by_their_sizes_and_unknown_ones_are_skipped() {
    let mut rig = two_processes();
    let appended =
        pairs(pairs(Fields::new(), &[("branches", "32")]), &[("x", "y")]).string("cpu_core");
    rig.perf
        .feature(CPU_PMU_CAPS, appended)
        .feature(HYBRID_TOPOLOGY, Fields::new())
        .feature(PMU_CAPS, Fields::new().u32(0));
    for unknown in [1, 29, 32, 35, 63, 64, 255] {
        rig.perf.feature(unknown, Fields::new().bytes([0xff; 13]));
    }
    rig.assert_exact();
    assert_eq!(pmus(&rig.file()), ["cpu [] branches=32"]);
}
