#include "util/etm/runs.h"

#include "util/trace/queue.h"

/* An AUXTRACE record's size includes up to this many bytes that are not in the ring. */
#define CHUNK_PADDING 7
#define OFFSET_LIMIT (UINT64_C(1) << 62)

struct etm_ring {
	struct etm_ring_key {
		int32_t cpu, tid; /* one of them is -1 */
	} key;
	ARRAY(struct etm_run) runs;
	size_t next_run;   /* the first whose end no chunk has reached */
	uint64_t position; /* where the last interval ended */
	bool is_mid_run;   /* it ended before its run did */
	uint64_t format;   /* of the newest run */
	uint64_t losses;
};

void etm_runs_init(struct etm_runs *runs, bool overwrites)
{
	*runs = (struct etm_runs){ .overwrites = overwrites };
	hashmap_init(&runs->rings, sizeof(struct etm_ring_key), sizeof(struct etm_ring));
}

void etm_runs_deinit(struct etm_runs *runs)
{
	hashmap_for_each(struct etm_ring, ring, &runs->rings)
		array_deinit(&ring->runs);
	hashmap_deinit(&runs->rings);
	array_deinit(&runs->unsorted);
}

void etm_runs_take_aux(struct etm_runs *runs, const struct perfdata_record *aux)
{
	uint64_t offset = min_u64(aux->aux.offset, OFFSET_LIMIT);
	uint64_t size = min_u64(aux->aux.size, OFFSET_LIMIT);
	/* In snapshot mode the driver reports where a run ends. */
	bool offset_is_end = aux->aux.flags & PERF_AUX_FLAG_OVERWRITE;

	array_push(
		&runs->unsorted,
		(struct etm_run){ .start = offset_is_end ? offset - min_u64(size, offset) : offset,
				  .end = offset_is_end ? offset : offset + size,
				  .flags = aux->aux.flags,
				  .time = aux->time,
				  .cpu = aux->cpu,
				  .tid = aux->tid });
}

static struct etm_ring *find_ring(struct etm_runs *runs, bool per_thread, int32_t cpu, int32_t tid)
{
	struct etm_ring_key key = { .cpu = per_thread ? -1 : cpu, .tid = per_thread ? tid : -1 };

	return hashmap_insert(&runs->rings, &key);
}

static struct etm_ring *ring_of_chunk(struct etm_runs *runs, const struct trace_chunk *chunk)
{
	array_for_each(run, &runs->unsorted) {
		struct etm_ring *ring = find_ring(runs, chunk->cpu < 0, run->cpu, run->tid);

		array_push(&ring->runs, *run);
		ring->format = run->flags & ETM_AUX_FORMAT_MASK;
	}
	runs->unsorted.count = 0;
	return find_ring(runs, chunk->cpu < 0, chunk->cpu, chunk->tid);
}

bool etm_runs_cover(struct etm_runs *runs, const struct trace_chunk *chunk)
{
	const struct etm_ring *ring = ring_of_chunk(runs, chunk);

	return ring->runs.count &&
	       array_last(&ring->runs)->end + CHUNK_PADDING >= chunk->offset + chunk->data.size;
}

/* Whether trace is missing after @run, or from it if the chunks end at @position. */
static bool is_lossy(const struct etm_runs *runs, const struct etm_run *run, uint64_t position)
{
	if (run->flags & PERF_AUX_FLAG_TRUNCATED)
		return true;
	return !runs->overwrites &&
	       (run->flags & (PERF_AUX_FLAG_PARTIAL | PERF_AUX_FLAG_COLLISION) ||
		max_u64(run->start, position) < run->end);
}

/* The first run that has bytes from @offset on, or NULL. */
static const struct etm_run *advance_to(const struct etm_runs *runs, struct etm_ring *ring,
					uint64_t offset)
{
	for (; ring->next_run < ring->runs.count; ring->next_run++) {
		const struct etm_run *run = &ring->runs.items[ring->next_run];

		if (run->end > offset)
			return run;
		ring->losses += is_lossy(runs, run, ring->position);
		ring->is_mid_run = false;
	}
	return NULL;
}

/* What stands in for the AUX record of the bytes before @next, which may be NULL. */
static struct etm_run unannounced_run(const struct etm_ring *ring, const struct trace_chunk *chunk,
				      const struct etm_run *next)
{
	return (struct etm_run){ .end = next ? next->start : UINT64_MAX,
				 .flags = ring->format,
				 .time = chunk->time,
				 .cpu = chunk->cpu,
				 .tid = chunk->tid };
}

/* Adds what @chunk has of @run, from @offset to @end. */
static struct error *add_interval(struct etm_runs *runs, struct etm_ring *ring,
				  const struct trace_chunk *chunk, const struct etm_run *run,
				  uint64_t offset, uint64_t end, struct etm_intervals *intervals)
{
	unsigned int format = run->flags & ETM_AUX_FORMAT_MASK;
	bool is_framed = format == ETM_AUX_FORMAT_FRAMES;
	bool continues = ring->is_mid_run && ring->position == offset;

	if (!is_framed && format != ETM_AUX_FORMAT_RAW)
		return error_create("an AUX record has the unknown CoreSight format %#x", format);
	if (!runs->overwrites && offset > max_u64(run->start, ring->position))
		ring->losses += !ring->losses;
	if (is_framed)
		offset = min_u64(run->start + align_up(offset - run->start, ETM_FRAME_SIZE), end);
	array_push(
		&intervals->list,
		(struct etm_interval){
			.data = payload_slice(&chunk->data, offset - chunk->offset, end - offset),
			.framing = is_framed ? ETM_FRAMING_MEMORY : ETM_FRAMING_NONE,
			.ring = hashmap_index(&runs->rings, ring),
			.per_thread = chunk->cpu < 0,
			.cpu = run->cpu,
			.tid = run->tid,
			.time = run->time,
			.snapshot = chunk->snapshot,
			.continues = continues,
			.losses = ring->losses,
		});
	ring->losses = 0;
	ring->position = end;
	ring->is_mid_run = true;
	return NULL;
}

struct error *etm_runs_cut(struct etm_runs *runs, const struct trace_chunk *chunk,
			   struct etm_intervals *intervals)
{
	struct etm_ring *ring = ring_of_chunk(runs, chunk);
	uint64_t offset = chunk->offset, end = chunk->offset + chunk->data.size;

	if (offset > OFFSET_LIMIT)
		return error_create("an AUXTRACE record has an impossible offset");
	if (runs->overwrites && offset < ring->position) {
		offset = min_u64(ring->position, end);
		runs->duplicate_bytes += offset - chunk->offset;
	}
	while (offset < end) {
		const struct etm_run *next = advance_to(runs, ring, offset);
		bool is_announced = next && next->start <= offset;
		struct etm_run run = is_announced ? *next : unannounced_run(ring, chunk, next);
		uint64_t until = min_u64(run.end, end);
		/* Padding lies where the next run will, or where none does. */
		bool is_padding = until - offset <= CHUNK_PADDING &&
				  (!is_announced || (offset == run.start && run.end > end));

		if (is_announced && offset == run.start)
			ring->is_mid_run = false;
		if (!is_padding)
			TRY(add_interval(runs, ring, chunk, &run, offset, until, intervals));
		offset = until;
	}
	return NULL;
}

uint64_t etm_runs_last_losses(const struct etm_runs *runs)
{
	uint64_t losses = 0;

	array_for_each(run, &runs->unsorted)
		losses += is_lossy(runs, run, 0);
	hashmap_for_each(struct etm_ring, ring, &runs->rings) {
		losses += ring->losses;
		for (size_t i = ring->next_run; i < ring->runs.count; i++)
			losses += is_lossy(runs, &ring->runs.items[i], ring->position);
	}
	return losses;
}
