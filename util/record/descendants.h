/*
 * The processes that the command has started, followed by their FORK, COMM and EXIT records.
 *
 * A recording ends with its command. This tells which of them are left to run on without trace.
 */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "util/base/hashmap.h"

struct descendant {
	pid_t pid;
	int threads; /* rings are read in turn, so an EXIT may be counted before its FORK */
	char name[16];
};

struct descendants {
	struct hashmap processes;
};

void descendants_init(struct descendants *descendants);
void descendants_deinit(struct descendants *descendants);

void descendants_take(struct descendants *descendants, const struct perf_event_header *record);
/* Forgets those that have ended without a record. Returns whether any are left. */
bool descendants_poll(struct descendants *descendants);
