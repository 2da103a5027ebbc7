#include "util/base/shell.h"
#include "util/output/export/formats.h"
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
	{ "callgrind", EXPORT_GRAPH, false, "callgrind_annotate {file}", callgrind_write },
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
