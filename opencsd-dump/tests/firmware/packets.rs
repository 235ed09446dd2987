//! Typed packets, against bytes that are put together from Arm's protocol specifications.

use opencsd::packet::{Address, Etmv3Packet, Etmv4Packet, ItmPacket, PacketKind, StmPacket};
use opencsd::{
    Config, ConfigBuilder, Context, Decoder, Framing, Image, Isa, Item, Packet, Protocol, Register,
    Security, TraceOnReason, Transaction,
};

const ETMV4_SYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];
/// That of ETMv3, PTM and ITM.
pub const SHORT_SYNC: [u8; 6] = [0, 0, 0, 0, 0, 0x80];

/// Checks that each run of bytes is one packet, and that the packet fits its pattern.
macro_rules! check {
    ($config:expr, $sync:expr, $protocol:path: $($bytes:expr => $pattern:pat $(if $guard:expr)?,)*) => {
        let trace = [&$sync[..], $(&$bytes[..]),*].concat();
        let mut packets = packets($config, &trace).into_iter();
        assert_eq!(packets.next().unwrap().kind, PacketKind::Sync);
        let mut offset = $sync.len();
        $(
            let packet = packets.next().unwrap();
            assert_eq!((packet.offset, packet.bytes()), (offset as u64, &$bytes[..]));
            assert!(matches!(packet.kind, $protocol($pattern) $(if $guard)?), "{packet:#x?}");
            offset += $bytes.len();
        )*
        assert_eq!((packets.next(), offset), (None, trace.len()));
    };
}

fn packets(config: ConfigBuilder, trace: &[u8]) -> Vec<Packet> {
    let builder = Decoder::builder().unit(config.build().unwrap()).packets(true).elements(false);
    let mut decoder = builder.build(Image::new()).unwrap();
    let items = decoder.items(trace).map(Result::unwrap);
    items
        .filter_map(|item| if let Item::Packet(packet) = item { Some(packet) } else { None })
        .collect()
}

/// STM trace from half bytes in the order of the stream, in which the low half of a byte comes first.
pub fn nibbles(digits: &str) -> Vec<u8> {
    let halves: Vec<u8> = digits.chars().filter_map(|c| Some(c.to_digit(16)? as u8)).collect();
    halves.chunks(2).map(|pair| pair[0] | pair.get(1).unwrap_or(&0) << 4).collect()
}

fn is(address: Address, value: u64, isa: Isa) -> bool {
    (address.value, address.isa) == (value, isa)
}

/// With Q elements, four-byte IDs, speculation, and commits in cycle counts.
fn ete() -> ConfigBuilder {
    Config::builder(Protocol::Ete)
        .register(Register::Trcconfigr, 0x1)
        .register(Register::Trcidr0, 0x08c1_cea1)
        .register(Register::Trcidr1, 0x4100_fff0)
        .register(Register::Trcidr2, 0xd000_1088)
        .register(Register::Trcidr8, 32)
        .register(Register::Trcdevarch, 0x4773_5a13)
}

fn armv7(protocol: Protocol, control: u32) -> ConfigBuilder {
    let version = if protocol == Protocol::Ptm { 0x411c_f312 } else { 0x410c_f250 };
    Config::builder(protocol)
        .register(Register::Etmcr, control)
        .register(Register::Etmidr, version)
        .register(Register::Etmccer, 0x34c0_1ac2)
}

#[test]
fn ete_addresses_and_contexts() {
    use Etmv4Packet as P;
    check! { ete(), ETMV4_SYNC, PacketKind::Etmv4:
        [0x01, 0x00] => P::TraceInfo { cycle_threshold: None, speculation_depth: 0, .. },
        [0x04] => P::TraceOn,
        [0x85, 0x01, 0x02, 0x03, 0x04, 0x05, 0, 0, 0, 0xf1, 7, 0, 0, 0, 0x34, 0x12, 0, 0] =>
            P::Address {
                address,
                context: Some(Context {
                    is_64_bit: true,
                    security: Security::NonSecure,
                    exception_level: Some(1),
                    vmid: Some(7),
                    context_id: Some(0x1234),
                    ..
                }),
                ..
            } if is(address, 0x5_0403_0404, Isa::A64) && address.known_bits == 64,
        [0x95, 0x10] => P::Address { address, context: None, .. } if address.value == 0x5_0403_0440,
        [0x91] => P::Address { address, .. } if address.value == 0x5_0403_0404,
        [0xb4, 0x20] => P::SourceAddress(address) if address.value == 0x5_0403_0480,
        [0x80] => P::Context(None),
        [0x81, 0x3a] => P::Context(Some(Context {
            security: Security::Realm, exception_level: Some(2), vmid: None, context_id: None, ..
        })),
        [0x81, 0x1b] => P::Context(Some(Context { security: Security::Root, .. })),
        [0x83, 0x01, 0x9a, 0x4f, 0x00, 0x00] => P::Address {
            address, context: Some(Context { is_64_bit: false, security: Security::Secure, .. }), ..
        } if address.value as u32 == 0x4f_9a02 && address.isa == Isa::T32,
        [0xac, 0x05] => P::Q { instructions: Some(5), address: None, .. },
        [0xa5, 0x01, 0x09] =>
            P::Q { instructions: Some(9), address: Some(address), .. } if address.value & 0x1fc == 4,
        [0xaf] => P::Q { instructions: None, address: None, .. },
    }
}

#[test]
#[cfg_attr(not(bundled), ignore = "needs a recent OpenCSD")]
fn ete_events_and_speculation() {
    use Etmv4Packet as P;
    check! { ete(), ETMV4_SYNC, PacketKind::Etmv4:
        [0x01, 0x0d, 0x41, 0x02, 0x10] =>
            P::TraceInfo { cycle_threshold: Some(16), speculation_depth: 2, in_transaction: true, .. },
        [0xfd] => P::Atoms(atoms) if atoms.iter().eq([true, false, true]),
        [0xe1] => P::Atoms(atoms) if atoms.to_string() == "EEEEN",
        [0x2d, 0x03] => P::Commit(3),
        [0x2e, 0x02] => P::Cancel { count: 2, mispredict: false, atoms, .. } if atoms.iter().len() == 0,
        [0x36] => P::Cancel { count: 1, mispredict: true, atoms, .. } if atoms.to_string() == "EE",
        [0x33] => P::Cancel { count: 0, mispredict: true, atoms, .. } if atoms.to_string() == "N",
        [0x16] => P::CycleCount { cycles: 18, commit: Some(2), .. },
        [0x02, 0x81, 0x01] => P::Timestamp { value: 0x81, cycles: None, .. },
        [0x03, 0x05, 0x07] => P::Timestamp { value: 0x85, cycles: Some(7), .. },
        [0x88] => P::TimestampMarker,
        [0x06, 0x1d] => P::Exception { number: 14, at_branch_target: false, .. },
        [0x06, 0x44] => P::Exception { number: 2, at_branch_target: true, .. },
        [0x75] => P::Event(0b101),
        [0x0a] => P::Transaction(Transaction::Start),
        [0x0b] => P::Transaction(Transaction::Commit),
        [0x06, 0x31, 0x70] => P::Transaction(Transaction::Fail),
        [0x06, 0x01, 0x70] => P::Reset,
        [0x09, 0x01, 8, 7, 6, 5, 4, 3, 2, 1] =>
            P::Instrumentation { exception_level: 1, value: 0x0102_0304_0506_0708, .. },
        [0x70] => P::Ignore,
        [0x00, 0x03] => P::Discard,
        [0x00, 0x05] => P::Overflow,
    }
}

#[test]
fn etmv4_on_a_microcontroller() {
    use Etmv4Packet as P;
    let config = Config::builder(Protocol::Etmv4)
        .register(Register::Trcconfigr, 0x1)
        .register(Register::Trcidr0, 0x2800_06e1)
        .register(Register::Trcidr1, 0x4100_f454)
        .register(Register::Trcidr2, 0x4)
        .architecture(opencsd::Architecture::V8)
        .profile(opencsd::Profile::M);
    check! { config, ETMV4_SYNC, PacketKind::Etmv4:
        [0x01, 0x00] => P::TraceInfo { .. },
        [0x06, 0x91, 0x30] => P::Exception { number: 0x208, fault_pending: true, .. },
        [0x07] => P::ExceptionReturn,
        [0x05] => P::FunctionReturn,
    }
}

#[test]
fn etmv3() {
    use Etmv3Packet as P;
    check! { armv7(Protocol::Etmv3, 0x5000_c000), SHORT_SYNC, PacketKind::Etmv3:
        [0x08, 0x78, 0x56, 0x34, 0x12, 0x29, 0x01, 0x80, 0x00, 0xc0] => P::InstructionSync {
            reason: Some(TraceOnReason::Enabled),
            address,
            context: Context { security: Security::NonSecure, context_id: Some(0x1234_5678), .. },
            cycles: None,
            ..
        } if is(address, 0xc000_8000, Isa::T32),
        [0xcc] => P::Atoms { atoms, cycles: None, .. } if atoms.to_string() == "EEEN",
        [0x11] => P::Branch { address, exception: None, .. } if is(address, 0xc000_8010, Isa::T32),
        [0x8d, 0x80, 0x80, 0x80, 0x48, 0x3d] =>
            P::Branch { address, exception: Some(14), cancelled: true, .. } if is(address, 0x18, Isa::A32),
        [0x6e, 4, 3, 2, 1] => P::ContextId(0x0102_0304),
        [0x3c, 0x1b] => P::Vmid(0x1b),
        [0x42, 0x81, 0x01] => P::Timestamp { value: 0x81, .. },
        [0x04, 0x85, 0x01] => P::CycleCount(0x85),
        [0x7e] => P::ExceptionEntry,
        [0x76] => P::ExceptionReturn,
        [0x0c] => P::Trigger,
        [0x66] => P::Ignore,
    }
}

#[test]
fn ptm() {
    use Etmv3Packet as P;
    check! { armv7(Protocol::Ptm, 0x5000_c000), SHORT_SYNC, PacketKind::Etmv3:
        [0x08, 0x00, 0x80, 0x00, 0xc0, 0x0b, 9, 0, 0, 0] => P::InstructionSync {
            reason: None,
            address,
            context: Context { exception_level: Some(2), context_id: Some(9), .. },
            ..
        } if is(address, 0xc000_8000, Isa::A32),
        [0x96] => P::Atoms { atoms, cycles: None, .. } if atoms.to_string() == "ENN",
        [0x09] => P::Branch { address, context: None, .. } if address.value == 0xc000_8010,
        [0x85, 0x40, 0x15] =>
            P::Branch { address, exception: Some(10), context: Some(_), .. } if address.value == 0xc000_8008,
        [0x72, 0x21] => P::Waypoint(address) if address.value == 0xc000_8040,
        [0x6e, 4, 3, 2, 1] => P::ContextId(0x0102_0304),
        [0x3c, 0x00] => P::Vmid(0),
        [0x42, 0x07] => P::Timestamp { value: 7, cycles: None, .. },
        [0x76] => P::ExceptionReturn,
        [0x0c] => P::Trigger,
        [0x66] => P::Ignore,
    }
    check! { armv7(Protocol::Ptm, 0x1000), SHORT_SYNC, PacketKind::Etmv3:
        [0x08, 0x00, 0x80, 0x00, 0xc0, 0x41, 0x0c] =>
            P::InstructionSync { reason: Some(TraceOnReason::Overflow), cycles: Some(3), .. },
        [0x96] => P::Atoms { atoms, cycles: Some(5), .. } if atoms.to_string() == "N",
    }
}

#[test]
fn a_vmid_is_shown_in_hexadecimal() {
    for (protocol, ending) in [(Protocol::Etmv3, "VMID=0x{}"), (Protocol::Ptm, "VMID=0x{}; ")] {
        for vmid in [0x1b, 0x41, 0xff] {
            let trace = [&SHORT_SYNC[..], &[0x3c, vmid]].concat();
            let text = packets(armv7(protocol, 0x4000_0000), &trace)[1].to_string();
            assert!(text.ends_with(&ending.replace("{}", &format!("{vmid:x}"))), "{text:?}");
        }
    }
}

#[test]
fn stm() {
    use StmPacket as P;
    let trace = nibbles(
        "fffffffffffffffffffff0 f003 f080000c350 141 307 4ab 85a212 f31234 6deadbeef \
         701234567890abcde c5 fe f062a 20e f20d 0",
    );
    let found = packets(Config::builder(Protocol::Stm), &trace);
    let mut kinds = found.iter().map(|packet| packet.kind);
    assert_eq!(kinds.next(), Some(PacketKind::Sync));
    macro_rules! expect {
        ($($pattern:pat,)*) => {$(
            let kind = kinds.next().unwrap();
            assert!(matches!(kind, PacketKind::Stm($pattern)), "{kind:x?}");
        )*};
    }
    expect! {
        P::Version(3),
        P::Frequency(50_000),
        P::Master(0x41),
        P::Channel(7),
        P::Data { master: 0x41, channel: 7, value: 0xab, bits: 8, marked: false, timestamp: None, .. },
        P::Data { value: 0x5a, bits: 8, marked: true, timestamp: Some(0x12), .. },
        P::Channel(0x1234),
        P::Data { channel: 0x1234, value: 0xdead_beef, bits: 32, .. },
        P::Data { value: 0x0123_4567_890a_bcde, bits: 64, .. },
        P::Data { value: 5, bits: 4, .. },
        P::Data { value: 0, bits: 0, timestamp: None, .. },
        P::Trigger { value: 0x2a, timestamp: None, .. },
        P::MasterError(0x0e),
        P::GlobalError(0x0d),
        P::Null,
    }
}

#[test]
#[cfg_attr(not(bundled), ignore = "needs a recent OpenCSD")]
fn itm() {
    use ItmPacket as P;
    check! { Config::builder(Protocol::Itm), SHORT_SYNC, PacketKind::Itm:
        [0x01, b'A'] => P::Software { port: 0, value: 0x41, size: 1, .. },
        [0xfb, 4, 3, 2, 1] => P::Software { port: 31, value: 0x0102_0304, size: 4, .. },
        [0x0e, 0x0f, 0x10] => P::Hardware { discriminator: 1, value: 0x100f, size: 2, .. },
        [0x30] => P::LocalTimestamp { delta: 3, timestamp_delayed: false, data_delayed: false, .. },
        [0xd0, 0x81, 0x01] =>
            P::LocalTimestamp { delta: 0x81, timestamp_delayed: true, data_delayed: false, .. },
        [0xe0, 0x02] => P::LocalTimestamp { timestamp_delayed: false, data_delayed: true, .. },
        [0x94, 0x81, 0x01] => P::GlobalTimestampLow { value: 0x81, bits: 14, wrapped: false, .. },
        [0x94, 0x80, 0x80, 0x80, 0x41] => P::GlobalTimestampLow {
            value: 0x20_0000, bits: 26, wrapped: true, frequency_changed: false, ..
        },
        [0xb4, 0x81, 0x80, 0x80, 0x80, 0x80, 0x01] => P::GlobalTimestampHigh(0x8_0000_0001),
        [0x28] => P::Extension { value: 2, hardware: false, .. },
        [0x70] => P::Overflow,
    }
}

#[test]
fn bytes_that_are_no_packet_are_listed_too() {
    let trace = [&[0x55, 0x66][..], &ETMV4_SYNC, &[0x01, 0x00, 0x08], &ETMV4_SYNC, &[0x9a, 0x01]];
    let kinds: Vec<_> = packets(ete(), &trace.concat()).iter().map(|packet| packet.kind).collect();
    use PacketKind::{Etmv4, Incomplete, Invalid, Sync, Unsynchronised};
    assert!(
        matches!(kinds[..], [Unsynchronised, Sync, Etmv4(_), Invalid, Sync, Incomplete]),
        "{kinds:?}"
    );
}

#[test]
fn packets_outlive_their_decoder_and_show_on_any_thread() {
    let source = [&ETMV4_SYNC[..], &[0x01, 0x00, 0x9a, 0x01, 0x02, 0x03, 0x04]].concat();
    let framed = test_support::frames::format(&[(0x22, &source)]);
    let unit = ete().trace_id(0x22).build().unwrap();
    let builder = Decoder::builder().framing(Framing::Aligned).unit(unit).packets(true);
    let items: Vec<_> = builder.build(Image::new()).unwrap().items(&framed).collect();
    let Some(Ok(Item::Packet(packet))) = items.iter().rfind(|i| matches!(i, Ok(Item::Packet(_))))
    else {
        panic!("no packet in {items:?}");
    };
    assert_eq!(packet.trace_id, 0x22);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..500 {
                    let text = packet.to_string();
                    assert!(
                        text.starts_with("I_ADDR_L_32IS0 : ") && text.contains("04030404"),
                        "{text}"
                    );
                }
            });
        }
    });
}
