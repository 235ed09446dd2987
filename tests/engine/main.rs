//! The patched ETMv4 and ETE decoder: safe on damaged trace, and the same with its shortcuts as without.

#![cfg(bundled)]

mod allocations;
mod corpus;
mod differential;
mod hazards;
mod limits;
mod random;
mod results;
mod trace;
