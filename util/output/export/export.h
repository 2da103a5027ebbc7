/* Exports: a profile, written as another tool wants it. */
#pragma once

#include "util/analysis/call_filter.h"
#include "util/output/location.h"
#include "util/profile/profile.h"

/* What a format is made from. */
enum export_basis {
	EXPORT_IMAGE,  /* the counts of one image */
	EXPORT_SITES,  /* all counts, and the call sites where there are stacks */
	EXPORT_TREE,   /* the call tree, of a trace or of samples */
	EXPORT_ANY,    /* the call tree, or else all counts */
	EXPORT_FLOW,   /* the trace in order */
	EXPORT_STORED, /* counts that can still be merged */
};

/* What a writer gets. */
struct export_context {
	struct output *output;
	const struct notifier *notifier;
	struct profile *profile; /* detached for EXPORT_STORED, else resolved */
	struct image *dso;	 /* the only image to write of, or NULL for all */
	struct image *binary;	 /* the same build as ->dso, to read code and lines from */
	/* For EXPORT_FLOW. */
	struct call_filter_options calls;
	uint64_t min_duration;
};

struct export_format {
	const char *name;
	enum export_basis basis;
	bool is_binary;
	const char *consumer; /* a command, with {file} and {binary} in it */
	struct error *(*write)(const struct export_context *export);
};

#define EXPORT_FORMAT_COUNT 9

extern const struct export_format export_formats[EXPORT_FORMAT_COUNT];

/* The command that reads @file, for the caller to free. @binary may be NULL if it needs none. */
char *export_consumer(const struct export_format *format, const char *file, const char *binary);

/* Which image an export is of, given its counts. */

/* The program, as opposed to a library, that ran the most instructions. NULL if none ran. */
struct image *export_find_program(const struct export_context *export);

/* These fill ->dso and ->binary. */

MUST_CHECK struct error *export_choose_program(struct export_context *export);
/*
 * The image that is the build in the file @name, wherever that was when it was recorded. If there
 * is no such file, the one that was recorded under that name. The file is opened in @files.
 */
MUST_CHECK struct error *export_choose_dso(struct export_context *export, const char *name,
					   struct image_set *files);

/* What the exports call a function, and where they say that it is. */

/* The line that a function starts on; not that of code inlined there. Zero if it is unknown. */
struct source_line export_symbol_line(struct image *image, const struct symbol *symbol);

/* The same for any function of the profile. */
struct source_line export_function_line(const struct export_context *export,
					const struct function *function);

/* As escape_text() writes it, and with @replacement for each @separator. A long name is cut. */
ALLOCATOR char *export_plain(const char *name, char separator, char replacement);

/* One of the numbers that pprof's and callgrind's formats have for each cost. */
struct export_value {
	const char *name, *unit; /* in pprof */
	const char *event;	 /* in callgrind */
	uint64_t value;
};

#define EXPORT_MAX_VALUES 4

/* Stores the weight of @cost and then what goes with it, and returns how many these are. */
size_t export_values(const struct export_context *export, struct cost cost,
		     struct export_value values[EXPORT_MAX_VALUES]);

/* The writers of the formats, and what they share. */

struct error *autofdo_write(const struct export_context *export);
struct error *bolt_write(const struct export_context *export);
struct error *callgrind_write(const struct export_context *export);
struct error *folded_write(const struct export_context *export);
struct error *lcov_write(const struct export_context *export);
struct error *llvm_write(const struct export_context *export);
struct error *perfetto_write(const struct export_context *export);
struct error *pprof_write(const struct export_context *export);

/* @image may be NULL. */
static inline bool export_has_image(const struct export_context *export, const struct image *image)
{
	return !export->dso || (image && image->base == export->dso);
}

/* Where to read the addresses and lines of @image. */
static inline struct image *export_readable(const struct export_context *export,
					    struct image *image)
{
	return image->base == export->dso ? export->binary : image;
}
