#include "util/base/escape.h"
#include "util/base/shell.h"
#include "util/output/export/formats.h"

#define FILE_MARK "{file}"
#define BINARY_MARK "{binary}"
#define MAX_INLINE_DEPTH 64
#define MAX_NAME_SIZE (8 * KIB)

static struct error *profile_write(const struct export *export)
{
	return stored_profile_write(export->stored, export->output);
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
	{ "callgrind", EXPORT_COUNTS, false, "callgrind_annotate {file}", callgrind_write },
	{ "lcov", EXPORT_IMAGE, false, "genhtml --branch-coverage -o coverage {file}", lcov_write },
	{ "folded", EXPORT_TREE, false, "flamegraph.pl {file} > flame.svg", folded_write },
	{ "pprof", EXPORT_ANY, true, "go tool pprof -top {file}", pprof_write },
	{ "perfetto", EXPORT_FLOW, false, "open {file} in https://ui.perfetto.dev",
	  perfetto_write },
	{ "profile", EXPORT_STORED, true, "itrace report -i {file}", profile_write },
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

struct source_line export_symbol_line(struct image *image, const struct symbol *symbol)
{
	struct source_frame frames[MAX_INLINE_DEPTH];
	struct source_line source = { 0 };

	if (!symbol || !image_line(image, symbol->start, &source))
		return source;

	size_t count = image_frames(image, symbol->start, frames, ARRAY_SIZE(frames));

	return count && frames[count - 1].source.file ? frames[count - 1].source : source;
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

char *export_label(const struct function *function)
{
	if (function->symbol && *symbol_name(function->symbol))
		return xstrdup(symbol_name(function->symbol));
	if (!function->image)
		return xstrdup("[unknown]");

	const char *path = function->image->path;

	return *path == '[' ? xstrdup(path) : xasprintf("[%s]", basename(path));
}
