/* From a stored profile to what a session would have given. */
#include "util/stored/stored.h"

#define MIXED_SOURCES "mixed"

static void stored_profile_tell_absent(const struct stored_profile *profile,
				       const struct notifier *notifier)
{
	const char *first = NULL;
	size_t count = 0;

	for (size_t i = 0; i < profile->stubs.count; i++) {
		struct image *image = image_set_at(profile->images, i);

		if (!profile->stubs.items[i].problem && image_problem(image) && !count++)
			first = image->path;
	}
	if (count)
		notify(notifier,
		       "%s%s not found: counts and names are stored, but lines and code need --symfs or --buildid-dir",
		       first, count > 1 ? " and other images are" : " is");
}

struct error *stored_profile_find_images(struct stored_profile *profile,
					 const struct image_search *search,
					 const struct notifier *notifier)
{
	TRY(image_search_check(search));
	profile->images = image_set_create(search);
	for (size_t i = 0; i < profile->stubs.count; i++) {
		const struct image_stub *stub = &profile->stubs.items[i];
		struct image *image = image_stub_open(stub, profile->images);

		if (image->index != i)
			return error_create("the profile's image %s is not distinct", stub->path);
		if (stub->base < i)
			image->base = image_set_at(profile->images, stub->base)->base;
	}
	stored_profile_tell_absent(profile, notifier);
	return NULL;
}

static int origin_compare(const void *left, const void *right)
{
	const struct origin *a = left;
	const struct origin *b = right;

	return compare_u64(a->facts.span.first, b->facts.span.first) ?:
		       compare_u64(a->identity, b->identity);
}

/* Snapshots are numbered on through the recordings. Returns the highest number so far. */
static uint32_t stored_profile_take_origin(struct stored_profile *profile,
					   const struct origin *origin, uint32_t snapshots_before)
{
	uint32_t highest = origin->facts.aux_samples;

	recording_add(&profile->facts, &origin->facts, snapshots_before);
	array_for_each(snapshot, &origin->facts.snapshots)
		highest = max_u64(highest, snapshot->number);
	array_for_each(thread, &origin->threads) {
		struct thread_count renumbered = *thread;

		renumbered.key.snapshot += thread->key.snapshot ? snapshots_before : 0;
		counts_add_thread(&profile->result.counts, &renumbered);
	}
	return snapshots_before + highest;
}

static void stored_profile_sum_origins(struct stored_profile *profile, struct summary *summary)
{
	array_sort(&profile->origins, origin_compare);

	const char *command = profile->origins.items[0].facts.command;
	uint32_t snapshots = 0;

	summary->source = profile->origins.items[0].source;
	summary->has_flow = true;
	profile->facts.unit = profile->origins.items[0].facts.unit;
	array_for_each(origin, &profile->origins) {
		snapshots = stored_profile_take_origin(profile, origin, snapshots);
		summary->has_flow &= origin->has_flow;
		summary->missing_shards += origin->shard_count - origin->shards.count;
		if (strcmp(origin->source, summary->source) != 0)
			summary->source = MIXED_SOURCES;
		if (origin->facts.unit != profile->facts.unit)
			profile->facts.unit = RECORDING_MIXED_UNITS;
		if (command && strcmp(origin->facts.command ?: "", command) != 0)
			command = NULL;
	}
	profile->facts.command = command ? xstrdup(command) : NULL;
}

struct summary stored_profile_close(struct stored_profile *profile)
{
	struct summary summary = {
		.recording = &profile->facts,
		.counts = &profile->result.counts,
		.images = profile->images,
		.instructions = profile->instructions,
	};

	count_result_close(&profile->result);
	stored_profile_sum_origins(profile, &summary);
	return summary;
}
