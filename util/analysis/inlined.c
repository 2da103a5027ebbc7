#include "util/analysis/inlined.h"

#include "util/analysis/names.h"

struct name_verdict {
	const struct inlined_function *function;
	bool is_known, is_admitted;
};

struct use_finder {
	const struct profile *profile;
	const char *names;
	struct hashmap verdicts, uses;
};

static bool finder_admits(struct use_finder *finder, const struct inlined_function *function)
{
	struct name_verdict *verdict = hashmap_insert(&finder->verdicts, &function);

	if (!verdict->is_known)
		verdict->is_admitted =
			names_admit_symbol(finder->names, &function->symbol) ||
			(name_has_ellipsis(finder->names) &&
			 name_is_cut_from(finder->names, symbol_name(&function->symbol)));
	verdict->is_known = true;
	return verdict->is_admitted;
}

static bool call_is_within(const struct inlined_call *call, const struct inlined_function *function)
{
	while (call && call->function != function)
		call = call->outer;
	return call;
}

static void finder_take(struct use_finder *finder, struct image *image, uint64_t offset,
			uint64_t weight)
{
	for (const struct inlined_call *call = image_inlined_at(image, offset); call;
	     call = call->outer) {
		if (!finder_admits(finder, call->function) ||
		    call_is_within(call->outer, call->function))
			continue;

		struct inlined_use *use = hashmap_insert(
			&finder->uses, &(struct inlined_use){ image, call->function,
							      image_symbol_at(image, offset), 0 });

		use->weight += weight;
	}
}

/* A profile that is not resolved has only these. */
static void finder_take_runs(struct use_finder *finder, const char *dsos)
{
	const struct profile *profile = finder->profile;

	hashmap_for_each(const struct run_count, run, &profile->counts.runs) {
		struct image *image = profile_image(profile, run->key.image);
		const uint8_t *sizes = counts_sizes(&profile->counts, run);
		uint64_t offset = run->key.offset;
		uint64_t weight = profile_weigh(
			profile, (struct cost){ .count = run->count, .period = run->period });

		if (!image || !run->count || !names_admit_image(dsos, image->path))
			continue;
		for (size_t i = 0; i < run->key.length; offset += sizes[i++])
			finder_take(finder, image, offset, weight);
	}
}

/* Only their instructions have time and cycles. */
static void finder_take_blocks(struct use_finder *finder, const char *dsos)
{
	const struct profile *profile = finder->profile;

	array_for_each(block, &profile->blocks) {
		uint64_t offset = block->offset;

		if (!names_admit_image(dsos, block->image->path))
			continue;
		for (size_t i = block->first; i < block->first + block->length;
		     offset += profile->sizes.items[i++])
			finder_take(finder, block->image, offset,
				    profile_instruction_weight(profile, i));
	}
}

static int use_compare(const void *left, const void *right)
{
	const struct inlined_use *a = left;
	const struct inlined_use *b = right;

	return compare_u64(b->weight, a->weight)	 ?:
		       image_compare(a->image, b->image) ?:
		       compare_u64(a->host ? a->host->start : 0, b->host ? b->host->start : 0) ?:
		       strcmp(symbol_name(&a->function->symbol), symbol_name(&b->function->symbol)) ?:
		       compare_u64(a->function->declared.line, b->function->declared.line);
}

void inlined_uses_find(struct inlined_uses *uses, const struct profile *profile, const char *names,
		       const char *dsos)
{
	struct use_finder finder = { .profile = profile, .names = names };

	hashmap_init(&finder.verdicts, sizeof(void *), sizeof(struct name_verdict));
	hashmap_init(&finder.uses, offsetof(struct inlined_use, weight),
		     sizeof(struct inlined_use));
	(weight_is_timed(profile->weight_kind) ? finder_take_blocks : finder_take_runs)(&finder,
											dsos);
	*uses = (struct inlined_uses){ 0 };
	hashmap_for_each(const struct inlined_use, use, &finder.uses)
		array_push(&uses->list, *use);
	array_sort(&uses->list, use_compare);
	hashmap_deinit(&finder.uses);
	hashmap_deinit(&finder.verdicts);
}

void inlined_uses_deinit(struct inlined_uses *uses)
{
	array_deinit(&uses->list);
}

bool image_has_inlined(struct image *image, uint64_t offset,
		       const struct inlined_function *function)
{
	return call_is_within(image_inlined_at(image, offset), function);
}
