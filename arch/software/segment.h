/* The recorder's hold on a System V segment, which goes away with the last process that has it. */
#pragma once

#include <sys/types.h>

#include "util/base/error.h"

struct segment {
	void *memory; /* zeroed at first; NULL if there is no segment */
	int id;
};

/* A forked child does not inherit it. */
MUST_CHECK struct error *segment_init(struct segment *segment, size_t size, mode_t mode);
void segment_deinit(struct segment *segment);

/* Whether another process has it attached. */
bool segment_is_shared(const struct segment *segment);
/* The process that has last attached or detached it. */
pid_t segment_last_user(const struct segment *segment);
/* Lets @user attach it too. */
void segment_grant(const struct segment *segment, uid_t user);

/* Whether a thread is in the caller's IPC namespace, where the ids of segments are valid. */
bool segment_is_within_reach_of(pid_t tid);
/*
 * Moves the calling thread into the IPC namespace of @tid. *@previous gets a descriptor of the
 * namespace that it left.
 */
MUST_CHECK struct error *segment_enter_namespace(pid_t tid, int *previous);
