/*
 * A jitdump file is a JIT compiler's log of the code that it made, with times. The compiler maps
 * the file as code, under the name jit-PID.dump, to get its path into the recording.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/error.h"
#include "util/image/locate.h"
#include "util/space/machine.h"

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

/* @path is as recorded. */
MUST_CHECK struct error *jitdump_open(const struct image_search *search, const char *path,
				      struct jitdump **dump, struct jitdump_clock *clock);
void jitdump_close(struct jitdump *dump);
/*
 * False if no more is there. The file may still grow: a later call sees that. What @code points to
 * lasts until the next call.
 */
bool jitdump_next(struct jitdump *dump, struct jitdump_code *code);

/* Written code that arrives out of order waits here for its time. A zeroed queue is empty. */
struct code_queue {
	ARRAY(struct queued_code *) heap;
	uint64_t pushed;
};

void code_queue_deinit(struct code_queue *queue);
/* Copies the bytes and the name. The origin must outlive the queue. */
void code_queue_push(struct code_queue *queue, const struct written_code *code, uint64_t time);
/* Writes the code from up to @time into @machine, oldest first. */
void code_queue_release(struct code_queue *queue, struct machine *machine, uint64_t time);
