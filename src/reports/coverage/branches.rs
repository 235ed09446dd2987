//! The branches of a binary, and how often each was taken.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Module;
use crate::binaries::Binary;
use crate::reports::survey::Survey;
use crate::{DecodeError, InstructionKind, InstructionRange, Isa};

pub(super) struct Branches<'r> {
    binary: &'r Binary,
    survey: Survey<'r>,
    /// Each ends in a branch. They are in order of address.
    all: Vec<InstructionRange>,
    /// By the address after the branch.
    taken: FxHashMap<u64, u64>,
}

impl<'r> Branches<'r> {
    pub(super) fn new(module: &Module<'r>) -> Result<Self, DecodeError> {
        let (binary, mut survey, mut all) = (module.binary, Survey::new()?, Vec::new());
        for region in binary.regions() {
            if let Some(isa @ (Isa::A64 | Isa::A32 | Isa::T32)) = region.isa {
                let code = binary.code_in(region.start..region.end);
                all.extend(survey.branches(code, region.start, isa)?);
            }
        }
        let mut taken = FxHashMap::default();
        for block in &module.blocks {
            *taken.entry(block.code.end).or_default() += block.taken;
        }
        Ok(Self { binary, survey, all, taken })
    }

    /// The address of each conditional branch in `code`, and how often it was taken.
    pub(super) fn conditional(&self, code: &Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        let conditional = within(&self.all, code).iter().filter(|branch| branch.conditional);
        conditional
            .map(|branch| (branch.last_address(), *self.taken.get(&branch.end).unwrap_or(&0)))
    }

    /// How often a function jumped back to its own first instruction.
    pub(super) fn loops(&mut self, function: &Range<u64>) -> Result<u64, DecodeError> {
        let mut count = 0;
        for branch in within(&self.all, function) {
            let Some(taken) = self.taken.get(&branch.end) else { continue };
            let address = branch.last_address();
            // In a kernel module's file, a jump to other code points at itself.
            if branch.last_kind == InstructionKind::Jump && address != function.start {
                let jump = self.binary.code_in(address..branch.end);
                if self.survey.target(jump, address, branch.isa)? == Some(function.start) {
                    count += taken;
                }
            }
        }
        Ok(count)
    }
}

fn within<'a>(all: &'a [InstructionRange], code: &Range<u64>) -> &'a [InstructionRange] {
    let before = |address| all.partition_point(|branch| branch.last_address() < address);
    all.get(before(code.start)..before(code.end)).unwrap_or_default()
}
