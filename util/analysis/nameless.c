#include "util/analysis/nameless.h"

#include "util/image/build_id_cache.h"
#include "util/image/kinds.h"

/* Advice is given from this share of the profile on, for the image that has most of it. */
#define LEAST_PERCENT 25

/* Blocks come in the order of their offsets, so most lie in the symbol of the one before. */
static uint64_t nameless_weight(const struct profile *profile, const struct image *base)
{
	const struct symbol *symbol = NULL;
	const struct image *image = NULL;
	uint64_t weight = 0;

	array_for_each(block, &profile->blocks) {
		if (!block->image || block->image->base != base)
			continue;
		if (block->image != image || !symbol ||
		    block->offset - symbol->start >= symbol->size)
			symbol = image_named_symbol_at(block->image, block->offset);
		image = block->image;
		weight += symbol ? 0 : profile_weigh(profile, block->cost);
	}
	return weight;
}

/* Symbols take time to read, so only those of heavy images are. */
static struct image *find_most_nameless(const struct profile *profile, uint64_t *most)
{
	size_t count = image_set_count(profile->images);
	AUTO_FREE uint64_t *weights = xcalloc(count, sizeof(*weights));
	uint64_t least = profile_weight(profile) / (100 / LEAST_PERCENT);
	struct image *found = NULL;

	array_for_each(block, &profile->blocks) {
		if (block->image)
			weights[block->image->base->index] += profile_weigh(profile, block->cost);
	}
	*most = 0;
	for (size_t i = 0; i < count; i++) {
		struct image *image = profile_image(profile, i);
		uint64_t weight = weights[i] > least ? nameless_weight(profile, image) : 0;

		if (weight > max_u64(least, *most)) {
			*most = weight;
			found = image;
		}
	}
	return found;
}

static const char *advice_for_generated_code(const struct profile *profile)
{
	static const struct {
		const char *file; /* how the name of one of its files starts */
		const char *advice;
	} runtimes[] = {
		{ "libjvm.",
		  "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit" },
		{ "node", "run node with --perf-prof" },
		{ "libnode.", "run node with --perf-prof" },
		{ "python", "run Python 3.12 or later with -X perf" },
		{ "libpython", "run Python 3.12 or later with -X perf" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
		for (size_t j = 0; j < image_set_count(profile->images); j++) {
			if (starts_with(basename(profile_image(profile, j)->path),
					runtimes[i].file))
				return runtimes[i].advice;
		}
	}
	return "have its compiler write a perf map or a jitdump";
}

static char *advice_for_file(struct image *image)
{
	const struct error *problem = image_problem(image) ?: image_symbol_problem(image);
	const char *file = basename(image->path);
	bool is_python = starts_with(file, "python") || starts_with(file, "libpython");
	bool is_packaged = starts_with(image->path, "/usr/") || starts_with(image->path, "/lib") ||
			   starts_with(image->path, "/bin/") || starts_with(image->path, "/sbin/");

	if (problem)
		return xasprintf("%s, without names: %s", file, problem->message);
	return xasprintf(
		"%s, without symbols: %sinstall its debug package or set DEBUGINFOD_URLS%s", file,
		is_packaged ? "" : "build it unstripped, ",
		is_python ? "; Python 3.12's -X perf names Python functions" : "");
}

char *nameless_advice(const struct profile *profile)
{
	uint64_t weight;
	struct image *image = profile->blocks.count ? find_most_nameless(profile, &weight) : NULL;
	AUTO_FREE char *advice = NULL;

	if (!image)
		return NULL;
	if (image_is_anonymous(image) || starts_with(image->path, "/tmp/perf-"))
		advice = xasprintf("generated code, without names: %s",
				   advice_for_generated_code(profile));
	else if (starts_with(image->path, KERNEL_NAME))
		advice = xstrdup("the kernel, without symbols: give --kallsyms FILE or -k VMLINUX");
	else if (*image->path == '/' && (image_problem(image) || image_elf_machine(image)))
		advice = advice_for_file(image);
	else
		return NULL;
	return xasprintf("%.0f%% is in %s", 100 * (double)weight / (double)profile_weight(profile),
			 advice);
}
