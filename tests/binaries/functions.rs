//! Functions from symbol tables, and the search for debug files.

use std::sync::Arc;

use opencsd::binaries::{Binary, Finder, Found};
use test_support::{Elf, Folder};

use crate::{BY_ID, ID, OTHER_ID, id, library};

const LOCAL_FUNCTION: u8 = 0x02;
const GLOBAL_OBJECT: u8 = 0x11;
const WEAK_FUNCTION: u8 = 0x22;

fn open(elf: &Elf) -> Arc<Binary> {
    Binary::from_bytes("test", elf.bytes())
}

fn listed(binary: &Binary) -> Vec<(&str, u64, u64)> {
    binary.functions().iter().map(|f| (f.name(), f.start(), f.end())).collect()
}

fn with_info(mut elf: Elf, info: u8) -> Elf {
    elf.symbols.last_mut().unwrap().info = info;
    elf
}

#[test]
fn an_address_belongs_to_the_innermost_function_or_to_none() {
    let elf = library(&[]).function("outer", 0x1010, 0x40).function("inner", 0x1020, 0x10);
    for dynamic_symbols in [false, true] {
        let binary = open(&Elf { dynamic_symbols, ..elf.clone() });
        let names = [0x100f, 0x1010, 0x1020, 0x102f, 0x1030, 0x104f, 0x1050, u64::MAX]
            .map(|address| binary.function(address).map_or("", |function| function.name()));
        assert_eq!(names, ["", "outer", "inner", "inner", "outer", "outer", "", ""]);
    }
}

#[test]
fn a_symbol_without_a_size_reaches_the_next_and_marks_are_no_functions() {
    let elf = library(&[]).label("entry", 0x1000).label("$x", 0x1004).label("$d.7", 0x1008);
    let elf = elf.label(".Lloop", 0x100c).function("sized", 0x1020, 0x10).label("inside", 0x1024);
    let elf = with_info(elf.function("bare", 0x1040, 0).label("table", 0x1050), GLOBAL_OBJECT);
    let elf = elf.label("$special", 0x10f0).label("_etext", 0x1100);
    let expected = [
        ("entry", 0x1000, 0x1020),
        ("sized", 0x1020, 0x1030),
        ("bare", 0x1040, 0x1050),
        ("$special", 0x10f0, 0x1100),
    ];
    assert_eq!(listed(&open(&elf)), expected);
}

#[test]
fn the_thumb_bit_is_no_part_of_the_address() {
    let elf = library(&[]).arm32().function("thumb", 0x1001, 6).function("arm", 0x1008, 8);
    assert_eq!(listed(&open(&elf)), [("thumb", 0x1000, 0x1006), ("arm", 0x1008, 0x1010)]);
}

#[test]
fn the_choice_among_aliases_does_not_depend_on_their_order() {
    let elf = library(&[]).label("a", 0x1000).function("__write", 0x1000, 8);
    let elf = with_info(elf.function("w", 0x1000, 8), LOCAL_FUNCTION);
    let elf = with_info(elf.function("write@@GLIBC_2.17", 0x1000, 8), WEAK_FUNCTION);
    let mut elf = with_info(elf.function("xrite", 0x1000, 8), WEAK_FUNCTION);
    for _ in 0..elf.symbols.len() {
        elf.symbols.rotate_left(1);
        assert_eq!(listed(&open(&elf)), [("write", 0x1000, 0x1008)]);
    }
}

#[test]
fn rust_and_cpp_names_are_demangled() {
    let names = [
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
        ("_RNvCs1234_7mycrate4main", "mycrate::main"),
        ("_ZN2ns5Shape4areaEi", "ns::Shape::area(int)"),
        ("_Z3runv.cold", "run() [clone .cold]"),
        ("f", "f"),
        ("_Znonsense", "_Znonsense"),
    ];
    for (mangled, readable) in names {
        let binary = open(&library(&[]).function(mangled, 0x1000, 4));
        let function = binary.function(0x1000).unwrap();
        assert_eq!((function.name(), &*function.mangled_name()), (readable, mangled));
    }
}

#[test]
fn a_name_that_would_demangle_to_gigabytes_is_left_alone() {
    // Each parameter is a template of two copies of the one before.
    let doubled = "0123456789ABCDEFGHIJKLMNOPQRSTU".chars().map(|n| format!("S_IS{n}_S{n}_E"));
    let mangled = format!("_Z1f1AIiiE{}", doubled.collect::<String>());
    let binary = open(&library(&[]).function(&mangled, 0x1000, 4));
    assert_eq!(binary.functions()[0].name(), mangled);
}

fn debug_file(id: &[u8]) -> Vec<u8> {
    Elf { debug_only: true, ..library(id).function("hidden", 0x1000, 4) }.bytes()
}

fn has_symbols(finder: &Finder) -> bool {
    let binary = finder.find("/opt/lib.so", None);
    assert!(binary.problem().is_none() && binary.file().unwrap().ends_with("symfs/opt/lib.so"));
    binary.function(0x1000).is_some_and(|function| function.name() == "hidden")
}

#[test]
fn a_debug_file_is_found_by_build_id() {
    let places = [
        format!("symfs/usr/lib/debug/{BY_ID}.debug"),
        format!("cache/{BY_ID}/debug"),
        "symbols/x".into(),
    ];
    for (place, id) in places.iter().flat_map(|place| [(place, ID), (place, OTHER_ID)]) {
        let folder = Folder::new();
        folder.install("/opt/lib.so", library(&ID).bytes());
        folder.write(place, debug_file(&id));
        let finder = Finder::new().symfs(folder.symfs()).buildid_dir(folder.path().join("cache"));
        assert_eq!(has_symbols(&finder.symdir(folder.path().join("symbols"))), id == ID, "{place}");
    }
}

#[test]
fn a_lookup_is_asked_for_the_debug_file() {
    let folder = Folder::new();
    folder.install("/opt/lib.so", library(&ID).bytes());
    assert!(has_symbols(&Finder::new().symfs(folder.symfs()).lookup(|request| {
        let is_wanted = request.wants_debug_info() && request.build_id() == id();
        is_wanted.then(|| Found::Bytes(debug_file(&ID)))
    })));
}

fn crc32(bytes: &[u8]) -> u32 {
    let step = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step))
}

#[test]
fn a_debug_link_is_followed_if_its_checksum_matches() {
    let debug = debug_file(&[]);
    let cases = [
        ("symfs/opt/lib.dbg", &b"lib.dbg\0"[..], 0, true),
        ("symfs/opt/.debug/lib.dbg", b"lib.dbg\0", 0, true),
        ("symfs/usr/lib/debug/opt/l.dbg", b"l.dbg\0\0\0", 0, true),
        ("symfs/opt/lib.dbg", b"lib.dbg\0", 1, false),
        ("out", b"../../out\0\0\0", 0, false),
    ];
    for (place, name, error, is_used) in cases {
        let folder = Folder::new();
        let link = [name, &(crc32(&debug) ^ error).to_le_bytes()].concat();
        folder.install("/opt/lib.so", library(&[]).section(".gnu_debuglink", &link).bytes());
        folder.write(place, &debug);
        assert_eq!(has_symbols(&Finder::new().symfs(folder.symfs())), is_used, "{place}");
    }
}
