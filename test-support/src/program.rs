//! Programs made of blocks, written out or random.

use std::ops::Range;

use crate::opcodes::{self, a32, a64, t32};
use crate::{Elf, Isa, Rng};

/// The instruction that ends a [`Block`]. Blocks are numbered within their function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// A branch to this block.
    Jump(usize),
    /// A conditional branch to this block.
    Conditional(usize),
    /// A call of this function.
    Call(usize),
    /// A plain branch to this function.
    TailCall(usize),
    /// A call through a register.
    IndirectCall,
    /// A branch through a register, to some later block.
    IndirectJump,
    /// The function's return.
    Return,
    /// A system call.
    Svc,
    /// An exception return.
    Eret,
}

/// So many plain instructions, and then the one that ends the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block(pub u32, pub End);

/// Blocks that follow each other in memory.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its symbol.
    pub name: String,
    /// Its instruction set. A32 and T32 functions can call each other.
    pub isa: Isa,
    /// Its code.
    pub blocks: Vec<Block>,
}

impl Function {
    /// A function of `blocks`.
    pub fn new(name: &str, isa: Isa, blocks: impl Into<Vec<Block>>) -> Self {
        Self { name: name.into(), isa, blocks: blocks.into() }
    }
}

/// Assembled functions. A walk starts in the first.
#[derive(Clone, Debug)]
pub struct Program {
    /// The address of `code`.
    pub base: u64,
    /// The machine code.
    pub code: Vec<u8>,
    /// What it was assembled from.
    pub functions: Vec<Function>,
    /// For each function, where each block starts and where the last ends.
    starts: Vec<Vec<u64>>,
}

/// Direct calls only go to a deeper layer, so every call returns in the end.
const LAYERS: usize = 5;

impl Program {
    /// Assembles `functions` at `base`.
    pub fn new(base: u64, functions: impl Into<Vec<Function>>) -> Self {
        let mut program =
            Self { base, code: Vec::new(), functions: functions.into(), starts: Vec::new() };
        let mut address = base;
        for function in &program.functions {
            address = address.next_multiple_of(4);
            let mut starts = vec![address];
            for &Block(body, end) in &function.blocks {
                address += body_size(function.isa, body) + u64::from(end_size(function.isa, end));
                starts.push(address);
            }
            program.starts.push(starts);
        }
        for function in 0..program.functions.len() {
            program.assemble(function);
        }
        program
    }

    /// A `main` that loops for ever, and `functions - 1` more (`f1`, `f2`...) of about 100 bytes each.
    pub fn random(rng: &mut Rng, isa: Isa, base: u64, functions: usize) -> Self {
        Self::random_mixed(rng, &[isa], base, functions)
    }

    /// As [`random`](Self::random), with each function in one of `isas`.
    pub fn random_mixed(rng: &mut Rng, isas: &[Isa], base: u64, functions: usize) -> Self {
        let mut functions = random_functions(rng, isas, functions, End::Svc);
        functions[0].name = "main".into();
        functions[0].blocks = vec![
            Block(2, End::IndirectCall),
            Block(1, End::Conditional(0)),
            Block(0, End::Jump(0)),
        ];
        Self::new(base, functions)
    }

    /// An exception handler, `vectors`, and the functions that it calls, for [`Walk::kernel`](crate::Walk).
    pub fn random_kernel(rng: &mut Rng, isa: Isa, base: u64, functions: usize) -> Self {
        let mut functions = random_functions(rng, &[isa], functions, End::IndirectJump);
        functions[0].name = "vectors".into();
        functions[0].blocks = vec![Block(3, End::IndirectCall), Block(2, End::Eret)];
        Self::new(base, functions)
    }

    /// The addresses of a function.
    pub fn function(&self, function: usize) -> Range<u64> {
        self.starts[function][0]..*self.starts[function].last().unwrap()
    }

    /// The addresses of a block.
    pub fn block(&self, function: usize, block: usize) -> Range<u64> {
        self.starts[function][block]..self.starts[function][block + 1]
    }

    /// An executable with the code at `base`, a symbol for each function, and a build ID made from the code.
    pub fn elf(&self) -> Elf {
        let hash =
            self.code.iter().fold(self.base, |hash, &byte| Rng::new(hash ^ u64::from(byte)).u64());
        let mut elf = Elf::executable(self.base, &self.code).build_id(&Rng::new(hash).bytes(20));
        if self.functions[0].isa != Isa::A64 {
            elf = elf.arm32();
        }
        for (index, function) in self.functions.iter().enumerate() {
            let Range { start, end } = self.function(index);
            elf = elf.function(
                &function.name,
                start | u64::from(function.isa == Isa::T32),
                end - start,
            );
        }
        elf
    }

    fn assemble(&mut self, function: usize) {
        let isa = self.functions[function].isa;
        let mut code = Vec::new();
        for (block, &Block(body, _)) in self.functions[function].blocks.iter().enumerate() {
            code.extend((0..body).map(|index| body_opcode(isa, index)));
            code.push(self.end_opcode(function, block));
        }
        self.code.resize((self.function(function).start - self.base) as usize, 0);
        self.code.extend(if isa == Isa::T32 {
            opcodes::thumb(&code)
        } else {
            opcodes::words(&code)
        });
    }

    fn end_opcode(&self, function: usize, block: usize) -> u32 {
        let isa = self.functions[function].isa;
        let Block(body, end) = self.functions[function].blocks[block];
        let address = self.block(function, block).start + body_size(isa, body);
        let to = |function: usize, block: usize| {
            self.starts[function][block].wrapping_sub(address) as i64
        };
        let direct = |encodings: [fn(i64) -> u32; 3], offset| encodings[isa as usize](offset);
        match end {
            End::Jump(block) => direct([a64::b, a32::b, t32::b], to(function, block)),
            End::Conditional(block) => {
                direct([a64::b_ne, a32::b_ne, t32::b_ne], to(function, block))
            }
            End::TailCall(callee) => direct([a64::b, a32::b, t32::b], to(callee, 0)),
            End::Call(callee) if self.functions[callee].isa == isa => {
                direct([a64::bl, a32::bl, t32::bl], to(callee, 0))
            }
            End::Call(callee) => direct([a64::bl, a32::blx, t32::blx], to(callee, 0)),
            End::IndirectCall => [a64::BLR, a32::BLX, t32::BLX][isa as usize],
            End::IndirectJump => [a64::BR, a32::BX, t32::BX][isa as usize],
            End::Return => [a64::RET, a32::BX_LR, t32::BX_LR][isa as usize],
            End::Svc => [a64::SVC, a32::SVC, t32::SVC][isa as usize],
            End::Eret => [a64::ERET, a32::ERET, t32::ERET][isa as usize],
        }
    }
}

/// Functions that all return, in which `rare` ends about one block in fifty.
fn random_functions(rng: &mut Rng, isas: &[Isa], count: usize, rare: End) -> Vec<Function> {
    assert!(count >= 2, "a random program needs two functions");
    let isas: Vec<Isa> = (0..count).map(|_| rng.pick(isas)).collect();
    let layer = |function: usize| function % LAYERS;
    let function = |index: usize| {
        let len = rng.range(2..10);
        let block = |block: usize| {
            let callee = Some(rng.range(1..count)).filter(|&callee| layer(callee) > layer(index));
            let end = match (rng.below(50), callee) {
                (0..8, Some(callee)) if block + 1 == len && isas[callee] == isas[index] => {
                    End::TailCall(callee)
                }
                _ if block + 1 == len => End::Return,
                (0..15, Some(callee)) => End::Call(callee),
                (15..18, _) if index + 1 < count => End::IndirectCall,
                (18..21, _) => End::IndirectJump,
                (21..25, _) => End::Jump(rng.range(block + 1..len)),
                (25, _) => rare,
                (26..32, _) => End::Conditional(rng.below(block + 1)),
                _ => End::Conditional(rng.range(block + 1..len)),
            };
            Block(rng.below(8) as u32, end)
        };
        Function::new(&format!("f{index}"), isas[index], (0..len).map(block).collect::<Vec<_>>())
    };
    (0..count).map(function).collect()
}

/// Every third plain T32 instruction is a wide one.
fn body_opcode(isa: Isa, index: u32) -> u32 {
    [a64::ADD, a32::ADD, if index % 3 == 2 { t32::ADD_WIDE } else { t32::ADD }][isa as usize]
}

/// The size of the first `count` instructions of a block's body.
pub(crate) fn body_size(isa: Isa, count: u32) -> u64 {
    u64::from(if isa == Isa::T32 { 2 * count + 2 * (count / 3) } else { 4 * count })
}

pub(crate) fn end_size(isa: Isa, end: End) -> u8 {
    match (isa, end) {
        (Isa::T32, End::IndirectCall | End::IndirectJump | End::Return | End::Svc) => 2,
        _ => 4,
    }
}
