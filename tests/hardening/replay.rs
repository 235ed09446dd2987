//! The corpus of minimised inputs that break unmodified OpenCSD.

use opencsd::{Config, ConfigError, Framing, Protocol, Register};
use test_support::corpus;

use crate::case::{Case, Code};
use crate::healthy::TRACE_ID;

fn config(entry: &str) -> Result<Config, ConfigError> {
    let protocol = match field(entry, "decoder") {
        "ETMV3" => Protocol::Etmv3,
        "PTM" => Protocol::Ptm,
        "ETMV4I" => Protocol::Etmv4,
        "ETE" => Protocol::Ete,
        "STM" => Protocol::Stm,
        "ITM" => Protocol::Itm,
        other => panic!("no such decoder: {other}"),
    };
    let mut builder = Config::builder(protocol).trace_id(TRACE_ID);
    for &register in protocol.registers() {
        let key = match register {
            Register::Etmcr => "ctrl".into(),
            Register::Etmtraceidr => "trc_id".into(),
            _ => register.name()[3..].to_lowercase(),
        };
        builder = builder.register(register, number(entry, &key));
    }
    builder.build()
}

/// The string under `key`, at any depth of one line of JSON.
fn field<'a>(entry: &'a str, key: &str) -> &'a str {
    let (_, rest) = entry.split_once(&format!("\"{key}\"")).unwrap();
    rest.split('"').nth(1).unwrap()
}

fn number(entry: &str, key: &str) -> u32 {
    u32::from_str_radix(&field(entry, key)[2..], 16).unwrap()
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs OPENCSD_CORPUS")]
fn every_known_bad_input_is_harmless_with_any_code() {
    let text = String::from_utf8(corpus::read("damaged.jsonl")).unwrap();
    assert!(text.lines().count() >= 22);
    for entry in text.lines() {
        let config = match config(entry) {
            Ok(config) => config,
            Err(error) => {
                assert_eq!(error, ConfigError::SpeculationDepth(1 << 31));
                continue;
            }
        };
        let hex = field(entry, "trace");
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let mut case =
            Case::new(config, Code::Absent, (0..hex.len()).step_by(2).map(byte).collect());
        if number(entry, "formatter_flags") != 0 {
            case.framing = Framing::Tpiu;
        }
        // A64 B.NE and RET, A32 BX LR, and T32 BX LR and NOP.
        let opcodes = [0x5400_0021_u32, 0xd65f_03c0, 0xe12f_ff1e, 0xbf00_4770];
        let mut codes = vec![Code::Absent, Code::Tiled(vec![0])];
        codes.extend(opcodes.map(|opcode| Code::Tiled(opcode.to_le_bytes().to_vec())));
        codes.extend((0..8).map(Code::Noise));
        codes.extend((field(entry, "code") == "zeros").then(|| Code::Endless(vec![0])));
        for (index, code) in codes.into_iter().enumerate() {
            for check_code in [false, true] {
                let case = Case { code: code.clone(), check_code, ..case.clone() };
                case.check(index + 1);
            }
        }
    }
}
