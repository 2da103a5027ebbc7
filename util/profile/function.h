/*
 * A function is a symbol of an image, with a name or without. All of an image's code that is in
 * none is one more.
 */
#pragma once

#include "util/base/hashmap.h"
#include "util/isa/isa.h"
#include "util/space/region.h"

struct function {
	struct image *image;	     /* never a patch; NULL for addresses where nothing is mapped */
	const struct symbol *symbol; /* or NULL */
	uint32_t index;		     /* dense, from 0 */
	bool is_stub;		     /* it only passes a call on, as in a PLT */
	bool starts_binding;	     /* it is the part of a PLT that jumps to the lazy binder */
	bool is_part;		     /* of another function; see function_is_part_of() */
	bool is_inlined;	     /* its symbol is that of a struct inlined_function */
};

struct function_place {
	const struct region *region;
	uint64_t address;
	const struct function *function;
};

/* It gives one pointer for each function, which lasts as long as the table. */
struct function_table {
	struct hashmap functions;
	struct function_place *recent;
	const struct function *last; /* that was asked for by offset */
};

#define FUNCTION_RECENT_PLACES 65536

void function_table_init(struct function_table *table);
void function_table_deinit(struct function_table *table);

size_t function_table_count(const struct function_table *table);
const struct function *function_table_at(const struct function_table *table, size_t index);
/* By index, the place of each in the order of function_compare(). The caller frees it. */
uint32_t *function_table_ranks(const struct function_table *table);
/* @image may be NULL. */
const struct function *function_at_offset(struct function_table *table, struct image *image,
					  uint64_t offset);

/* All copies of @inlined in @image are one function, and not the same as a real one of its name. */
const struct function *function_of_inlined(struct function_table *table, struct image *image,
					   const struct inlined_function *inlined);
/* The innermost inlined function at @offset, or else the real one. */
const struct function *function_innermost(struct function_table *table, struct image *image,
					  uint64_t offset);

/* Where an inlined @function is declared. */
static inline struct source_line function_declaration(const struct function *function)
{
	return container_of(function->symbol, const struct inlined_function, symbol)->declared;
}

/* @region may be NULL. */
static inline const struct function *function_at(struct function_table *table,
						 const struct region *region, uint64_t address)
{
	struct function_place *place = &table->recent[address % FUNCTION_RECENT_PLACES];

	if (unlikely(place->address != address || place->region != region || !place->function))
		*place = (struct function_place){
			region,
			address,
			function_at_offset(table, region ? region->image : NULL,
					   region ? region_offset(region, address) : 0),
		};
	return place->function;
}

/* Whether @function, which @stub jumped to, may be the lazy binder of a stripped ld.so. */
static inline bool function_is_lazy_binder(const struct function *function,
					   const struct function *stub)
{
	return !function->symbol ||
	       (stub->starts_binding && function->symbol->origin != SYMBOL_NAMED);
}

/* Whether @part is @whole, or a piece that the compiler moved out of it, as "f.cold" of "f". */
bool function_is_part_of(const struct function *part, const struct function *whole);
/* Orders functions the same way in every run. NULL comes first. */
int function_compare(const struct function *a, const struct function *b);

struct counts;
struct image_set;

/* Tells the images where @counts show calls to, which splits their code that has no symbols. */
void functions_add_called(const struct counts *counts, const struct image_set *images);

/* For code that no trace gives the mode of, as that of samples. @image may be NULL. */
enum isa_mode image_usual_mode(struct image *image);
/* In that mode; 0 if there is no instruction at @offset. */
size_t image_instruction_size(struct image *image, uint64_t offset);
