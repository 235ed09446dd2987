//! Stepping through instructions, and their text.

use opencsd::binaries::{Disassembler, Instructions};
use opencsd::{Isa, Profile};
use test_support::Rng;
use test_support::opcodes::{thumb, words};

fn text(profile: Profile, isa: Isa, code: &[u8]) -> Vec<String> {
    let lines = Disassembler::new(profile).disassemble(Instructions::new(code, 0x1000, isa));
    lines.into_iter().map(|(_, text)| text).collect()
}

#[test]
fn t32_instructions_have_two_lengths_and_half_of_one_is_none() {
    let code = thumb(&[0xbf00, 0xf000_f800, 0xe7fe, 0xe92d_4ff0]);
    let all = Instructions::new(&code[..code.len() - 2], 0x10, Isa::T32);
    let found: Vec<_> = all.map(|i| (i.address(), i.bytes().len(), i.opcode())).collect();
    assert_eq!(found, [(0x10, 2, 0xbf00), (0x12, 4, 0xf000_f800), (0x16, 2, 0xe7fe)]);
    assert_eq!(Instructions::new(&code, 0, Isa::Jazelle).count(), 0);
}

#[test]
fn a64_goes_on_past_an_unknown_opcode() {
    let code = words(&[0x9400_0004, 0x0001_0000, 0xd65f_0bff, 0x2518_e3e0]);
    let expected = ["bl #0x1010", ".inst 0x00010000", "retaa", "ptrue p0.b"];
    assert_eq!(text(Profile::A, Isa::A64, &code), expected);
}

#[test]
fn a32_has_what_armv8_added_and_what_it_removed() {
    let code = words(&[0xe191_0c9f, 0xe102_0091, 0xffff_ffff, 0x112f_ff1e]);
    let expected = ["lda r0, [r1]", "swp r0, r1, [r2]", ".inst 0xffffffff", "bxne lr"];
    assert_eq!(text(Profile::A, Isa::A32, &code), expected);
}

#[test]
fn an_it_block_gives_its_instructions_their_conditions_and_no_others() {
    let disassembler = Disassembler::new(Profile::A);
    let text = |opcodes: &[u32]| -> Vec<String> {
        let code = thumb(opcodes);
        let lines = disassembler.disassemble(Instructions::new(&code, 0, Isa::T32));
        lines.into_iter().map(|(_, text)| text).collect()
    };
    let expected = ["ite eq", "moveq r0, #1", "movne r0, #2", "movs r0, #3"];
    assert_eq!(text(&[0xbf0c, 0x2001, 0x2002, 0x2003]), expected);
    // An interrupt can end a range inside the block.
    assert_eq!(text(&[0xbf0c]), ["ite eq"]);
    assert_eq!(text(&[0x2001]), ["movs r0, #1"]);
}

#[test]
fn the_m_profile_has_system_registers_of_its_own() {
    let code = thumb(&[0xf380_8811, 0xf3ef_8009, 0xffff_ffff]);
    let expected = ["msr basepri, r0", "mrs r0, psp", ".inst.w 0xffffffff"];
    assert_eq!(text(Profile::M, Isa::T32, &code), expected);
}

#[test]
fn any_bytes_get_one_line_for_each_instruction() {
    let mut rng = Rng::new(1);
    for profile in [Profile::A, Profile::M] {
        let disassembler = Disassembler::new(profile);
        for isa in [Isa::A64, Isa::A32, Isa::T32].repeat(100) {
            let code = rng.bytes(201);
            let instructions = Instructions::new(&code, rng.pick(&[0, u64::MAX - 99]), isa);
            let lines = disassembler.disassemble(instructions.clone());
            assert!(lines.iter().map(|(instruction, _)| *instruction).eq(instructions));
            assert!(lines.iter().all(|(_, text)| !text.is_empty()));
        }
    }
}
