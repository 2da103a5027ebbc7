#include "util/session/jit_set.h"

#include <time.h>

#include "util/image/jitdump.h"
#include "util/perfdata/time_conv.h"

struct jit {
	struct jit_key {
		int64_t pid;
		uint64_t path_hash;
	} key;
	char *path;
	struct jitdump *dump; /* NULL if it could not be opened */
	bool counts_cycles;
	uint64_t clock_offset; /* to add to its times */
	uint64_t mapped_at;
};

void jit_set_init(struct jit_set *set, const struct image_search *search,
		  const struct perfdata_time_conv *time_conv, struct code_queue *queue)
{
	*set = (struct jit_set){ .search = search, .time_conv = time_conv, .queue = queue };
	table_init(&set->jits, sizeof(struct jit_key), sizeof(struct jit));
}

void jit_set_deinit(struct jit_set *set)
{
	table_for_each(struct jit, jit, &set->jits) {
		jitdump_close(jit->dump);
		free(jit->path);
	}
	table_deinit(&set->jits);
}

static void jit_read(const struct jit_set *set, const struct jit *jit)
{
	struct jitdump_code made;

	while (jit->dump && jitdump_next(jit->dump, &made)) {
		uint64_t time = jit->counts_cycles ?
					perfdata_time_of_cycles(set->time_conv, made.time) :
					made.time + jit->clock_offset;

		code_queue_push(set->queue,
				&(struct written_code){ jit->key.pid, made.address, made.bytes,
							made.size, made.name, jit->path },
				max_u64(time, jit->mapped_at));
	}
}

static bool uses_monotonic_clock(const struct perfdata_record *record)
{
	return record->event && record->event->attr.use_clockid &&
	       record->event->attr.clockid == CLOCK_MONOTONIC;
}

struct error *jit_set_open(struct jit_set *set, const struct perfdata_record *record)
{
	const char *path = record->mmap.path;
	struct jit_key key = { record->pid, hash_string(path) };
	struct jit *jit = table_insert(&set->jits, &key);
	struct jitdump_clock clock;

	if (jit->path)
		return NULL;
	jit->path = xstrdup(path);
	jit->mapped_at = record->time;
	TRY(jitdump_open(set->search, path, &jit->dump, &clock));
	jit->counts_cycles = clock.is_counter && set->time_conv->has_zero;
	/* A compiler makes its file and maps it in one go, which relates the two clocks. */
	if (record->time && !clock.is_counter && !uses_monotonic_clock(record))
		jit->clock_offset = record->time - clock.created;
	jit_read(set, jit);
	return NULL;
}

void jit_set_read(struct jit_set *set)
{
	table_for_each(struct jit, jit, &set->jits)
		jit_read(set, jit);
}
