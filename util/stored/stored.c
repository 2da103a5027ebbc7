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

/* The sketching of the images that a session's tally names. */
struct capture {
	struct stored_profile *profile;
	const struct image_set *images;
	uint32_t *indices; /* of the sketch of each image, or TALLY_NO_IMAGE */
};

static struct sketch *capture_sketch(struct capture *capture, struct image *image, uint32_t base)
{
	uint32_t *index = &capture->indices[image->index];

	if (*index == TALLY_NO_IMAGE) {
		struct sketch sketch;

		sketch_init_from(&sketch, image);
		sketch.base = base;
		*index = stored_profile_add_sketch(capture->profile, &sketch);
	}
	return &capture->profile->sketches.items[*index];
}

static struct sketch *capture_image(struct capture *capture, struct image *image)
{
	struct sketch *base = capture_sketch(capture, image->base, SKETCH_NO_BASE);

	return image == image->base ?
		       base :
		       capture_sketch(capture, image, capture->indices[image->base->index]);
}

static void capture_place(struct capture *capture, uint32_t index, uint64_t offset)
{
	if (index == TALLY_NO_IMAGE)
		return;

	struct image *image = image_set_at(capture->images, index);
	const struct symbol *symbol = image_symbol_at(image, offset);
	struct sketch *owner = capture_image(capture, image);

	if (image != image->base && symbol == image_symbol_at(image->base, offset))
		owner = capture_image(capture, image->base);
	if (symbol)
		sketch_add_symbol(owner, symbol->start, symbol->size, symbol->raw_name);
}

static void capture_tally(struct capture *capture, const struct tally *tally)
{
	table_for_each(const struct tally_run, run, &tally->runs) {
		const struct run_key *key = &run->key;

		capture_place(capture, key->image, key->offset);
		capture_place(capture, key->image, key->offset + key->size - 1);
		if (run->direct_taken)
			capture_place(capture, key->image,
				      key->offset + key->size + run->displacement);
		capture->profile->instructions += run->count * key->length;
	}
	table_for_each(const struct tally_edge, edge, &tally->edges) {
		capture_place(capture, edge->key.from_image, edge->key.from_offset);
		capture_place(capture, edge->key.to_image, edge->key.to_offset);
	}
	table_for_each(const struct tally_missing, missing, &tally->missing) {
		if (missing->image != TALLY_NO_IMAGE)
			capture_image(capture, image_set_at(capture->images, missing->image));
	}
}

struct error *stored_profile_capture(struct stored_profile *profile, const struct session *session,
				     const struct count_options *options,
				     struct count_result *result)
{
	const struct image_set *images = machine_images(session->machine);
	AUTO_FREE uint32_t *indices = xcalloc(image_set_count(images), sizeof(*indices));

	array_push(&profile->origins, (struct origin){ 0 });

	struct origin *origin = array_last(&profile->origins);

	TRY(origin_init(origin, session, options));
	table_for_each(const struct tally_thread, thread, &result->tally.threads)
		array_push(&origin->threads, *thread);
	array_for_each(fringe, &result->fringes)
		fringe->recording = origin->identity;
	for (size_t i = 0; i < image_set_count(images); i++)
		indices[i] = TALLY_NO_IMAGE;
	capture_tally(&(struct capture){ profile, images, indices }, &result->tally);
	tally_renumber(&result->tally, indices);
	count_result_merge(&profile->result, result);
	return NULL;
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
	tally_renumber(&other->result.tally, indices);
	count_result_merge(&profile->result, &other->result);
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
	array_for_each(origin, &profile->origins)
		origin_tell_missing(origin, notifier);
	if (has_overlap(profile))
		notify(notifier,
		       "warning: what --snapshot selected overlaps another profile of its recording, and may be counted twice\n"
		       "merge only the whole recording, which counts what its snapshots share once");
}
