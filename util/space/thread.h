/* A thread of the traced machine. A tid that is used again is another thread. */
#pragma once

#include "util/base/common.h"

struct thread {
	uint32_t index; /* dense, from 0 */
	int32_t pid;
	int32_t tid;
};

/* Its name at @time. One that was never named is ":TID", as in perf. */
const char *thread_comm(const struct thread *thread, uint64_t time);
