/*
 * A route is what one call did, or the sum of what several did: its branches, its callees and its
 * waits. Comparing one call's with the sum of the others' explains why it was slow.
 */
#pragma once

#include "util/analysis/latency.h"

/* Stands for the measured function itself. */
#define ROUTE_ROOT 0

/* A callee or a wait, by the chain of calls that led to it. All routes share one table of them. */
struct route_step {
	const struct function *function; /* NULL for a wait */
	const char *system_call;	 /* its name, or NULL */
	uint32_t parent;		 /* a step's number is its index plus one */
	uint32_t wait;			 /* enum wait_kind */
};

struct route {
	uint64_t call_count, instructions, duration;
	struct hashmap ways;  /* of a branch; in the order of their first use */
	struct hashmap sites; /* the branches, whichever way they went */
	struct hashmap costs; /* by step */
};

void route_init(struct route *route);
void route_deinit(struct route *route);

static inline struct code_place code_place_of(const struct region *region, uint64_t address)
{
	return region ? (struct code_place){ region->image, region_offset(region, address) } :
			(struct code_place){ NULL, address };
}

/* These four make the route of one call. @run ends in a branch. */
void route_add_branch(struct route *route, const struct flow_event *run);
void route_add_callee(struct route *route, uint32_t step, uint64_t instructions, uint64_t duration);
void route_add_time(struct route *route, uint32_t step, uint64_t duration);
void route_add_wait(struct route *route, uint32_t step, struct code_place place, uint64_t count,
		    uint64_t duration);

void route_add_call(struct route *sum, const struct route *call);

struct route_comparison {
	const struct hashmap *steps;
	const struct function *root; /* or NULL */
	const struct route *own, *all;
	bool is_included; /* ->own in ->all */
	bool has_time;
};

/* Fills in how the route of @slow differs from those of the others. */
void route_compare(const struct route_comparison *comparison, struct slow_call *slow);
