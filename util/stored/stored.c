#include "util/stored/stored.h"

#include "util/image/kinds.h"

#define MAX_MISSING_NAMED 8

struct stub_index {
	struct identity identity;
	uint32_t number; /* the index plus one */
};

void stored_profile_init(struct stored_profile *profile)
{
	*profile = (struct stored_profile){ 0 };
	table_init(&profile->stub_indices, sizeof(struct identity), sizeof(struct stub_index));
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
	array_for_each(stub, &profile->stubs)
		image_stub_deinit(stub);
	array_deinit(&profile->stubs);
	table_deinit(&profile->stub_indices);
	count_result_deinit(&profile->result);
}

uint32_t stored_profile_add_stub(struct stored_profile *profile, struct image_stub *stub)
{
	struct identity identity = identity_parse(stub->identity, stub->path);

	identity.bytes.size = 0; /* a padded build id is the same id */

	struct stub_index *entry = table_insert(&profile->stub_indices, &identity);

	if (entry->number) {
		image_stub_absorb(&profile->stubs.items[entry->number - 1], stub);
		image_stub_deinit(stub);
	} else {
		array_push(&profile->stubs, *stub);
		entry->number = profile->stubs.count;
	}
	image_stub_init(stub);
	return entry->number - 1;
}

static uint32_t renumbered(const uint32_t *indices, uint32_t image)
{
	return image == NO_IMAGE ? image : indices[image];
}

/* Gives images other, distinct @indices, and drops the threads. Runs keep their order. */
static void counts_renumber(struct counts *counts, const uint32_t *indices)
{
	struct counts fresh;

	counts_init(&fresh);
	table_for_each(struct run_count, run, &counts->runs) {
		run->key.image = indices[run->key.image];
		*(struct run_count *)table_insert(&fresh.runs, &run->key) = *run;
	}
	buffer_append(&fresh.sizes, counts->sizes.bytes, counts->sizes.size);
	table_for_each(struct edge_count, edge, &counts->edges) {
		edge->key.from_image = indices[edge->key.from_image];
		edge->key.to_image = renumbered(indices, edge->key.to_image);
		counts_add_edge(&fresh, edge);
	}
	table_for_each(struct missing_code, missing, &counts->missing)
		counts_add_gaps(&fresh, GAP_NO_CODE, renumbered(indices, missing->image),
				missing->gaps);
	memcpy(fresh.gaps, counts->gaps, sizeof(fresh.gaps));
	fresh.skipped_bytes = counts->skipped_bytes;
	counts_deinit(counts);
	*counts = fresh;
}

void stored_profile_add_counts(struct stored_profile *profile, struct count_result *result,
			       const uint32_t *indices)
{
	counts_renumber(&result->counts, indices);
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
	AUTO_FREE uint32_t *indices = xcalloc(other->stubs.count, sizeof(*indices));

	if (__builtin_add_overflow(profile->instructions, other->instructions,
				   &profile->instructions))
		return error_create("the sum of the instructions does not fit in 64 bits");
	array_for_each(origin, &other->origins)
		TRY(stored_profile_add_origin(profile, origin));
	for (size_t i = 0; i < other->stubs.count; i++) {
		struct image_stub *stub = &other->stubs.items[i];

		if (stub->base != IMAGE_STUB_NO_BASE)
			stub->base = indices[stub->base];
		indices[i] = stored_profile_add_stub(profile, stub);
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
