//! `instructions`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use test_support::opcodes::{a64, thumb, words};
use test_support::perf::PerfData;
use test_support::{
    Binary, Elf, Encoder, Exit, Folder, Isa, Program, Rng, Scene, Step, Thread, Unit, Walk, frames,
    instructions, sample,
};

use crate::run::{address, on, on_sample};

const BASE: u64 = 0x40_0000;

fn texts(objects: &[Value]) -> Vec<&str> {
    objects.iter().filter_map(|object| object["text"].as_str()).collect()
}

#[test]
fn the_sample_lists_the_addresses_that_the_emulator_logged() {
    let run = on_sample("instructions");
    let addresses = run.stdout.lines().map(|line| {
        let word = line.split_whitespace().find_map(|word| word.strip_prefix("0x")).unwrap();
        u64::from_str_radix(word, 16).unwrap()
    });
    let expected = sample::expected();
    assert_eq!(expected["checksum"], sample::checksum(addresses), "{}", run.stderr);
    assert_eq!(expected["not_taken"], run.stdout.matches("(not taken)").count());
}

#[test]
fn a_function_narrows_the_listing_to_its_own_instructions() {
    let objects = on_sample("instructions --json --source --function print").objects();
    assert_eq!(sample::expected()["functions"]["print"], objects.len());
    let first = &objects[0];
    assert_eq!((&first["function"], &first["function_offset"]), (&json!("print"), &json!(0)));
    assert_eq!(first["source"][0]["file"], "sample/primes.c");
    on_sample("instructions --function fail").fails(1, &["--function fail"]);
}

#[test]
#[cfg_attr(not(tools), ignore = "needs OPENCSD_TEST_TOOLS")]
fn opcodes_mnemonics_and_lines_are_objdump_s() {
    let listing = Folder::new().run(&format!("llvm-objdump-19 -dl {}", sample::binary().display()));
    let (mut expected, mut line) = (BTreeMap::new(), 0);
    for text in listing.lines() {
        if let Some((_, number)) = text.split_once("primes.c:") {
            line = number.parse().unwrap();
        } else if let [at, opcode, mnemonic, ..] = text.split_whitespace().collect::<Vec<_>>()[..] {
            let at = u64::from_str_radix(at.trim_end_matches(':'), 16);
            expected.extend(at.map(|at| (at, json!([format!("0x{opcode}"), mnemonic, line]))));
        }
    }
    let functions = "--function print --function run --function sort --function system_call";
    for object in on_sample(&format!("instructions --json --source {functions}")).objects() {
        let mnemonic = object["text"].as_str().unwrap().split(' ').next();
        let found = json!([object["opcode"], mnemonic, object["source"][0]["line"]]);
        assert_eq!(found, expected[&address(&object["address"])]);
    }
}

#[test]
fn each_instruction_set_and_protocol_gives_every_instruction_of_the_path() {
    let mut rng = Rng::new(5);
    let mixed = &[Isa::A32, Isa::T32][..];
    let cases = [
        (&[Isa::A64][..], Unit::ete()),
        (mixed, Unit::etmv4()),
        (mixed, Unit::etmv3()),
        (mixed, Unit::ptm()),
    ];
    for (isas, unit) in cases {
        let program = Program::random_mixed(&mut rng, isas, BASE, 12);
        let path =
            Walk { interrupt_one_in: Some(20), ..Walk::new(400) }.through(&program, &mut rng);
        let scene = Scene { unit, ..Scene::new([Thread::new(1, "app", &program, path.clone())]) };
        let objects = on(&scene.save(), "instructions --json").objects();
        assert_eq!(objects.len() as u64, instructions(&path));
        let mut objects = objects.iter();
        for step in &path {
            let mut next = step.start;
            for object in objects.by_ref().take(step.instructions as usize) {
                assert_eq!(
                    (address(&object["address"]), &object["isa"]),
                    (next, &json!(format!("{:?}", step.isa)))
                );
                next += object["size"].as_u64().unwrap();
                let is_last = next == step.end;
                assert_eq!(object["condition_failed"], is_last && step.exit == Exit::NotTaken);
                let start = match step.exit {
                    Exit::Syscall if is_last => "svc",
                    Exit::Return if is_last && step.isa == Isa::A64 => "ret",
                    exit if is_last && exit != Exit::Interrupt => "b",
                    _ => "add",
                };
                assert!(object["text"].as_str().unwrap().starts_with(start), "{object}");
            }
            assert_eq!(next, step.end);
        }
    }
}

#[test]
fn an_it_block_keeps_its_conditions_when_each_instruction_is_a_range() {
    // The second half of the first instruction looks like an `it`.
    let code = thumb(&[0xf8d0_bf08, 0x2000, 0xbf0c, 0xf04f_0001, 0x2002, 0x2003, 0x4770]);
    let binaries = vec![Binary::new("/bin/app", &Elf::executable(BASE, &code).arm32())];
    let end = BASE + code.len() as u64;
    let path = vec![Step { end, last_size: 2, isa: Isa::T32, ..Step::a64(BASE, 7, Exit::Return) }];
    let thread = Thread { pid: 1, tid: 1, name: "app".into(), binaries, path };
    let folder = Scene { unit: Unit::etmv3(), ..Scene::new([thread]) }.save();
    let expected =
        ["movs r0, #0", "ite eq", "moveq.w r0, #1", "movne r0, #2", "movs r0, #3", "bx lr"];
    assert_eq!(texts(&on(&folder, "instructions --json").objects())[1..], expected);
}

#[test]
fn a_range_runs_on_from_patched_code_and_from_one_mapping_into_the_next() {
    const KERNEL: u64 = 0xffff_8000_0800_0000;
    let (folder, unit) = (Folder::new(), Unit::etmv4());
    folder
        .install("/vmlinux", Elf::vmlinux(KERNEL, &words(&[a64::RET, a64::ADD, a64::RET])).bytes());
    folder.install("/low", words(&[a64::ADD]));
    folder.install("/high", words(&[a64::BR]));
    let mut perf = PerfData::new(unit, [0]);
    perf.thread(1, 1).at(1000).kernel_mmap(KERNEL, 0x1000, KERNEL, "[kernel.kallsyms]_text");
    perf.mmap2(BASE, 4, 0, "/low").mmap2(BASE + 4, 4, 0, "/high");
    perf.at(2000).text_poke(KERNEL, &words(&[a64::NOP]), &words(&[a64::NOP]));
    let path = [
        Step { level: 1, ..Step::a64(KERNEL, 3, Exit::Return) },
        Step::a64(BASE, 2, Exit::IndirectJump),
    ];
    let trace = Encoder::new(unit).run(&path[..1]).run(&path[1..]).finish();
    perf.at(3000).trace(&frames::format(&[(unit.legacy_id(0).trace_id, trace)]), 0);
    folder.write(folder.perf_data(), perf.file());
    let objects = on(&folder, "instructions --json").objects();
    assert_eq!(texts(&objects), ["nop", "add x0, x0, #1", "ret", "add x0, x0, #1", "br x1"]);
    assert_eq!((&objects[3]["binary"], &objects[4]["binary"]), (&json!("/low"), &json!("/high")));
}
