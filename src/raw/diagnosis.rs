//! Says why a capture decodes to nothing.

use super::{Capture, Survey, apparent_framing};
use crate::binaries::Mapping;
use crate::memory::copy_code;
use crate::packet::PacketKind;
use crate::{
    CodeRequest, Config, Context, DecodeError, Decoder, ElementKind, Framing, Item, Memory,
    Protocol,
};

/// How many trace IDs or images a message lists.
const LISTED: usize = 8;

/// What decoding a capture came to.
#[derive(Default)]
struct Outcome {
    synchronised: bool,
    valid_packets: u64,
    invalid_packets: u64,
    /// Whether there was a range or a software message.
    decoded: bool,
    /// The lowest and the highest address that had no code.
    unreadable: Option<(u64, u64)>,
}

impl Capture {
    /// Says why no instruction or software message decodes, and what to change. `None` if one does.
    ///
    /// This decodes the capture up to its first result. The advice names the options of
    /// `opencsd-dump`, which are called as the methods here are.
    pub fn diagnose(&self) -> Option<String> {
        if self.trace.iter().all(|&byte| byte == 0) {
            let content = if self.trace.is_empty() { "is empty" } else { "holds only zeros" };
            return Some(format!("the capture {content}; check that tracing was enabled"));
        }
        let config = match self.config() {
            Ok(config) => config,
            Err(error) => return Some(error.to_string()),
        };
        match self.outcome(&config) {
            Ok(outcome) if outcome.decoded => None,
            Ok(outcome) => {
                Some(self.framing_advice().unwrap_or_else(|| self.explain(&config, &outcome)))
            }
            Err(error) => Some(error.to_string()),
        }
    }

    /// What to say if the bytes do not look like the framing that was given.
    pub(super) fn framing_advice(&self) -> Option<String> {
        let apparent = apparent_framing(&self.trace);
        if apparent == self.framing || self.trace.iter().all(|&byte| byte == 0) {
            return None;
        }
        let (look, option) = match apparent {
            // Too little shows for a verdict if the frames hold just one source.
            Framing::Raw if Survey::new(self.framing, &self.trace).sources().len() == 1 => {
                return None;
            }
            Framing::Raw => {
                return Some("the data does not look formatted; try --framing raw".into());
            }
            Framing::Aligned => ("frames from a trace buffer", "aligned"),
            Framing::Tpiu => ("frames from a trace port", "tpiu"),
            Framing::Dstream => ("a DSTREAM capture", "dstream"),
        };
        let sources = Survey::new(apparent, &self.trace).sources();
        // A short DSTREAM capture can pass for a plain port.
        if (apparent, self.framing) == (Framing::Tpiu, Framing::Dstream) && self.trace.len() < 2048
        {
            return None;
        }
        let sources = list(&sources);
        Some(format!("the data looks formatted, as {look} with {sources}; try --framing {option}"))
    }

    fn explain(&self, config: &Config, outcome: &Outcome) -> String {
        let (protocol, trace_id) = (self.protocol, config.trace_id());
        let mut others = Survey::new(self.framing, &self.trace).sources();
        let is_own = |&(id, _): &(u8, u64)| self.framing == Framing::Raw || id == trace_id;
        let own_bytes = others.iter().find(|source| is_own(source)).map(|&(_, bytes)| bytes);
        others.retain(|source| !is_own(source));
        let elsewhere = match others.is_empty() {
            true => String::new(),
            false => format!(". The frames also hold {}; see --trace-id", list(&others)),
        };
        let Some(own_bytes) = own_bytes else {
            return match others.is_empty() {
                true => "the frames hold only padding; check that tracing was enabled".to_owned(),
                false => format!(
                    "no trace has the ID {trace_id:#x}; the frames hold {}; see --trace-id",
                    list(&others)
                ),
            };
        };
        let reason = if !outcome.synchronised {
            let period = match protocol {
                Protocol::Etmv4 | Protocol::Ete => "TRCSYNCPR",
                Protocol::Etmv3 | Protocol::Ptm => "ETMSYNCFR",
                Protocol::Stm => "STMSYNCR",
                Protocol::Itm => "ITM_TCR.SYNCENA and DWT_CTRL.SYNCTAP",
            };
            format!(
                "no {protocol} sync packet was found in {own_bytes} bytes; check --protocol, or \
                 capture more, or have the unit send syncs more often with {period}"
            )
        } else if outcome.invalid_packets * 50 > outcome.valid_packets {
            format!(
                "{} of {} packets are invalid; check --protocol and --core, and give the unit's \
                 registers with --reg",
                outcome.invalid_packets,
                outcome.invalid_packets + outcome.valid_packets,
            )
        } else if let Some((lowest, highest)) = outcome.unreadable {
            let ran = match lowest == highest {
                true => format!("{lowest:#x}"),
                false => format!("{lowest:#x} to {highest:#x}"),
            };
            let images = self.code.iter().take(LISTED);
            let images: Vec<_> =
                images.map(|m| format!("{:#x}..{:#x}", m.start(), m.end())).collect();
            let code = match images.is_empty() {
                true => "no code was given".to_owned(),
                false => format!("that lies outside the image, which covers {}", images.join(", ")),
            };
            format!(
                "the trace runs at {ran}, and {code}; give the code there with --elf FILE or \
                 --image FILE@ADDRESS"
            )
        } else {
            format!(
                "the trace is in sync, but its {} packets show nothing that ran or was written; \
                 check the unit's filters, and see the `packets` command",
                outcome.valid_packets
            )
        };
        reason + &elsewhere
    }

    fn outcome(&self, config: &Config) -> Result<Outcome, DecodeError> {
        let builder = Decoder::builder().framing(self.framing).unit(config.clone()).packets(true);
        let mut decoder = builder.build(Code(&self.code))?;
        let mut outcome = Outcome::default();
        for item in decoder.items(&self.trace) {
            match item? {
                Item::Packet(packet) => match packet.kind {
                    PacketKind::Unsynchronised | PacketKind::Incomplete => {}
                    PacketKind::Invalid => outcome.invalid_packets += 1,
                    kind => {
                        outcome.synchronised |= kind == PacketKind::Sync;
                        outcome.valid_packets += 1;
                    }
                },
                Item::Element(element) => match element.kind {
                    ElementKind::Range(_) | ElementKind::Stm(_) | ElementKind::Itm(_) => {
                        outcome.decoded = true;
                        break;
                    }
                    ElementKind::Unreadable { address, .. } => {
                        let (lowest, highest) = outcome.unreadable.unwrap_or((address, address));
                        outcome.unreadable = Some((lowest.min(address), highest.max(address)));
                    }
                    _ => {}
                },
                Item::Gap(_) => {}
            }
        }
        Ok(outcome)
    }
}

/// Names trace IDs with their sizes.
pub(super) fn list(sources: &[(u8, u64)]) -> String {
    let named = sources.iter().take(LISTED).map(|(id, bytes)| format!("{id:#x} ({bytes} bytes)"));
    let named = named.collect::<Vec<_>>().join(", ");
    match sources.len() {
        1 => format!("trace ID {named}"),
        0..=LISTED => format!("trace IDs {named}"),
        count => format!("trace IDs {named} and {} more", count - LISTED),
    }
}

/// A capture's code, the latest first.
struct Code<'a>(&'a [Mapping]);

impl Memory for Code<'_> {
    fn read(&mut self, request: &CodeRequest, buffer: &mut [u8]) -> usize {
        let mut code = self.0.iter().rev().map(|mapping| mapping.code(request.address));
        code.find(|code| !code.is_empty()).map_or(0, |code| copy_code(code, u64::MAX, buffer))
    }

    fn identity(&mut self, _: u8, _: &Context) -> Option<u32> {
        Some(0)
    }
}
