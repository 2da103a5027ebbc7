/*
 * What a name means in one image. A name is that of a symbol, raw or demangled, with or without
 * its version; or FILE+0xADDRESS, which is how a function without one is shown.
 *
 * The symbol of an IFUNC is only its resolver, which runs once and returns the implementation that
 * suits the CPU. Its name means those implementations.
 */
#pragma once

#include "util/base/array.h"
#include "util/image/image.h"

struct symbol_list {
	ARRAY(const struct symbol *) symbols;
};

void symbol_list_deinit(struct symbol_list *list);
bool symbol_list_has(const struct symbol_list *list, const struct symbol *symbol);

/* Where "+0x" starts if @name ends in that and a *@number, or NULL. */
const char *name_address_suffix(const char *name, uint64_t *number);
/* Whether @file is the path of @image or the last part of it. */
bool image_is_called(const struct image *image, const char *file);

/* How @name names @symbol, which is a symbol of @image. */
enum name_match image_match_name(struct image *image, const struct symbol *symbol,
				 const char *name);
/*
 * If @name is an IFUNC of @image, adds the functions whose addresses its resolver holds, and
 * returns true.
 */
bool image_find_implementations(struct image *image, const char *name, struct symbol_list *found);
/*
 * Whether the function only duplicates one of a library: the dynamic linker has its own memcpy and
 * strlen, since it runs before libc is loaded, and libc's clock_gettime calls the vDSO's.
 */
bool image_has_copy(struct image *image, const struct symbol *symbol);

/* Adds the functions that calls of @name enter, for a trigger, which cannot know which will run. */
void image_find_entries(struct image *image, const char *name, struct symbol_list *found);
/* Whether @image calls a function of that name in another file. */
bool image_imports(struct image *image, const char *name);
