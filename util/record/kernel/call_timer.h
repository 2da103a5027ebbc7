/*
 * Pairs the entries of functions with their returns.
 *
 * A call is known by its thread and the place of its frame on the stack. So recursion, coroutines
 * and calls that longjmp() or an exception has left need no special care.
 */
#pragma once

#include "util/base/hashmap.h"

struct call {
	uint32_t function; /* any number that tells the functions apart */
	uint32_t tid;
	uint64_t frame;
};

struct call_timer {
	struct hashmap calls;
	size_t open;
};

void call_timer_init(struct call_timer *timer);
/* Forgets the open calls, and leaves it ready for use. */
void call_timer_deinit(struct call_timer *timer);

void call_timer_enter(struct call_timer *timer, struct call call, uint64_t time);
/* False if its entry was not seen. */
bool call_timer_return(struct call_timer *timer, struct call call, uint64_t time,
		       uint64_t *duration);
