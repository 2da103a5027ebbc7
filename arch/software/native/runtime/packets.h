/*
 * Encodes a thread's log as TNT and TIP packets.
 *
 * This is the runtime's hottest loop. How many outcomes an entry has, and how far its target is,
 * are matters of chance, so tables take the place of branches.
 */
#pragma once

#include "arch/software/stream.h"

#define WORD_BITS 64

/* Each is indexed by the number of leading zeros: of the outcomes, or of what a target changes. */
struct packet_tables {
	uint64_t outcome_bits[WORD_BITS + 1], stop_bits[WORD_BITS + 1];
	uint8_t tnt_sizes[WORD_BITS + 1];
	uint8_t tip_opcodes[WORD_BITS + 1], tip_sizes[WORD_BITS + 1];
	bool has_fast_pdep;
};

void packet_tables_init(struct packet_tables *tables, bool has_fast_pdep);

/* The entries from @oldest down to just above @end. */
void packets_encode_log(const struct packet_tables *tables, struct stream *stream,
			const struct log_entry *oldest, const struct log_entry *end);
void packets_encode_entry(struct stream *stream, struct log_entry entry);
