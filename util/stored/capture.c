/* From what was counted of a session to a stored profile. */
#include "util/stored/stored.h"

/* The sketching of the images that a session's counts names. */
struct capture {
	struct stored_profile *profile;
	const struct image_set *images;
	uint32_t *indices; /* of the stub of each image, or NO_IMAGE */
};

static struct image_stub *capture_image_stub(struct capture *capture, struct image *image,
					     uint32_t base)
{
	uint32_t *index = &capture->indices[image->index];

	if (*index == NO_IMAGE) {
		struct image_stub stub;

		image_stub_init_from(&stub, image);
		stub.base = base;
		*index = stored_profile_add_stub(capture->profile, &stub);
	}
	return &capture->profile->stubs.items[*index];
}

static struct image_stub *capture_image(struct capture *capture, struct image *image)
{
	struct image_stub *base = capture_image_stub(capture, image->base, IMAGE_STUB_NO_BASE);

	return image == image->base ?
		       base :
		       capture_image_stub(capture, image, capture->indices[image->base->index]);
}

static void capture_place(struct capture *capture, uint32_t index, uint64_t offset)
{
	if (index == NO_IMAGE)
		return;

	struct image *image = image_set_at(capture->images, index);
	const struct symbol *symbol = image_symbol_at(image, offset);
	struct image_stub *owner = capture_image(capture, image);

	if (image != image->base && symbol == image_symbol_at(image->base, offset))
		owner = capture_image(capture, image->base);
	if (symbol)
		image_stub_add_symbol(owner, symbol->start, symbol->size, symbol->raw_name);
}

static void capture_counts(struct capture *capture, const struct counts *counts)
{
	table_for_each(const struct run_count, run, &counts->runs) {
		const struct run_key *key = &run->key;

		capture_place(capture, key->image, key->offset);
		capture_place(capture, key->image, key->offset + key->size - 1);
		if (run->direct_taken)
			capture_place(capture, key->image,
				      key->offset + key->size + run->displacement);
		capture->profile->instructions += run->count * key->length;
	}
	table_for_each(const struct edge_count, edge, &counts->edges) {
		capture_place(capture, edge->key.from_image, edge->key.from_offset);
		capture_place(capture, edge->key.to_image, edge->key.to_offset);
	}
	table_for_each(const struct missing_code, missing, &counts->missing) {
		if (missing->image != NO_IMAGE)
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
	table_for_each(const struct thread_count, thread, &result->counts.threads)
		array_push(&origin->threads, *thread);
	array_for_each(boundary, &result->boundaries)
		boundary->recording = origin->identity;
	for (size_t i = 0; i < image_set_count(images); i++)
		indices[i] = NO_IMAGE;
	capture_counts(&(struct capture){ profile, images, indices }, &result->counts);
	stored_profile_add_counts(profile, result, indices);
	return NULL;
}
