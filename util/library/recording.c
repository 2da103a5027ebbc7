/* Errors, recordings and places. */
#include "util/library/library.h"

#define MOST_THREADS 1024

const char *itrace_error_message(const struct itrace_error *error)
{
	return ((const struct error *)error)->message;
}

const char *itrace_error_hint(const struct itrace_error *error)
{
	return ((const struct error *)error)->hint;
}

void itrace_error_free(struct itrace_error *error)
{
	error_destroy((struct error *)error);
}

/* The caller's header may be older than this library, or newer. */
static struct error *import_options(const struct itrace_options *given,
				    struct itrace_options *options)
{
	*options = (struct itrace_options){ 0 };
	if (!given)
		return NULL;
	if (given->size < sizeof(given->size))
		return error_usage("the options do not have their size set");
	for (size_t i = sizeof(*options); i < given->size; i++) {
		if (((const uint8_t *)given)[i])
			return error_usage(
				"the options need a newer libitrace than " ITRACE_VERSION);
	}
	memcpy(options, given, min_u64(given->size, sizeof(*options)));
	return NULL;
}

static struct error *load(struct itrace_recording *recording, const struct itrace_options *given)
{
	struct itrace_options options;

	TRY(import_options(given, &options));
	recording->notifier = (struct notifier){ options.warn, options.context };
	recording->counting.threads = min_u64(options.threads ?: 1, MOST_THREADS);
	recording->options.notifier = &recording->notifier;
	recording->options.search = (struct image_search){ .symfs = options.symfs,
							   .build_id_dir = options.build_id_dir,
							   .vmlinux = options.vmlinux,
							   .kallsyms = options.kallsyms };
	TRY(session_open(&recording->options, &recording->session));
	TRY(session_load(recording->session));
	/* The images have a copy; the caller's strings need not last. */
	recording->options.search = (struct image_search){ 0 };
	if (!recording->session->source)
		return error_create("%s has no instruction trace", recording->options.path);
	return NULL;
}

struct itrace_error *itrace_open(const char *path, const struct itrace_options *options,
				 struct itrace_recording **recording)
{
	struct itrace_recording *opened = xcalloc(1, sizeof(*opened));

	opened->options.path = xstrdup(path);

	struct error *error = load(opened, options);

	if (error)
		itrace_close(opened);
	*recording = error ? NULL : opened;
	return export_error(error);
}

void itrace_close(struct itrace_recording *recording)
{
	if (!recording)
		return;
	stream_close(recording->stream);
	free(recording->blocks);
	session_close(recording->session);
	free((char *)recording->options.path);
	free(recording);
}

struct itrace_place itrace_find(struct itrace_recording *recording, int32_t pid, uint64_t time,
				uint64_t address)
{
	struct code_view view = machine_view(recording->session->machine, pid, time);

	return export_place(code_view_find(&view, address), address);
}

void itrace_resolve(struct itrace_place place, struct itrace_location *location)
{
	struct image *image = (struct image *)place.image;
	struct location known = image_locate(image, place.offset);
	struct source_line source = image_source(image, place.offset);
	struct itrace_location found = {
		.size = location->size,
		.dso = known.dso,
		.identity = image ? image->identity : NULL,
		.address = known.address,
		.symbol = known.symbol,
		.symbol_offset = known.offset,
		.file = source.file,
		.line = source.line,
	};

	memset(location, 0, found.size);
	memcpy(location, &found, min_u64(found.size, sizeof(found)));
}
