#include "util/flow/tally.h"

#include <string.h>

#include "util/base/memory.h"

void tally_init(struct tally *tally)
{
	*tally = (struct tally){ 0 };
	table_init(&tally->runs, sizeof(struct run_key), sizeof(struct tally_run));
	table_init(&tally->edges, sizeof(struct edge_key), sizeof(struct tally_edge));
	table_init(&tally->threads, sizeof(struct thread_key), sizeof(struct tally_thread));
	table_init(&tally->missing, sizeof(uint32_t), sizeof(struct tally_missing));
}

void tally_deinit(struct tally *tally)
{
	table_deinit(&tally->runs);
	buffer_deinit(&tally->sizes);
	table_deinit(&tally->edges);
	table_deinit(&tally->threads);
	table_deinit(&tally->missing);
}

struct tally_run *tally_run(struct tally *tally, const struct run_key *key, const uint8_t *sizes)
{
	size_t known = tally->runs.count;
	struct tally_run *run = table_insert(&tally->runs, key);

	if (tally->runs.count > known) {
		run->sizes = tally->sizes.size;
		buffer_append(&tally->sizes, sizes, key->length);
	}
	return run;
}

void tally_add_edge(struct tally *tally, const struct tally_edge *edge)
{
	struct tally_edge *sum = table_insert(&tally->edges, &edge->key);

	sum->count += edge->count;
	sum->kind = edge->kind;
	sum->trait = edge->trait;
}

void tally_add_thread(struct tally *tally, const struct tally_thread *thread)
{
	struct tally_thread *sum = table_insert(&tally->threads, &thread->key);

	sum->instructions += thread->instructions;
	if (thread->first_time && (!sum->first_time || thread->first_time < sum->first_time))
		sum->first_time = thread->first_time;
	if (thread->last_time >= sum->last_time) {
		sum->last_time = thread->last_time;
		memcpy(sum->name, thread->name, sizeof(sum->name));
	}
}

void tally_add_gaps(struct tally *tally, enum gap_kind kind, uint32_t image, uint64_t count)
{
	tally->gaps[kind] += count;
	if (kind == GAP_NO_CODE)
		((struct tally_missing *)table_insert(&tally->missing, &image))->gaps += count;
}

static void tally_run_add(struct tally_run *sum, const struct tally_run *run)
{
	sum->count += run->count;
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

uint32_t *tally_merge(struct tally *tally, const struct tally *other)
{
	uint32_t *indices = xcalloc(other->runs.count, sizeof(*indices));

	for (size_t i = 0; i < other->runs.count; i++) {
		const struct tally_run *run = tally_run_at(other, i);
		struct tally_run *sum = tally_run(tally, &run->key, tally_sizes(other, run));

		if (i + FETCH_AHEAD < other->runs.count)
			table_expect(&tally->runs, &run[FETCH_AHEAD].key);
		tally_run_add(sum, run);
		indices[i] = sum - tally_run_at(tally, 0);
	}
	table_for_each(struct tally_edge, edge, &other->edges)
		tally_add_edge(tally, edge);
	table_for_each(struct tally_thread, thread, &other->threads)
		tally_add_thread(tally, thread);
	table_for_each(struct tally_missing, missing, &other->missing)
		tally_add_gaps(tally, GAP_NO_CODE, missing->image, missing->gaps);
	for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++) {
		if (kind != GAP_NO_CODE)
			tally->gaps[kind] += other->gaps[kind];
	}
	tally->skipped_bytes += other->skipped_bytes;
	return indices;
}

uint64_t tally_gap_count(const struct tally *tally)
{
	uint64_t count = 0;

	for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++)
		count += tally->gaps[kind];
	return count;
}
