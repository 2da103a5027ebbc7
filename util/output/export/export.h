/* Exports: a counted input, written as another tool wants it. Each format has a file here. */
#pragma once

#include "util/profile/profile.h"

/* What a format is made from. */
enum export_basis {
	EXPORT_IMAGE,  /* the counts of one image */
	EXPORT_GRAPH,  /* all counts, and the call graph where there are stacks */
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
