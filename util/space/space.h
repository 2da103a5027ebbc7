/*
 * An address space over time, as a series of versions.
 *
 * A version has two layers. What is mapped lies below; above it is what was written there since:
 * JIT code and patches. A new mapping of a file wipes out both, but one of anonymous memory leaves
 * the written code, because the kernel reports each mprotect() of a JIT's memory as a mapping.
 */
#pragma once

#include <pthread.h>

#include "util/base/arena.h"
#include "util/base/hashmap.h"
#include "util/space/region.h"

/*
 * Regions that do not overlap, in a search tree whose earlier states stay readable.
 *
 * Copying a tree shares its nodes. A change copies the few nodes on its way, unless they carry the
 * tree's own stamp, so the whole history of an address space costs O(log n) for each change.
 */

/* Owns the regions and nodes of many trees. */
struct region_store {
	pthread_mutex_t lock; /* for ->regions and ->region_memory: readers may intern, too */
	struct hashmap regions;
	struct arena region_memory;
	struct arena node_memory;
	uint64_t node_count;
	uint32_t last_stamp;
};

/* A zeroed one is empty. */
struct region_tree {
	struct region_node *root;
	uint32_t stamp; /* of the nodes that no other tree has; 0 for none */
};

struct region_neighbours {
	const struct region *below; /* the last that starts at or before the address, or NULL */
	const struct region *above; /* the first that starts after it, or NULL */
};

void region_store_init(struct region_store *store);
void region_store_deinit(struct region_store *store);
const struct region *region_intern(struct region_store *store, struct image *image, uint64_t start,
				   uint64_t end, uint64_t offset);

/* The lowest region that overlaps the range, or NULL. */
const struct region *region_tree_first_in(const struct region_tree *tree, uint64_t start,
					  uint64_t end);

struct space_version {
	uint64_t since;
	struct region_tree mapped, written;
};

struct space {
	uint32_t index;
	struct region_store *store;
	bool has_replaced_code; /* some address has had other code before, without an exec between
				 */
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
