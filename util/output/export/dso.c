#include "util/output/export/dso.h"

/* The weight of each image, with that of its patches, by index. The caller frees it. */
static uint64_t *image_weights(const struct profile *profile)
{
	uint64_t *weights = xcalloc(image_set_count(profile->images), sizeof(*weights));

	array_for_each(block, &profile->blocks) {
		if (block->image)
			weights[block->image->base->index] += profile_weigh(profile, block->cost);
	}
	return weights;
}

/* The heaviest image that @matches, or NULL. *@count is how many of them ran. */
static struct image *find_image(const struct export_context *export,
				bool (*matches)(const struct image *image, const char *text),
				const char *text, size_t *count)
{
	const struct image_set *images = export->profile->images;
	AUTO_FREE uint64_t *weights = image_weights(export->profile);
	struct image *best = NULL;

	*count = 0;
	for (size_t i = 0; i < image_set_count(images); i++) {
		struct image *image = image_set_at(images, i);

		if (!weights[i] || !matches(image, text))
			continue;
		++*count;
		if (!best || (compare_u64(weights[best->index], weights[i]) ?:
				      image_compare(image, best)) < 0)
			best = image;
	}
	return best;
}

static bool name_has_suffix(const char *name, const char *suffix)
{
	for (const char *found = name; (found = strstr(found, suffix)); found++) {
		if (!found[strlen(suffix)] || found[strlen(suffix)] == '.')
			return true;
	}
	return false;
}

/* By name, since a stored profile may be used without its files. */
static bool image_is_program(const struct image *image, UNUSED const char *text)
{
	const char *name = basename(image->path);

	return *image->path != '[' && !name_has_suffix(name, ".so") &&
	       !name_has_suffix(name, ".ko") && !name_has_suffix(name, ".map") &&
	       !name_has_suffix(name, ".dump");
}

static bool image_has_name(const struct image *image, const char *name)
{
	return !strcmp(image->path, name) || !strcmp(basename(image->path), name);
}

static bool image_has_identity(const struct image *image, const char *identity)
{
	struct build_id own, other;

	if (build_id_parse(image->identity, &own) && build_id_parse(identity, &other))
		return build_id_equal(&own, &other);
	return !strcmp(image->identity, identity);
}

static struct error *with_list_hint(struct error *error)
{
	return error_hint(error,
			  "'itrace report --by dso' lists what ran; name one with --dso FILE");
}

static void export_take_image(struct export_context *export, struct image *image, size_t rivals)
{
	export->dso = export->binary = image;
	if (rivals > 1)
		notify(export->notifier,
		       "taking %s (%s), which ran most of %zu; --dso FILE takes another",
		       image->path, image->identity, rivals);
}

struct image *export_find_program(const struct export_context *export)
{
	size_t count;

	return find_image(export, image_is_program, NULL, &count);
}

struct error *export_choose_program(struct export_context *export)
{
	size_t count;
	struct image *program = find_image(export, image_is_program, NULL, &count);

	if (!program)
		return with_list_hint(error_create("the trace has no instructions of a program"));
	export_take_image(export, program, count);
	return NULL;
}

static struct error *export_take_file(struct export_context *export, struct image *file)
{
	size_t count;

	export->binary = file;
	export->dso = find_image(export, image_has_identity, file->identity, &count);
	if (export->dso)
		return NULL;

	const struct image *namesake =
		find_image(export, image_has_name, basename(file->path), &count);

	if (namesake)
		return error_create("%s (%s) is another build than the %s that was traced (%s)",
				    file->path, file->identity, namesake->path, namesake->identity);
	return with_list_hint(error_create("the trace has no instructions of %s", file->path));
}

struct error *export_choose_dso(struct export_context *export, const char *name,
				struct image_set *files)
{
	AUTO_FREE char *path = realpath(name, NULL);
	struct image *file = path ? image_set_file(files, path, NULL) : NULL;

	if (file && !image_problem(file))
		return export_take_file(export, file);

	size_t count;
	struct image *named = find_image(export, image_has_name, name, &count);

	if (!named)
		return with_list_hint(error_create("the trace has no instructions of %s", name));
	export_take_image(export, named, count);
	return NULL;
}
