// Has OpenCSD put an element into words. Its formatter indexes tables with the element's fields,
// so it gets a zeroed element with every such field in range.
#include "decoder.h"

#include <algorithm>
#include <cstring>

namespace {

template <class Enum> Enum at_most(uint32_t number, Enum last) {
    return static_cast<Enum>(std::min<uint32_t>(number, last));
}

ocsd_isa restore_isa(uint8_t isa) {
    return isa < OCSD_SHIM_ISA_UNKNOWN ? static_cast<ocsd_isa>(isa) : ocsd_isa_unknown;
}

void restore_range(const ocsd_shim_range &from, ocsd_generic_trace_elem &to) {
    to.num_instr_range = from.instructions;
    to.last_instr_sz = from.last_size;
    to.last_instr_exec = (from.flags & OCSD_SHIM_RANGE_TAKEN) != 0;
    to.last_instr_cond = (from.flags & OCSD_SHIM_RANGE_CONDITIONAL) != 0;
    for (int type = OCSD_INSTR_OTHER; type <= OCSD_INSTR_TSTART; type++) {
        for (int sub = OCSD_S_INSTR_NONE; sub <= OCSD_S_INSTR_V7_IMPLIED_RET; sub++) {
            to.last_i_type = static_cast<ocsd_instr_type>(type);
            to.last_i_subtype = static_cast<ocsd_instr_subtype>(sub);
            if (shim::instruction_kind(to.last_i_type, to.last_i_subtype) == from.last_kind)
                return;
        }
    }
}

// Room for an STM payload of any width.
union Payload {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
};

// Fills in the fields of the element's kind, and returns OpenCSD's name for that kind.
ocsd_gen_trc_elem_t restore(const ocsd_shim_element &from, ocsd_generic_trace_elem &to,
                            Payload &payload) {
    const auto has = [&](uint32_t flag) { return (from.flags & flag) != 0; };
    to.has_cc = has(OCSD_SHIM_FLAG_CYCLES);
    to.cycle_count = from.cycles;
    to.timestamp = from.timestamp;
    to.st_addr = from.range.start;
    to.en_addr = from.range.end;
    to.isa = restore_isa(from.range.isa);
    switch (from.kind) {
    case OCSD_SHIM_ELEMENT_NO_SYNC:
        to.unsync_eot_info = at_most(from.detail, UNSYNC_EOT);
        return OCSD_GEN_TRC_ELEM_NO_SYNC;
    case OCSD_SHIM_ELEMENT_END_OF_TRACE:
        to.unsync_eot_info = at_most(from.detail, UNSYNC_EOT);
        return OCSD_GEN_TRC_ELEM_EO_TRACE;
    case OCSD_SHIM_ELEMENT_TRACE_ON:
        to.trace_on_reason = at_most(from.detail, TRACE_ON_EX_DEBUG);
        return OCSD_GEN_TRC_ELEM_TRACE_ON;
    case OCSD_SHIM_ELEMENT_CONTEXT:
        to.context.security_level = at_most(from.detail, ocsd_sec_realm);
        to.context.exception_level = at_most(from.level, ocsd_EL3);
        to.context.context_id = from.context_id;
        to.context.vmid = from.vmid;
        to.context.bits64 = has(OCSD_SHIM_FLAG_64_BIT);
        to.context.el_valid = has(OCSD_SHIM_FLAG_LEVEL);
        to.context.ctxt_id_valid = has(OCSD_SHIM_FLAG_CONTEXT_ID);
        to.context.vmid_valid = has(OCSD_SHIM_FLAG_VMID);
        return OCSD_GEN_TRC_ELEM_PE_CONTEXT;
    case OCSD_SHIM_ELEMENT_RANGE:
        restore_range(from.range, to);
        return OCSD_GEN_TRC_ELEM_INSTR_RANGE;
    case OCSD_SHIM_ELEMENT_UNKNOWN_PATH:
        to.num_instr_range = from.range.instructions;
        return OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH;
    case OCSD_SHIM_ELEMENT_UNREADABLE:
        to.exception_number = from.detail;
        return OCSD_GEN_TRC_ELEM_ADDR_NACC;
    case OCSD_SHIM_ELEMENT_ADDRESS_UNKNOWN:
        return OCSD_GEN_TRC_ELEM_ADDR_UNKNOWN;
    case OCSD_SHIM_ELEMENT_EXCEPTION:
        to.exception_number = static_cast<uint32_t>(from.value);
        to.excep_ret_addr = has(OCSD_SHIM_FLAG_RETURN_ADDRESS);
        to.excep_ret_addr_br_tgt = has(OCSD_SHIM_FLAG_BRANCH_TARGET);
        return OCSD_GEN_TRC_ELEM_EXCEPTION;
    case OCSD_SHIM_ELEMENT_EXCEPTION_RETURN:
        return OCSD_GEN_TRC_ELEM_EXCEPTION_RET;
    case OCSD_SHIM_ELEMENT_TIMESTAMP:
        return OCSD_GEN_TRC_ELEM_TIMESTAMP;
    case OCSD_SHIM_ELEMENT_CYCLE_COUNT:
        return OCSD_GEN_TRC_ELEM_CYCLE_COUNT;
    case OCSD_SHIM_ELEMENT_TRIGGER:
        to.trace_event.ev_type = EVENT_TRIGGER;
        return OCSD_GEN_TRC_ELEM_EVENT;
    case OCSD_SHIM_ELEMENT_EVENT:
        to.trace_event.ev_type = EVENT_NUMBERED;
        to.trace_event.ev_number = static_cast<uint16_t>(from.value);
        return OCSD_GEN_TRC_ELEM_EVENT;
    case OCSD_SHIM_ELEMENT_TIMESTAMP_MARKER:
        return OCSD_GEN_TRC_ELEM_SYNC_MARKER;
    case OCSD_SHIM_ELEMENT_TRANSACTION:
        to.mem_trans = at_most(from.detail, OCSD_MEM_TRANS_FAIL);
        return OCSD_GEN_TRC_ELEM_MEMTRANS;
    case OCSD_SHIM_ELEMENT_STM: {
        if (from.size <= 8)
            payload.u8 = static_cast<uint8_t>(from.value);
        else if (from.size == 16)
            payload.u16 = static_cast<uint16_t>(from.value);
        else if (from.size == 32)
            payload.u32 = static_cast<uint32_t>(from.value);
        else
            payload.u64 = from.value;
        to.ptr_extended_data = &payload;
        ocsd_swt_info_t &info = to.sw_trace_info;
        info.swt_master_id = from.master;
        info.swt_channel_id = from.channel;
        info.swt_payload_pkt_bitsize = from.size;
        info.swt_id_valid = has(OCSD_SHIM_FLAG_SOURCE);
        info.swt_has_timestamp = has(OCSD_SHIM_FLAG_TIMESTAMP);
        info.swt_marker_packet = has(OCSD_SHIM_FLAG_MARKER);
        info.swt_trigger_event = has(OCSD_SHIM_FLAG_TRIGGER);
        info.swt_frequency = has(OCSD_SHIM_FLAG_FREQUENCY);
        info.swt_master_err = has(OCSD_SHIM_FLAG_MASTER_ERROR);
        info.swt_global_err = has(OCSD_SHIM_FLAG_GLOBAL_ERROR);
        return OCSD_GEN_TRC_ELEM_SWTRACE;
    }
#if SHIM_OPENCSD_AT_LEAST(1, 4)
    case OCSD_SHIM_ELEMENT_INSTRUMENTATION:
        to.sw_ite.el = from.level;
        to.sw_ite.value = from.value;
        return OCSD_GEN_TRC_ELEM_INSTRUMENTATION;
#endif
#ifdef OCSD_BUILTIN_DCD_ITM
    case OCSD_SHIM_ELEMENT_ITM:
        to.swt_itm.pkt_type = at_most(from.detail, TS_GLOBAL);
        to.swt_itm.payload_src_id = static_cast<uint8_t>(from.channel);
        to.swt_itm.payload_size = from.size;
        to.swt_itm.value = static_cast<uint32_t>(from.value);
        to.swt_itm.overflow = has(OCSD_SHIM_FLAG_OVERFLOW);
        return OCSD_GEN_TRC_ELEM_ITMTRACE;
#endif
    default:
        return OCSD_GEN_TRC_ELEM_UNKNOWN;
    }
}

} // namespace

uint32_t ocsd_shim_element_text(const ocsd_shim_element *element, char *buffer, uint16_t size) {
    ocsd_generic_trace_elem restored;
    std::memset(&restored, 0, sizeof restored);
    Payload payload = {};
    restored.elem_type = restore(*element, restored, payload);
    try {
        if (ocsd_gen_elem_str(&restored, buffer, size) == OCSD_OK)
            return OCSD_SHIM_OK;
    } catch (...) {
    }
    return OCSD_SHIM_FAILED;
}
