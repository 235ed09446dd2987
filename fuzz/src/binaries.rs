//! ELF files with their symbols and debug information, archives, and instructions.

use std::fs;
use std::hint::black_box;

use opencsd::binaries::{Binary, Disassembler, Finder, Instructions};
use opencsd::{Isa, Profile};
use test_support::{Elf, Folder, Isa as BuiltIsa, Program, Rng, sample};

use crate::take;

thread_local! {
    static FOLDER: Folder = Folder::new();
}

pub fn check_elf(input: &[u8]) {
    read_everything(&Binary::from_bytes("input", input.to_vec()));
}

fn read_everything(binary: &Binary) {
    black_box((binary.problem().map(ToString::to_string), binary.build_id()));
    for function in binary.functions().iter().take(64) {
        black_box((function.name(), function.mangled_name()));
        assert!(function.start() <= function.end());
        for address in [function.start(), function.start().wrapping_add(8), function.end()] {
            if let Some(found) = binary.function(address) {
                assert!((found.start()..found.end()).contains(&address));
            }
            black_box(format!("{:?}", binary.source(address)));
        }
    }
}

pub fn elf_seeds() -> Vec<Vec<u8>> {
    let rng = &mut Rng::new(1);
    let a64 = Program::random(rng, BuiltIsa::A64, 0x1000, 3);
    let thumb = Program::random(rng, BuiltIsa::T32, 0x1000, 3);
    let named = Elf::module(&a64.code)
        .function("_ZN4core3fmt5write17h0123456789abcdefE", 0, 8)
        .function("_RNvCs1234_7mycrate3foo", 8, 8)
        .function("_ZNSt6vectorIiSaIiEE9push_backERKi", 16, 8)
        .section(".gnu_debuglink", b"a.debug\0\0\0\0\0");
    let mut seeds = [a64.elf(), thumb.elf(), named].map(|elf| elf.bytes()).to_vec();
    seeds.push(fs::read(sample::binary()).unwrap());
    seeds
}

pub fn check_apk(input: &[u8]) {
    FOLDER.with(|folder| {
        folder.install("/a.apk", input);
        read_everything(&Finder::new().symfs(folder.symfs()).find("/a.apk!/lib/y.so", None));
    });
}

/// A ZIP archive with one stored member.
pub fn apk_seeds() -> Vec<Vec<u8>> {
    let (name, member) = (b"lib/y.so", Elf::module(&[0; 8]).function("f", 0, 8).bytes());
    let size = (member.len() as u32).to_le_bytes();
    let sizes = [&[0; 14][..], &size, &size, &[name.len() as u8, 0, 0, 0]].concat();
    let local = [b"PK\x03\x04", &sizes[..], name, &member].concat();
    let entry = [b"PK\x01\x02\0\0", &sizes[..], &[0; 14], name].concat();
    let place = [entry.len() as u32, local.len() as u32].map(u32::to_le_bytes).concat();
    vec![[&local[..], &entry, b"PK\x05\x06\0\0\0\0\x01\0\x01\0", &place, &[0, 0]].concat()]
}

/// An input holds the instruction set and profile, an address and the code.
pub fn check_instructions(mut input: &[u8]) {
    let [choice] = take(&mut input).map(usize::from);
    let address = u64::from_le_bytes(take(&mut input));
    let isa = [Isa::A64, Isa::A32, Isa::T32, Isa::ThumbEe, Isa::Unknown][choice % 5];
    let disassembler = Disassembler::new([Profile::A, Profile::M][choice / 5 % 2]);
    let mut length = 0;
    for (instruction, text) in disassembler.disassemble(Instructions::new(input, address, isa)) {
        length += instruction.bytes().len();
        black_box(text);
    }
    assert!(length <= input.len());
}

pub fn instruction_seeds() -> Vec<Vec<u8>> {
    let seed = |(choice, isa)| {
        [vec![choice; 9], Program::random(&mut Rng::new(1), isa, 0x1000, 2).code].concat()
    };
    [(0, BuiltIsa::A64), (1, BuiltIsa::A32), (2, BuiltIsa::T32)].map(seed).to_vec()
}
