/*
 * Deferred call chains, as 'perf record --call-graph fp,defer' makes them.
 *
 * The chain of such a sample ends in a mark and a cookie. The kernel unwinds the user stack only
 * when the thread returns to it, and writes it in a record of its own, with the same cookie. One
 * such record serves all the samples of that stay in the kernel.
 */
#pragma once

#include "util/base/buffer.h"
#include "util/base/hashmap.h"
#include "util/perfdata/frame.h"

/* The user chains that have been read ahead of their samples' turn. */
struct deferred_chains {
	struct hashmap chains;
	size_t forgotten;
	bool in_use; /* a sample has had a cookie */
	struct record_frame joined;
	struct buffer joined_body;
};

void deferred_chains_init(struct deferred_chains *deferred);
/* Leaves it empty and ready for use. */
void deferred_chains_deinit(struct deferred_chains *deferred);

/* Sees each record in file order. */
void deferred_chains_collect(struct deferred_chains *deferred,
			     const struct perfdata_record *record);
/* Whether @record is a sample whose user chain has not been collected yet. */
bool deferred_chains_lack(const struct deferred_chains *deferred,
			  const struct perfdata_record *record);
/*
 * Sees each record in time order, with the frame that it was parsed from. For a sample with a
 * cookie it returns a frame, which lasts until the next call, that has the user chain in place of
 * the cookie, or nothing if that never came. Otherwise it returns NULL.
 */
const struct record_frame *deferred_chains_join(struct deferred_chains *deferred,
						const struct record_frame *frame,
						const struct perfdata_record *record);
