/* A route is what one call did, or the sum of what several did: its branches and its callees. */
#pragma once

#include "util/analysis/latency/latency.h"

struct route {
	uint64_t call_count;
	struct table ways;  /* of a branch; in the order of their first use */
	struct table sites; /* the branches, whichever way they went */
	struct table callees;
};

void route_init(struct route *route);
void route_deinit(struct route *route);

/* These two make the route of one call. @run ends in a branch. */
void route_add_branch(struct route *route, const struct flow_event *run);
void route_add_callee(struct route *route, const struct function *function, uint64_t instructions,
		      uint64_t duration);
void route_add_call(struct route *sum, const struct route *call);

/* Fills in how @own differs from @all, which includes it if @is_included. */
void route_compare(const struct route *own, const struct route *all, bool is_included,
		   bool has_time, struct slow_call *slow);
