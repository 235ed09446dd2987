//! The parts that the lines of every listing share. Long listings spend their time here.

use std::io::{self, Write};

use opencsd::Printable;
use opencsd::flow::{Gap, Origin};
use serde_json::{Value, json};

use crate::output::Output;

/// The start of a line: the CPU, the thread and the time, formatted only when they change.
pub struct Prefix {
    json: bool,
    origin: Option<Origin>,
    text: Vec<u8>,
}

impl Prefix {
    pub fn new(json: bool) -> Self {
        Self { json, origin: None, text: Vec::new() }
    }

    /// In JSON, this opens the object. What follows starts with a comma.
    #[inline(always)]
    pub fn write(&mut self, origin: &Origin, out: &mut Output) -> io::Result<()> {
        if self.origin.as_ref() != Some(origin) {
            self.format(*origin)?;
        }
        out.write_all(&self.text)
    }

    #[cold]
    fn format(&mut self, origin: Origin) -> io::Result<()> {
        self.origin = Some(origin);
        let text = &mut self.text;
        text.clear();
        if self.json {
            let ids =
                [("{\"cpu\":", origin.cpu), (",\"pid\":", origin.pid), (",\"tid\":", origin.tid)];
            let times = [(",\"time\":", origin.time), (",\"timestamp\":", origin.timestamp)];
            for (key, value) in
                ids.map(|(key, id)| (key, id.map(u64::from))).into_iter().chain(times)
            {
                text.extend(key.as_bytes());
                let mut digits = itoa::Buffer::new();
                text.extend(value.map_or("null", |value| digits.format(value)).as_bytes());
            }
            return write!(text, ",\"time_estimated\":{}", origin.time_is_estimated);
        }
        match origin.cpu {
            Some(cpu) => write!(text, "[{cpu:03}] ")?,
            None => write!(text, "[---] ")?,
        }
        if let Some(tid) = origin.tid {
            write!(text, "{:>7}/{tid:<7} ", origin.pid.map_or("?".into(), |pid| pid.to_string()))?;
        }
        let mark = if origin.time_is_estimated { '~' } else { ' ' };
        match (origin.time, origin.timestamp) {
            (Some(time), _) => write!(text, "{mark}{} ", seconds(time)),
            (None, Some(timestamp)) => write!(text, "ts:{timestamp:#x} "),
            (None, None) => Ok(()),
        }
    }

    /// Writes the whole line for a gap. `keys` go into its JSON object as they are.
    pub fn write_gap(&mut self, gap: &Gap, keys: &str, out: &mut Output) -> io::Result<()> {
        self.write(gap.origin(), out)?;
        let binary = gap.mapping().map(|mapping| mapping.binary().path());
        if self.json {
            let object = json!({
                "gap": gap.cause().name(),
                "trace_id": gap.trace_id(),
                "offset": gap.offset(),
                "skipped": gap.skipped(),
                "message": gap.message(),
                "address": gap.address().map(hex),
                "binary": binary,
            });
            return writeln!(out, "{keys}{}}}", members(&object));
        }
        write!(
            out,
            "gap: {} at offset {}, {} bytes skipped",
            gap.cause(),
            gap.offset(),
            gap.skipped()
        )?;
        if let Some(address) = gap.address() {
            write!(out, ": {address:#x} ({})", Printable(binary.unwrap_or("not mapped")))?;
        }
        if let Some(message) = gap.message() {
            write!(out, ": {}", Printable(message))?;
        }
        writeln!(out)
    }
}

pub fn hex(address: u64) -> String {
    format!("{address:#x}")
}

pub fn seconds(nanoseconds: u64) -> String {
    format!("{}.{:09}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000)
}

/// The members of a JSON object, each after a comma, to continue an object that is open.
pub fn members(object: &Value) -> String {
    let members = object.as_object().into_iter().flatten();
    members.map(|(key, value)| format!(",\"{key}\":{value}")).collect()
}
