//! A snapshot directory. An input holds its `.ini` files, with form feeds between them.

use std::fs;
use std::hint::black_box;

use opencsd::{Protocol, snapshot};
use test_support::{Folder, Rng, frames};

use crate::case::{Case, Code};
use crate::healthy::{PROTOCOLS, TRACE_ID, healthy};
use crate::recording;

const FILES: [&str; 6] = ["snapshot.ini", "trace.ini", "0.ini", "1.ini", "2.ini", "3.ini"];
const FORM_FEED: u8 = 0x0c;

thread_local! {
    static FOLDER: Folder = trace_and_code();
}

fn case(protocol: Protocol) -> Case {
    healthy(protocol, &mut Rng::new(1))
}

fn trace_and_code() -> Folder {
    let folder = Folder::new();
    for protocol in PROTOCOLS {
        let Case { trace, code, .. } = case(protocol);
        folder.write(format!("{protocol}.frames"), frames::format(&[(TRACE_ID, &trace)]));
        folder.write(format!("{protocol}.raw"), trace);
        if let Code::At(_, code) = code {
            folder.write(format!("code/{protocol}"), code);
        }
    }
    folder
}

pub fn check(input: &[u8]) {
    // Names that start at the root or go up would make the fuzzer read files of this machine.
    if input.windows(2).any(|pair| b"/\\".contains(&pair[1]) && !pair[0].is_ascii_alphabetic()) {
        return;
    }
    FOLDER.with(|folder| {
        let mut texts = input.split(|&byte| byte == FORM_FEED);
        for name in FILES {
            fs::write(folder.path().join(name), texts.next().unwrap_or_default()).unwrap();
        }
        match snapshot::open(folder.path()) {
            Ok(recording) => recording::check(&recording, input.len()),
            Err(error) => drop(black_box(error.to_string())),
        }
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |protocol: Protocol, format: &str, extension: &str| {
        let config = case(protocol).config;
        let registers = protocol.registers().iter();
        let registers = registers.map(|&name| format!("{name}={:#x}\n", config.register(name)));
        let source = format!("class=trace_source\ntype={protocol}\n[regs]\n")
            + &registers.collect::<String>();
        let core = format!(
            "class=core\ntype=Cortex-A53\n[dump0]\nfile=code/{protocol}\naddress=0x400000\n\
             [dump1]\nfile=CODE\\{protocol}\naddress=4096\noffset=4\nlength=0x10\nspace=EL1N\n"
        );
        let files = [
            "[snapshot]\nversion=1.0\n[device_list]\na=0.ini\nb=1.ini\nc=2.ini\nd=3.ini\n\
             [trace]\nmetadata=trace.ini\n"
                .into(),
            format!(
                "[trace_buffers]\nbuffers=one,two\n\
                 [one]\nname=A\nfile={protocol}.{extension}\nformat={format}\n\
                 [two]\nname=B\nfile={protocol}.raw\nformat=source_data ; a comment\n\
                 [source_buffers]\nS0=A\nS1=B\n[core_trace_sources]\ncpu_0=S0\ncpu_1=S1\n"
            ),
            format!("[device]\nname=cpu_0\n{core}"),
            format!("[device]\nname=S0\n{source}"),
            format!("[device]\r\nname=cpu_1\r\n{core}"),
            format!("[device]\nname=\"S1\"\nlocation=address:0x1000\n{source}"),
        ];
        files.map(String::into_bytes).join(&FORM_FEED)
    };
    let formats =
        [("coresight", "frames"), ("source_data", "raw"), ("dstream_coresight", "frames")];
    let seeds = PROTOCOLS.map(|protocol| formats.map(|(name, end)| seed(protocol, name, end)));
    seeds.concat()
}
