/*
 * What the call stacks of traces add up to: sums by call site, and if wanted by chain of calls.
 * Like counts, they name code by image and offset, so they are stored and merged without images.
 * The forms that views read are made from them (calls.h).
 */
#pragma once

#include "util/flow/counts.h"
#include "util/profile/call_stack.h"

#define NO_PLACE UINT32_MAX
#define CALL_TREE_ROOT 0
#define CALL_TREE_MAX_NODES (4 << 20)

/* An instruction, or the function that holds it. */
struct call_place {
	uint64_t offset;
	uint64_t image; /* its index, or NO_IMAGE */
};

static inline void call_places_init(struct hashmap *places)
{
	hashmap_init(places, sizeof(struct call_place), sizeof(struct call_place));
}

static inline uint32_t call_places_add(struct hashmap *places, struct call_place place)
{
	return (struct call_place *)hashmap_insert(places, &place) -
	       (struct call_place *)places->entries;
}

/* Gives the images other, distinct @indices. */
void call_places_renumber(struct hashmap *places, const uint32_t *indices);
/* The place that stands for @function, which the code at @offset of @image belongs to. */
struct call_place function_place(const struct function *function, struct image *image,
				 uint64_t offset);
const struct function *call_place_function(const struct call_place *place,
					   const struct image_set *images,
					   struct function_table *functions);

/* These are indices of places. The first two may be NO_PLACE. */
struct site_key {
	uint32_t site, caller, callee;
};

/* Each total leaves out the frames that lie within another of the same kind. */
struct site_sums {
	struct site_key key;
	uint64_t frames; /* that were entered */
	uint64_t calls;	 /* those of them that were entered at the function's first instruction */
	uint64_t self;
	uint64_t callee_total; /* within none of the callee */
	uint64_t arc_total;    /* within none of this caller and callee */
	uint64_t site_total;   /* within none of the callee whose site is known */
};

/* What elapsed, for the four sums of a site. It is fine. */
struct site_times {
	struct elapsed self, callee_total, arc_total, site_total;
};

struct chain_key {
	uint32_t parent;   /* an earlier chain */
	uint32_t function; /* a place */
};

struct chain_sums {
	struct chain_key key;
	uint64_t self, calls;
};

struct call_sums {
	struct hashmap places, sites;
	struct hashmap chains; /* the first is CALL_TREE_ROOT */
	/* By the index of a site and of a chain. Those past the end have none. */
	ARRAY(struct site_times) site_times;
	ARRAY(struct elapsed) chain_times;
	uint64_t faults[STACK_FAULTS];
};

void call_sums_init(struct call_sums *sums);
void call_sums_deinit(struct call_sums *sums);

/* Finds or makes a chain. Past CALL_TREE_MAX_NODES, a new one starts at the root. */
uint32_t call_sums_chain(struct call_sums *sums, uint32_t parent, uint32_t function);
/* Both index the same images. */
void call_sums_add(struct call_sums *sums, const struct call_sums *other);

static inline struct site_times call_sums_site_times(const struct call_sums *sums,
						     const struct site_sums *site)
{
	size_t index = site - (const struct site_sums *)sums->sites.entries;

	return index < sums->site_times.count ? sums->site_times.items[index] :
						(struct site_times){ 0 };
}

static inline struct elapsed call_sums_chain_time(const struct call_sums *sums, size_t index)
{
	return index < sums->chain_times.count ? sums->chain_times.items[index] :
						 (struct elapsed){ 0 };
}

static inline struct chain_sums *call_sums_chain_at(const struct call_sums *sums, uint32_t index)
{
	return (struct chain_sums *)sums->chains.entries + index;
}
