#include "arch/software/perf_code.h"

#include <sys/mman.h>

#include "util/image/build_id_cache.h"

#define CODE_NAME "/itrace-generated-code"
/*
 * The most pieces of code for one recording, and for the whole cache. Each is a file there, and a
 * busy JIT compiler never stops making them.
 */
#define MAX_COPIES 2048

void perf_code_init(struct perf_code *copies, const struct record_plan *plan)
{
	*copies = (struct perf_code){ .plan = plan, .given_up = !plan->build_id_cache };
	hashmap_init(&copies->cached, sizeof(struct build_id), sizeof(struct build_id));
}

void perf_code_deinit(struct perf_code *copies)
{
	if (copies->cached.count)
		build_id_cache_trim(copies->plan->build_id_cache, CODE_NAME, MAX_COPIES);
	hashmap_deinit(&copies->cached);
}

static struct build_id id_of(const struct note_code *code)
{
	size_t half = code->size / 2;
	uint64_t words[] = { hash_bytes(code->bytes, code->size), hash_bytes(code->bytes, half),
			     code->size };

	return build_id_make(words, BUILD_ID_MAX_SIZE);
}

static struct error *cache(struct perf_code *copies, const struct build_id *id,
			   const struct note_code *code)
{
	if (hashmap_find(&copies->cached, id))
		return NULL;
	if (copies->cached.count == MAX_COPIES)
		return error_create("there are over %d pieces of it", MAX_COPIES);
	hashmap_insert(&copies->cached, id);
	build_id_cache_touch(copies->plan->build_id_cache, id);
	return build_id_cache_add_bytes(copies->plan->build_id_cache, CODE_NAME, id, code->bytes,
					code->size);
}

void perf_code_add(struct perf_code *copies, const struct side_band *side_band,
		   struct side_band_stamp stamp, const struct note_code *code)
{
	if (copies->given_up)
		return;

	struct build_id id = id_of(code);
	struct error *error = cache(copies, &id, code);

	if (error) {
		notify(copies->plan->notifier,
		       "only itrace, not perf, will decode further generated code: %s",
		       error->message);
		error_destroy(error);
		copies->given_up = true;
		return;
	}

	/* perf tells files apart by their names. */
	AUTO_FREE char *name = xasprintf(CODE_NAME "-%s", build_id_format(&id).text);
	struct buffer record = { 0 };

	side_band_begin(&record, PERF_RECORD_MMAP2,
			PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_DATA |
				PERF_RECORD_MISC_MMAP_BUILD_ID);
	side_band_append_pair(&record, stamp.pid, stamp.tid);
	buffer_append_u64(&record, code->address);
	buffer_append_u64(&record, code->size);
	buffer_append_u64(&record, 0);
	buffer_append(&record, (uint8_t[4]){ id.size }, 4);
	buffer_append(&record, id.bytes, sizeof(id.bytes));
	side_band_append_pair(&record, PROT_READ, MAP_PRIVATE);
	side_band_append_name(&record, name);
	side_band_finish(side_band, &record, stamp);
}
