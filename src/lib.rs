//! Safe decoding of Arm CoreSight trace.

mod config;
mod decoder;
mod element;
mod framing;
mod gap;
mod memory;
pub mod packet;
mod printable;

#[cfg(feature = "recording")]
pub mod binaries;
#[cfg(feature = "recording")]
pub mod flow;
#[cfg(feature = "perf")]
pub mod perf;
#[cfg(feature = "snapshot")]
pub mod raw;
#[cfg(feature = "recording")]
mod recording;
#[cfg(feature = "recording")]
pub mod reports;
#[cfg(feature = "snapshot")]
pub mod snapshot;

pub use config::{Architecture, Config, ConfigBuilder, ConfigError, Profile, Protocol, Register};
pub use decoder::{
    DecodeError, Decoder, DecoderBuilder, Item, Items, Library, Statistics, library,
};
pub use element::{
    Context, Element, ElementKind, Exception, InstructionKind, InstructionRange, Isa, ItmKind,
    ItmMessage, Security, StmMessage, SyncLoss, TraceOnReason, Transaction,
};
pub use framing::{Deformatter, Deframed, Framing};
pub use gap::{Gap, GapCause};
pub use memory::{CodeRequest, Image, Memory, MemorySpaces};
pub use packet::Packet;
pub use printable::Printable;
#[cfg(feature = "recording")]
pub use recording::{Recording, Unit};
