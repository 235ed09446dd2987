//! The fields of every kind of element, the decoder's options and its statistics.

use opencsd::{
    Architecture, Config, ConfigBuilder, Context, Decoder, DecoderBuilder, Element, ElementKind,
    Exception, Framing, GapCause, Image, InstructionKind, Isa, Item, ItmKind, ItmMessage,
    MemorySpaces, Profile, Protocol, Register, Security, StmMessage, SyncLoss, TraceOnReason,
    Transaction,
};
use opencsd::{flow, raw::Capture};
use test_support::etmv4::{self, Packets};
use test_support::opcodes::{a64, t32, thumb, words};
use test_support::{Unit, frames};

use crate::packets::{SHORT_SYNC, nibbles};

/// Checks that the elements after the first `NoSync` fit the patterns, and that the trace then ends.
macro_rules! expect {
    ($elements:expr, $($pattern:pat $(if $guard:expr)? $(=> $cycles:expr)?,)*) => {
        use ElementKind::*;
        let all = $elements;
        let mut elements = all.iter();
        assert_eq!(elements.next().unwrap().kind, NoSync(SyncLoss::Start));
        $(
            let element = elements.next().unwrap();
            assert!(matches!(element.kind, $pattern $(if $guard)?), "{element:x?} in {all:#x?}");
            assert_eq!(element.cycles, None $(.or(Some($cycles)))?, "{element:x?}");
        )*
        assert!(matches!(elements.as_slice(), [Element { kind: EndOfTrace(_), .. }]), "{all:#x?}");
    };
}

fn config(protocol: Protocol, unit: Unit) -> ConfigBuilder {
    let registers = protocol.registers().iter();
    registers
        .fold(Config::builder(protocol), |config, &r| config.register(r, unit.register(r.name())))
}

fn decoder(config: ConfigBuilder) -> DecoderBuilder {
    Decoder::builder().unit(config.build().unwrap())
}

fn items(builder: DecoderBuilder, image: Image, trace: &[u8]) -> Vec<Item> {
    builder.build(image).unwrap().items(trace).map(Result::unwrap).collect()
}

fn elements(builder: DecoderBuilder, image: Image, trace: &[u8]) -> Vec<Element> {
    let items = items(builder, image, trace).into_iter();
    items
        .filter_map(|item| if let Item::Element(element) = item { Some(element) } else { None })
        .collect()
}

fn program(opcodes: &[u32]) -> Image<'static> {
    Image::new().with(0x1000, words(opcodes))
}

#[test]
#[cfg_attr(not(bundled), ignore = "needs a recent OpenCSD")]
fn etmv4() {
    let unit = Unit::etmv4().timestamps().context_id().vmid().cycle_counts().q_elements();
    let context = etmv4::Context { secure: true, ..etmv4::Context::el(1).context_id(7).vmid(9) };
    let mut packets = Packets::new();
    packets.sync().trace_info_counting(16).trace_on().address_context(0x1000, context);
    packets.atom(false).cycle_count(2).event(0b0110).timestamp_cycles(0x1234, 5);
    packets.exception(14, 0x100c).address(0x1010).atom(true).exception_return();
    packets.exception_at_target(2, 0x1000).address(0x1000).q(40, 0x3000).atom(true).overflow();
    let code = program(&[a64::NOP, a64::b_ne(-4), a64::NOP, a64::NOP, a64::ERET]);
    expect! { elements(decoder(config(Protocol::Etmv4, unit)), code, &packets.finish()),
        TraceOn(TraceOnReason::Enabled),
        Context(self::Context {
            isa: Isa::A64,
            is_64_bit: true,
            security: Security::Secure,
            exception_level: Some(1),
            context_id: Some(7),
            vmid: Some(9),
            ..
        }),
        Range(r) if (r.start, r.end, r.instructions, r.last_size) == (0x1000, 0x1008, 2, 4)
            && (r.isa, r.last_kind, r.conditional, r.taken) == (Isa::A64, InstructionKind::Jump, true, false),
        CycleCount => 18,
        Event(0b0110),
        Timestamp { value: 0x1234, frequency_changed: false, .. } => 5,
        Range(r) if (r.end, r.last_kind) == (0x100c, InstructionKind::Other),
        Exception(self::Exception { number: 14, return_address: Some(0x100c), at_branch_target: false, .. }),
        Range(r) if r.last_kind == InstructionKind::ExceptionReturn,
        ExceptionReturn,
        Exception(self::Exception { number: 2, return_address: Some(0x1000), at_branch_target: true, .. }),
        UnknownPath { start: 0x1000, next: 0x3000, instructions: 40, .. },
        Unreadable { address: 0x3000, spaces: MemorySpaces::EL1_SECURE, .. },
        NoSync(SyncLoss::Overflow),
    }
}

#[test]
#[cfg_attr(not(bundled), ignore = "needs a recent OpenCSD")]
fn ete() {
    let config = config(Protocol::Ete, Unit::ete().timestamps())
        .register(Register::Trcidr0, 0x28c1_cea1)
        .register(Register::Trcdevarch, 0x4773_5a13);
    let mut packets = Packets::new();
    packets.sync().raw(&[0x01, 0x01, 0x40]).address_context(0x1000, etmv4::Context::default());
    packets.raw(&[0x0b, 0x0a, 0x06, 0x31, 0x70, 0x88, 0x09, 0x02, 8, 7, 6, 5, 4, 3, 2, 1]);
    packets.atom(true);
    expect! { elements(decoder(config), program(&[a64::RET]), &packets.finish()),
        Transaction(self::Transaction::InProgress),
        Context(_),
        Transaction(self::Transaction::Commit),
        Transaction(self::Transaction::Start),
        Transaction(self::Transaction::Fail),
        TimestampMarker,
        Instrumentation { exception_level: 2, value: 0x0102_0304_0506_0708, .. },
        Range(r) if r.last_kind == InstructionKind::Return,
    }
}

#[test]
#[cfg_attr(not(bundled), ignore = "needs a recent OpenCSD")]
fn a_cortex_m_chains_one_handler_to_another() {
    let config =
        config(Protocol::Etmv4, Unit::etmv4()).architecture(Architecture::V8).profile(Profile::M);
    let mut packets = Packets::new();
    packets.isa(test_support::Isa::T32).start(0x1000).atom(true).exception_return();
    packets.exception(15, 0xffff_fffe).address(0x1000).atom(true);
    let trace = packets.finish();
    let code = Image::new().with(0x1000, thumb(&[t32::BX_LR]));
    expect! { elements(decoder(config), code, &trace),
        TraceOn(_),
        Context(self::Context { isa: Isa::T32, is_64_bit: false, .. }),
        Range(r) if (r.last_size, r.last_kind) == (2, InstructionKind::ImpliedReturn),
        ExceptionReturn,
        Exception(self::Exception { number: 15, tail_chained: true, .. }),
        Range(r) if r.start == 0x1000,
    }

    let folder = test_support::Folder::new();
    let capture = Capture::from_bytes(trace, Protocol::Etmv4).core("cortex-m7").unwrap();
    let capture = capture.register(Register::Trcconfigr, 1);
    let capture = capture.image(folder.write("flash", thumb(&[t32::BX_LR])), 0x1000).unwrap();
    let recording = capture.recording().unwrap();
    let branches = recording.flow(&Default::default()).filter_map(|event| match event.unwrap() {
        flow::Event::Branch(branch) => Some((branch.kind().name(), branch.from(), branch.to())),
        _ => None,
    });
    let at = Some(0x1000);
    let expected = [("exception-return", at, None), ("interrupt", None, at), ("return", at, None)];
    assert_eq!(branches.skip(1).collect::<Vec<_>>(), expected);
}

#[test]
#[cfg_attr(not(bundled), ignore = "needs a recent OpenCSD")]
fn etmv3() {
    let isync_after_debug = [0x08, 0x61, 0x01, 0x10, 0x00, 0x00];
    let trace =
        [&SHORT_SYNC[..], &isync_after_debug, &[0x84, 0x0c, 0x7e, 0x76, 0x46, 0x07]].concat();
    let config = config(Protocol::Etmv3, Unit::etmv3().timestamps());
    expect! { elements(decoder(config), Image::new().with(0x1000, thumb(&[t32::ADD_WIDE])), &trace),
        TraceOn(TraceOnReason::DebugExit),
        Context(self::Context { isa: Isa::T32, security: Security::Secure, .. }),
        Range(r) if (r.start, r.end, r.instructions) == (0x1000, 0x1004, 1),
        Trigger,
        Exception(self::Exception { data_marker: true, .. }),
        ExceptionReturn,
        Timestamp { value: 7, .. },
    }
}

#[test]
#[cfg_attr(not(bundled), ignore = "needs a recent OpenCSD")]
fn stm() {
    let trace =
        nibbles("fffffffffffffffffffff0 f003 f080000c350 141 307 5abcd 85a212 f062a 20e f20d");
    const SOURCE: Option<(u16, u16)> = Some((0x41, 7));
    expect! { elements(decoder(Config::builder(Protocol::Stm)), Image::new(), &trace),
        Stm(StmMessage { frequency: true, value: 50_000, .. }),
        Stm(StmMessage { source: SOURCE, value: 0xabcd, bits: 16, marked: false, timestamp: None, .. }),
        Stm(StmMessage { source: SOURCE, value: 0x5a, bits: 8, marked: true, timestamp: Some(0x12), .. }),
        Stm(StmMessage { trigger: true, value: 0x2a, .. }),
        Stm(StmMessage { master_error: true, global_error: false, value: 0x0e, .. }),
        Stm(StmMessage { global_error: true, value: 0x0d, source: None, .. }),
    }
}

#[test]
#[cfg_attr(not(bundled), ignore = "needs a recent OpenCSD")]
fn itm() {
    let packets: [&[u8]; 7] = [
        &[0xfb, 4, 3, 2, 1],
        &[0x0e, 0x0f, 0x10],
        &[0x30],
        &[0xd0, 0x05],
        &[0x70, 0x18, 0x09, b'A'],
        &[0x94, 0x81, 0x80, 0x80, 0x60],
        &[0xb4, 0x81, 0x80, 0x80, 0x00],
    ];
    let trace = [&SHORT_SYNC[..], &packets.concat()].concat();
    expect! { elements(decoder(Config::builder(Protocol::Itm)), Image::new(), &trace),
        Itm(ItmMessage { kind: ItmKind::Software, source: 31, value: 0x0102_0304, size: 4, after_overflow: false, .. }),
        Itm(ItmMessage { kind: ItmKind::Hardware, source: 1, value: 0x100f, size: 2, timestamp: None, .. }),
        Itm(ItmMessage { kind: ItmKind::LocalTimestamp { timestamp_delayed: false, .. }, value: 3, timestamp: Some(3), .. }),
        Itm(ItmMessage {
            kind: ItmKind::LocalTimestamp { timestamp_delayed: true, data_delayed: false, .. },
            value: 5,
            timestamp: Some(8),
            ..
        }),
        Itm(ItmMessage { source: 33, value: 0x41, size: 1, after_overflow: true, .. }),
        Itm(ItmMessage { kind: ItmKind::GlobalTimestamp, timestamp: Some(0x400_0001), frequency_changed: true, .. }),
    }
}

fn range_ends(builder: DecoderBuilder, image: Image, trace: &[u8]) -> Vec<u64> {
    let ends =
        elements(builder, image, trace).into_iter().filter_map(|element| match element.kind {
            ElementKind::Range(range) => Some(range.end),
            _ => None,
        });
    ends.collect()
}

#[test]
fn a_source_address_can_be_split_at_its_branches() {
    let trace = Packets::new().start(0x1000).source_address(0x1008).finish();
    for (split, expected) in [(false, &[0x100c][..]), (true, &[0x1004, 0x100c])] {
        let builder = decoder(config(Protocol::Ete, Unit::ete())).split_source_ranges(split);
        let code = program(&[a64::b_ne(8), a64::NOP, a64::b_ne(-8)]);
        assert_eq!(range_ends(builder, code, &trace), expected);
    }
}

#[test]
#[cfg_attr(not(bundled), ignore = "needs a recent OpenCSD")]
fn checking_the_code_finds_trace_that_contradicts_it() {
    let jump_not_taken = ([a64::NOP, a64::b(-4)], false);
    let no_such_opcode = ([0, a64::RET], true);
    for (code, atom) in [jump_not_taken, no_such_opcode] {
        for check in [false, true] {
            let builder = decoder(config(Protocol::Etmv4, Unit::etmv4())).check_code(check);
            let found =
                items(builder, program(&code), &Packets::new().start(0x1000).atom(atom).finish());
            let is_mismatch =
                |item: &Item| matches!(item, Item::Gap(gap) if gap.cause == GapCause::CodeMismatch);
            assert_eq!(found.iter().any(is_mismatch), check, "{code:x?}");
        }
    }
}

#[test]
fn each_memory_space_sees_its_own_code() {
    let image = program(&[a64::RET])
        .with_in(MemorySpaces::SECURE, 0x1000, words(&[a64::NOP, a64::RET]))
        .with_in(
            MemorySpaces::EL2_NON_SECURE | MemorySpaces::EL3,
            0x1000,
            words(&[a64::NOP, a64::NOP, a64::RET]),
        );
    let mut packets = Packets::new();
    packets.sync().trace_info();
    for (level, secure) in [(1, false), (1, true), (2, false), (3, true), (0, false)] {
        packets
            .address_context(0x1000, etmv4::Context { secure, ..etmv4::Context::el(level) })
            .atom(true);
    }
    let found =
        range_ends(decoder(config(Protocol::Etmv4, Unit::etmv4())), image, &packets.finish());
    assert_eq!(found, [0x1004, 0x1008, 0x100c, 0x100c, 0x1004]);
}

#[test]
#[cfg_attr(not(bundled), ignore = "feeds damaged trace")]
fn statistics_count_for_each_unit() {
    let healthy = Packets::new().start(0x1000).atom(true).finish();
    let damaged = [&healthy[..], &[0x0b], &healthy].concat();
    let unit = |id| config(Protocol::Etmv4, Unit::etmv4().id(id)).build().unwrap();
    let builder = Decoder::builder().framing(Framing::Aligned).unit(unit(1)).unit(unit(2));
    let mut decoder = builder.build(program(&[a64::RET])).unwrap();
    let trace = frames::format(&[(1, &healthy), (2, &damaged)]);
    let gaps = decoder.items(&trace).filter_map(|item| match item.unwrap() {
        Item::Gap(gap) => Some(gap.skipped),
        _ => None,
    });
    let skipped: u64 = gaps.sum();
    let [first, second] = [1, 2].map(|trace_id| decoder.statistics(trace_id).unwrap());
    assert_eq!(
        (first.bytes, first.errors, first.gaps, first.skipped_bytes),
        (healthy.len() as u64, 0, 0, 0)
    );
    assert_eq!(
        (second.bytes, second.gaps, second.skipped_bytes),
        (damaged.len() as u64, 1, skipped)
    );
    assert!(second.errors > 0 && skipped > 0);
    assert_eq!(decoder.statistics(3), None);
}
