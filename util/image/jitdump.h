/*
 * A jitdump file is a JIT compiler's log of the code that it made, with times. The compiler maps
 * the file as code, under the name jit-PID.dump, to get its path into the recording.
 */
#pragma once

#include "util/base/error.h"
#include "util/image/search.h"

struct jitdump;

struct jitdump_clock {
	bool is_counter; /* times are the CPU's time-stamp counter; else CLOCK_MONOTONIC */
	uint64_t created;
};

/* A function was made, or moved. */
struct jitdump_code {
	uint64_t time;
	uint64_t address;
	const char *name;
	const void *bytes;
	size_t size;
};

bool jitdump_is_named(const char *path);

/* @path is as recorded. */
MUST_CHECK struct error *jitdump_open(const struct image_search *search, const char *path,
				      struct jitdump **dump, struct jitdump_clock *clock);
void jitdump_close(struct jitdump *dump);
/*
 * False if no more is there. The file may still grow: a later call sees that. What @code points to
 * lasts until the next call.
 */
bool jitdump_next(struct jitdump *dump, struct jitdump_code *code);
