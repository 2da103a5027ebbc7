#include "util/session/count.h"

#include "util/flow/revisit.h"
#include "util/session/cursor.h"
#include "util/session/units.h"

#define ADVANCE_SIZE MIB
#define LEAST_BYTES_PER_THREAD (256 * KIB)
/* Its cache sets aside most of these. */
#define ADDRESSES_PER_THREAD (256 * MIB)

struct worker {
	struct session *session;
	struct unit_pool *pool;
	const struct count_options *options;
	bool reports_progress;
	pthread_t thread;
	bool is_started;
	struct flow_cache *cache;
	struct counts counts;
	struct error *error;
};

static struct error *worker_drive(struct worker *worker, size_t index, struct trace_cursor *cursor)
{
	while (!cursor->finished) {
		uint64_t done;

		TRY(trace_cursor_advance(cursor, ADVANCE_SIZE));
		cursor->end = unit_pool_report(worker->pool, index, cursor->position, &done);
		if (worker->reports_progress)
			worker->options->progress(worker->options->context, done,
						  worker->pool->total_bytes);
	}
	return NULL;
}

static struct error *worker_count_unit(struct worker *worker, size_t index, const struct unit *unit)
{
	const struct flow_rules *rules = &unit->queue->config->rules;
	struct counts *counts = &worker->counts;
	struct unit_boundary boundary = { .queue = unit->queue->index, .begin = unit->begin };
	struct trace_cursor cursor;

	if (!worker->cache || !flow_cache_has_rules(worker->cache, rules)) {
		flow_cache_destroy(worker->cache);
		worker->cache = flow_cache_create(rules, FLOW_COUNTS, counts);
	}
	worker->cache->counter.boundary = &boundary;
	if (!unit->begin)
		boundary_break(&boundary, counts);
	trace_cursor_init(&cursor, worker->session, unit->queue, worker->cache, unit->begin,
			  unit->end);

	struct error *error = worker_drive(worker, index, &cursor);

	boundary.end = cursor.end;
	counts->skipped_bytes += cursor.skipped_bytes;
	trace_cursor_deinit(&cursor);
	worker->cache->counter.boundary = NULL;
	array_push(&worker->counts.boundaries, boundary);
	return error;
}

static struct error *worker_count(struct worker *worker)
{
	for (;;) {
		struct unit unit;
		size_t index;

		TRY(unit_pool_take(worker->pool, &index, &unit));
		if (!unit.queue)
			return NULL;
		TRY(worker_count_unit(worker, index, &unit));
	}
}

static void *worker_run(void *argument)
{
	struct worker *worker = argument;

	worker->error = worker_count(worker);
	flow_cache_destroy(worker->cache);
	return NULL;
}

static struct error *workers_count(struct session *session, struct unit_pool *pool,
				   const struct count_options *options, struct counts *counts)
{
	uint64_t share = options->unit_size ? options->unit_size : LEAST_BYTES_PER_THREAD;
	uint64_t most =
		min_u64(pool->total_bytes / share, address_space_limit() / ADDRESSES_PER_THREAD);
	size_t count = max_u64(1, min_u64(options->threads, most));
	AUTO_FREE struct worker *workers = xcalloc(count, sizeof(*workers));
	struct error *error = NULL;

	/* The first is this thread. Where another cannot be started, the rest do its share. */
	for (size_t i = 0; i < count; i++) {
		struct worker *worker = &workers[i];

		*worker = (struct worker){
			.session = session,
			.pool = pool,
			.options = options,
			.reports_progress = !i && options->progress,
		};
		counts_init(&worker->counts);
		worker->is_started =
			i && !pthread_create(&worker->thread, NULL, worker_run, worker);
	}
	worker_run(&workers[0]);
	for (size_t i = 0; i < count; i++) {
		if (workers[i].is_started)
			pthread_join(workers[i].thread, NULL);
		error = error_first(error, workers[i].error);
		counts_merge(counts, &workers[i].counts);
		counts_deinit(&workers[i].counts);
	}
	return error;
}

struct error *session_count(struct session *session, const struct count_options *options,
			    struct counts *counts)
{
	TRY(session_load(session));

	CLEANUP(unit_pool_deinit) struct unit_pool pool;

	TRY(unit_pool_init(&pool, session, options));
	TRY(workers_count(session, &pool, options, counts));
	if (selection_is_partial(&session->options->selection) && !counts->runs.count &&
	    pool.total_bytes && !options->shard_count)
		notify(session->options->notifier,
		       "no instruction of the trace is in the selection");
	if (session->options->raw_pt && !session->options->images.count &&
	    counts->gaps[GAP_NO_CODE])
		notify(session->options->notifier,
		       "raw trace holds no code; name it with --image FILE[@ADDR]");
	if (!options->shard)
		counts_add_gaps(counts, GAP_LOST, NO_IMAGE, session->recording.lost_gaps);
	return NULL;
}
