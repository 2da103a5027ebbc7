/*
 * A filter for `perf script --dlfilter`. It counts inside perf, which is many times faster than
 * having a line printed for each sample.
 *
 * At the end it prints "COUNT START END PATH" for each run of code: the instructions that begin at
 * file offsets from START up to, not including, END. Under --itrace=i1i a run is one instruction.
 * Under --itrace=b, which is ten times faster, it goes from one taken branch to the next.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#pragma GCC visibility push(default)
#include <perf/perf_dlfilter.h>
struct perf_dlfilter_fns perf_dlfilter_fns; /* perf fills it in */
#pragma GCC visibility pop

#include "util/base/hashmap.h"
#include "util/base/memory.h"

#define DROP_SAMPLE 1

struct run {
	const char *perf_path; /* only to compare: perf may free the vDSO's before stop() */
	uint64_t start, end;
	uint64_t count;
	char *path;
};

struct thread {
	int32_t tid;
	uint64_t last_target;
};

struct counter {
	struct hashmap runs;
	struct hashmap threads;
};

int start(void **data, void *ctx UNUSED)
{
	struct counter *counter = *data = xmalloc(sizeof(*counter));

	hashmap_init(&counter->runs, offsetof(struct run, count), sizeof(struct run));
	hashmap_init(&counter->threads, sizeof(int32_t), sizeof(struct thread));
	return 0;
}

/* Counts the code from @first to the sample's instruction, with that one if it @ran. */
static void count_run(struct counter *counter, const struct perf_dlfilter_sample *sample, void *ctx,
		      uint64_t first, bool ran)
{
	const struct perf_dlfilter_al *location = perf_dlfilter_fns.resolve_ip(ctx);
	bool is_known = location && location->dso;
	uint64_t last = is_known ? location->addr : sample->ip;
	struct run key = { .perf_path = is_known ? location->dso : "[unknown]",
			   .start = last - (sample->ip - first),
			   .end = last + ran };
	struct run *run = hashmap_insert(&counter->runs, &key);

	if (!run->path)
		run->path = xstrdup(key.perf_path);
	run->count += sample->period;
}

int filter_event_early(void *data, const struct perf_dlfilter_sample *sample, void *ctx)
{
	struct counter *counter = data;

	if (!strncmp(sample->event, "instructions", strlen("instructions"))) {
		count_run(counter, sample, ctx, sample->ip, true);
		return DROP_SAMPLE;
	}

	struct thread *thread = hashmap_insert(&counter->threads, &sample->tid);

	if (!(sample->flags & PERF_DLFILTER_FLAG_TRACE_BEGIN))
		count_run(counter, sample, ctx, thread->last_target,
			  !(sample->flags & PERF_DLFILTER_FLAG_ASYNC));
	thread->last_target = sample->addr;
	return DROP_SAMPLE;
}

int stop(void *data, void *ctx UNUSED)
{
	struct counter *counter = data;

	hashmap_for_each(struct run, run, &counter->runs) {
		printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %s\n", run->count, run->start, run->end,
		       run->path);
		free(run->path);
	}
	hashmap_deinit(&counter->runs);
	hashmap_deinit(&counter->threads);
	free(counter);
	return 0;
}
