#include "util/flow/counts.h"

#include <string.h>

#include "util/flow/revisit.h"

void counts_init(struct counts *counts)
{
	*counts = (struct counts){ 0 };
	hashmap_init(&counts->runs, sizeof(struct run_key), sizeof(struct run_count));
	hashmap_init(&counts->edges, sizeof(struct edge_key), sizeof(struct edge_count));
	hashmap_init(&counts->threads, sizeof(struct thread_key), sizeof(struct thread_count));
	hashmap_init(&counts->missing, sizeof(struct missing_key), sizeof(struct missing_code));
	hashmap_init(&counts->uncounted_loops, sizeof(struct uncounted_loop),
		     sizeof(struct uncounted_loop));
	hashmap_init(&counts->waits, sizeof(struct instruction_place),
		     sizeof(struct instruction_wait));
}

void counts_deinit(struct counts *counts)
{
	array_for_each(boundary, &counts->boundaries)
		boundary_deinit(boundary);
	array_deinit(&counts->boundaries);
	hashmap_deinit(&counts->runs);
	buffer_deinit(&counts->sizes);
	hashmap_deinit(&counts->edges);
	hashmap_deinit(&counts->threads);
	hashmap_deinit(&counts->missing);
	hashmap_deinit(&counts->uncounted_loops);
	array_deinit(&counts->shares);
	hashmap_deinit(&counts->waits);
	array_deinit(&counts->marks);
}

struct run_count *counts_find_run(struct counts *counts, const struct run_key *key,
				  const uint8_t *sizes)
{
	size_t known = counts->runs.count;
	struct run_count *run = hashmap_insert(&counts->runs, key);

	if (counts->runs.count > known) {
		run->sizes = counts->sizes.size;
		buffer_append(&counts->sizes, sizes, key->length);
	}
	return run;
}

void counts_add_edge(struct counts *counts, const struct edge_count *edge)
{
	struct edge_count *sum = hashmap_insert(&counts->edges, &edge->key);

	sum->count += edge->count;
	sum->kind = edge->kind;
	sum->trait = edge->trait;
}

void counts_add_thread(struct counts *counts, const struct thread_count *thread)
{
	struct thread_count *sum = hashmap_insert(&counts->threads, &thread->key);

	cost_add(&sum->cost, thread->cost);
	sum->off_cpu += thread->off_cpu;
	if (thread->first_time && (!sum->first_time || thread->first_time < sum->first_time))
		sum->first_time = thread->first_time;
	if (thread->last_time >= sum->last_time && (thread->last_time || *thread->name)) {
		sum->last_time = thread->last_time;
		memcpy(sum->name, thread->name, sizeof(sum->name));
	}
}

void counts_add_elapsed(struct counts *counts, struct thread_key thread, struct elapsed elapsed)
{
	struct thread_count *sum = hashmap_insert(&counts->threads, &thread);

	elapsed_add(&sum->cost.elapsed, elapsed);
}

struct elapsed *counts_find_wait(struct counts *counts, struct instruction_place place)
{
	return &((struct instruction_wait *)hashmap_insert(&counts->waits, &place))->elapsed;
}

void counts_add_missing(struct counts *counts, uint32_t image, uint64_t first, uint64_t last,
			uint64_t gaps)
{
	struct missing_key key = { first >> MISSING_PAGE_SHIFT, image };
	struct missing_code *sum = hashmap_insert(&counts->missing, &key);

	sum->first = sum->gaps ? min_u64(sum->first, first) : first;
	sum->last = max_u64(sum->last, last);
	sum->gaps += gaps;
	counts->gaps[GAP_NO_CODE] += gaps;
}

static void run_count_add(struct run_count *sum, const struct run_count *run)
{
	sum->count += run->count;
	sum->period += run->period;
	sum->taken += run->taken;
	sum->direct_taken += run->direct_taken;
	sum->revisit_span += run->revisit_span;
	sum->revisit_intervals += run->revisit_intervals;
	if (run->direct_taken)
		sum->displacement = run->displacement;
	if (run->kind != BRANCH_NONE) {
		sum->kind = run->kind;
		sum->trait = run->trait;
	}
}

/* The runs of @other have these @indices in @counts. */
static void counts_add_times(struct counts *counts, const struct counts *other,
			     const uint32_t *indices)
{
	for (size_t i = 0; i < other->shares.count; i++)
		share_add(array_reach(&counts->shares, indices[i]), other->shares.items[i]);
	hashmap_for_each(const struct instruction_wait, wait, &other->waits)
		elapsed_add(counts_find_wait(counts, wait->place), wait->elapsed);
	array_for_each(mark, &other->marks)
		array_push(&counts->marks, *mark);
	for (size_t i = 0; i < METERS; i++)
		counts->stamps[i] += other->stamps[i];
}

/* Returns, for the caller to free, the index in @counts of each run of @other. */
static uint32_t *counts_add(struct counts *counts, const struct counts *other)
{
	uint32_t *indices = xcalloc(other->runs.count, sizeof(*indices));

	for (size_t i = 0; i < other->runs.count; i++) {
		const struct run_count *run = counts_run_at(other, i);
		struct run_count *sum =
			counts_find_run(counts, &run->key, counts_sizes(other, run));

		if (i + FETCH_AHEAD < other->runs.count)
			hashmap_prefetch(&counts->runs, &run[FETCH_AHEAD].key);
		run_count_add(sum, run);
		indices[i] = sum - counts_run_at(counts, 0);
	}
	hashmap_for_each(struct edge_count, edge, &other->edges)
		counts_add_edge(counts, edge);
	hashmap_for_each(struct thread_count, thread, &other->threads)
		counts_add_thread(counts, thread);
	hashmap_for_each(struct missing_code, missing, &other->missing)
		counts_add_missing(counts, missing->key.image, missing->first, missing->last,
				   missing->gaps);
	for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++) {
		if (kind != GAP_NO_CODE)
			counts->gaps[kind] += other->gaps[kind];
	}
	hashmap_for_each(struct uncounted_loop, loop, &other->uncounted_loops)
		hashmap_insert(&counts->uncounted_loops, loop);
	counts->damaged += other->damaged;
	counts->skipped_bytes += other->skipped_bytes;
	counts_add_times(counts, other, indices);
	return indices;
}

static int boundary_compare(const void *left, const void *right)
{
	const struct unit_boundary *a = left;
	const struct unit_boundary *b = right;

	if (a->recording != b->recording)
		return compare_u64(a->recording, b->recording);
	return a->queue != b->queue ? compare_u64(a->queue, b->queue) :
				      compare_u64(a->begin, b->begin);
}

/* Joins the boundaries that touch, and drops those that have become whole queues. */
static void counts_join_boundaries(struct counts *counts)
{
	struct unit_boundary *boundaries = counts->boundaries.items;
	size_t kept = 0;

	array_sort(&counts->boundaries, boundary_compare);
	array_for_each(boundary, &counts->boundaries) {
		struct unit_boundary *last = kept ? &boundaries[kept - 1] : NULL;

		if (last && last->recording == boundary->recording &&
		    last->queue == boundary->queue && last->end == boundary->begin)
			boundary_join(last, boundary, counts);
		else
			boundaries[kept++] = *boundary;
		if (!boundaries[kept - 1].begin && boundaries[kept - 1].end == UINT64_MAX)
			boundary_deinit(&boundaries[--kept]);
	}
	counts->boundaries.count = kept;
}

void counts_merge(struct counts *counts, struct counts *other)
{
	if (other->runs.count > counts->runs.count) {
		struct counts larger = *other;

		*other = *counts;
		*counts = larger;
	}

	AUTO_FREE uint32_t *indices = counts_add(counts, other);

	array_for_each(boundary, &other->boundaries) {
		boundary_renumber(boundary, indices);
		array_push(&counts->boundaries, *boundary);
	}
	array_deinit(&other->boundaries);
	counts_deinit(other);
	counts_init(other);
	counts_join_boundaries(counts);
}

void counts_close(struct counts *counts)
{
	array_for_each(boundary, &counts->boundaries) {
		boundary_fold(boundary, counts);
		boundary_deinit(boundary);
	}
	array_deinit(&counts->boundaries);
}

static uint32_t renumbered(const uint32_t *indices, uint32_t image)
{
	return image == NO_IMAGE ? image : indices[image];
}

/* Moves what a timer found to @fresh, whose runs are in the same order. */
static void counts_renumber_times(struct counts *fresh, struct counts *counts,
				  const uint32_t *indices)
{
	fresh->shares = counts->shares;
	memset(&counts->shares, 0, sizeof(counts->shares));
	hashmap_for_each(struct instruction_wait, wait, &counts->waits) {
		wait->place.image = indices[wait->place.image];
		*counts_find_wait(fresh, wait->place) = wait->elapsed;
	}
	array_for_each(mark, &counts->marks) {
		mark->place.image = renumbered(indices, mark->place.image);
		array_push(&fresh->marks, *mark);
	}
	memcpy(fresh->stamps, counts->stamps, sizeof(fresh->stamps));
}

void counts_renumber(struct counts *counts, const uint32_t *indices)
{
	struct counts fresh;

	counts_init(&fresh);
	hashmap_for_each(struct run_count, run, &counts->runs) {
		run->key.image = indices[run->key.image];
		*(struct run_count *)hashmap_insert(&fresh.runs, &run->key) = *run;
	}
	buffer_append(&fresh.sizes, counts->sizes.bytes, counts->sizes.size);
	hashmap_for_each(struct edge_count, edge, &counts->edges) {
		edge->key.from_image = indices[edge->key.from_image];
		edge->key.to_image = renumbered(indices, edge->key.to_image);
		counts_add_edge(&fresh, edge);
	}
	hashmap_for_each(struct missing_code, missing, &counts->missing)
		counts_add_missing(&fresh, renumbered(indices, missing->key.image), missing->first,
				   missing->last, missing->gaps);
	hashmap_for_each(struct uncounted_loop, loop, &counts->uncounted_loops)
		hashmap_insert(&fresh.uncounted_loops,
			       &(struct uncounted_loop){ loop->offset, indices[loop->image] });
	counts_renumber_times(&fresh, counts, indices);
	fresh.damaged = counts->damaged;
	memcpy(fresh.gaps, counts->gaps, sizeof(fresh.gaps));
	fresh.skipped_bytes = counts->skipped_bytes;
	fresh.boundaries = counts->boundaries;
	memset(&counts->boundaries, 0, sizeof(counts->boundaries));
	counts_deinit(counts);
	*counts = fresh;
}

uint64_t counts_gap_count(const struct counts *counts)
{
	uint64_t count = 0;

	for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++)
		count += counts->gaps[kind];
	return count;
}
