/*
 * A filter for `perf script --itrace=i1ie --dlfilter`. It counts stock perf's instructions by
 * place inside perf, which is many times faster than having a line printed for each. At the end
 * it prints "COUNT OFFSET PATH" for each place.
 */
#include <inttypes.h>
#include <stdio.h>

#pragma GCC visibility push(default)
#include <perf/perf_dlfilter.h>
struct perf_dlfilter_fns perf_dlfilter_fns; /* perf fills it in */
#pragma GCC visibility pop

#include "util/base/memory.h"
#include "util/base/table.h"

#define DROP_SAMPLE 1

struct place {
	const char *path; /* perf keeps it to the end */
	uint64_t offset;
	uint64_t count;
};

int start(void **data, void *ctx UNUSED)
{
	*data = xmalloc(sizeof(struct table));
	table_init(*data, offsetof(struct place, count), sizeof(struct place));
	return 0;
}

int filter_event_early(void *data, const struct perf_dlfilter_sample *sample, void *ctx)
{
	const struct perf_dlfilter_al *location = perf_dlfilter_fns.resolve_ip(ctx);
	struct place key = { .path = "[unknown]", .offset = sample->ip };

	if (location && location->dso)
		key = (struct place){ .path = location->dso, .offset = location->addr };

	struct place *place = table_insert(data, &key);

	place->count += sample->period;
	return DROP_SAMPLE;
}

int stop(void *data, void *ctx UNUSED)
{
	struct table *places = data;

	table_for_each(struct place, place, places)
		printf("%" PRIu64 " %" PRIu64 " %s\n", place->count, place->offset, place->path);
	table_deinit(places);
	free(places);
	return 0;
}
