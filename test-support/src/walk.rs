//! Running a [`Program`] with random outcomes and a real call stack.

use crate::program::{body_size, end_size};
use crate::{Block, End, Exit, Program, Rng, Step};

/// Past this depth, indirect calls go to the last function, which in a random program makes none.
const DEEPEST: usize = 24;

/// How to walk through a program.
#[derive(Clone, Copy, Debug)]
pub struct Walk<'a> {
    /// The length of the path. It is shorter if the first function returns.
    pub steps: usize,
    /// The program's exception level.
    pub level: u8,
    /// Interrupts about one block in so many, before any of its instructions.
    pub interrupt_one_in: Option<usize>,
    /// What runs, one level up, at each system call and interrupt. Without it, handlers are not traced.
    pub kernel: Option<&'a Program>,
}

impl Walk<'_> {
    /// So many steps at EL0, without interrupts.
    pub fn new(steps: usize) -> Self {
        Self { steps, level: 0, interrupt_one_in: None, kernel: None }
    }

    /// A path from the start of `program`.
    pub fn through(&self, program: &Program, rng: &mut Rng) -> Vec<Step> {
        let mut path = Vec::new();
        self.extend(&mut path, program, rng);
        path.truncate(self.steps);
        path
    }

    fn extend(&self, path: &mut Vec<Step>, program: &Program, rng: &mut Rng) {
        let mut stack = Vec::new();
        let mut next = Some((0, 0));
        while let Some((function, block)) = next.filter(|_| path.len() < self.steps) {
            let (isa, blocks) =
                (program.functions[function].isa, &program.functions[function].blocks);
            let Block(body, end) = blocks[block];
            let after = (function, block + 1);
            let exit;
            (exit, next) = match end {
                End::Jump(target) => (Exit::Jump, Some((function, target))),
                End::Conditional(target) if rng.one_in(2) => {
                    (Exit::Taken, Some((function, target)))
                }
                End::Conditional(_) => (Exit::NotTaken, Some(after)),
                End::Call(callee) => (Exit::Call, Some((callee, 0))),
                End::TailCall(callee) => (Exit::Jump, Some((callee, 0))),
                End::IndirectCall => {
                    let count = program.functions.len();
                    let callee =
                        if stack.len() < DEEPEST { rng.range(1..count) } else { count - 1 };
                    (Exit::IndirectCall, Some((callee, 0)))
                }
                End::IndirectJump => {
                    (Exit::IndirectJump, Some((function, rng.range(block + 1..blocks.len()))))
                }
                End::Return => (Exit::Return, stack.pop()),
                End::Svc => (Exit::Syscall, Some(after)),
                End::Eret => (Exit::Eret, None),
            };
            if exit.links() {
                stack.push(after);
            }

            let addresses = program.block(function, block);
            let mut step = Step {
                start: addresses.start,
                end: addresses.end,
                instructions: body + 1,
                last_size: end_size(isa, end),
                isa,
                level: self.level,
                exit,
            };
            if self.interrupt_one_in.is_some_and(|n| rng.one_in(n)) {
                let done = rng.below(body as usize + 1) as u32;
                let size = body_size(isa, done);
                let last_size = (size - body_size(isa, done.saturating_sub(1))) as u8;
                let end = step.start + size;
                self.push(
                    path,
                    Step { end, instructions: done, last_size, exit: Exit::Interrupt, ..step },
                    rng,
                );
                step = Step { start: end, instructions: step.instructions - done, ..step };
            }
            self.push(path, step, rng);
        }
    }

    fn push(&self, path: &mut Vec<Step>, step: Step, rng: &mut Rng) {
        path.push(step);
        if let Some(kernel) = self.kernel.filter(|_| step.exit.is_exception()) {
            Walk { level: self.level + 1, ..Walk::new(self.steps) }.extend(path, kernel, rng);
        }
    }
}

impl Program {
    /// A random path of `steps` steps at EL0. [`Walk`] has more options.
    pub fn walk(&self, rng: &mut Rng, steps: usize) -> Vec<Step> {
        Walk::new(steps).through(self, rng)
    }
}
