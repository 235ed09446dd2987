//! Registers that OpenCSD accepts at set-up, only to leave its decoder uninitialised.

use opencsd::{DecodeError, Protocol};

use crate::case::{Case, Code};
use crate::edges::ete_atom_at;
use crate::etmv3;
use crate::healthy::config;
use crate::story::story;

const HAS_CONDITIONAL_TRACE: u32 = 1 << 6;

fn one_return(protocol: Protocol, idr0: u32, control: u32) -> Case {
    let registers = [("TRCIDR0", idr0), ("TRCIDR2", 0x488), ("TRCCONFIGR", control)];
    let code = Code::At(0x1000, 0xd65f_03c0_u32.to_le_bytes().to_vec());
    Case { config: config(protocol, &registers), ..ete_atom_at(0x1000, code) }
}

fn is_refused(case: &Case) -> bool {
    matches!(case.builder().build(Code::Absent), Err(DecodeError::Config(_)))
}

#[test]
fn conditional_trace_counts_only_in_a_unit_that_has_it() {
    for protocol in [Protocol::Etmv4, Protocol::Ete] {
        for field in 1..8 {
            assert_eq!(story(&one_return(protocol, 0, field << 8)), ["1000-1004"]);
            assert!(is_refused(&one_return(protocol, HAS_CONDITIONAL_TRACE, field << 8)));
        }
    }
}

#[test]
fn every_control_bit_is_refused_or_leaves_a_working_decoder() {
    for bit in (0..32).map(|number| 1 << number) {
        let modern = [Protocol::Etmv4, Protocol::Ete]
            .into_iter()
            .flat_map(|protocol| [0, u32::MAX].map(|features| one_return(protocol, features, bit)));
        for case in modern.filter(|case| !is_refused(case)) {
            assert_eq!(story(&case), ["1000-1004"], "{:x?}", case.config);
        }
        let older = etmv3::case(bit, &[]);
        assert!(is_refused(&older) || story(&older).is_empty(), "{:x?}", older.config);
    }
}
