//! What the protocols' exception numbers mean.

use super::BranchKind;
use crate::{Config, Profile, Protocol};

pub(super) fn exception_kind(config: &Config, number: u32) -> BranchKind {
    let is_etmv4 = matches!(config.protocol(), Protocol::Etmv4 | Protocol::Ete);
    // Resets, debug halts and asynchronous aborts count as interrupts: no instruction causes them.
    match (is_etmv4, config.profile(), number) {
        (_, Profile::M, 11) => BranchKind::SystemCall,
        (true, Profile::M, 1 | 2 | 14..=23 | 0x200..) => BranchKind::Interrupt,
        (false, Profile::M, 1..=8 | 10 | 14 | 15 | 17 | 24..) => BranchKind::Interrupt,
        (_, Profile::M, _) => BranchKind::Exception,
        (true, _, 2) | (false, _, 2 | 10) => BranchKind::SystemCall,
        (true, _, 0 | 1 | 4 | 14 | 15) | (false, _, 1 | 4 | 8 | 14 | 15) => BranchKind::Interrupt,
        _ => BranchKind::Exception,
    }
}
