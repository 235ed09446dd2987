//! Safe decoding of Arm CoreSight trace.
