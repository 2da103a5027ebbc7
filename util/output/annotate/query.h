/* Finds the routines that a user asks for. */
#pragma once

#include "util/output/annotate/routine.h"

/*
 * Fills the empty @list with the routines that @text names, the heaviest first. It is SYMBOL or
 * 0xADDRESS, either with an optional @FILE; or NULL, for the heaviest routine that has code.
 */
MUST_CHECK struct error *query_routines(struct profile *profile, const char *text,
					const struct notifier *notifier, struct routine_list *list);
