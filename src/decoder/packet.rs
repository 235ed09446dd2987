//! Turns the packets that OpenCSD hands to a callback into owned values.

use std::ffi::c_void;
use std::fmt;
use std::mem::MaybeUninit;
use std::sync::Arc;

use libopencsd_sys::*;

use crate::packet::{
    Address, Atoms, Etmv3Packet, Etmv4Packet, ItmPacket, Packet, PacketKind, StmPacket,
};
use crate::{Context, Isa, Protocol, Security, TraceOnReason, Transaction};

/// Copies a packet.
///
/// # Safety
///
/// `c_packet` must be the packet that a decoder of `protocol` has passed to the running callback.
pub(super) unsafe fn read(
    protocol: Protocol,
    c_packet: *const c_void,
    offset: u64,
    trace_id: u8,
    bytes: &[u8],
) -> Packet {
    let (layout, typed): (_, fn(&Fields) -> Option<PacketKind>) = match protocol {
        Protocol::Etmv4 | Protocol::Ete => (OCSD_SHIM_LAYOUT_ETMV4, Fields::etmv4),
        Protocol::Etmv3 => (OCSD_SHIM_LAYOUT_ETMV3, Fields::etmv3),
        Protocol::Ptm => (OCSD_SHIM_LAYOUT_PTM, Fields::etmv3),
        Protocol::Stm => (OCSD_SHIM_LAYOUT_STM, Fields::stm),
        Protocol::Itm => (OCSD_SHIM_LAYOUT_ITM, Fields::itm),
    };
    let mut fields = Fields(ocsd_shim_packet::default());
    let mut text = Original { layout, copy: MaybeUninit::uninit() };
    // SAFETY: the caller vouches for the packet and its layout; both outputs are ours to write.
    unsafe { ocsd_shim_packet_read(layout, c_packet, &mut fields.0, text.copy.as_mut_ptr()) };
    let kind = match fields.0.kind {
        OCSD_SHIM_PACKET_UNSYNCHRONISED => PacketKind::Unsynchronised,
        OCSD_SHIM_PACKET_SYNC => PacketKind::Sync,
        OCSD_SHIM_PACKET_INCOMPLETE => PacketKind::Incomplete,
        OCSD_SHIM_PACKET_INVALID => PacketKind::Invalid,
        _ => typed(&fields).unwrap_or(PacketKind::Other),
    };
    let mut bytes = Box::<[u8]>::from(bytes);
    if let (OCSD_SHIM_PACKET_GLOBAL_TIMESTAMP_LOW, [_, _, _, _, last]) =
        (fields.0.kind, &mut *bytes)
    {
        // OpenCSD clears the two flags in the bytes themselves as it reads them.
        *last |= fields.0.source << 5;
    }
    Packet { offset, trace_id, kind, bytes, text: Arc::new(text) }
}

/// OpenCSD's own form of a packet, which only its formatter reads.
struct Original {
    layout: u32,
    copy: MaybeUninit<ocsd_shim_packet_copy>,
}

impl fmt::Display for Original {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The longest text, an ETMv3 sync packet with every field, has about 220 characters.
        let mut buffer = [0_u8; 320];
        // SAFETY: the shim made the copy for this layout, it holds no pointers, and the size is the
        // buffer's.
        let length = unsafe {
            let (start, size) = (buffer.as_mut_ptr().cast(), buffer.len());
            ocsd_shim_packet_text(self.layout, self.copy.as_ptr(), start, size)
        };
        f.pad(&String::from_utf8_lossy(&buffer[..length]))
    }
}

struct Fields(ocsd_shim_packet);

impl Fields {
    fn has(&self, flag: ocsd_shim_packet_flag) -> bool {
        self.0.flags & flag != 0
    }

    fn cycles(&self) -> Option<u32> {
        self.has(OCSD_SHIM_HAS_CYCLES).then_some(self.0.cycles)
    }

    fn count(&self) -> Option<u32> {
        self.has(OCSD_SHIM_HAS_COUNT).then_some(self.0.count)
    }

    fn atoms(&self) -> Atoms {
        Atoms { bits: self.0.atoms, count: self.0.atom_count }
    }

    fn isa(&self) -> Isa {
        match self.0.isa.into() {
            OCSD_SHIM_PACKET_ISA_A32 => Isa::A32,
            OCSD_SHIM_PACKET_ISA_T32 => Isa::T32,
            OCSD_SHIM_PACKET_ISA_A64 => Isa::A64,
            OCSD_SHIM_PACKET_ISA_THUMB_EE => Isa::ThumbEe,
            OCSD_SHIM_PACKET_ISA_JAZELLE => Isa::Jazelle,
            _ => Isa::Unknown,
        }
    }

    fn address(&self) -> Address {
        Address { value: self.0.address, known_bits: self.0.address_bits, isa: self.isa() }
    }

    fn context(&self, exception_level: Option<u8>) -> Option<Context> {
        let state = (self.has(OCSD_SHIM_IS_ROOT_OR_REALM), self.has(OCSD_SHIM_IS_NON_SECURE));
        self.has(OCSD_SHIM_HAS_CONTEXT).then(|| Context {
            isa: self.isa(),
            is_64_bit: self.has(OCSD_SHIM_IS_64_BIT),
            security: match state {
                (false, false) => Security::Secure,
                (false, true) => Security::NonSecure,
                (true, false) => Security::Root,
                (true, true) => Security::Realm,
            },
            exception_level,
            context_id: self.has(OCSD_SHIM_HAS_CONTEXT_ID).then_some(self.0.context_id),
            vmid: self.has(OCSD_SHIM_HAS_VMID).then_some(self.0.vmid),
        })
    }

    fn etmv4(&self) -> Option<PacketKind> {
        use Etmv4Packet as P;
        let ocsd_shim_packet { value, count, exception_level, .. } = self.0;
        let context = || self.context(Some(exception_level));
        Some(PacketKind::Etmv4(match self.0.kind {
            OCSD_SHIM_PACKET_ATOMS => P::Atoms(self.atoms()),
            OCSD_SHIM_PACKET_ADDRESS => P::Address { address: self.address(), context: context() },
            OCSD_SHIM_PACKET_SOURCE_ADDRESS => P::SourceAddress(self.address()),
            OCSD_SHIM_PACKET_CONTEXT => P::Context(context()),
            OCSD_SHIM_PACKET_TRACE_INFO => P::TraceInfo {
                cycle_threshold: self.cycles(),
                speculation_depth: count,
                in_transaction: self.has(OCSD_SHIM_IS_IN_TRANSACTION),
            },
            OCSD_SHIM_PACKET_TRACE_ON => P::TraceOn,
            OCSD_SHIM_PACKET_EXCEPTION => P::Exception {
                number: value as u16,
                at_branch_target: self.has(OCSD_SHIM_IS_AT_BRANCH_TARGET),
                fault_pending: self.has(OCSD_SHIM_IS_FAULT_PENDING),
            },
            OCSD_SHIM_PACKET_EXCEPTION_RETURN => P::ExceptionReturn,
            OCSD_SHIM_PACKET_FUNCTION_RETURN => P::FunctionReturn,
            OCSD_SHIM_PACKET_RESET => P::Reset,
            OCSD_SHIM_PACKET_TIMESTAMP => {
                P::Timestamp { value: self.0.timestamp, cycles: self.cycles() }
            }
            OCSD_SHIM_PACKET_TIMESTAMP_MARKER => P::TimestampMarker,
            OCSD_SHIM_PACKET_CYCLE_COUNT => {
                P::CycleCount { cycles: self.0.cycles, commit: self.count() }
            }
            OCSD_SHIM_PACKET_COMMIT => P::Commit(count),
            OCSD_SHIM_PACKET_CANCEL => P::Cancel {
                atoms: self.atoms(),
                count,
                mispredict: self.has(OCSD_SHIM_IS_MISPREDICT),
            },
            OCSD_SHIM_PACKET_DISCARD => P::Discard,
            OCSD_SHIM_PACKET_OVERFLOW => P::Overflow,
            OCSD_SHIM_PACKET_Q => P::Q {
                instructions: self.count(),
                address: self.has(OCSD_SHIM_HAS_ADDRESS).then(|| self.address()),
            },
            OCSD_SHIM_PACKET_EVENT => P::Event(value as u8),
            OCSD_SHIM_PACKET_TRANSACTION_START => P::Transaction(Transaction::Start),
            OCSD_SHIM_PACKET_TRANSACTION_COMMIT => P::Transaction(Transaction::Commit),
            OCSD_SHIM_PACKET_TRANSACTION_FAIL => P::Transaction(Transaction::Fail),
            OCSD_SHIM_PACKET_INSTRUMENTATION => P::Instrumentation { exception_level, value },
            OCSD_SHIM_PACKET_IGNORE => P::Ignore,
            _ => return None,
        }))
    }

    fn etmv3(&self) -> Option<PacketKind> {
        use Etmv3Packet as P;
        let (address, cycles) = (self.address(), self.cycles());
        // These protocols tell only Hyp mode from the rest.
        let context = self.context(Some(self.0.exception_level).filter(|&level| level == 2));
        Some(PacketKind::Etmv3(match self.0.kind {
            OCSD_SHIM_PACKET_ATOMS => P::Atoms { atoms: self.atoms(), cycles },
            OCSD_SHIM_PACKET_ADDRESS => P::Branch {
                address,
                context,
                exception: self.has(OCSD_SHIM_HAS_EXCEPTION).then_some(self.0.value as u16),
                cancelled: self.has(OCSD_SHIM_IS_CANCELLED),
                cycles,
            },
            OCSD_SHIM_PACKET_INSTRUCTION_SYNC => {
                let reason = match self.0.value {
                    1 => Some(TraceOnReason::Enabled),
                    2 => Some(TraceOnReason::Overflow),
                    3 => Some(TraceOnReason::DebugExit),
                    _ => None,
                };
                P::InstructionSync { reason, address, context: context?, cycles }
            }
            OCSD_SHIM_PACKET_WAYPOINT => P::Waypoint(address),
            OCSD_SHIM_PACKET_CONTEXT_ID => P::ContextId(self.0.context_id),
            OCSD_SHIM_PACKET_VMID => P::Vmid(self.0.vmid),
            OCSD_SHIM_PACKET_EXCEPTION => P::ExceptionEntry,
            OCSD_SHIM_PACKET_EXCEPTION_RETURN => P::ExceptionReturn,
            OCSD_SHIM_PACKET_TIMESTAMP => P::Timestamp { value: self.0.timestamp, cycles },
            OCSD_SHIM_PACKET_CYCLE_COUNT => P::CycleCount(self.0.cycles),
            OCSD_SHIM_PACKET_DATA => P::Data {
                address: self.has(OCSD_SHIM_HAS_ADDRESS).then_some(address),
                value: self.has(OCSD_SHIM_HAS_VALUE).then_some(self.0.value as u32),
                tag: Some(self.0.source).filter(|&tag| tag != 0),
            },
            OCSD_SHIM_PACKET_STORE_FAILED => P::StoreFailed,
            OCSD_SHIM_PACKET_DATA_SUPPRESSED => P::DataSuppressed,
            OCSD_SHIM_PACKET_TRIGGER => P::Trigger,
            OCSD_SHIM_PACKET_IGNORE => P::Ignore,
            _ => return None,
        }))
    }

    fn stm(&self) -> Option<PacketKind> {
        use StmPacket as P;
        let ocsd_shim_packet { source: master, channel, value, value_bits: bits, .. } = self.0;
        let timestamp = self.has(OCSD_SHIM_HAS_TIMESTAMP).then_some(self.0.timestamp);
        Some(PacketKind::Stm(match self.0.kind {
            OCSD_SHIM_PACKET_DATA | OCSD_SHIM_PACKET_FLAG => {
                let marked = self.has(OCSD_SHIM_IS_MARKED);
                P::Data { master, channel, value, bits, marked, timestamp }
            }
            OCSD_SHIM_PACKET_VERSION => P::Version(value as u8),
            OCSD_SHIM_PACKET_FREQUENCY => P::Frequency(value as u32),
            OCSD_SHIM_PACKET_MASTER => P::Master(master),
            OCSD_SHIM_PACKET_CHANNEL => P::Channel(channel),
            OCSD_SHIM_PACKET_TRIGGER => P::Trigger { value: value as u8, timestamp },
            OCSD_SHIM_PACKET_MASTER_ERROR => P::MasterError(value as u8),
            OCSD_SHIM_PACKET_GLOBAL_ERROR => P::GlobalError(value as u8),
            OCSD_SHIM_PACKET_IGNORE => P::Null,
            _ => return None,
        }))
    }

    fn itm(&self) -> Option<PacketKind> {
        use ItmPacket as P;
        let ocsd_shim_packet { source, value_bits: bits, .. } = self.0;
        let (value, size) = (self.0.value as u32, bits / 8);
        // Packets without a source keep their flags in that field.
        let flag = |bit: u8| source >> bit & 1 == 1;
        Some(PacketKind::Itm(match self.0.kind {
            OCSD_SHIM_PACKET_DATA => P::Software { port: source, value, size },
            OCSD_SHIM_PACKET_HARDWARE => P::Hardware { discriminator: source, value, size },
            OCSD_SHIM_PACKET_TIMESTAMP => P::LocalTimestamp {
                delta: value,
                timestamp_delayed: flag(0),
                data_delayed: flag(1),
            },
            OCSD_SHIM_PACKET_GLOBAL_TIMESTAMP_LOW => {
                P::GlobalTimestampLow { value, bits, wrapped: flag(1), frequency_changed: flag(0) }
            }
            OCSD_SHIM_PACKET_GLOBAL_TIMESTAMP_HIGH => P::GlobalTimestampHigh(self.0.value),
            OCSD_SHIM_PACKET_EXTENSION => P::Extension { value, hardware: flag(7) },
            OCSD_SHIM_PACKET_OVERFLOW => P::Overflow,
            _ => return None,
        }))
    }
}
