/* Packets in a layout that is the same for every version of OpenCSD. */
#ifndef OCSD_SHIM_PACKET_H
#define OCSD_SHIM_PACKET_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Which of OpenCSD's packet structures a pointer leads to. ETE shares that of ETMv4. */
enum ocsd_shim_packet_layout {
    OCSD_SHIM_LAYOUT_ETMV4,
    OCSD_SHIM_LAYOUT_ETMV3,
    OCSD_SHIM_LAYOUT_PTM,
    OCSD_SHIM_LAYOUT_STM,
    OCSD_SHIM_LAYOUT_ITM,
};

/* What a packet means, whichever protocol and encoding it has. */
enum ocsd_shim_packet_kind {
    OCSD_SHIM_PACKET_OTHER,
    OCSD_SHIM_PACKET_UNSYNCHRONISED,
    OCSD_SHIM_PACKET_SYNC,
    OCSD_SHIM_PACKET_INCOMPLETE,
    OCSD_SHIM_PACKET_INVALID,
    OCSD_SHIM_PACKET_IGNORE,
    OCSD_SHIM_PACKET_OVERFLOW,
    OCSD_SHIM_PACKET_TRIGGER,
    OCSD_SHIM_PACKET_TIMESTAMP,
    OCSD_SHIM_PACKET_CYCLE_COUNT,
    OCSD_SHIM_PACKET_ATOMS,
    OCSD_SHIM_PACKET_ADDRESS,
    OCSD_SHIM_PACKET_CONTEXT,
    OCSD_SHIM_PACKET_EXCEPTION,
    OCSD_SHIM_PACKET_EXCEPTION_RETURN,
    OCSD_SHIM_PACKET_DATA,
    /* ETMv4 and ETE */
    OCSD_SHIM_PACKET_TRACE_INFO,
    OCSD_SHIM_PACKET_TRACE_ON,
    OCSD_SHIM_PACKET_TIMESTAMP_MARKER,
    OCSD_SHIM_PACKET_FUNCTION_RETURN,
    OCSD_SHIM_PACKET_SOURCE_ADDRESS,
    OCSD_SHIM_PACKET_COMMIT,
    OCSD_SHIM_PACKET_CANCEL,
    OCSD_SHIM_PACKET_DISCARD,
    OCSD_SHIM_PACKET_Q,
    OCSD_SHIM_PACKET_EVENT,
    OCSD_SHIM_PACKET_RESET,
    OCSD_SHIM_PACKET_TRANSACTION_START,
    OCSD_SHIM_PACKET_TRANSACTION_COMMIT,
    OCSD_SHIM_PACKET_TRANSACTION_FAIL,
    OCSD_SHIM_PACKET_INSTRUMENTATION,
    /* ETMv3 and PTM */
    OCSD_SHIM_PACKET_INSTRUCTION_SYNC,
    OCSD_SHIM_PACKET_WAYPOINT,
    OCSD_SHIM_PACKET_CONTEXT_ID,
    OCSD_SHIM_PACKET_VMID,
    OCSD_SHIM_PACKET_STORE_FAILED,
    OCSD_SHIM_PACKET_DATA_SUPPRESSED,
    /* STM */
    OCSD_SHIM_PACKET_VERSION,
    OCSD_SHIM_PACKET_FREQUENCY,
    OCSD_SHIM_PACKET_MASTER,
    OCSD_SHIM_PACKET_CHANNEL,
    OCSD_SHIM_PACKET_FLAG,
    OCSD_SHIM_PACKET_MASTER_ERROR,
    OCSD_SHIM_PACKET_GLOBAL_ERROR,
    /* ITM */
    OCSD_SHIM_PACKET_HARDWARE,
    OCSD_SHIM_PACKET_GLOBAL_TIMESTAMP_LOW,
    OCSD_SHIM_PACKET_GLOBAL_TIMESTAMP_HIGH,
    OCSD_SHIM_PACKET_EXTENSION,
};

/* Which optional fields a packet has, and its own yes-or-no fields. */
enum ocsd_shim_packet_flag {
    OCSD_SHIM_HAS_ADDRESS = 1 << 0,
    OCSD_SHIM_HAS_CONTEXT = 1 << 1,
    OCSD_SHIM_HAS_CONTEXT_ID = 1 << 2,
    OCSD_SHIM_HAS_VMID = 1 << 3,
    OCSD_SHIM_HAS_CYCLES = 1 << 4,
    OCSD_SHIM_HAS_COUNT = 1 << 5,
    OCSD_SHIM_HAS_TIMESTAMP = 1 << 6,
    OCSD_SHIM_HAS_EXCEPTION = 1 << 7,
    OCSD_SHIM_IS_64_BIT = 1 << 8,
    OCSD_SHIM_IS_NON_SECURE = 1 << 9,
    OCSD_SHIM_IS_ROOT_OR_REALM = 1 << 10,
    OCSD_SHIM_IS_MISPREDICT = 1 << 11,
    OCSD_SHIM_IS_AT_BRANCH_TARGET = 1 << 12,
    OCSD_SHIM_IS_FAULT_PENDING = 1 << 13,
    OCSD_SHIM_IS_CANCELLED = 1 << 14,
    OCSD_SHIM_IS_MARKED = 1 << 15,
    OCSD_SHIM_IS_IN_TRANSACTION = 1 << 16,
    OCSD_SHIM_HAS_VALUE = 1 << 17,
};

enum ocsd_shim_packet_isa {
    OCSD_SHIM_PACKET_ISA_UNKNOWN,
    OCSD_SHIM_PACKET_ISA_A32,
    OCSD_SHIM_PACKET_ISA_T32,
    OCSD_SHIM_PACKET_ISA_A64,
    OCSD_SHIM_PACKET_ISA_THUMB_EE,
    OCSD_SHIM_PACKET_ISA_JAZELLE,
};

/* The fields of a packet. Those that its kind does not have are zero. */
struct ocsd_shim_packet {
    uint64_t address;
    uint64_t timestamp;
    /* The payload, the number of an exception or event, or the reason for a sync. */
    uint64_t value;
    uint32_t kind;
    uint32_t flags;
    uint32_t cycles;
    /* Elements committed or cancelled, instructions of a Q packet, or the speculation depth. */
    uint32_t count;
    uint32_t context_id;
    uint32_t vmid;
    /* The oldest atom is the lowest bit. */
    uint32_t atoms;
    uint16_t channel;
    /* An STM's master, the source field of an ITM packet, or the tag of ETMv3 data. */
    uint8_t source;
    uint8_t atom_count;
    uint8_t address_bits;
    uint8_t value_bits;
    uint8_t exception_level;
    uint8_t isa;
};

/* OpenCSD's own structure, kept for its formatter. Parts of it may be uninitialised. */
struct ocsd_shim_packet_copy {
    uint64_t words[24];
};

/* Fills in `fields` and `copy` from a packet that OpenCSD has handed to a callback. */
void ocsd_shim_packet_read(uint32_t layout, const void *packet, struct ocsd_shim_packet *fields,
                           struct ocsd_shim_packet_copy *copy);

/* Writes OpenCSD's text for a copy, and returns its length, which is less than `size`; 0 if there
 * is none. Any thread may call this. */
size_t ocsd_shim_packet_text(uint32_t layout, const struct ocsd_shim_packet_copy *copy,
                             char *buffer, size_t size);

#ifdef __cplusplus
}
#endif

#endif
