//! The few instructions that test programs are made of. Offsets are from the branch to its target, in bytes.

/// The bytes of A64 or A32 instructions.
pub fn words(opcodes: &[u32]) -> Vec<u8> {
    opcodes.iter().flat_map(|opcode| opcode.to_le_bytes()).collect()
}

/// The bytes of T32 instructions. A 32-bit one has its first halfword in the upper half.
pub fn thumb(opcodes: &[u32]) -> Vec<u8> {
    let halves = |&opcode: &u32| {
        [(opcode >> 16) as u16, opcode as u16].into_iter().skip(usize::from(opcode <= 0xffff))
    };
    opcodes.iter().flat_map(halves).flat_map(u16::to_le_bytes).collect()
}

/// The `width` bits that hold `offset >> shift`.
fn field(offset: i64, shift: u32, width: u32) -> u32 {
    let scaled = offset >> shift;
    assert!(
        scaled << shift == offset && matches!(scaled >> (width - 1), 0 | -1),
        "no branch reaches {offset:#x}"
    );
    scaled as u32 & ((1 << width) - 1)
}

/// A64.
#[allow(missing_docs)]
pub mod a64 {
    use super::field;

    pub const NOP: u32 = 0xd503_201f;
    /// `add x0, x0, #1`
    pub const ADD: u32 = 0x9100_0400;
    /// `br x1`
    pub const BR: u32 = 0xd61f_0020;
    /// `blr x1`
    pub const BLR: u32 = 0xd63f_0020;
    pub const RET: u32 = 0xd65f_03c0;
    pub const RETAA: u32 = 0xd65f_0bff;
    pub const SVC: u32 = 0xd400_0001;
    pub const ERET: u32 = 0xd69f_03e0;

    pub fn b(offset: i64) -> u32 {
        0x1400_0000 | field(offset, 2, 26)
    }

    pub fn bl(offset: i64) -> u32 {
        0x9400_0000 | field(offset, 2, 26)
    }

    pub fn b_ne(offset: i64) -> u32 {
        0x5400_0001 | field(offset, 2, 19) << 5
    }
}

/// A32.
#[allow(missing_docs)]
pub mod a32 {
    use super::field;

    pub const NOP: u32 = 0xe320_f000;
    /// `add r0, r0, #1`
    pub const ADD: u32 = 0xe280_0001;
    /// `bx r1`
    pub const BX: u32 = 0xe12f_ff11;
    /// `blx r1`
    pub const BLX: u32 = 0xe12f_ff31;
    pub const BX_LR: u32 = 0xe12f_ff1e;
    pub const SVC: u32 = 0xef00_0000;
    /// `subs pc, lr, #0`
    pub const ERET: u32 = 0xe25e_f000;

    pub fn b(offset: i64) -> u32 {
        0xea00_0000 | field(offset - 8, 2, 24)
    }

    pub fn bl(offset: i64) -> u32 {
        0xeb00_0000 | field(offset - 8, 2, 24)
    }

    pub fn b_ne(offset: i64) -> u32 {
        0x1a00_0000 | field(offset - 8, 2, 24)
    }

    /// A call to T32 code.
    pub fn blx(offset: i64) -> u32 {
        let halfwords = field(offset - 8, 1, 25);
        0xfa00_0000 | (halfwords & 1) << 24 | halfwords >> 1
    }
}

/// T32, for [`thumb`].
#[allow(missing_docs)]
pub mod t32 {
    use super::field;

    pub const NOP: u32 = 0xbf00;
    /// `adds r0, #1`
    pub const ADD: u32 = 0x3001;
    /// `add.w r0, r0, #1`
    pub const ADD_WIDE: u32 = 0xf100_0001;
    /// `bx r1`
    pub const BX: u32 = 0x4708;
    /// `blx r1`
    pub const BLX: u32 = 0x4788;
    pub const BX_LR: u32 = 0x4770;
    pub const SVC: u32 = 0xdf00;
    pub const ERET: u32 = 0xf3de_8f00;

    /// `b.w`
    pub fn b(offset: i64) -> u32 {
        0xf000_9000 | long_offset(offset)
    }

    pub fn bl(offset: i64) -> u32 {
        0xf000_d000 | long_offset(offset)
    }

    /// A call to A32 code, at a multiple of 4. The processor rounds the branch's own address down to one.
    pub fn blx(offset: i64) -> u32 {
        0xf000_c000 | long_offset(offset + (offset & 2))
    }

    /// `bne.w`
    pub fn b_ne(offset: i64) -> u32 {
        let bits = field(offset - 4, 1, 20);
        let (sign, j2, j1) = (bits >> 19, bits >> 18 & 1, bits >> 17 & 1);
        0xf040_8000 | sign << 26 | (bits >> 11 & 0x3f) << 16 | j1 << 13 | j2 << 11 | bits & 0x7ff
    }

    fn long_offset(offset: i64) -> u32 {
        let bits = field(offset - 4, 1, 24);
        let sign = bits >> 23;
        let (j1, j2) = (!(bits >> 22 ^ sign) & 1, !(bits >> 21 ^ sign) & 1);
        sign << 26 | (bits >> 11 & 0x3ff) << 16 | j1 << 13 | j2 << 11 | bits & 0x7ff
    }
}
