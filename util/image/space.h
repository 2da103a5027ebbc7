/*
 * An address space over time, as a series of versions.
 *
 * A version has two layers. What is mapped lies below; above it is what was written there since:
 * JIT code and patches. A new mapping of a file wipes out both, but one of anonymous memory leaves
 * the written code, because the kernel reports each mprotect() of a JIT's memory as a mapping.
 */
#pragma once

#include "util/image/region_tree.h"

struct space_version {
	uint64_t since;
	struct region_tree mapped, written;
};

struct space {
	uint32_t index;
	struct region_store *store;
	ARRAY(struct space_version) versions; /* never empty; the first holds from time 0 */
};

struct space *space_create(struct region_store *store, uint32_t index);
void space_destroy(struct space *space);

uint32_t space_version_at(const struct space *space, uint64_t time);
uint64_t space_version_end(const struct space *space, uint32_t version);
const struct region *space_find(const struct space *space, uint32_t version, uint64_t address);
/* The part of @region around @address at which @version has nothing. */
const struct region *space_fit_hole(const struct space *space, uint32_t version,
				    const struct region *region, uint64_t address);
/* What is mapped at @address now, whatever was written over it. */
const struct region *space_find_mapped(const struct space *space, uint64_t address);

/* Starts afresh: as a copy of @parent, or empty if that is NULL. */
void space_reset(struct space *space, struct space *parent, uint64_t time);
void space_map(struct space *space, const struct region *region, uint64_t time);
void space_write(struct space *space, const struct region *region, uint64_t time);
/* Takes away what was written in a range, so that the mapping shows again. */
void space_unwrite(struct space *space, uint64_t start, uint64_t end, uint64_t time);
