//! Framing, typed packets, snapshots and raw captures.

mod framing;
mod packets;
