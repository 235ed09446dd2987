//! Decodes the trace of a Cortex-M55 as it arrives from a debug probe.
//!
//! The probe's TPIU stream comes on standard input, in chunks of whatever size the probe delivers.
//! It holds instruction trace with ID 1, and the firmware's ITM output with ID 2. The code is a flash
//! image (`objcopy -O binary`) at a hexadecimal address:
//!
//! ```text
//! cargo run --no-default-features --example probe -- firmware.bin 0x08000000 < capture.bin
//! ```

use std::error::Error;
use std::io::{self, ErrorKind, Read, Write};
use std::{env, fs};

use opencsd::{
    Architecture, Config, Decoder, ElementKind, Framing, Image, Item, ItmKind, Profile, Protocol,
    Register,
};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [flash, address] = arguments.as_slice() else {
        return Err("usage: probe FIRMWARE.bin ADDRESS < CAPTURE".into());
    };
    let address = u64::from_str_radix(address.trim_start_matches("0x"), 16)?;
    decode(Image::new().with(address, fs::read(flash)?), io::stdin(), io::stdout())
}

/// Prints what each chunk from the probe decodes to, as soon as it has arrived.
pub fn decode(
    image: Image,
    mut probe: impl Read,
    mut out: impl Write,
) -> Result<(), Box<dyn Error>> {
    // A real tool reads these registers from the target.
    let etm = Config::builder(Protocol::Etmv4)
        .register(Register::Trcconfigr, 0x1)
        .register(Register::Trcidr0, 0x2800_06e1)
        .register(Register::Trcidr1, 0x4100_f454)
        .register(Register::Trcidr2, 0x4)
        .architecture(Architecture::V8)
        .profile(Profile::M)
        .trace_id(1)
        .build()?;
    let itm = Config::builder(Protocol::Itm).trace_id(2).build()?;
    let mut decoder = Decoder::builder().framing(Framing::Tpiu).unit(etm).unit(itm).build(image)?;

    let mut chunk = [0; 4096];
    let mut items = Vec::new();
    loop {
        let length = match probe.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => result?,
        };
        match length {
            0 => decoder.finish(|item| items.push(item))?,
            _ => decoder.feed(&chunk[..length], |item| items.push(item))?,
        }
        items.drain(..).try_for_each(|item| show(&item, &mut out))?;
        if length == 0 {
            return Ok(());
        }
    }
}

fn show(item: &Item, out: &mut impl Write) -> io::Result<()> {
    match item {
        Item::Element(element) => match element.kind {
            ElementKind::Range(range) => writeln!(out, "ran {:#x}..{:#x}", range.start, range.end),
            ElementKind::Exception(exception) => writeln!(out, "exception {}", exception.number),
            ElementKind::Itm(message) if message.kind == ItmKind::Software => {
                writeln!(out, "port {} wrote {:#x}", message.source, message.value)
            }
            _ => Ok(()),
        },
        Item::Gap(gap) => writeln!(out, "gap: {gap}"),
        _ => Ok(()),
    }
}
