/* From what was counted of a session to a stored profile. */
#include "util/stored/stored.h"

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
	stored_profile_add_counts(profile, result, indices);
	return NULL;
}
