/*
 * ETMv4 and ETE packets.
 *
 * Addresses and timestamps are compressed against earlier ones, so a parser has state. It gives
 * them whole.
 */
#pragma once

#include "util/base/cursor.h"
#include "util/etm/info.h"
#include "util/etm/protocol.h"

enum etm_packet_type {
	ETM_PACKET_BAD,
	ETM_PACKET_ASYNC,
	ETM_PACKET_TRACE_INFO,
	ETM_PACKET_TRACE_ON,
	ETM_PACKET_OVERFLOW,
	ETM_PACKET_DISCARD,
	ETM_PACKET_ATOMS,
	ETM_PACKET_ADDRESS, /* with or without a context */
	ETM_PACKET_CONTEXT,
	ETM_PACKET_SOURCE_ADDRESS, /* of the next branch that was taken */
	ETM_PACKET_EXCEPTION,
	ETM_PACKET_RESET, /* ETE's two exceptions that have no address */
	ETM_PACKET_TRANSACTION_FAILURE,
	ETM_PACKET_TRANSACTION_START,
	ETM_PACKET_TRANSACTION_COMMIT,
	ETM_PACKET_TIMESTAMP,
	ETM_PACKET_CYCLE_COUNT,
	ETM_PACKET_Q,		/* some instructions ran, along a path that is not told */
	ETM_PACKET_SPECULATION, /* commit, cancel or mispredict */
	ETM_PACKET_REMARK,	/* says nothing about the flow: an event, a marker, padding */
};

struct etm_context {
	uint8_t level; /* the exception level */
	bool aarch64;
	bool non_secure;
	bool has_vmid, has_id;
	uint32_t vmid, id;
};

struct etm_atoms {
	uint32_t outcomes; /* the oldest is highest, and 1 is E */
	uint32_t count;
};

struct etm_packet {
	enum etm_packet_type type;
	const char *name; /* as perf and OpenCSD name it */
	size_t size;
	struct etm_atoms atoms;
	bool has_address, has_context, has_value, has_cycles;
	bool thumb;		/* the address is of T32 code */
	bool address_is_target; /* of an exception: ETM_EXCEPTION_ADDRESS_IS_TARGET */
	uint64_t address;
	struct etm_context context;
	/* A timestamp, an exception's number, a Trace Info's flags, a count or a payload. */
	uint64_t value;
	uint32_t cycles;
	uint32_t commits;	    /* the elements that a cycle count confirms */
	uint32_t speculation_depth; /* of a Trace Info */
	bool cancels;		    /* ->value elements, where a commit would confirm them */
	bool mispredicts;
};

/* The newest is first. Bit 0 marks T32, as it does in a function pointer. */
struct etm_history {
	uint64_t addresses[ETM_ADDRESS_HISTORY];
};

struct etm_parser {
	struct etm_history history;
	uint64_t timestamp;
	uint32_t cycle_threshold;
	/* The unit's choices. */
	uint32_t max_speculation;
	uint8_t vmid_size, context_id_size;
	bool cycle_counts_commit;
	bool is_ete;
};

void etm_parser_init(struct etm_parser *parser, const struct etm_unit *unit);
/*
 * Reads the packet that starts @bytes. Returns false, and leaves @parser as it was, if that needs
 * more than @size bytes. After a bad one, packets are known again from the next A-sync.
 */
bool etm_parse(struct etm_parser *parser, const uint8_t *bytes, size_t size,
	       struct etm_packet *packet);

/* Whether the unit writes only what etm_parse() reads: ETMv4 or ETE, without data trace. */
bool etm_parser_supports(const struct etm_unit *unit);

/* The offset of the first A-sync. Without one, that of the zeros at the end that may begin one. */
size_t etm_find_async(const uint8_t *bytes, size_t size);

/* By header. Other packets have none. */
extern const struct etm_atoms etm_atoms[256];

/* Makes @address the newest, and returns it. */
static inline uint64_t etm_history_push(struct etm_history *history, uint64_t address)
{
	history->addresses[2] = history->addresses[1];
	history->addresses[1] = history->addresses[0];
	history->addresses[0] = address;
	return address;
}

/*
 * The bits of an IS0 address that the first two bytes of its payload give, in their places. They
 * are 16:2 in a short address; in a long one bit 16 is the next byte's.
 */
static inline uint64_t etm_low_address_bits(uint64_t payload)
{
	return (payload & 0x7f) << 2 | (payload & 0xff00) << 1;
}
