/*
 * A stored profile is the counts of any number of recordings, or of shards of them, apart from the
 * trace. Profiles add up in any order and grouping, and without their images' files.
 *
 * Its counts names images by their place in ->stubs. Its boundaries wait for the shards that are
 * still missing. Threads are not in the counts but in the origins, since their ids and snapshot
 * numbers mean something only within one recording.
 */
#pragma once

#include "util/analysis/summary.h"
#include "util/base/output.h"
#include "util/image/stub.h"
#include "util/stored/origin.h"

struct stored_profile {
	ARRAY(struct origin) origins;
	ARRAY(struct image_stub) stubs;
	struct table stub_indices; /* by identity */
	struct count_result result;
	uint64_t instructions;

	struct image_set *images; /* or NULL */
	struct recording facts;	  /* of all origins, once it is closed */
};

void stored_profile_init(struct stored_profile *profile);
void stored_profile_deinit(struct stored_profile *profile);

/* Fills an empty @profile with @result, which is what @options counted of @session. Empties it. */
MUST_CHECK struct error *stored_profile_capture(struct stored_profile *profile,
						const struct session *session,
						const struct count_options *options,
						struct count_result *result);
/* Adds @other. After this, and after a failure for both, all that is left to do is the deinit. */
MUST_CHECK struct error *stored_profile_merge(struct stored_profile *profile,
					      struct stored_profile *other);

/* After either of these two, it cannot be merged or written. */

/* Makes ->images, in the order of the stubs, and tells of the files that are not found. */
MUST_CHECK struct error *stored_profile_find_images(struct stored_profile *profile,
						    const struct image_search *search,
						    const struct notifier *notifier);
/* Makes the counts final and sums the recordings' facts. The summary has ->images, if any. */
struct summary stored_profile_close(struct stored_profile *profile);

/* Says what is missing from the counts, and whether trace may be counted twice. */
void stored_profile_warn(const struct stored_profile *profile, const struct notifier *notifier);

/* Takes over @stub, and returns its index. A known image absorbs it. */
uint32_t stored_profile_add_stub(struct stored_profile *profile, struct image_stub *stub);
/* Empties @result into it. @indices has the stub of each image that @result names. */
void stored_profile_add_counts(struct stored_profile *profile, struct count_result *result,
			       const uint32_t *indices);

/* The file: see Documentation/profile-format.md. A @path of "-" is the standard input. */

/* It takes nothing out of a pipe. */
bool stored_profile_is_at(const char *path);
/* Into an empty @profile. */
MUST_CHECK struct error *stored_profile_read(struct stored_profile *profile, const char *path);
MUST_CHECK struct error *stored_profile_write(const struct stored_profile *profile,
					      struct output *output);
