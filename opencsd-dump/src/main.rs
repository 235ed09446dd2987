//! Decodes Arm CoreSight trace.

fn main() {}
