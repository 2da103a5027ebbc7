#include "util/session/count.h"

#include <pthread.h>

#include "util/flow/revisit.h"
#include "util/session/cursor.h"

/*
 * Hands out parts of queues to the threads that count them.
 *
 * Each unit costs a settling of the cache, so there are as few as can be: a unit starts as a whole
 * queue, and a thread that has nothing to do takes the second half of what another has left.
 */
struct count_unit {
	const struct trace_queue *queue;
	uint64_t begin;
	uint64_t end;	  /* as for a cursor; it may come nearer while the unit is counted */
	uint64_t reached; /* how far its thread has read */
	bool is_indivisible;
};

struct unit_pool {
	pthread_mutex_t lock;
	ARRAY(struct count_unit) units;
	size_t next; /* those before it are taken */
	uint64_t unit_size;
	uint64_t total_bytes, done_bytes;
};

#define SYNC_SEARCH_SIZE (64 * KIB)
/* Less is not worth a new thread's cold cache. Half of it is more than a cursor reads at once. */
#define LEAST_TO_SHARE (512 * KIB)

/* The first sync point at or after @position, or UINT64_MAX. */
static struct error *queue_find_sync(const struct trace_queue *queue, uint64_t position,
				     uint64_t *found)
{
	const struct decoder_config *config = queue->config;
	AUTO_FREE uint8_t *bytes = xmalloc(SYNC_SEARCH_SIZE);

	*found = UINT64_MAX;
	while (config->ops->find_sync && position < queue->size) {
		const struct trace_piece *piece =
			&queue->pieces.items[trace_queue_find(queue, position)];
		uint64_t offset = position - piece->position;
		size_t size = min_u64(SYNC_SEARCH_SIZE, piece->data.size - offset);

		TRY(trace_piece_read(piece, offset, bytes, size));

		size_t sync = config->ops->find_sync(config, bytes, size);

		if (sync < size) {
			*found = position + sync;
			break;
		}
		position += size;
	}
	return NULL;
}

static uint64_t unit_bytes_left(const struct count_unit *unit)
{
	uint64_t end = min_u64(unit->end, unit->queue->size);

	return end - min_u64(unit->reached, end);
}

/* Where a queue that starts at @start of all the trace is cut for the shard that starts at @cut. */
static struct error *queue_find_cut(const struct trace_queue *queue, uint64_t start, uint64_t cut,
				    uint64_t *found)
{
	*found = 0;
	return cut <= start ? NULL : queue_find_sync(queue, cut - start, found);
}

static struct error *unit_pool_add_shard(struct unit_pool *pool, const struct session *session,
					 uint32_t shard, uint32_t shard_count)
{
	unsigned __int128 total = 0;
	uint64_t start = 0;

	array_for_each(queue, &session->host.queues)
		total += (*queue)->size;

	uint64_t from = total * shard / shard_count;
	uint64_t to = shard + 1 == shard_count ? UINT64_MAX : total * (shard + 1) / shard_count;

	array_for_each(queue, &session->host.queues) {
		struct count_unit unit = { .queue = *queue };

		TRY(queue_find_cut(*queue, start, from, &unit.begin));
		TRY(queue_find_cut(*queue, start, to, &unit.end));
		unit.reached = unit.begin;
		start += (*queue)->size;
		if (unit.begin < unit.end) {
			pool->total_bytes += unit_bytes_left(&unit);
			array_push(&pool->units, unit);
		}
	}
	return NULL;
}

static struct error *unit_pool_init(struct unit_pool *pool, const struct session *session,
				    const struct count_options *options)
{
	*pool = (struct unit_pool){ .lock = PTHREAD_MUTEX_INITIALIZER,
				    .unit_size = options->unit_size };
	return unit_pool_add_shard(pool, session, options->shard, max_u64(options->shard_count, 1));
}

static void unit_pool_deinit(struct unit_pool *pool)
{
	array_deinit(&pool->units);
	pthread_mutex_destroy(&pool->lock);
}

/* Makes a new unit of what follows the first sync point from @position on, if there is one. */
static struct error *unit_pool_split(struct unit_pool *pool, size_t index, uint64_t position)
{
	struct count_unit *unit = &pool->units.items[index];
	struct count_unit rest = { .queue = unit->queue, .end = unit->end };

	TRY(queue_find_sync(unit->queue, position, &rest.begin));
	unit->is_indivisible = rest.begin >= unit->end;
	if (!unit->is_indivisible) {
		unit->end = rest.reached = rest.begin;
		array_push(&pool->units, rest);
	}
	return NULL;
}

static struct error *unit_pool_share(struct unit_pool *pool)
{
	while (pool->next == pool->units.count) {
		const struct count_unit *longest = NULL;

		array_for_each(unit, &pool->units) {
			if (!unit->is_indivisible && unit_bytes_left(unit) >= LEAST_TO_SHARE &&
			    (!longest || unit_bytes_left(unit) > unit_bytes_left(longest)))
				longest = unit;
		}
		if (!longest)
			break;
		TRY(unit_pool_split(pool, longest - pool->units.items,
				    longest->reached + unit_bytes_left(longest) / 2));
	}
	return NULL;
}

static struct error *unit_pool_take_locked(struct unit_pool *pool, size_t *index,
					   struct count_unit *unit)
{
	TRY(unit_pool_share(pool));
	if (pool->next == pool->units.count)
		return NULL;
	*index = pool->next++;
	if (pool->unit_size && pool->unit_size < unit_bytes_left(&pool->units.items[*index]))
		TRY(unit_pool_split(pool, *index,
				    pool->units.items[*index].begin + pool->unit_size));
	*unit = pool->units.items[*index];
	return NULL;
}

/* Sets *@index to a unit for the caller to count and copies it, or sets ->queue to NULL. */
static struct error *unit_pool_take(struct unit_pool *pool, size_t *index, struct count_unit *unit)
{
	unit->queue = NULL;
	pthread_mutex_lock(&pool->lock);

	struct error *error = unit_pool_take_locked(pool, index, unit);

	pthread_mutex_unlock(&pool->lock);
	return error;
}

/* Says how far a unit has been read. Returns its end, and the pool's progress in *@done_bytes. */
static uint64_t unit_pool_report(struct unit_pool *pool, size_t index, uint64_t reached,
				 uint64_t *done_bytes)
{
	pthread_mutex_lock(&pool->lock);

	struct count_unit *unit = &pool->units.items[index];
	uint64_t left_before = unit_bytes_left(unit);
	uint64_t end = unit->end;

	unit->reached = reached;
	pool->done_bytes += left_before - unit_bytes_left(unit);
	*done_bytes = pool->done_bytes;
	pthread_mutex_unlock(&pool->lock);
	return end;
}

#define ADVANCE_SIZE MIB
/* The call events of so much trace stay in the processor's cache. */
#define CALLS_ADVANCE_SIZE (8 * KIB)
#define LEAST_BYTES_PER_THREAD (256 * KIB)
/* The address space that a worker reserves, most of it for its flow cache; twice with a ledger. */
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
	struct call_sink *sink; /* or NULL */
	struct error *error;
};

static struct error *worker_advance(struct worker *worker, struct trace_cursor *cursor)
{
	if (!worker->sink)
		return trace_cursor_advance(cursor, ADVANCE_SIZE);
	do {
		TRY(trace_cursor_advance(cursor, CALLS_ADVANCE_SIZE));
		worker->sink->take(worker->sink, cursor->walker.events.items,
				   walker_ready_events(&cursor->walker),
				   walker_shares(&cursor->walker));
		walker_drop_events(&cursor->walker);
	} while (cursor->may_decode && !cursor->finished);
	return NULL;
}

static struct error *worker_drive(struct worker *worker, size_t index, struct trace_cursor *cursor)
{
	while (!cursor->finished) {
		uint64_t done;

		TRY(worker_advance(worker, cursor));
		cursor->end = unit_pool_report(worker->pool, index, cursor->position, &done);
		if (worker->reports_progress)
			worker->options->progress(worker->options->context, done,
						  worker->pool->total_bytes);
	}
	return NULL;
}

static struct error *worker_count_unit(struct worker *worker, size_t index,
				       const struct count_unit *unit)
{
	const struct flow_rules *rules = &unit->queue->config->rules;
	struct counts *counts = &worker->counts;
	struct unit_boundary boundary = { .queue = unit->queue->index, .begin = unit->begin };
	bool is_timed = worker->options->is_timed && decoder_has_stamps(unit->queue->config);
	struct trace_cursor cursor;

	/* Only a walker with a timer may use a cache that has a ledger, and the other way round. */
	if (!worker->cache || !flow_cache_has_rules(worker->cache, rules) ||
	    is_timed != !!worker->cache->ledger) {
		flow_cache_destroy(worker->cache);
		worker->cache = flow_cache_create(
			rules, worker->sink ? FLOW_CALL_SERIES : FLOW_COUNTS, counts);
	}
	worker->cache->counter.boundary = &boundary;
	if (!unit->begin)
		boundary_break(&boundary, counts);
	trace_cursor_init(&cursor, worker->session, unit->queue, worker->cache, unit->begin,
			  unit->end);
	if (is_timed)
		trace_cursor_start_timer(&cursor);
	if (worker->sink)
		worker->sink->begin_unit(worker->sink, unit->queue, unit->begin);

	struct error *error = worker_drive(worker, index, &cursor);

	if (worker->sink)
		worker->sink->end_unit(worker->sink);
	boundary.end = cursor.end;
	counts->skipped_bytes += cursor.skipped_bytes;
	counts->damaged += cursor.damaged;
	trace_cursor_deinit(&cursor);
	worker->cache->counter.boundary = NULL;
	array_push(&worker->counts.boundaries, boundary);
	return error;
}

static struct error *worker_count(struct worker *worker)
{
	for (;;) {
		struct count_unit unit;
		size_t index = 0;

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
		min_u64(pool->total_bytes / share,
			address_space_limit() / ADDRESSES_PER_THREAD / (1 + options->is_timed));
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
			.sink = options->calls ?
					options->calls->create_sink(options->calls, session) :
					NULL,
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
	session_explain_missing_code(session, counts);
	if (!options->shard)
		counts->gaps[GAP_LOST] += session->recording.lost_gaps;
	return NULL;
}
