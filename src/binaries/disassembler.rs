//! Instructions as assembly language.

use std::fmt;

use capstone::{Arch, Capstone, ExtraMode, Mode};

use super::instructions::is_thumb;
use super::{Instruction, Instructions};
use crate::{Isa, Profile};

/// Writes A64, A32 and T32 instructions as assembly language, with Capstone.
///
/// ```
/// use opencsd::binaries::{Disassembler, Instructions};
/// use opencsd::{Isa, Profile};
///
/// let code = Instructions::new(&[0xc0, 0x03, 0x5f, 0xd6], 0x1000, Isa::A64);
/// let lines = Disassembler::new(Profile::A).disassemble(code);
/// assert_eq!(lines[0].1, "ret");
/// ```
pub struct Disassembler {
    // For each instruction set, the engines to try in turn: Armv8 added encodings and removed some.
    a64: Vec<Capstone>,
    a32: Vec<Capstone>,
    t32: Vec<Capstone>,
}

impl Disassembler {
    /// A disassembler for cores of a profile. M has system instructions of its own in T32.
    pub fn new(profile: Profile) -> Self {
        let engine = |arch, mode, extra: &[ExtraMode]| {
            Capstone::new_raw(arch, mode, extra.iter().copied(), None)
                .inspect_err(|error| log::warn!("cannot start the disassembler: {error}"))
                .ok()
        };
        let arm = |mode, profile: &[ExtraMode]| {
            let v8 = [profile, &[ExtraMode::V8]].concat();
            [&v8[..], profile].iter().filter_map(|extra| engine(Arch::ARM, mode, extra)).collect()
        };
        Self {
            a64: Vec::from_iter(engine(Arch::ARM64, Mode::Arm, &[])),
            a32: arm(Mode::Arm, &[]),
            t32: arm(Mode::Thumb, if profile == Profile::M { &[ExtraMode::MClass] } else { &[] }),
        }
    }

    /// Each instruction with its text, which for an unknown one is like `.inst 0x00010000`.
    ///
    /// T32 instructions show the condition of their IT block if the `it` is among `instructions`.
    pub fn disassemble<'a>(
        &self,
        mut instructions: Instructions<'a>,
    ) -> Vec<(Instruction<'a>, String)> {
        let engines = match instructions.isa {
            Isa::A64 => &self.a64,
            Isa::A32 => &self.a32,
            _ => &self.t32,
        };
        let mut lines = Vec::new();
        loop {
            let mut rest = instructions.clone();
            // An engine follows IT blocks within one call, and stops at what it does not know.
            let run = engines.iter().enumerate().find_map(|(rank, engine)| {
                let run = match rank {
                    0 => engine.disasm_all(rest.code, rest.address),
                    _ => engine.disasm_count(rest.code, rest.address, 1),
                };
                run.ok().filter(|run| !run.is_empty())
            });
            let before = lines.len();
            for decoded in run.iter().flat_map(|run| run.iter()) {
                let Some(instruction) = rest.next().filter(|next| next.bytes() == decoded.bytes())
                else {
                    break;
                };
                let [mnemonic, operands] =
                    [decoded.mnemonic(), decoded.op_str()].map(Option::unwrap_or_default);
                lines.push((instruction, format!("{mnemonic} {operands}").trim_end().to_owned()));
                instructions = rest.clone();
            }
            if lines.len() == before {
                let Some(unknown) = instructions.next() else { return lines };
                lines.push((unknown, directive(unknown, instructions.isa)));
            }
        }
    }
}

/// The directive that assembles to an instruction's bytes.
fn directive(instruction: Instruction<'_>, isa: Isa) -> String {
    let opcode = instruction.opcode();
    match instruction.bytes().len() {
        2 => format!(".inst.n {opcode:#06x}"),
        _ if is_thumb(isa) => format!(".inst.w {opcode:#010x}"),
        _ => format!(".inst {opcode:#010x}"),
    }
}

impl fmt::Debug for Disassembler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Disassembler").finish_non_exhaustive()
    }
}
