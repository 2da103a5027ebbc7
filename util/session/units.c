#include "util/session/units.h"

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

static uint64_t unit_bytes_left(const struct unit *unit)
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
		struct unit unit = { .queue = *queue };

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

struct error *unit_pool_init(struct unit_pool *pool, const struct session *session,
			     const struct count_options *options)
{
	*pool = (struct unit_pool){ .lock = PTHREAD_MUTEX_INITIALIZER,
				    .unit_size = options->unit_size };
	return unit_pool_add_shard(pool, session, options->shard, max_u64(options->shard_count, 1));
}

void unit_pool_deinit(struct unit_pool *pool)
{
	array_deinit(&pool->units);
	pthread_mutex_destroy(&pool->lock);
}

/* Makes a new unit of what follows the first sync point from @position on, if there is one. */
static struct error *unit_pool_split(struct unit_pool *pool, size_t index, uint64_t position)
{
	struct unit *unit = &pool->units.items[index];
	struct unit rest = { .queue = unit->queue, .end = unit->end };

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
		const struct unit *longest = NULL;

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

static struct error *unit_pool_take_locked(struct unit_pool *pool, size_t *index, struct unit *unit)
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

struct error *unit_pool_take(struct unit_pool *pool, size_t *index, struct unit *unit)
{
	unit->queue = NULL;
	pthread_mutex_lock(&pool->lock);

	struct error *error = unit_pool_take_locked(pool, index, unit);

	pthread_mutex_unlock(&pool->lock);
	return error;
}

uint64_t unit_pool_report(struct unit_pool *pool, size_t index, uint64_t reached,
			  uint64_t *done_bytes)
{
	pthread_mutex_lock(&pool->lock);

	struct unit *unit = &pool->units.items[index];
	uint64_t left_before = unit_bytes_left(unit);
	uint64_t end = unit->end;

	unit->reached = reached;
	pool->done_bytes += left_before - unit_bytes_left(unit);
	*done_bytes = pool->done_bytes;
	pthread_mutex_unlock(&pool->lock);
	return end;
}
