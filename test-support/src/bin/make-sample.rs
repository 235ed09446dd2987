//! Makes the sample's `perf.data` and `expected.json` from QEMU's log of its program. See `sample/README.md`.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;

use object::{Object, ObjectSegment};
use serde_json::json;
use test_support::{Binary, Exit, Scene, Step, Thread, sample};

const PID: u32 = 4242;

fn main() -> Result<(), Box<dyn Error>> {
    let log = fs::read_to_string(std::env::args_os().nth(1).ok_or("usage: make-sample QEMU_LOG")?)?;
    let executed: Vec<_> =
        log.lines().map(parse).collect::<Option<_>>().ok_or("not a log of `-d exec`")?;
    let addresses: Vec<u64> = executed.iter().map(|&(address, _)| address).collect();
    let mut functions = BTreeMap::<&str, u64>::new();
    for &(_, function) in &executed {
        *functions.entry(function).or_default() += 1;
    }

    let binary = load()?;
    let path = steps(&addresses, &binary);
    let count = |exits: &[Exit]| path.iter().filter(|step| exits.contains(&step.exit)).count();
    let expected = json!({
        "pid": PID,
        "instructions": addresses.len(),
        "ranges": path.len(),
        "not_taken": count(&[Exit::NotTaken]),
        "calls": count(&[Exit::Call, Exit::IndirectCall]),
        "returns": count(&[Exit::Return]),
        "system_calls": count(&[Exit::Syscall]),
        "checksum": sample::checksum(addresses),
        "functions": functions,
    });
    fs::write(sample::folder().join("expected.json"), format!("{expected:#}\n"))?;

    let thread = Thread { pid: PID, tid: PID, name: "primes".into(), binaries: vec![binary], path };
    let scene = Scene { cpus: 2, slice_steps: 8_000, ..Scene::new([thread]) };
    Ok(fs::write(sample::perf_data(), scene.record().perf.file())?)
}

/// The address and function in `Trace 0: 0x7f3c [00000000/0000000000400580/00000001/ff000201] _start`.
fn parse(line: &str) -> Option<(u64, &str)> {
    Some((u64::from_str_radix(line.split('/').nth(1)?, 16).ok()?, line.split_once("] ")?.1))
}

/// The program, with its first segment mapped.
fn load() -> Result<Binary, Box<dyn Error>> {
    let bytes = fs::read(sample::binary())?;
    let elf = object::File::parse(bytes.as_slice())?;
    let text = elf.segments().next().ok_or("the program has no segments")?;
    Ok(Binary {
        path: sample::PROGRAM.into(),
        build_id: elf.build_id()?.ok_or("the program has no build ID")?.into(),
        addresses: text.address()..(text.address() + text.size()).next_multiple_of(0x1000),
        offset: text.file_range().0,
        bytes: bytes.clone(),
    })
}

fn steps(addresses: &[u64], binary: &Binary) -> Vec<Step> {
    let mut path = Vec::new();
    let mut first = 0;
    for (index, &address) in addresses.iter().enumerate() {
        let offset = (address - binary.addresses.start + binary.offset) as usize;
        let opcode = u32::from_le_bytes(*binary.bytes[offset..].first_chunk().unwrap());
        let falls_through = addresses.get(index + 1) == Some(&(address + 4));
        if let Some(exit) = exit(opcode, falls_through) {
            path.push(Step::a64(addresses[first], (index + 1 - first) as u32, exit));
            first = index + 1;
        } else {
            assert!(
                falls_through,
                "the log skips instructions after {address:#x}: was it single-stepped?"
            );
        }
    }
    path
}

/// How `opcode` ends a step, if it does.
fn exit(opcode: u32, falls_through: bool) -> Option<Exit> {
    let conditional = if falls_through { Exit::NotTaken } else { Exit::Taken };
    let encodings = [
        (0xfc00_0000, 0x1400_0000, Exit::Jump),
        (0xfc00_0000, 0x9400_0000, Exit::Call),
        (0xff00_0000, 0x5400_0000, conditional),
        // CBZ, CBNZ, TBZ and TBNZ.
        (0x7c00_0000, 0x3400_0000, conditional),
        (0xffff_fc1f, 0xd61f_0000, Exit::IndirectJump),
        (0xffff_fc1f, 0xd63f_0000, Exit::IndirectCall),
        (0xffff_fc1f, 0xd65f_0000, Exit::Return),
        (0xffe0_001f, 0xd400_0001, Exit::Syscall),
    ];
    encodings.into_iter().find(|&(mask, bits, _)| opcode & mask == bits).map(|(.., exit)| exit)
}
