/* All the threads that a machine ever had. */
#pragma once

#include "util/base/array.h"
#include "util/base/table.h"
#include "util/image/thread.h"

struct thread_set {
	ARRAY(struct thread_history *) all;
	struct table newest_by_tid;
};

void thread_set_init(struct thread_set *set);
void thread_set_deinit(struct thread_set *set);

struct thread *thread_set_at(const struct thread_set *set, size_t index);
struct thread *thread_set_find(const struct thread_set *set, int32_t tid, uint64_t time);
/* A new thread, which has @tid from @time on. */
struct thread *thread_set_start(struct thread_set *set, int32_t pid, int32_t tid, uint64_t time);

void thread_rename(struct thread *thread, const char *comm, uint64_t time);
bool thread_has_name(const struct thread *thread);
