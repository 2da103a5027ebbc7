/*
 * A ranking adds up the pieces of a recording that goes on without end. It keeps names rather than
 * images, so it outlives the pieces, and it forgets its coldest rows, so it does not grow.
 */
#pragma once

#include "util/profile/profile.h"

#define RANKING_MAX_ROWS 16384

enum ranking_view {
	RANKING_FUNCTION,
	RANKING_BLOCK, /* for samples, by address */
	RANKING_DSO,
	RANKING_VIEWS,
};

/* A weight; see profile_weigh(). */
struct heat {
	uint64_t total;
	double recent; /* as ->total, but halved each time that the ranking cools */
};

struct ranking_row {
	uint64_t key[2]; /* hashes of the image and of the place in it */
	char *dso;	 /* or NULL */
	char *symbol;	 /* or NULL */
	uint64_t offset; /* of a block: from its symbol, or else its address */
	struct heat heat;
};

struct ranking {
	struct hashmap rows[RANKING_VIEWS];
	struct heat heat; /* of all, with the rows that were forgotten */
	char *source;	  /* the trace format or the sampled event; NULL until something has run */
	const char *unit_label; /* see recording_unit_label() */
	bool is_sampled;
	enum weight_kind weight_kind;
	uint64_t samples, snapshots;
	uint64_t losses; /* gaps in the trace, and lost samples */
};

void ranking_init(struct ranking *ranking);
void ranking_deinit(struct ranking *ranking);
void ranking_clear(struct ranking *ranking);

/* Fills the empty @ranking with one piece. */
void ranking_fill(struct ranking *ranking, struct profile *profile);
/* Adds @other, and leaves it empty. */
void ranking_merge(struct ranking *ranking, struct ranking *other);
void ranking_cool(struct ranking *ranking);

/* The rows of @view, hottest first, for the caller to free. They share the ranking's names. */
struct ranking_row *ranking_sorted(const struct ranking *ranking, enum ranking_view view,
				   bool by_total);
