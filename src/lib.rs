//! Safe decoding of Arm CoreSight trace.

mod element;
mod framing;
mod gap;
mod memory;
mod printable;

#[cfg(feature = "recording")]
pub mod binaries;

pub use element::{
    Context, Element, ElementKind, Exception, InstructionKind, InstructionRange, Isa, ItmKind,
    ItmMessage, Security, StmMessage, SyncLoss, TraceOnReason, Transaction,
};
pub use framing::*;
pub use gap::{Gap, GapCause};
pub use memory::{CodeRequest, Image, Memory, MemorySpaces};
pub use printable::Printable;
