//! AUXTRACE_INFO: its versions, its blocks, and the units that they describe.

use opencsd::perf::{Cpu, Error};
use opencsd::{Architecture, Config, GapCause, Protocol, Register};
use test_support::opcodes::a64::{NOP, RET, RETAA};
use test_support::opcodes::words;
use test_support::perf::{Fields, PerfData, feature, kind};
use test_support::{Elf, Exit, Isa, Step, Unit};

use crate::rig::*;

const ETE_MAGIC: u64 = 0x5050_5050_5050_5050;
const ETMV4_MAGIC: u64 = 0x4040_4040_4040_4040;

fn configs(rig: &Rig) -> Vec<Config> {
    rig.file().trace().unwrap().cpus().iter().map(|cpu| cpu.config().unwrap().clone()).collect()
}

#[test]
fn every_header_version_is_read() {
    for version in 0..=2 {
        let mut rig = two_processes();
        rig.perf.header_version = version;
        rig.assert_exact();
        assert_eq!(rig.file().trace().unwrap().header_version(), version);
    }
}

#[test]
fn an_unknown_header_version_is_named() {
    let mut rig = two_processes();
    rig.perf.header_version = 3;
    assert!(matches!(rig.error(), Error::UnknownHeaderVersion(3)));
    assert_says(rig.error(), &["header version 3", "newer"]);
}

#[test]
fn blocks_of_different_lengths_share_a_file() {
    let all =
        [Unit::etmv3(), Unit::etmv4(), Unit::ptm(), Unit::etmv4().minor_version(5), Unit::ete()];
    let protocols =
        [Protocol::Etmv3, Protocol::Etmv4, Protocol::Ptm, Protocol::Etmv4, Protocol::Ete];
    for (version, count) in [(0, 4), (1, 5), (2, 5)] {
        let units: Vec<_> =
            (0..).zip(&all[..count]).map(|(cpu, unit)| (cpu, unit.legacy_id(cpu))).collect();
        let mut rig = Rig::with_units(&units);
        rig.perf.header_version = version;
        rig.perf.per_thread = true;
        for &(cpu, unit) in units.iter().skip(1).filter(|unit| unit.0 != 2) {
            rig.unit = unit;
            rig.on(cpu).run(&APP);
        }
        rig.assert_exact();
        for ((config, (_, unit)), protocol) in configs(&rig).iter().zip(&units).zip(protocols) {
            assert_eq!(config.protocol(), protocol);
            for &register in protocol.registers() {
                assert_eq!(config.register(register), unit.register(register.name()), "{register}");
            }
        }
    }
}

#[test]
fn the_last_parameters_of_a_version_0_block_are_read() {
    let mut rig = Rig::new(Unit::etmv4(), [0]);
    rig.perf.header_version = 0;
    rig.perf.cpus[0].parameters[5] = 0x10;
    assert_eq!(configs(&rig)[0].register(Register::Trcidr8), 0x10);
}

#[test]
fn longer_and_shorter_blocks_are_read() {
    let mut rig = two_processes();
    rig.perf.cpus[0].parameters.extend([ETMV4_MAGIC, 1, 7, u64::MAX]);
    rig.perf.cpus[1].parameters.truncate(5);
    rig.assert_exact();
}

#[test]
fn the_architecture_is_chosen_for_each_cpu() {
    let units =
        [timed().minor_version(3), timed().minor_version(4), Unit::ete().timestamps().context_id()];
    let units: Vec<_> = (0..).zip(units).map(|(cpu, unit)| (cpu, unit.legacy_id(cpu))).collect();
    let mut rig = Rig::with_units(&units);
    rig.folder.install("/bin/app", Elf::executable(BASE, &words(&[NOP, RETAA, NOP, RET])).bytes());
    // RETAA is a branch only from ETMv4.4 on.
    for (&(cpu, unit), instructions) in units.iter().zip([4, 2, 2]) {
        rig.unit = unit;
        rig.on(cpu).run_path(&[Step::a64(BASE, instructions, Exit::Return); 3]);
    }
    rig.assert_exact();
    let architectures: Vec<_> = configs(&rig).iter().map(Config::architecture).collect();
    assert_eq!(architectures, [Architecture::V8, Architecture::Aa64, Architecture::Aa64]);
}

#[test]
fn registers_outweigh_a_wrong_magic() {
    let mut rig = Rig::new(timed(), [0]);
    rig.perf.cpus[0].magic = ETE_MAGIC;
    rig.perf.cpus[0].parameters[7] = 0x4772_4a13;
    rig.run(&APP).assert_exact();
    assert_eq!(
        (configs(&rig)[0].protocol(), configs(&rig)[0].architecture()),
        (Protocol::Etmv4, Architecture::V8)
    );

    let mut rig = Rig::new(Unit::ete().vmid(), [0]);
    rig.perf.header_version = 0;
    rig.perf.cpus[0].magic = ETMV4_MAGIC;
    rig.run_raw(&APP).assert_exact();
    assert_eq!(configs(&rig)[0].protocol(), Protocol::Ete);
}

#[test]
fn trcconfigr_is_mended_from_the_options_of_the_event() {
    let unit = timed().cycle_counts();
    let options_only = unit.attr_config();
    let without_cycle_counts = timed().register("TRCCONFIGR").into();
    for (version, recorded) in [(0, options_only), (1, without_cycle_counts)] {
        let mut rig = Rig::new(unit, [0]);
        rig.perf.header_version = version;
        rig.perf.cpus[0].parameters[0] = recorded;
        rig.run(&APP).assert_exact();
        assert_eq!(
            configs(&rig)[0].register(Register::Trcconfigr) | 1,
            unit.register("TRCCONFIGR")
        );
    }
}

#[test]
fn a_cpu_that_cannot_be_decoded_costs_the_others_nothing() {
    type Spoil = fn(&mut test_support::perf::CpuBlock);
    let cases: [(Spoil, &str); 4] = [
        (|block| block.magic = 0x6060_6060_6060_6060, "unknown kind"),
        (|block| block.parameters[5] = 1 << 30, "TRCIDR8"),
        (|block| block.parameters.truncate(2), "TRCIDR0"),
        (|block| block.parameters[0] |= 0b110, "data trace"),
    ];
    for (spoil, reason) in cases {
        for is_raw in [false, true] {
            let mut rig = Rig::new(timed(), [0, 1, 2]);
            spoil(&mut rig.perf.cpus[0]);
            let run = if is_raw { Rig::run_raw } else { Rig::run };
            for cpu in [1, 0, 2] {
                run(rig.on(cpu), &APP);
            }
            rig.expected.retain(|ran| ran.cpu != Some(0));
            let decoded = rig.decode();
            decoded.assert_ranges(&rig.expected).assert_warnings(&["CPU 0 cannot be decoded"]);
            assert!(!decoded.gaps.is_empty(), "the loss of CPU 0's trace is a gap");
            let file = rig.file();
            let problems: Vec<_> = file.trace().unwrap().cpus().iter().map(Cpu::problem).collect();
            assert_says(problems[0].unwrap(), &[reason]);
            assert_eq!(problems[1..], [None, None]);
        }
    }
}

#[test]
fn a_file_without_any_usable_cpu_says_why() {
    let mut rig = Rig::new(timed(), [0]);
    rig.run(&APP).perf.cpus[0].parameters[5] = 1 << 30;
    assert_says(rig.error(), &["CPU 0", "TRCIDR8"]);
    rig.perf.cpus[0].cpu = 8192;
    assert_says(rig.error(), &["CPU 8192", "limit"]);
}

#[test]
fn counts_in_the_metadata_are_not_trusted() {
    let mut rig = Rig::new(timed(), [0, 1]);
    rig.run(&APP).on(1).run_in_vain(&APP);
    let block = rig.perf.cpus.drain(..).next().unwrap();
    let body = Fields::new().u32(3).u32(0).u64s(&[1, 10 << 32 | 0xffff_ffff, 0, block.magic, 0, 8]);
    rig.perf.record(
        kind::AUXTRACE_INFO,
        0,
        body.u64s(&block.parameters).u64s(&[block.magic, 1, 1 << 61]),
    );
    let decoded = rig.decode();
    decoded.assert_ranges(&rig.expected).assert_gaps(&[GapCause::UnknownTraceId]);
    decoded.assert_warnings(&["damaged after 1 CPUs"]);
}

#[test]
fn arm32_recordings_decode_with_etmv3_and_ptm() {
    for unit in [Unit::etmv3(), Unit::ptm()] {
        for (isa, version) in [(Isa::A32, 0), (Isa::T32, 1)] {
            let app = App::new("/bin/app32", isa, 0x1_0000, 3);
            let mut rig = Rig::empty(unit, PerfData::new(unit, [0, 1]));
            rig.perf.per_thread = true;
            rig.perf.header_version = version;
            rig.perf.feature(feature::ARCH, Fields::new().string("armv7l"));
            rig.exec(&app).run(&app).on(1).run(&app);
            let decoded = rig.decode();
            decoded.assert_gaps(&[]).assert_warnings(&[]);
            // ETMv3 gives a range for each instruction, so compare the halfwords that ran.
            let halfwords = |ranges: &[Ran]| -> Vec<_> {
                let each = |&Ran { cpu, tid, range, .. }: &Ran| {
                    (range.start..range.end).step_by(2).map(move |at| (cpu, tid, at))
                };
                ranges.iter().flat_map(each).collect()
            };
            assert_eq!(halfwords(&decoded.ranges), halfwords(&rig.expected), "{unit:?} {isa:?}");
        }
    }
}
