/*
 * Regions that do not overlap, in a search tree whose earlier states stay readable.
 *
 * Copying a tree shares its nodes. A change copies the few nodes on its way, unless they carry the
 * tree's own stamp, so the whole history of an address space costs O(log n) for each change.
 */
#pragma once

#include <pthread.h>

#include "util/base/table.h"
#include "util/image/arena.h"
#include "util/image/region.h"

/* Owns the regions and nodes of many trees. */
struct region_store {
	pthread_mutex_t lock; /* for ->regions and ->region_memory: readers may intern, too */
	struct table regions;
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
/* The same placement as @region's, over other addresses. */
const struct region *region_resize(struct region_store *store, const struct region *region,
				   uint64_t start, uint64_t end);

struct region_tree region_tree_copy(struct region_tree *tree);

struct region_neighbours region_tree_around(const struct region_tree *tree, uint64_t address);
/* The region that holds @address, or NULL. */
const struct region *region_tree_find(const struct region_tree *tree, uint64_t address);
/* The lowest region that overlaps the range, or NULL. */
const struct region *region_tree_first_in(const struct region_tree *tree, uint64_t start,
					  uint64_t end);

/* Both cut back what they overlap in part. */
void region_tree_erase(struct region_tree *tree, struct region_store *store, uint64_t start,
		       uint64_t end);
void region_tree_put(struct region_tree *tree, struct region_store *store,
		     const struct region *region);
