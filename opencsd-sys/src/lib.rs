//! Builds or links OpenCSD, and binds the small C interface through which the `opencsd` crate
//! calls it. Use that crate instead of this one.
//!
//! The interface is described in `shim/shim.h`. It holds no OpenCSD type, so these bindings fit
//! every supported version; the shim is what gets compiled against that version's headers.
#![no_std]
#![allow(missing_docs, non_camel_case_types, clippy::undocumented_unsafe_blocks)]

#[cfg(feature = "bindgen")]
include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
#[cfg(not(feature = "bindgen"))]
include!("bindings.rs");
