//! What a snapshot can describe, and the commands on one.

use std::fs;

use opencsd::{ElementKind, Protocol};
use test_support::etmv4::{Context, Packets};
use test_support::opcodes::{a64, words};
use test_support::{Folder, Unit, frames, instructions};

use crate::framing::{through_dstream, through_port};
use crate::rig::{FLASH, Firmware, edit, elements, open, printed_ranges, ranges, run_in, text};

/// Adds a copy of a device, in which `changes` are made.
fn add_device(folder: &Folder, model: &str, name: &str, changes: &[(&str, &str)]) {
    folder.write(name, text(folder, model));
    changes.iter().for_each(|(from, to)| edit(folder, name, from, to));
    edit(folder, "snapshot.ini", "[trace]", &format!("{name}={name}\n[trace]"));
}

#[test]
fn every_format_of_buffer_is_read() {
    let firmware = Firmware::new(2);
    let raw = firmware.trace(Unit::etmv4());
    let framed = frames::format(&[(0x10, &raw)]);
    let port = through_port(&framed);
    let dstream = through_dstream(&port);
    let formats = ["source_data", "coresight", "coresight", "dstream_coresight"];
    for (format, trace) in formats.into_iter().zip([raw, framed, port, dstream]) {
        let folder = firmware.save();
        let (first, second) = trace.split_at(101);
        folder.write("trace.bin", first);
        folder.write("more.bin", second);
        edit(&folder, "trace.ini", "\nformat=coresight", &format!(", more.bin\nformat={format}"));
        assert!(ranges(&open(&folder)) == firmware.ranges(), "{format}");
    }
}

#[test]
fn all_buffers_come_in_turn_and_a_core_can_have_several_sources() {
    let mut firmware = Firmware::new(2);
    let (folder, first) = (firmware.save(), firmware.ranges());
    firmware.path.truncate(100);
    folder.write("second.bin", firmware.trace(Unit::etmv4()));
    add_device(&folder, "etm.ini", "etm1.ini", &[("etm_0", "etm_1")]);
    edit(&folder, "trace.ini", "=buffer0", "=buffer0, buffer1");
    let buffer = "[buffer1]\nname=etr\nfile=second.bin\nformat=source_data\n";
    edit(&folder, "trace.ini", "[source_buffers]", &format!("{buffer}[source_buffers]\netm_1=etr"));
    edit(&folder, "trace.ini", "cpu_0=etm_0", "cpu_0=etm_0\ncpu_0=etm_1");
    let recording = open(&folder);
    assert!(recording.units().iter().map(|unit| unit.cpu).eq([Some(0); 2]));
    assert!(ranges(&recording) == [first, firmware.ranges()].concat());
}

#[test]
fn cores_that_share_a_buffer_see_their_own_code() {
    let (first, second) = (Firmware::new(2), Firmware::new(3));
    let folder = first.save();
    let pieces = [(0x10, first.trace(Unit::etmv4())), (0x12, second.trace(Unit::etmv4()))];
    folder.write("trace.bin", frames::interleave(&mut test_support::Rng::new(1), &pieces, 20));
    folder.write("other.bin", &second.program.code);
    add_device(&folder, "cpu.ini", "cpu5.ini", &[("cpu_0", "cpu_5"), ("flash", "other")]);
    add_device(&folder, "etm.ini", "etm1.ini", &[("etm_0", "etm_1"), ("=0x10", "=0x12")]);
    add_device(&folder, "etm.ini", "mtb.ini", &[("etm_0", "mtb"), ("ETM4", "MTB")]);
    edit(&folder, "trace.ini", "etm_0=etb", "etm_0=etb\netm_1=etb\nmtb=etb");
    edit(&folder, "trace.ini", "cpu_0=etm_0", "cpu_0=etm_0\ncpu_5=etm_1");
    for (cpu, firmware) in [(0, first), (5, second)] {
        let run = run_in(&folder, &format!("ranges --json --cpu {cpu} ."));
        assert!(printed_ranges(&run) == firmware.ranges(), "CPU {cpu}");
        assert!(run.stderr.contains("mtb.ini:4: `MTB` cannot be decoded"), "{}", run.stderr);
    }
}

#[test]
fn a_dump_is_the_part_of_its_file_that_offset_and_length_give() {
    let firmware = Firmware::new(2);
    let folder = firmware.save();
    let (low, high) = firmware.program.code.split_at(0x102);
    folder.write("flash.bin", [&[0xff; 8], high, &[0xff; 0x1000], low, &[0xff; 0x1000]].concat());
    let (offset, address) = (8 + high.len() + 0x1000, FLASH + 0x102);
    let dumps = format!(
        "[dump1]\nfile=flash.bin\naddress={FLASH}\noffset={offset}\nlength=0x102\n\
         [dump2]\noffset=8\nfile=flash.bin\naddress={address}"
    );
    edit(&folder, "cpu.ini", "[dump]\nfile=flash.bin\naddress=0x08000000", &dumps);
    assert!(ranges(&open(&folder)) == firmware.ranges());
}

#[test]
fn each_memory_space_has_its_own_dumps() {
    let folder = Firmware::new(2).save();
    let mut cpu = String::from("[device]\nname=cpu_0\nclass=core\ntype=Cortex-A53\n");
    // The length of a range shows which dump it came from.
    for (length, space) in (1..).zip(["EL1N", "el1s", "EL2", "S"]) {
        folder.write(space, words(&[vec![a64::NOP; length - 1], vec![a64::RET]].concat()));
        cpu += &format!("[dump{length}]\nfile={space}\naddress=0x1000\nspace={space}\n");
    }
    folder.write("cpu.ini", cpu);
    let mut packets = Packets::new();
    packets.sync().trace_info();
    for (level, secure) in [(0, false), (1, true), (2, false), (3, true), (1, false)] {
        packets.address_context(0x1000, Context { secure, ..Context::el(level) }).atom(true);
    }
    folder.write("trace.bin", frames::format(&[(0x10, packets.finish())]));
    assert!(ranges(&open(&folder)).iter().map(|range| range.instructions).eq([1, 2, 3, 4, 1]));
}

#[test]
#[cfg_attr(not(bundled), ignore = "needs a recent OpenCSD")]
fn software_trace_needs_no_core() {
    let folder = Firmware::new(2).save();
    let itm = "[device]\nname=itm\nclass=trace_source\ntype=ITM\n[regs]\nITMTCR=0x00100001\n";
    folder.write("etm.ini", itm);
    edit(&folder, "snapshot.ini", "device0=cpu.ini\n", "");
    edit(&folder, "trace.ini", "[source_buffers]\netm_0=etb\n", "");
    folder.write("trace.bin", frames::format(&[(0x10, [0, 0, 0, 0, 0, 0x80, 0x09, b'!'])]));
    let recording = open(&folder);
    assert_eq!(recording.units()[0].config.protocol(), Protocol::Itm);
    let found = elements(&recording);
    assert!(matches!(found[1].kind, ElementKind::Itm(itm) if (itm.source, itm.value) == (1, 0x21)));
}

#[test]
fn every_command_takes_a_snapshot_and_a_raw_capture() {
    let firmware = Firmware::new(2);
    let folder = firmware.save();
    let (total, first) = (instructions(&firmware.path), firmware.path[0]);
    let commands = [
        ("summary --json", format!("\"instructions\":{total},")),
        ("info", "TRCIDR0=0x280006e1".into()),
        ("packets", "ID:10;\tI_ASYNC".into()),
        ("elements", format!("exec range={FLASH:#x}:[{:#x}]", first.end)),
        ("ranges", format!("{FLASH:#x}-{:#x}", first.end)),
        ("branches --json", format!("\"from\":\"{:#x}\"", first.last())),
        ("instructions", format!("{:#x}", first.last())),
        ("calls --format tree", format!("{total} 100.0%")),
        ("profile --format autofdo --binary flash.bin", "->".into()),
        ("coverage --format drcov -o flash.drcov", String::new()),
        ("snapshot -o out", "wrote fragment 0".into()),
    ];
    let raw = "trace.bin --protocol etmv4 --core cortex-m55 --framing aligned --image flash.bin@0x8000000";
    for input in [".", raw] {
        for (command, expected) in &commands {
            let run = run_in(&folder, &format!("{command} {input}"));
            assert_eq!(run.status, 0, "{command} {input}: {}", run.stderr);
            assert!(run.stdout.contains(expected), "{command} {input}: {}", run.stdout);
        }
        let blocks = fs::read(folder.path().join("flash.drcov")).unwrap();
        assert!(String::from_utf8_lossy(&blocks).contains("flash.bin"));
        fs::remove_dir_all(folder.path().join("out")).unwrap();
    }
}
