//! Finding branches in code that may never have run.
//!
//! OpenCSD has no call that classifies an instruction. So it is given a made-up ETMv4 trace in which
//! no branch is taken, and walks the code from end to end. What counts as a branch is then the same
//! as in real trace.

use crate::{
    Architecture, Config, DecodeError, Decoder, Element, ElementKind, Image, InstructionRange, Isa,
    Item, Protocol, Register,
};

const SYNC_AND_TRACE_INFO: [u8; 15] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x01, 0x01, 0x00];
/// With 64 bits of address. The form for T32 is the next.
const ADDRESS_WITH_CONTEXT: u8 = 0x85;
const CONTEXT_IS_AARCH64: u8 = 0x10;
const TAKEN: u8 = 0xf7;
const NOT_TAKEN: u8 = 0xf6;

pub(super) struct Survey<'a>(Decoder<Image<'a>>);

impl<'a> Survey<'a> {
    pub(super) fn new() -> Result<Self, DecodeError> {
        let registers = Protocol::Etmv4.registers().iter();
        let unit = registers.fold(Config::builder(Protocol::Etmv4), |unit, &r| unit.register(r, 0));
        let unit = unit.register(Register::Trcidr1, 0x440).architecture(Architecture::Aa64);
        Decoder::builder().unit(unit.build()?).block_cache(false).build(Image::new()).map(Self)
    }

    /// Each stretch of `code` that ends in a branch. The code is at `address`.
    pub(super) fn branches(
        &mut self,
        code: &'a [u8],
        address: u64,
        isa: Isa,
    ) -> Result<Vec<InstructionRange>, DecodeError> {
        self.start(code, address, isa)?;
        let mut branches = Vec::new();
        let mut goes_on = true;
        while std::mem::take(&mut goes_on) {
            self.0.feed(&[NOT_TAKEN; 64], |item| {
                if let Item::Element(Element { kind: ElementKind::Range(range), .. }) = item {
                    goes_on = true;
                    branches.extend(range.last_kind.is_branch().then_some(range));
                }
            })?;
        }
        Ok(branches)
    }

    /// Where the direct branch `instruction`, which is at `address`, leads.
    pub(super) fn target(
        &mut self,
        instruction: &'a [u8],
        address: u64,
        isa: Isa,
    ) -> Result<Option<u64>, DecodeError> {
        self.start(instruction, address, isa)?;
        // There is no other code, so the decoder names the target as what it cannot read.
        let mut target = None;
        self.0.feed(&[TAKEN, NOT_TAKEN], |item| {
            if let Item::Element(Element {
                kind: ElementKind::Unreadable { address, .. }, ..
            }) = item
            {
                target = Some(address);
            }
        })?;
        Ok(target)
    }

    fn start(&mut self, code: &'a [u8], address: u64, isa: Isa) -> Result<(), DecodeError> {
        *self.0.memory_mut() = Image::new().with(address, code);
        self.0.reset();
        let mut bytes = address.to_le_bytes();
        // The first two bytes leave out the bits that alignment fixes.
        if isa == Isa::T32 {
            bytes[0] >>= 1;
        } else {
            (bytes[0], bytes[1]) = ((address >> 2) as u8 & 0x7f, bytes[1] >> 1);
        }
        let header = ADDRESS_WITH_CONTEXT + u8::from(isa == Isa::T32);
        let context = if isa == Isa::A64 { CONTEXT_IS_AARCH64 } else { 0 };
        self.0.feed(&[&SYNC_AND_TRACE_INFO[..], &[header], &bytes, &[context]].concat(), drop)
    }
}
