#include "util/output/export/export.h"

#include "util/base/escape.h"
#include "util/base/memory.h"
#include "util/profile/stored.h"

#define FILE_MARK "{file}"
#define BINARY_MARK "{binary}"

static struct error *stored_write(const struct export_context *export)
{
	return profile_write(export->profile, export->output);
}

const struct export_format export_formats[EXPORT_FORMAT_COUNT] = {
	{ "bolt", EXPORT_IMAGE, false,
	  "perf2bolt {binary} --aggregate-only --pa -p {file} -o perf.fdata", bolt_write },
	{ "autofdo", EXPORT_IMAGE, false,
	  "create_llvm_prof --profiler=text --profile={file} --binary={binary} --format=text --out=code.prof",
	  autofdo_write },
	{ "llvm", EXPORT_IMAGE, false,
	  "llvm-profgen --binary={binary} --unsymbolized-profile={file} --use-offset=0 --output=code.prof",
	  llvm_write },
	{ "callgrind", EXPORT_SITES, false, "callgrind_annotate {file}", callgrind_write },
	{ "lcov", EXPORT_IMAGE, false, "genhtml --branch-coverage -o coverage {file}", lcov_write },
	{ "folded", EXPORT_TREE, false, "flamegraph.pl {file} > flame.svg", folded_write },
	{ "pprof", EXPORT_ANY, true, "go tool pprof -top {file}", pprof_write },
	{ "perfetto", EXPORT_FLOW, false, "open {file} in https://ui.perfetto.dev",
	  perfetto_write },
	{ "profile", EXPORT_STORED, true, "itrace report -i {file}", stored_write },
};

static bool skip_mark(const char **text, const char *mark)
{
	if (strncmp(*text, mark, strlen(mark)) != 0)
		return false;
	*text += strlen(mark);
	return true;
}

static void append_path(struct buffer *command, const char *path)
{
	AUTO_FREE char *operand = xasprintf("%s%s", *path == '-' ? "./" : "", path);

	append_shell_word(command, operand);
}

char *export_consumer(const struct export_format *format, const char *file, const char *binary)
{
	struct buffer command = { 0 };

	for (const char *next = format->consumer; *next;) {
		if (skip_mark(&next, FILE_MARK))
			append_path(&command, file);
		else if (skip_mark(&next, BINARY_MARK))
			append_path(&command, binary);
		else
			buffer_append(&command, next++, 1);
	}
	return buffer_string(&command);
}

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

#define MAX_INLINE_DEPTH 64
#define MAX_NAME_SIZE (8 * KIB)

struct source_line export_symbol_line(struct image *image, const struct symbol *symbol)
{
	struct source_frame frames[MAX_INLINE_DEPTH];
	struct source_line source = { 0 };

	if (!symbol || !image_line(image, symbol->start, &source))
		return source;

	size_t count = image_frames(image, symbol->start, frames, ARRAY_SIZE(frames));

	return count && frames[count - 1].source.file ? frames[count - 1].source : source;
}

struct source_line export_function_line(const struct export_context *export,
					const struct function *function)
{
	if (function->is_inlined)
		return function_declaration(function);
	if (!function->image)
		return (struct source_line){ 0 };
	return export_symbol_line(export_readable(export, function->image), function->symbol);
}

size_t export_values(const struct export_context *export, struct cost cost,
		     struct export_value values[EXPORT_MAX_VALUES])
{
	enum weight_kind kind = export->profile->weight_kind;
	uint64_t weight = profile_weigh(export->profile, cost);
	size_t count = 0;

	if (kind == WEIGHT_TIME) {
		values[count++] = (struct export_value){ "time", "nanoseconds", "Ns", weight };
		values[count++] = (struct export_value){ "system_call", "nanoseconds", "SyscallNs",
							 cost.elapsed.parts[ELAPSED_SYSTEM_CALL] };
		values[count++] = (struct export_value){ "off_cpu", "nanoseconds", "OffCpuNs",
							 cost.elapsed.parts[ELAPSED_OFF_CPU] };
	} else {
		values[count++] =
			(struct export_value){ weight_names[kind], "count",
					       kind == WEIGHT_CYCLES ? "Cycles" : "Ir", weight };
	}
	if (weight_is_timed(kind))
		values[count++] =
			(struct export_value){ "instructions", "count", "Ir", cost.count };
	return count;
}

char *export_plain(const char *name, char separator, char replacement)
{
	AUTO_FREE char *cut = xstrndup(name, strnlen(name, MAX_NAME_SIZE));
	CLEANUP(output_close_memory) struct output escaped;

	output_open_memory(&escaped);
	escape_text(&escaped, cut);

	char *plain = xstrdup(output_text(&escaped));

	for (char *next = plain; *next; next++) {
		if (*next == separator)
			*next = replacement;
	}
	return plain;
}
