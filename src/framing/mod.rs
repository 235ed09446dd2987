//! Taking CoreSight frames apart.
