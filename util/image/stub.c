#include "util/image/stub.h"

#include "util/image/build_id_cache.h"
#include "util/image/kinds.h"

/* Longer code is left out. */
#define MAX_CODE_SIZE (16 * MIB)

void image_stub_init(struct image_stub *stub)
{
	*stub = (struct image_stub){ .base = IMAGE_STUB_NO_BASE };
	hashmap_init(&stub->symbols, sizeof(uint64_t), sizeof(struct image_stub_symbol));
}

static bool image_is_in_no_file(const struct image *image)
{
	return image->base != image || starts_with(image->path, VDSO_PREFIX);
}

void image_stub_init_from(struct image_stub *stub, struct image *image)
{
	const struct error *problem = image_problem(image);

	image_stub_init(stub);
	stub->identity = xstrdup(image->identity);
	stub->path = xstrdup(image->path);
	if (problem) {
		stub->problem = xstrdup(problem->message);
		stub->hint = problem->hint ? xstrdup(problem->hint) : NULL;
	}
	array_for_each(extent, &image_state(image)->layout.extents) {
		struct image_extent copy = *extent;
		bool keeps_code =
			copy.bytes && copy.size <= MAX_CODE_SIZE && image_is_in_no_file(image);

		copy.bytes = keeps_code ? xmemdup(copy.bytes, copy.size) : NULL;
		array_push(&stub->layout.extents, copy);
	}
}

void image_stub_deinit(struct image_stub *stub)
{
	free(stub->identity);
	free(stub->path);
	free(stub->problem);
	free(stub->hint);
	array_for_each(extent, &stub->layout.extents)
		free(extent->bytes);
	array_deinit(&stub->layout.extents);
	hashmap_for_each(struct image_stub_symbol, symbol, &stub->symbols)
		free(symbol->name);
	hashmap_deinit(&stub->symbols);
}

void image_stub_add_symbol(struct image_stub *stub, uint64_t start, uint64_t size, const char *name)
{
	struct image_stub_symbol *symbol = hashmap_insert(&stub->symbols, &start);

	symbol->size = max_u64(symbol->size, size);
	if (!symbol->name || !*symbol->name || (*name && strcmp(name, symbol->name) < 0)) {
		free(symbol->name);
		symbol->name = xstrdup(name);
	}
}

static int layout_compare(const struct image_layout *a, const struct image_layout *b)
{
	int order = compare_u64(b->extents.count, a->extents.count);

	for (size_t i = 0; !order && i < a->extents.count; i++) {
		const struct image_extent *left = &a->extents.items[i];
		const struct image_extent *right = &b->extents.items[i];

		order = compare_u64(left->offset, right->offset) ?:
				compare_u64(left->address, right->address);
		if (!order)
			order = compare_u64(right->size, left->size);
	}
	return order;
}

/* The better description comes first: one with code, and after that any fixed order will do. */
static int image_stub_compare(const struct image_stub *a, const struct image_stub *b)
{
	int order = strcmp(a->problem ?: "", b->problem ?: "");

	if (!order)
		order = strcmp(a->path, b->path);
	return order ?: layout_compare(&a->layout, &b->layout);
}

void image_stub_absorb(struct image_stub *stub, struct image_stub *other)
{
	if (image_stub_compare(other, stub) < 0) {
		struct image_stub better = *other;

		*other = *stub;
		*stub = better;
	}
	hashmap_for_each(const struct image_stub_symbol, symbol, &other->symbols)
		image_stub_add_symbol(stub, symbol->start, symbol->size, symbol->name);
}

/* The detail of an image that stands on a stub. */
struct stub_detail {
	const struct image_stub *stub;
};

static void collect_from_stub(struct image_state *state, struct symbol_table *table)
{
	const struct stub_detail *stub_detail = state->detail;

	hashmap_for_each(const struct image_stub_symbol, symbol, &stub_detail->stub->symbols) {
		if (!*symbol->name == (table->origin == SYMBOL_UNWOUND))
			symbol_table_add(table, (struct symbol_entry){ .start = symbol->start,
								       .size = symbol->size,
								       .name = symbol->name });
	}
}

static void collect_stub_symbols(struct image_state *state)
{
	collect_from_stub(state, &state->symbols);
}

static void collect_stub_unnamed(struct image_state *state)
{
	collect_from_stub(state, &state->unnamed.unwound);
}

static struct error *problem_create(const char *message, const char *hint)
{
	struct error *problem = error_create("%s", message);

	return hint ? error_hint(problem, "%s", hint) : problem;
}

static struct image *image_stub_stand_in(const struct image_stub *stub, struct image_set *set,
					 struct error *problem)
{
	static const struct image_kind named_kind = { .collect_symbols = collect_stub_symbols,
						      .collect_unnamed = collect_stub_unnamed };
	static const struct image_kind nameless_kind = { 0 };
	struct image_identity identity = identity_parse(stub->identity, stub->path);
	bool added;
	struct image_state *state =
		image_set_intern(set, stub->symbols.count ? &named_kind : &nameless_kind,
				 stub->path, &identity, &added);

	if (!added) {
		error_destroy(problem);
		return &state->image;
	}
	state->detail = xmemdup(&(struct stub_detail){ stub }, sizeof(struct stub_detail));
	state->problem = problem;
	state->stage = STAGE_CODE;
	array_for_each(extent, &stub->layout.extents)
		array_push(&state->layout.extents, *extent);
	return &state->image;
}

/* Looks in a set of its own, because a set never forgets an image. Says why not, or NULL. */
static struct error *image_stub_look_for_file(const struct image_stub *stub,
					      const struct image_search *search)
{
	struct image_set *trial = image_set_create(search);
	struct image *image = image_set_find(trial, stub->path, stub->identity);
	const struct error *problem = image_problem(image);
	const struct image_extent *first = stub->layout.extents.items;
	struct error *error = problem ? problem_create(problem->message, problem->hint) : NULL;

	/* As for a kernel that was read from kcore, or raw bytes that were cut from a file. */
	if (!error && first && image_address(image, first->offset) != first->address)
		error = error_create("%s has other addresses than it had in the recording",
				     stub->path);
	image_set_destroy(trial);
	return error;
}

struct image *image_stub_open(const struct image_stub *stub, struct image_set *set)
{
	if (stub->problem)
		return image_stub_stand_in(stub, set, problem_create(stub->problem, stub->hint));
	if (stub->layout.extents.count && stub->layout.extents.items[0].bytes)
		return image_stub_stand_in(stub, set, NULL);

	struct error *problem = image_stub_look_for_file(stub, image_set_search(set));

	return problem ? image_stub_stand_in(stub, set, problem) :
			 image_set_find(set, stub->path, stub->identity);
}
