/* The calls of a trace, summed by calling instruction and callee. */
#pragma once

#include "util/analysis/call_walk.h"

struct call_site_key {
	struct image *image;
	uint64_t offset;
	const struct function *callee;
};

struct call_site {
	struct call_site_key key;
	uint64_t calls;
	/* In the callee and below it, but for calls made within another of its own. */
	uint64_t instructions;
};

/* Initialises @sites as a table of them, which needs its deinit even if this fails. */
MUST_CHECK struct error *call_sites_collect(struct table *sites, struct session *session,
					    struct function_table *functions);
