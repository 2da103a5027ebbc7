/*
 * The statistical sampler: where the samples of one event fell.
 *
 * Each sample is a chain of places, from its outermost caller to where it fell. Chains that start
 * alike share their sites, so the sites form a tree. No symbol is looked up here.
 *
 * A sample's period is the number of events that it stands for. At a fixed frequency it varies.
 */
#pragma once

#include "util/analysis/function.h"
#include "util/flow/counts.h"
#include "util/session/session.h"

#define SITE_NO_CALLER UINT32_MAX

struct site_key {
	uint64_t offset; /* for a caller, within its call instruction */
	uint32_t image;	 /* an index, or NO_IMAGE; ->offset is then the address */
	uint32_t caller; /* the index of an earlier site, or SITE_NO_CALLER */
};

struct sample_site {
	struct site_key key;
	uint64_t samples; /* that fell here; 0 if it is only a caller */
	uint64_t period;  /* the sum of theirs */
};

struct sampled_thread {
	struct thread_key key;
	char name[THREAD_NAME_SIZE];
	uint64_t samples, period;
	uint64_t off_cpu; /* in nanoseconds */
};

struct samples {
	char *event;
	struct table sites;
	struct table threads;
	uint64_t ranked;  /* the sum over the sites, and over the threads */
	uint64_t period;  /* of those */
	uint64_t asleep;  /* samples of the idle task, which are in neither */
	uint64_t off_cpu; /* the sum over the threads */
	bool periods_differ;
	bool has_chains;
	bool lacks_user_chains; /* they were left to DWARF unwinding, or to branch records */
	bool has_switches;	/* without them, the time off the CPU is unknown */
};

void samples_init(struct samples *samples);
void samples_deinit(struct samples *samples);

/*
 * Loads @session, which has not been fed yet, and fills the empty @samples with those of the event
 * named @event. If that is NULL it is the first event that has samples, unless the session has
 * trace. ->event stays NULL if it is the trace that is asked for, or there is nothing to take.
 */
MUST_CHECK struct error *samples_load(struct samples *samples, struct session *session,
				      const char *event);

/* Gives the empty @weighed the sites of @samples, as if each event had been a sample. */
void samples_weigh(struct samples *weighed, const struct samples *samples);

/* The function of each site, for the caller to free. */
const struct function **samples_functions(const struct samples *samples, struct image_set *images,
					  struct function_table *functions);

/* NULL where nothing was mapped. */
static inline struct image *site_image(const struct sample_site *site, struct image_set *images)
{
	return site->key.image == NO_IMAGE ? NULL : image_set_at(images, site->key.image);
}

static inline const struct sample_site *samples_site(const struct samples *samples, size_t index)
{
	return table_entry(&samples->sites, index);
}
