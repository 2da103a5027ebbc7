/* An OpenCSD decode tree for one trace buffer, whose output is counted and may be printed. */
#pragma once

#include "util/etm/info.h"

struct tally {
	bool print;
	uint64_t instructions, ranges, exceptions, unreadable_addresses;
};

struct code {
	uint64_t address;
	const uint8_t *bytes;
	size_t size;
};

struct tree {
	void *handle;
	struct tally *tally;
};

struct tree tree_create(bool framed, struct tally *tally);
void tree_destroy(struct tree tree);
void tree_add_unit(struct tree tree, const struct etm_unit *unit);
/* Where two overlap, the first holds. */
void tree_add_code(struct tree tree, struct code code);
/* Decodes one run of trace, from a reset to its end. */
void tree_decode(struct tree tree, const uint8_t *bytes, size_t size);

/* Up to @size bytes from @offset in a file, or all the rest for 0. None if it cannot be read. */
struct code map_code(const char *path, uint64_t offset, uint64_t size, uint64_t address);
