/*
 * What the recorder has been told of the process's code.
 *
 * A mapping is looked up, and announced, at the latest when its first block is translated. QEMU
 * translates again after every write to code, so comparing each block with the mapped file finds
 * all that a decoder could not read from there: generated code, patches, deleted files. That is
 * announced with its bytes.
 */
#pragma once

#include "arch/software/producer/saved_code.h"
#include "arch/software/qemu/plugin/guest.h"

struct guest_region {
	uint64_t start, end;
	const uint8_t *file; /* a view of the file from ->start to ->end, or NULL */
	uint64_t file_end;   /* the address where the file runs out */
	bool is_unannounced; /* anonymous memory in which nothing has run yet */
};

struct code_map {
	ARRAY(struct guest_region) regions; /* ascending */
	struct saved_code saved;
};

void code_map_init(struct code_map *map);
/* These pages have been mapped as code. */
void code_map_add_mapping(struct code_map *map, const struct guest *guest, uint64_t start,
			  uint64_t end, struct announcer *announcer);
/* These pages have been mapped without a file. That spares a look-up if code runs in them. */
void code_map_add_anonymous(struct code_map *map, uint64_t start, uint64_t end);
/* Before the block from @start to @end can run. */
void code_map_add_block(struct code_map *map, const struct guest *guest, uint64_t start,
			uint64_t end, struct announcer *announcer);
/* These pages are unmapped, or mapped anew. Returns whether they held known code. */
bool code_map_forget(struct code_map *map, uint64_t start, uint64_t end);
