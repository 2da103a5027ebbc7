#include "util/image/sketch.h"

#include "util/image/build_id_cache.h"
#include "util/image/kinds.h"

/* Longer code is left out. */
#define MAX_CODE_SIZE (16 * MIB)

void sketch_init(struct sketch *sketch)
{
	*sketch = (struct sketch){ .base = SKETCH_NO_BASE };
	table_init(&sketch->symbols, sizeof(uint64_t), sizeof(struct sketch_symbol));
}

static bool image_is_in_no_file(const struct image *image)
{
	return image->base != image || starts_with(image->path, VDSO_PREFIX);
}

void sketch_init_from(struct sketch *sketch, struct image *image)
{
	const struct error *problem = image_problem(image);

	sketch_init(sketch);
	sketch->identity = xstrdup(image->identity);
	sketch->path = xstrdup(image->path);
	if (problem) {
		sketch->problem = xstrdup(problem->message);
		sketch->hint = problem->hint ? xstrdup(problem->hint) : NULL;
	}
	array_for_each(extent, &image_state(image)->layout.extents) {
		struct extent copy = *extent;
		bool keeps_code =
			copy.bytes && copy.size <= MAX_CODE_SIZE && image_is_in_no_file(image);

		copy.bytes = keeps_code ? xmemdup(copy.bytes, copy.size) : NULL;
		array_push(&sketch->layout.extents, copy);
	}
}

void sketch_deinit(struct sketch *sketch)
{
	free(sketch->identity);
	free(sketch->path);
	free(sketch->problem);
	free(sketch->hint);
	array_for_each(extent, &sketch->layout.extents)
		free(extent->bytes);
	array_deinit(&sketch->layout.extents);
	table_for_each(struct sketch_symbol, symbol, &sketch->symbols)
		free(symbol->name);
	table_deinit(&sketch->symbols);
}

void sketch_add_symbol(struct sketch *sketch, uint64_t start, uint64_t size, const char *name)
{
	struct sketch_symbol *symbol = table_insert(&sketch->symbols, &start);

	symbol->size = max_u64(symbol->size, size);
	if (!symbol->name || strcmp(name, symbol->name) < 0) {
		free(symbol->name);
		symbol->name = xstrdup(name);
	}
}

static int layout_compare(const struct layout *a, const struct layout *b)
{
	int order = compare_u64(b->extents.count, a->extents.count);

	for (size_t i = 0; !order && i < a->extents.count; i++) {
		const struct extent *left = &a->extents.items[i];
		const struct extent *right = &b->extents.items[i];

		order = compare_u64(left->offset, right->offset) ?:
				compare_u64(left->address, right->address);
		if (!order)
			order = compare_u64(right->size, left->size);
	}
	return order;
}

/* The better description comes first: one with code, and after that any fixed order will do. */
static int sketch_compare(const struct sketch *a, const struct sketch *b)
{
	int order = strcmp(a->problem ?: "", b->problem ?: "");

	if (!order)
		order = strcmp(a->path, b->path);
	return order ?: layout_compare(&a->layout, &b->layout);
}

void sketch_absorb(struct sketch *sketch, struct sketch *other)
{
	if (sketch_compare(other, sketch) < 0) {
		struct sketch better = *other;

		*other = *sketch;
		*sketch = better;
	}
	table_for_each(const struct sketch_symbol, symbol, &other->symbols)
		sketch_add_symbol(sketch, symbol->start, symbol->size, symbol->name);
}

/* The detail of an image that stands on a sketch. */
struct recalled {
	const struct sketch *sketch;
};

static void collect_sketched_symbols(struct image_state *state)
{
	const struct recalled *recalled = state->detail;

	table_for_each(const struct sketch_symbol, symbol, &recalled->sketch->symbols)
		symbol_table_add(&state->symbols, (struct symbol_entry){ .start = symbol->start,
									 .size = symbol->size,
									 .name = symbol->name });
}

static struct error *problem_create(const char *message, const char *hint)
{
	struct error *problem = error_create("%s", message);

	return hint ? error_hint(problem, "%s", hint) : problem;
}

static struct image *sketch_stand_in(const struct sketch *sketch, struct image_set *set,
				     struct error *problem)
{
	static const struct image_kind named_kind = { NULL, collect_sketched_symbols };
	static const struct image_kind nameless_kind = { NULL, NULL };
	struct identity identity = identity_parse(sketch->identity, sketch->path);
	bool added;
	struct image_state *state =
		image_set_intern(set, sketch->symbols.count ? &named_kind : &nameless_kind,
				 sketch->path, &identity, &added);

	if (!added) {
		error_destroy(problem);
		return &state->image;
	}
	state->detail = xmemdup(&(struct recalled){ sketch }, sizeof(struct recalled));
	state->problem = problem;
	state->stage = STAGE_CODE;
	array_for_each(extent, &sketch->layout.extents)
		array_push(&state->layout.extents, *extent);
	return &state->image;
}

/* Looks in a set of its own, because a set never forgets an image. Says why not, or NULL. */
static struct error *sketch_look_for_file(const struct sketch *sketch,
					  const struct image_search *search)
{
	struct image_set *trial = image_set_create(search);
	struct image *image = image_set_find(trial, sketch->path, sketch->identity);
	const struct error *problem = image_problem(image);
	const struct extent *first = sketch->layout.extents.items;
	struct error *error = problem ? problem_create(problem->message, problem->hint) : NULL;

	/* As for a kernel that was read from kcore, or raw bytes that were cut from a file. */
	if (!error && first && image_address(image, first->offset) != first->address)
		error = error_create("%s has other addresses than it had in the recording",
				     sketch->path);
	image_set_destroy(trial);
	return error;
}

struct image *sketch_recall(const struct sketch *sketch, struct image_set *set)
{
	if (sketch->problem)
		return sketch_stand_in(sketch, set, problem_create(sketch->problem, sketch->hint));
	if (sketch->layout.extents.count && sketch->layout.extents.items[0].bytes)
		return sketch_stand_in(sketch, set, NULL);

	struct error *problem = sketch_look_for_file(sketch, image_set_search(set));

	return problem ? sketch_stand_in(sketch, set, problem) :
			 image_set_find(set, sketch->path, sketch->identity);
}
