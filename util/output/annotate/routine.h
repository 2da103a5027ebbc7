/*
 * A routine is a range of code that is listed as one: a symbol, in one version of its code.
 *
 * Where code has no symbol the trace has to tell. A routine then starts at an address that was
 * called, or after a long range that never ran, and ends with the last instruction that ran.
 */
#pragma once

#include "util/profile/profile.h"

struct routine {
	struct image *image;
	const struct symbol *symbol; /* or NULL */
	uint64_t start, end;	     /* offsets */
	uint64_t weight;	     /* see profile_weigh() */
	enum isa_mode mode;
	const struct inlined_function *inlined; /* if not NULL, only its code there is listed */
};

struct routine_list {
	ARRAY(struct routine) routines;
};

/* All routines in which anything was counted, the heaviest first. */
void routine_list_init(struct routine_list *list, struct profile *profile);
void routine_list_deinit(struct routine_list *list);
/* Puts the whole routines in the place of their inlined parts, each once. */
void routine_list_widen(struct routine_list *list);

bool routine_has_code(const struct routine *routine);

/* 0 if @whole is. */
static inline double percent_of(uint64_t part, uint64_t whole)
{
	return whole ? 100 * (double)part / (double)whole : 0;
}

/*
 * Fills the empty @list with the routines that @text names, the heaviest first. It is SYMBOL or
 * 0xADDRESS, either with an optional @FILE; or NULL, for the heaviest routine that has code.
 */
MUST_CHECK struct error *query_routines(struct profile *profile, const char *text,
					const struct notifier *notifier, struct routine_list *list);
