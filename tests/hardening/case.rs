//! One input for a decoder, and what must hold for every input. The fuzzers share this file.

use opencsd::packet::PacketKind;
use opencsd::{CodeRequest, Config, Context, DecodeError, Decoder, DecoderBuilder, ElementKind};
use opencsd::{Framing, Image, Item, Memory, MemorySpaces, SyncLoss};

/// The most instructions in one range.
pub const RANGE_LIMIT: u32 = 1 << 20;

/// No packet holds more bytes, however long its padding.
const PACKET_LIMIT: usize = 80;

/// What the decoder finds when it reads code.
#[derive(Clone, Debug)]
pub enum Code {
    Absent,
    /// These bytes at this address.
    At(u64, Vec<u8>),
    /// These bytes over and over, at every address.
    Endless(Vec<u8>),
    /// The same with a hole every 1024 bytes, which keeps walks short.
    Tiled(Vec<u8>),
    /// Random bytes between such holes, and others for each context ID and memory space.
    Noise(u64),
}

impl Memory for Code {
    fn read(&mut self, request: &CodeRequest, buffer: &mut [u8]) -> usize {
        let address = request.address;
        let last = address.checked_add(buffer.len() as u64 - 1);
        assert!(last.is_some(), "a read at {address:#x} wraps around");
        let length = match self {
            Self::Absent => 0,
            Self::At(base, bytes) => {
                return Image::new().with(*base, &bytes[..]).read(request, buffer);
            }
            Self::Endless(bytes) | Self::Tiled(bytes) if bytes.is_empty() => 0,
            Self::Tiled(_) | Self::Noise(_) => {
                1022usize.saturating_sub((address % 1024 + 512) as usize % 1024)
            }
            Self::Endless(_) => usize::MAX,
        };
        let length = length.min(buffer.len());
        let view = u64::from(request.context.context_id.unwrap_or(0)) << 1
            | u64::from(request.spaces.intersects(MemorySpaces::SECURE));
        for (offset, byte) in buffer[..length].iter_mut().enumerate() {
            let at = address + offset as u64;
            *byte = match self {
                Self::Endless(bytes) | Self::Tiled(bytes) => {
                    bytes[(at % bytes.len() as u64) as usize]
                }
                Self::Noise(seed) => noise(at ^ *seed << 32 ^ view << 20),
                Self::Absent | Self::At(..) => unreachable!(),
            };
        }
        length
    }

    fn identity(&mut self, _: u8, context: &Context) -> Option<u32> {
        match self {
            Self::Noise(_) => Some(context.context_id.unwrap_or(0)),
            Self::Tiled(_) => None,
            _ => Some(0),
        }
    }
}

fn noise(value: u64) -> u8 {
    let spread = value.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((spread ^ spread >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 56) as u8
}

#[derive(Clone, Debug)]
pub struct Case {
    pub config: Config,
    pub framing: Framing,
    pub check_code: bool,
    pub split_source_ranges: bool,
    pub code: Code,
    pub trace: Vec<u8>,
}

impl Case {
    pub fn new(config: Config, code: Code, trace: Vec<u8>) -> Self {
        let framing = Framing::Raw;
        Self { config, framing, check_code: false, split_source_ranges: false, code, trace }
    }

    pub fn builder(&self) -> DecoderBuilder {
        let builder = Decoder::builder().framing(self.framing).unit(self.config.clone());
        builder.check_code(self.check_code).split_source_ranges(self.split_source_ranges)
    }

    /// A decoder for packets, and for elements too where the registers allow that.
    pub fn decoder(&self) -> Decoder<Code> {
        let builder = self.builder().packets(true);
        match builder.clone().build(self.code.clone()) {
            Err(DecodeError::Config(_)) => builder.elements(false).build(self.code.clone()),
            built => built,
        }
        .unwrap()
    }

    /// Everything that `decoder` gives for the trace in chunks of `chunk` bytes.
    pub fn push(&self, decoder: &mut Decoder<impl Memory>, chunk: usize) -> Vec<Item> {
        let mut items = Vec::new();
        // Each chunk has an allocation of its own, so that a sanitizer sees a read past its end.
        for chunk in self.trace.chunks(chunk).map(<[u8]>::to_vec) {
            decoder.feed(&chunk, |item| items.push(item)).unwrap();
        }
        decoder.finish(|item| items.push(item)).unwrap();
        items
    }

    /// Decodes in several ways, which must all agree and make sense. Returns the items.
    pub fn check(&self, chunk: usize) -> Vec<Item> {
        let mut decoder = self.decoder();
        let whole = self.push(&mut decoder, usize::MAX);
        whole.iter().for_each(|item| self.check_item(item));

        decoder.feed(&self.trace[..chunk.min(self.trace.len()) * 3 / 4], |_| {}).unwrap();
        decoder.reset();
        self.compare(&whole, &self.push(&mut decoder, chunk), "a used decoder, in chunks");

        if let Ok(mut plain) = self.builder().block_cache(false).build(self.code.clone()) {
            let pulled: Vec<_> = plain.items(&self.trace).map(Result::unwrap).collect();
            let expected = whole.iter().filter(|item| !matches!(item, Item::Packet(_)));
            let expected: Vec<_> = expected.cloned().collect();
            self.compare(&expected, &pulled, "pulled, without packets or the block cache");

            // Only a decoder that lists no packets reads them in place.
            let mut quick = self.builder().build(self.code.clone()).unwrap();
            self.compare(&expected, &self.push(&mut quick, chunk), "in chunks, without packets");
        }
        whole
    }

    fn check_item(&self, item: &Item) {
        let (end, text) = match item {
            Item::Element(element) => {
                if let ElementKind::Range(range) = element.kind {
                    assert!(range.instructions <= RANGE_LIMIT, "{element:?} in {self:02x?}");
                }
                (element.offset, element.to_string())
            }
            Item::Packet(packet) => {
                assert!(packet.bytes().len() <= PACKET_LIMIT, "{packet:?} in {self:02x?}");
                (packet.offset, packet.to_string())
            }
            Item::Gap(gap) => (gap.offset + gap.skipped, gap.to_string()),
            _ => unreachable!(),
        };
        assert!(end <= self.trace.len() as u64, "{item:?} lies past the end of {self:02x?}");
        let printable = text.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
        assert!(printable && !text.is_empty(), "{text:?} for {item:?} in {self:02x?}");
    }

    pub fn compare(&self, expected: &[Item], found: &[Item], how: &str) {
        let (expected, found) = (comparable(expected), comparable(found));
        if let Some(index) =
            (0..expected.len().max(found.len())).find(|&at| expected.get(at) != found.get(at))
        {
            let (expected, found) = (expected.get(index), found.get(index));
            panic!("{how}: item {index} is {found:?}, not {expected:?}, in {self:02x?}");
        }
    }
}

/// Leaves out the two things that may differ: how skipped bytes are grouped into packets, and
/// whether a decoder calls itself new or reset.
fn comparable(items: &[Item]) -> Vec<Item> {
    let skipped =
        |item: &Item| matches!(item, Item::Packet(p) if p.kind == PacketKind::Unsynchronised);
    let mut items: Vec<_> = items.iter().filter(|item| !skipped(item)).cloned().collect();
    for item in &mut items {
        if let Item::Element(element) = item {
            if element.kind == ElementKind::NoSync(SyncLoss::Reset) {
                element.kind = ElementKind::NoSync(SyncLoss::Start);
            }
        }
    }
    items
}
