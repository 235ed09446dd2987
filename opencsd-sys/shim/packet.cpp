// OpenCSD sets only those fields of a packet that its type needs, so each type reads only its own.

#include "packet.h"

#include <opencsd/c_api/opencsd_c_api.h>

#include <climits>
#include <cstdio>
#include <cstring>
#include <mutex>

// ITM came after the oldest version that we can link to.
#ifdef OCSD_BUILTIN_DCD_ITM
#include <opencsd/itm/trc_pkt_types_itm.h>
#endif

namespace {

using Fields = ocsd_shim_packet;
using Kind = ocsd_shim_packet_kind;

void set_flag(Fields &out, ocsd_shim_packet_flag flag, bool set = true) {
    if (set)
        out.flags |= flag;
}

void set_address(Fields &out, const ocsd_pkt_vaddr &address) {
    set_flag(out, OCSD_SHIM_HAS_ADDRESS);
    out.address_bits = address.valid_bits < 64 ? address.valid_bits : 64;
    out.address = address.val;
    if (out.address_bits < 64)
        out.address &= (uint64_t{1} << out.address_bits) - 1;
}

void set_atoms(Fields &out, const ocsd_pkt_atom &atoms) {
    out.atom_count = atoms.num < 32 ? atoms.num : 32;
    if (out.atom_count)
        out.atoms = atoms.En_bits & (UINT32_MAX >> (32 - out.atom_count));
}

void set_cycles(Fields &out, uint32_t cycles) {
    set_flag(out, OCSD_SHIM_HAS_CYCLES);
    out.cycles = cycles;
}

void set_count(Fields &out, uint32_t count) {
    set_flag(out, OCSD_SHIM_HAS_COUNT);
    out.count = count;
}

void set_timestamp(Fields &out, uint64_t timestamp) {
    set_flag(out, OCSD_SHIM_HAS_TIMESTAMP);
    out.timestamp = timestamp;
}

template <class Context> void set_ids(Fields &out, const Context &context) {
    if (context.updated_c) {
        set_flag(out, OCSD_SHIM_HAS_CONTEXT_ID);
        out.context_id = context.ctxtID;
    }
    if (context.updated_v) {
        set_flag(out, OCSD_SHIM_HAS_VMID);
        out.vmid = context.VMID;
    }
}

void set_etmv4_context(Fields &out, const etmv4_context_t &context) {
    if (!context.updated)
        return;
    set_flag(out, OCSD_SHIM_HAS_CONTEXT);
    set_flag(out, OCSD_SHIM_IS_64_BIT, context.SF);
    set_flag(out, OCSD_SHIM_IS_NON_SECURE, context.NS);
    set_flag(out, OCSD_SHIM_IS_ROOT_OR_REALM, context.NSE);
    out.exception_level = context.EL;
    if (context.SF)
        out.isa = OCSD_SHIM_PACKET_ISA_A64;
    set_ids(out, context);
}

void set_etmv4_address(Fields &out, const ocsd_etmv4_i_pkt &in) {
    set_address(out, in.v_addr);
    if (in.v_addr_ISA)
        out.isa = OCSD_SHIM_PACKET_ISA_T32;
}

Kind read_etmv4(const ocsd_etmv4_i_pkt &in, Fields &out) {
    switch (in.type) {
    case ETM4_PKT_I_NOTSYNC:
        return OCSD_SHIM_PACKET_UNSYNCHRONISED;
    case ETM4_PKT_I_ASYNC:
        return OCSD_SHIM_PACKET_SYNC;
    case ETM4_PKT_I_INCOMPLETE_EOT:
        return OCSD_SHIM_PACKET_INCOMPLETE;
    case ETM4_PKT_I_BAD_SEQUENCE:
    case ETM4_PKT_I_BAD_TRACEMODE:
    case ETM4_PKT_I_RESERVED:
    case ETM4_PKT_I_RESERVED_CFG:
        return OCSD_SHIM_PACKET_INVALID;
    case ETM4_PKT_I_TRACE_INFO:
        if (in.trace_info.bits.cc_enabled)
            set_cycles(out, in.pkt_valid.bits.cc_thresh_valid ? in.cc_threshold : 0);
        set_flag(out, OCSD_SHIM_IS_IN_TRANSACTION, in.trace_info.bits.in_trans_state);
        set_count(out, in.pkt_valid.bits.spec_depth_valid ? in.curr_spec_depth : 0);
        return OCSD_SHIM_PACKET_TRACE_INFO;
    case ETM4_PKT_I_TRACE_ON:
        return OCSD_SHIM_PACKET_TRACE_ON;
    case ETM4_PKT_I_TIMESTAMP:
        set_timestamp(out, in.ts.timestamp);
        if (in.pkt_valid.bits.cc_valid)
            set_cycles(out, in.cycle_count);
        return OCSD_SHIM_PACKET_TIMESTAMP;
    case ETE_PKT_I_TS_MARKER:
        return OCSD_SHIM_PACKET_TIMESTAMP_MARKER;
    case ETM4_PKT_I_EXCEPT:
        out.value = in.exception_info.exceptionType;
        set_flag(out, OCSD_SHIM_IS_AT_BRANCH_TARGET, in.exception_info.addr_interp == 2);
        set_flag(out, OCSD_SHIM_IS_FAULT_PENDING, in.exception_info.m_fault_pending);
        return OCSD_SHIM_PACKET_EXCEPTION;
    case ETM4_PKT_I_EXCEPT_RTN:
        return OCSD_SHIM_PACKET_EXCEPTION_RETURN;
    case ETM4_PKT_I_FUNC_RET:
        return OCSD_SHIM_PACKET_FUNCTION_RETURN;
    case ETM4_PKT_I_CCNT_F1:
    case ETM4_PKT_I_CCNT_F2:
    case ETM4_PKT_I_CCNT_F3:
        set_cycles(out, in.cycle_count);
        if (in.pkt_valid.bits.commit_elem_valid)
            set_count(out, in.commit_elements);
        return OCSD_SHIM_PACKET_CYCLE_COUNT;
    case ETM4_PKT_I_COMMIT:
        set_count(out, in.commit_elements);
        return OCSD_SHIM_PACKET_COMMIT;
    case ETM4_PKT_I_CANCEL_F1:
    case ETM4_PKT_I_CANCEL_F1_MISPRED:
    case ETM4_PKT_I_CANCEL_F2:
    case ETM4_PKT_I_CANCEL_F3:
    case ETM4_PKT_I_MISPREDICT:
        set_atoms(out, in.atom);
        set_count(out, in.cancel_elements);
        set_flag(out, OCSD_SHIM_IS_MISPREDICT, in.type != ETM4_PKT_I_CANCEL_F1);
        return OCSD_SHIM_PACKET_CANCEL;
    case ETM4_PKT_I_DISCARD:
        return OCSD_SHIM_PACKET_DISCARD;
    case ETM4_PKT_I_OVERFLOW:
        return OCSD_SHIM_PACKET_OVERFLOW;
    case ETM4_PKT_I_IGNORE:
        return OCSD_SHIM_PACKET_IGNORE;
    case ETM4_PKT_I_EVENT:
        out.value = in.event_val;
        return OCSD_SHIM_PACKET_EVENT;
    case ETM4_PKT_I_CTXT:
        set_etmv4_context(out, in.context);
        return OCSD_SHIM_PACKET_CONTEXT;
    case ETM4_PKT_I_ADDR_CTXT_L_32IS0:
    case ETM4_PKT_I_ADDR_CTXT_L_32IS1:
    case ETM4_PKT_I_ADDR_CTXT_L_64IS0:
    case ETM4_PKT_I_ADDR_CTXT_L_64IS1:
        out.isa = OCSD_SHIM_PACKET_ISA_A32;
        set_etmv4_context(out, in.context);
        set_etmv4_address(out, in);
        return OCSD_SHIM_PACKET_ADDRESS;
    case ETM4_PKT_I_ADDR_MATCH:
    case ETM4_PKT_I_ADDR_S_IS0:
    case ETM4_PKT_I_ADDR_S_IS1:
    case ETM4_PKT_I_ADDR_L_32IS0:
    case ETM4_PKT_I_ADDR_L_32IS1:
    case ETM4_PKT_I_ADDR_L_64IS0:
    case ETM4_PKT_I_ADDR_L_64IS1:
        set_etmv4_address(out, in);
        return OCSD_SHIM_PACKET_ADDRESS;
    case ETE_PKT_I_SRC_ADDR_MATCH:
    case ETE_PKT_I_SRC_ADDR_S_IS0:
    case ETE_PKT_I_SRC_ADDR_S_IS1:
    case ETE_PKT_I_SRC_ADDR_L_32IS0:
    case ETE_PKT_I_SRC_ADDR_L_32IS1:
    case ETE_PKT_I_SRC_ADDR_L_64IS0:
    case ETE_PKT_I_SRC_ADDR_L_64IS1:
        set_etmv4_address(out, in);
        return OCSD_SHIM_PACKET_SOURCE_ADDRESS;
    case ETM4_PKT_I_Q:
        if (in.Q_pkt.count_present)
            set_count(out, in.Q_pkt.q_count);
        if (in.Q_pkt.addr_present || in.Q_pkt.addr_match)
            set_etmv4_address(out, in);
        return OCSD_SHIM_PACKET_Q;
    case ETM4_PKT_I_ATOM_F1:
    case ETM4_PKT_I_ATOM_F2:
    case ETM4_PKT_I_ATOM_F3:
    case ETM4_PKT_I_ATOM_F4:
    case ETM4_PKT_I_ATOM_F5:
    case ETM4_PKT_I_ATOM_F6:
        set_atoms(out, in.atom);
        return OCSD_SHIM_PACKET_ATOMS;
    case ETE_PKT_I_PE_RESET:
        return OCSD_SHIM_PACKET_RESET;
    case ETE_PKT_I_TRANS_ST:
        return OCSD_SHIM_PACKET_TRANSACTION_START;
    case ETE_PKT_I_TRANS_COMMIT:
        return OCSD_SHIM_PACKET_TRANSACTION_COMMIT;
    case ETE_PKT_I_TRANS_FAIL:
        return OCSD_SHIM_PACKET_TRANSACTION_FAIL;
#if OCSD_VER_NUM >= 0x010400
    case ETE_PKT_I_ITE:
        out.exception_level = in.ite_pkt.el;
        out.value = in.ite_pkt.value;
        return OCSD_SHIM_PACKET_INSTRUMENTATION;
#endif
    default:
        return OCSD_SHIM_PACKET_OTHER;
    }
}

ocsd_shim_packet_isa isa_of(ocsd_isa isa) {
    switch (isa) {
    case ocsd_isa_arm:
        return OCSD_SHIM_PACKET_ISA_A32;
    case ocsd_isa_thumb2:
        return OCSD_SHIM_PACKET_ISA_T32;
    case ocsd_isa_tee:
        return OCSD_SHIM_PACKET_ISA_THUMB_EE;
    case ocsd_isa_jazelle:
        return OCSD_SHIM_PACKET_ISA_JAZELLE;
    default:
        return OCSD_SHIM_PACKET_ISA_UNKNOWN;
    }
}

// The address, context and exception, which ETMv3 and PTM name alike.
template <class Packet> void set_armv7_state(Fields &out, const Packet &in, bool has_context) {
    set_address(out, in.addr);
    out.isa = isa_of(in.curr_isa);
    if (has_context) {
        set_flag(out, OCSD_SHIM_HAS_CONTEXT);
        set_flag(out, OCSD_SHIM_IS_NON_SECURE, in.context.curr_NS);
        out.exception_level = in.context.curr_Hyp ? 2 : 0;
        set_ids(out, in.context);
    }
    if (in.exception.bits.present) {
        set_flag(out, OCSD_SHIM_HAS_EXCEPTION);
        out.value = in.exception.number;
    }
}

Kind read_etmv3(const ocsd_etmv3_pkt &in, Fields &out) {
    switch (in.type) {
    case ETM3_PKT_NOTSYNC:
        return OCSD_SHIM_PACKET_UNSYNCHRONISED;
    case ETM3_PKT_A_SYNC:
        return OCSD_SHIM_PACKET_SYNC;
    case ETM3_PKT_INCOMPLETE_EOT:
        return OCSD_SHIM_PACKET_INCOMPLETE;
    case ETM3_PKT_BAD_SEQUENCE:
    case ETM3_PKT_BAD_TRACEMODE:
    case ETM3_PKT_RESERVED:
        return OCSD_SHIM_PACKET_INVALID;
    case ETM3_PKT_I_SYNC:
    case ETM3_PKT_I_SYNC_CYCLE:
        set_armv7_state(out, in, true);
        if (in.isync_info.no_address)
            out.address = out.address_bits = 0;
        if (in.isync_info.has_cycle_count)
            set_cycles(out, in.cycle_count);
        out.value = in.isync_info.reason;
        return OCSD_SHIM_PACKET_INSTRUCTION_SYNC;
    case ETM3_PKT_BRANCH_ADDRESS:
        set_armv7_state(out, in, in.context.updated);
        set_flag(out, OCSD_SHIM_IS_CANCELLED,
                 in.exception.bits.present && in.exception.bits.cancel);
        return OCSD_SHIM_PACKET_ADDRESS;
    case ETM3_PKT_P_HDR:
        set_atoms(out, in.atom);
        if (in.cycle_count)
            set_cycles(out, in.cycle_count);
        return OCSD_SHIM_PACKET_ATOMS;
    case ETM3_PKT_CYCLE_COUNT:
        set_cycles(out, in.cycle_count);
        return OCSD_SHIM_PACKET_CYCLE_COUNT;
    case ETM3_PKT_TIMESTAMP:
        set_timestamp(out, in.timestamp);
        return OCSD_SHIM_PACKET_TIMESTAMP;
    case ETM3_PKT_CONTEXT_ID:
        out.context_id = in.context.ctxtID;
        return OCSD_SHIM_PACKET_CONTEXT_ID;
    case ETM3_PKT_VMID:
        out.vmid = in.context.VMID;
        return OCSD_SHIM_PACKET_VMID;
    case ETM3_PKT_EXCEPTION_ENTRY:
        return OCSD_SHIM_PACKET_EXCEPTION;
    case ETM3_PKT_EXCEPTION_EXIT:
        return OCSD_SHIM_PACKET_EXCEPTION_RETURN;
    case ETM3_PKT_NORM_DATA:
    case ETM3_PKT_OOO_DATA:
    case ETM3_PKT_OOO_ADDR_PLC:
    case ETM3_PKT_VAL_NOT_TRACED:
        if (in.data.update_addr)
            set_address(out, in.data.addr);
        set_flag(out, OCSD_SHIM_HAS_VALUE, in.data.update_dval);
        out.value = in.data.value;
        out.source = in.data.ooo_tag;
        return OCSD_SHIM_PACKET_DATA;
    case ETM3_PKT_STORE_FAIL:
        return OCSD_SHIM_PACKET_STORE_FAILED;
    case ETM3_PKT_DATA_SUPPRESSED:
        return OCSD_SHIM_PACKET_DATA_SUPPRESSED;
    case ETM3_PKT_TRIGGER:
        return OCSD_SHIM_PACKET_TRIGGER;
    case ETM3_PKT_IGNORE:
        return OCSD_SHIM_PACKET_IGNORE;
    default:
        return OCSD_SHIM_PACKET_OTHER;
    }
}

Kind read_ptm(const ocsd_ptm_pkt &in, Fields &out) {
    if (in.cc_valid)
        set_cycles(out, in.cycle_count);
    switch (in.type) {
    case PTM_PKT_NOTSYNC:
        return OCSD_SHIM_PACKET_UNSYNCHRONISED;
    case PTM_PKT_A_SYNC:
        return OCSD_SHIM_PACKET_SYNC;
    case PTM_PKT_INCOMPLETE_EOT:
        return OCSD_SHIM_PACKET_INCOMPLETE;
    case PTM_PKT_BAD_SEQUENCE:
    case PTM_PKT_RESERVED:
        return OCSD_SHIM_PACKET_INVALID;
    case PTM_PKT_I_SYNC:
        set_armv7_state(out, in, true);
        out.value = in.i_sync_reason;
        return OCSD_SHIM_PACKET_INSTRUCTION_SYNC;
    case PTM_PKT_BRANCH_ADDRESS:
        set_armv7_state(out, in, in.context.updated);
        return OCSD_SHIM_PACKET_ADDRESS;
    case PTM_PKT_WPOINT_UPDATE:
        set_armv7_state(out, in, false);
        return OCSD_SHIM_PACKET_WAYPOINT;
    case PTM_PKT_ATOM:
        set_atoms(out, in.atom);
        return OCSD_SHIM_PACKET_ATOMS;
    case PTM_PKT_TIMESTAMP:
        set_timestamp(out, in.timestamp);
        return OCSD_SHIM_PACKET_TIMESTAMP;
    case PTM_PKT_CONTEXT_ID:
        out.context_id = in.context.ctxtID;
        return OCSD_SHIM_PACKET_CONTEXT_ID;
    case PTM_PKT_VMID:
        out.vmid = in.context.VMID;
        return OCSD_SHIM_PACKET_VMID;
    case PTM_PKT_EXCEPTION_RET:
        return OCSD_SHIM_PACKET_EXCEPTION_RETURN;
    case PTM_PKT_TRIGGER:
        return OCSD_SHIM_PACKET_TRIGGER;
    case PTM_PKT_IGNORE:
        return OCSD_SHIM_PACKET_IGNORE;
    default:
        return OCSD_SHIM_PACKET_OTHER;
    }
}

Kind with_payload(Kind kind, Fields &out, uint64_t value, unsigned bits) {
    out.value = value;
    out.value_bits = static_cast<uint8_t>(bits);
    return kind;
}

Kind read_stm(const ocsd_stm_pkt &in, Fields &out) {
    out.source = in.master;
    out.channel = in.channel;
    set_flag(out, OCSD_SHIM_IS_MARKED, in.pkt_has_marker);
    if (in.pkt_has_ts)
        set_timestamp(out, in.timestamp);
    switch (in.type) {
    case STM_PKT_NOTSYNC:
        return OCSD_SHIM_PACKET_UNSYNCHRONISED;
    case STM_PKT_ASYNC:
        return OCSD_SHIM_PACKET_SYNC;
    case STM_PKT_INCOMPLETE_EOT:
        return OCSD_SHIM_PACKET_INCOMPLETE;
    case STM_PKT_BAD_SEQUENCE:
    case STM_PKT_RESERVED:
        return OCSD_SHIM_PACKET_INVALID;
    case STM_PKT_NULL:
        return OCSD_SHIM_PACKET_IGNORE;
    case STM_PKT_M8:
        return OCSD_SHIM_PACKET_MASTER;
    case STM_PKT_C8:
    case STM_PKT_C16:
        return OCSD_SHIM_PACKET_CHANNEL;
    case STM_PKT_FLAG:
        return OCSD_SHIM_PACKET_FLAG;
    case STM_PKT_VERSION:
        return with_payload(OCSD_SHIM_PACKET_VERSION, out, in.payload.D8, 4);
    case STM_PKT_FREQ:
        return with_payload(OCSD_SHIM_PACKET_FREQUENCY, out, in.payload.D32, 32);
    case STM_PKT_TRIG:
        return with_payload(OCSD_SHIM_PACKET_TRIGGER, out, in.payload.D8, 8);
    case STM_PKT_MERR:
        return with_payload(OCSD_SHIM_PACKET_MASTER_ERROR, out, in.payload.D8, 8);
    case STM_PKT_GERR:
        return with_payload(OCSD_SHIM_PACKET_GLOBAL_ERROR, out, in.payload.D8, 8);
    case STM_PKT_D4:
        return with_payload(OCSD_SHIM_PACKET_DATA, out, in.payload.D8 & 0xf, 4);
    case STM_PKT_D8:
        return with_payload(OCSD_SHIM_PACKET_DATA, out, in.payload.D8, 8);
    case STM_PKT_D16:
        return with_payload(OCSD_SHIM_PACKET_DATA, out, in.payload.D16, 16);
    case STM_PKT_D32:
        return with_payload(OCSD_SHIM_PACKET_DATA, out, in.payload.D32, 32);
    case STM_PKT_D64:
        return with_payload(OCSD_SHIM_PACKET_DATA, out, in.payload.D64, 64);
    default:
        return OCSD_SHIM_PACKET_OTHER;
    }
}

#ifdef OCSD_BUILTIN_DCD_ITM
Kind read_itm(const ocsd_itm_pkt &in, Fields &out) {
    out.source = in.src_id;
    const uint64_t value = uint64_t{in.val_ext} << 32 | in.value;
    const unsigned bits = in.val_sz * CHAR_BIT;
    switch (in.type) {
    case ITM_PKT_NOTSYNC:
        return OCSD_SHIM_PACKET_UNSYNCHRONISED;
    case ITM_PKT_ASYNC:
        return OCSD_SHIM_PACKET_SYNC;
    case ITM_PKT_INCOMPLETE_EOT:
        return OCSD_SHIM_PACKET_INCOMPLETE;
    case ITM_PKT_BAD_SEQUENCE:
    case ITM_PKT_RESERVED:
        return OCSD_SHIM_PACKET_INVALID;
    case ITM_PKT_OVERFLOW:
        return OCSD_SHIM_PACKET_OVERFLOW;
    case ITM_PKT_SWIT:
        return with_payload(OCSD_SHIM_PACKET_DATA, out, value, bits);
    case ITM_PKT_DWT:
        return with_payload(OCSD_SHIM_PACKET_HARDWARE, out, value, bits);
    case ITM_PKT_TS_LOCAL:
        return with_payload(OCSD_SHIM_PACKET_TIMESTAMP, out, value, bits);
    case ITM_PKT_TS_GLOBAL_1:
        // Seven bits come in each byte but the fourth.
        return with_payload(OCSD_SHIM_PACKET_GLOBAL_TIMESTAMP_LOW, out, value,
                            in.val_sz < 4 ? in.val_sz * 7 : 26);
    case ITM_PKT_TS_GLOBAL_2:
        return with_payload(OCSD_SHIM_PACKET_GLOBAL_TIMESTAMP_HIGH, out, value, bits);
    case ITM_PKT_EXTENSION:
        return with_payload(OCSD_SHIM_PACKET_EXTENSION, out, value, bits);
    default:
        return OCSD_SHIM_PACKET_OTHER;
    }
}
#endif

template <class Packet>
void read(Kind (*reader)(const Packet &, Fields &), const void *packet, Fields &fields,
          ocsd_shim_packet_copy &copy) {
    static_assert(sizeof(Packet) <= sizeof(copy) && alignof(Packet) <= alignof(uint64_t),
                  "a packet must fit in its copy");
    std::memcpy(&copy, packet, sizeof(Packet));
    fields.kind = reader(*static_cast<const Packet *>(packet), fields);
}

ocsd_trace_protocol_t protocol_of(uint32_t layout) {
    switch (layout) {
    case OCSD_SHIM_LAYOUT_ETMV4:
        return OCSD_PROTOCOL_ETMV4I;
    case OCSD_SHIM_LAYOUT_ETMV3:
        return OCSD_PROTOCOL_ETMV3;
    case OCSD_SHIM_LAYOUT_PTM:
        return OCSD_PROTOCOL_PTM;
    case OCSD_SHIM_LAYOUT_STM:
        return OCSD_PROTOCOL_STM;
#ifdef OCSD_BUILTIN_DCD_ITM
    case OCSD_SHIM_LAYOUT_ITM:
        return OCSD_PROTOCOL_ITM;
#endif
    default:
        return OCSD_PROTOCOL_UNKNOWN;
    }
}

// For ETMv3 and PTM, OpenCSD writes the VMID as a character, which may be any byte.
template <class Packet>
void rewrite_vmid(const ocsd_shim_packet_copy &copy, const char *format, char *text, size_t size) {
    static const char label[] = "VMID=0x";
    if (char *found = std::strstr(text, label)) {
        Packet packet;
        std::memcpy(&packet, &copy, sizeof(packet));
        char *digits = found + std::strlen(label);
        std::snprintf(digits, size - (digits - text), format, packet.context.VMID);
    }
}

} // namespace

void ocsd_shim_packet_read(uint32_t layout, const void *packet, ocsd_shim_packet *fields,
                           ocsd_shim_packet_copy *copy) {
    std::memset(fields, 0, sizeof(*fields));
    switch (layout) {
    case OCSD_SHIM_LAYOUT_ETMV4:
        return read(read_etmv4, packet, *fields, *copy);
    case OCSD_SHIM_LAYOUT_ETMV3:
        return read(read_etmv3, packet, *fields, *copy);
    case OCSD_SHIM_LAYOUT_PTM:
        return read(read_ptm, packet, *fields, *copy);
    case OCSD_SHIM_LAYOUT_STM:
        return read(read_stm, packet, *fields, *copy);
#ifdef OCSD_BUILTIN_DCD_ITM
    case OCSD_SHIM_LAYOUT_ITM:
        return read(read_itm, packet, *fields, *copy);
#endif
    }
}

size_t ocsd_shim_packet_text(uint32_t layout, const ocsd_shim_packet_copy *copy, char *buffer,
                             size_t size) {
    try {
        // OpenCSD formats numbers in static buffers.
        static std::mutex formatter;
        const std::lock_guard<std::mutex> lock(formatter);
        const int room = size < INT_MAX ? static_cast<int>(size) : INT_MAX;
        if (ocsd_pkt_str(protocol_of(layout), copy, buffer, room) != OCSD_OK)
            return 0;
    } catch (...) {
        return 0;
    }
    if (layout == OCSD_SHIM_LAYOUT_ETMV3)
        rewrite_vmid<ocsd_etmv3_pkt>(*copy, "%x", buffer, size);
    else if (layout == OCSD_SHIM_LAYOUT_PTM)
        rewrite_vmid<ocsd_ptm_pkt>(*copy, "%02x; ", buffer, size);
    return std::strlen(buffer);
}
