#include "util/stored/stored.h"

#include "util/image/kinds.h"

#define MAX_MISSING_NAMED 8

struct sketch_index {
	struct identity identity;
	uint32_t number; /* the index plus one */
};

void stored_profile_init(struct stored_profile *profile)
{
	*profile = (struct stored_profile){ 0 };
	table_init(&profile->sketch_indices, sizeof(struct identity), sizeof(struct sketch_index));
	count_result_init(&profile->result);
	recording_init(&profile->facts);
}

void stored_profile_deinit(struct stored_profile *profile)
{
	image_set_destroy(profile->images);
	recording_deinit(&profile->facts);
	array_for_each(origin, &profile->origins)
		origin_deinit(origin);
	array_deinit(&profile->origins);
	array_for_each(sketch, &profile->sketches)
		sketch_deinit(sketch);
	array_deinit(&profile->sketches);
	table_deinit(&profile->sketch_indices);
	count_result_deinit(&profile->result);
}

uint32_t stored_profile_add_sketch(struct stored_profile *profile, struct sketch *sketch)
{
	struct identity identity = identity_parse(sketch->identity, sketch->path);

	identity.bytes.size = 0; /* a padded build id is the same id */

	struct sketch_index *entry = table_insert(&profile->sketch_indices, &identity);

	if (entry->number) {
		sketch_absorb(&profile->sketches.items[entry->number - 1], sketch);
		sketch_deinit(sketch);
	} else {
		array_push(&profile->sketches, *sketch);
		entry->number = profile->sketches.count;
	}
	sketch_init(sketch);
	return entry->number - 1;
}

static uint32_t renumbered(const uint32_t *indices, uint32_t image)
{
	return image == TALLY_NO_IMAGE ? image : indices[image];
}

/* Gives images other, distinct @indices, and drops the threads. Runs keep their order. */
static void tally_renumber(struct tally *tally, const uint32_t *indices)
{
	struct tally fresh;

	tally_init(&fresh);
	table_for_each(struct tally_run, run, &tally->runs) {
		run->key.image = indices[run->key.image];
		*(struct tally_run *)table_insert(&fresh.runs, &run->key) = *run;
	}
	buffer_append(&fresh.sizes, tally->sizes.bytes, tally->sizes.size);
	table_for_each(struct tally_edge, edge, &tally->edges) {
		edge->key.from_image = indices[edge->key.from_image];
		edge->key.to_image = renumbered(indices, edge->key.to_image);
		tally_add_edge(&fresh, edge);
	}
	table_for_each(struct tally_missing, missing, &tally->missing)
		tally_add_gaps(&fresh, GAP_NO_CODE, renumbered(indices, missing->image),
			       missing->gaps);
	memcpy(fresh.gaps, tally->gaps, sizeof(fresh.gaps));
	fresh.skipped_bytes = tally->skipped_bytes;
	tally_deinit(tally);
	*tally = fresh;
}

void stored_profile_add_counts(struct stored_profile *profile, struct count_result *result,
			       const uint32_t *indices)
{
	tally_renumber(&result->tally, indices);
	count_result_merge(&profile->result, result);
}

static struct error *stored_profile_add_origin(struct stored_profile *profile, struct origin *added)
{
	array_for_each(origin, &profile->origins) {
		if (origin->identity == added->identity)
			return origin_absorb(origin, added);
	}
	array_push(&profile->origins, *added);
	*added = (struct origin){ 0 };
	return NULL;
}

struct error *stored_profile_merge(struct stored_profile *profile, struct stored_profile *other)
{
	AUTO_FREE uint32_t *indices = xcalloc(other->sketches.count, sizeof(*indices));

	if (__builtin_add_overflow(profile->instructions, other->instructions,
				   &profile->instructions))
		return error_create("the sum of the instructions does not fit in 64 bits");
	array_for_each(origin, &other->origins)
		TRY(stored_profile_add_origin(profile, origin));
	for (size_t i = 0; i < other->sketches.count; i++) {
		struct sketch *sketch = &other->sketches.items[i];

		if (sketch->base != SKETCH_NO_BASE)
			sketch->base = indices[sketch->base];
		indices[i] = stored_profile_add_sketch(profile, sketch);
	}
	stored_profile_add_counts(profile, &other->result, indices);
	return NULL;
}

static void origin_tell_missing(const struct origin *origin, const struct notifier *notifier)
{
	size_t missing = origin->shard_count - origin->shards.count;
	CLEANUP(buffer_deinit) struct buffer list = { 0 };

	for (uint32_t shard = 0, present = 0; shard - present < min_u64(missing, MAX_MISSING_NAMED);
	     shard++) {
		if (present < origin->shards.count && origin->shards.items[present] == shard)
			present++;
		else
			buffer_printf(&list, "%s%u/%u", list.size ? ", " : "", shard + 1,
				      origin->shard_count);
	}
	if (missing)
		notify(notifier, "a recording lacks shard%s %s%s, so the counts are not exact",
		       plural(missing), buffer_string(&list),
		       missing > MAX_MISSING_NAMED ? " and more" : "");
}

static bool has_overlap(const struct stored_profile *profile)
{
	array_for_each(origin, &profile->origins) {
		for (const struct origin *other = profile->origins.items; other < origin; other++) {
			if (origin_may_overlap(origin, other))
				return true;
		}
	}
	return false;
}

void stored_profile_warn(const struct stored_profile *profile, const struct notifier *notifier)
{
	bool is_selection = false;

	array_for_each(origin, &profile->origins) {
		origin_tell_missing(origin, notifier);
		is_selection |= origin_is_selection(origin);
	}
	if (is_selection)
		notify(notifier,
		       "the profile has only what was selected from a recording when it was exported");
	if (has_overlap(profile))
		notify(notifier,
		       "warning: what --snapshot selected overlaps another profile of its recording, and may be counted twice\n"
		       "merge only the whole recording, which counts what its snapshots share once");
}
