//! A decoder with any registers, options, code, framing and chunk size.
//!
//! An input holds four bytes of choices, the registers, the code's address and length, the code,
//! and the trace.

use opencsd::{Architecture, Config, Framing, Profile, Protocol, Register};
use test_support::Rng;

use crate::case::{Case, Code};
use crate::healthy::{TRACE_ID, healthy};
use crate::take;

/// In endless code each byte of trace can cost a walk up to the limit.
const ENDLESS_TRACE_LENGTH: usize = 40;

pub fn check(protocol: Protocol, mut input: &[u8]) {
    let [options, core, code_kind, chunk] = take(&mut input);
    let mut config = Config::builder(protocol).trace_id(TRACE_ID);
    for &register in protocol.registers() {
        let value = u32::from_le_bytes(take(&mut input));
        // Most values of this one would only be refused.
        let value = if register == Register::Trcidr8 { value % 4100 } else { value };
        config = config.register(register, value);
    }
    let architectures =
        [Architecture::V7, Architecture::V8, Architecture::V8r3, Architecture::Aa64];
    if let Some(&architecture) = architectures.get(usize::from((core % 8) ^ 4)) {
        config = config.architecture(architecture);
    }
    let profile = [Profile::A, Profile::R, Profile::M][usize::from(core / 8 % 3)];
    let Ok(config) = config.profile(profile).build() else { return };

    let address = u64::from_le_bytes(take(&mut input));
    let code_length = usize::from(u16::from_le_bytes(take(&mut input))) % 1024;
    let (code, mut trace) = input.split_at(code_length.min(input.len()));
    let code = match code_kind {
        0xff => {
            trace = &trace[..trace.len().min(ENDLESS_TRACE_LENGTH)];
            Code::Endless(code.to_vec())
        }
        0x00..0x40 => Code::At(address, code.to_vec()),
        0x40..0xa0 => Code::Tiled(code.to_vec()),
        0xa0..0xf0 => Code::Noise(address),
        _ => Code::Absent,
    };
    let case = Case {
        framing: match options >> 4 {
            13 => Framing::Aligned,
            14 => Framing::Tpiu,
            15 => Framing::Dstream,
            _ => Framing::Raw,
        },
        check_code: options & 1 != 0,
        split_source_ranges: options & 2 != 0,
        ..Case::new(config, code, trace.to_vec())
    };
    case.check(usize::from(chunk) + 1);
}

pub fn seeds(protocol: Protocol) -> Vec<Vec<u8>> {
    let seed = |index: u8| {
        let case = healthy(protocol, &mut Rng::new(index.into()));
        let mut input = vec![index % 4, 0, index.wrapping_mul(0x29), index];
        for &register in protocol.registers() {
            input.extend(case.config.register(register).to_le_bytes());
        }
        let (address, code) = match &case.code {
            Code::At(address, code) => (*address, &code[..code.len().min(1023)]),
            _ => (0, &[][..]),
        };
        input.extend(address.to_le_bytes());
        input.extend((code.len() as u16).to_le_bytes());
        input.extend(code);
        input.extend(&case.trace[..case.trace.len().min(160)]);
        input
    };
    (0..24).map(seed).collect()
}
