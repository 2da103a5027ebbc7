/*
 * What a name means in a profile: the functions that ran, and that a user who types it wants.
 *
 * It takes whatever itrace prints: the names of util/image/lookup.h, an address, a place such as
 * "main+0x1c", and a name that was shortened. @FILE may follow, to pick an image. Where an IFUNC's
 * implementations or other functions of the name ran, copies in the dynamic linker and the vDSO are
 * passed over; an IFUNC's resolver comes last.
 */
#pragma once

#include "util/analysis/names.h"
#include "util/profile/profile.h"

/* From the most to the least likely to be meant. */
enum meaning {
	MEANING_FUNCTION,
	MEANING_COPY,
	MEANING_RESOLVER,
};

struct found_function {
	struct image *image;
	const struct symbol *symbol;
	enum meaning meaning;
	bool is_implementation;
};

struct found_functions {
	ARRAY(struct found_function) list;
};

void found_functions_deinit(struct found_functions *found);

/*
 * Finds what counts as one function: besides a single one, its overloads, an IFUNC's
 * implementations, or the versions of JIT code. It is an error if none ran, or if others have the
 * name too; the hint then lists the choices.
 */
MUST_CHECK struct error *lookup_function(const struct profile *profile, const char *text,
					 const struct notifier *notifier,
					 struct found_functions *found);

/*
 * Whether a list, as --symbols takes it, admits @function while the trace is still being read. For
 * want of counts, a copy is passed over if another of @images has the name, and @dsos admits that.
 */
bool lookup_admits(const char *list, const struct image_set *images, const char *dsos,
		   const struct function *function);

/* A list of names and patterns, as --symbols takes it, applied to some profiles. */
struct symbol_filter {
	const char *list;	 /* NULL admits all */
	struct hashmap verdicts; /* on the symbols that need more than their own name to judge */
	bool names_inlined;	 /* some name is that of no real function, but of an inlined one */
};

void symbol_filter_init(struct symbol_filter *filter, const char *list);
void symbol_filter_deinit(struct symbol_filter *filter);
/* Looks the names up in the images of @profile that the list @dsos admits. */
void symbol_filter_apply(struct symbol_filter *filter, const struct profile *profile,
			 const char *dsos);
/* Whether a filter of @list would have ->names_inlined. */
bool symbols_name_inlined(const char *list, const struct profile *profile, const char *dsos);
/* @symbol may be NULL. */
bool symbol_filter_admits(const struct symbol_filter *filter, const struct symbol *symbol);
