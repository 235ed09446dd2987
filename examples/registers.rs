//! Decodes trace from nothing but a unit's registers, its bytes and the code that ran.
//!
//! ```text
//! cargo run --no-default-features --example registers
//! ```

use opencsd::{Config, Decoder, Image, Item, Protocol, Register};

/// `1: subs x0, x0, #1; b.ne 1b; ret`
const CODE: [u32; 3] = [0xf100_0400, 0x54ff_ffe1, 0xd65f_03c0];

const TRACE: [&[u8]; 5] = [
    // Synchronisation.
    &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80],
    // Trace info, and trace on.
    &[0x01, 0x00, 0x04],
    // The address 0x1000, in AArch64 at non-secure EL0.
    &[0x85, 0x00, 0x08, 0, 0, 0, 0, 0, 0, 0x30],
    // The loop's branch is taken twice, and then not.
    &[0xf7, 0xf7, 0xf6],
    // The return.
    &[0xf7],
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let config = Config::builder(Protocol::Etmv4)
        .register(Register::Trcidr0, 0x2800_0ea1)
        .register(Register::Trcidr1, 0x4100_f443)
        .register(Register::Trcidr2, 0x488)
        .register(Register::Trcconfigr, 0x1)
        .build()?;
    let image = Image::new().with(0x1000, CODE.map(u32::to_le_bytes).concat());
    let mut decoder = Decoder::builder().unit(config).build(image)?;
    for item in decoder.items(&TRACE.concat()) {
        match item? {
            Item::Element(element) => println!("{element}"),
            Item::Gap(gap) => println!("gap: {gap}"),
            _ => {}
        }
    }
    Ok(())
}
