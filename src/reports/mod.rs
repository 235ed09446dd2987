//! Answers about a recording, each a fold over its [flow](crate::flow).
//!
//! ```no_run
//! use opencsd::{binaries::Finder, flow::Options, perf::PerfFile, reports::Summary};
//!
//! let recording = PerfFile::open("perf.data")?.recording(&Finder::new())?;
//! let mut summary = Summary::new();
//! for event in recording.flow(&Options::new()) {
//!     summary.add(&event?);
//! }
//! println!("{} instructions", summary.instructions());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod counts;
#[cfg(feature = "snapshot")]
mod diagnosis;
#[cfg(feature = "snapshot")]
mod export;
mod losses;
mod summary;

#[cfg(feature = "snapshot")]
pub use diagnosis::diagnose;
#[cfg(feature = "snapshot")]
pub use export::{ExportError, write_snapshot};
pub use losses::{Loss, Losses};
pub use summary::{Summary, ThreadTotal};
