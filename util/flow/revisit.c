#include "util/flow/revisit.h"

#include "util/base/array.h"
#include "util/flow/graph.h"

/* Visits to runs that overlap, and their sum for the instruction at each byte. */
struct overlap {
	struct counts *counts;
	uint64_t start;
	ARRAY(struct visit) sums;
};

static uint64_t visit_span(const struct visit *visit)
{
	return visit->last - min_u64(visit->first, visit->last);
}

static void run_add_revisits(struct run_count *run, const struct visit *visit)
{
	run->revisit_span += visit_span(visit);
	run->revisit_intervals += visit->count - 1;
}

static void overlap_add(struct overlap *overlap, const struct visit *visit)
{
	const struct run_count *run = counts_run_at(overlap->counts, visit->run);
	const uint8_t *sizes = counts_sizes(overlap->counts, run);
	struct visit *sum = &overlap->sums.items[run->key.offset - overlap->start];

	for (unsigned int i = 0; i < run->key.length; sum += sizes[i++])
		visit_add(sum, visit);
}

static bool visits_are_equal(const struct visit *a, const struct visit *b)
{
	return a->count == b->count && a->first == b->first && a->last == b->last;
}

/* Takes the sums of a run's instructions; each series of equal ones goes to a run of its own. */
static void overlap_take(struct overlap *overlap, uint32_t index)
{
	const struct run_count *run = counts_run_at(overlap->counts, index);
	struct run_key part = run->key;
	unsigned int length = run->key.length;
	uint8_t sizes[NODE_MAX_LENGTH];

	memcpy(sizes, counts_sizes(overlap->counts, run), length);
	for (unsigned int first = 0; first < length;
	     first += part.length, part.offset += part.size) {
		struct visit *sums = &overlap->sums.items[part.offset - overlap->start];
		struct visit sum = sums[0];

		part.length = 0;
		part.size = 0;
		while (first + part.length < length && visits_are_equal(&sums[part.size], &sum)) {
			sums[part.size] = (struct visit){ 0 };
			part.size += sizes[first + part.length++];
		}
		if (sum.count > 1)
			run_add_revisits(counts_find_run(overlap->counts, &part, sizes + first),
					 &sum);
	}
}

static void overlap_fold(struct overlap *overlap, const struct visit *visits,
			 const struct sort_item *order, size_t count, uint64_t size)
{
	/* Taking the sums leaves them zero, so only new room needs clearing. */
	array_reach(&overlap->sums, size);
	for (size_t i = 0; i < count; i++)
		overlap_add(overlap, &visits[order[i].index]);
	for (size_t i = 0; i < count; i++)
		overlap_take(overlap, visits[order[i].index].run);
}

/* Leaves each item's code space as its key. */
static struct sort_item *visits_sort(const struct counts *counts, const struct visit *visits,
				     size_t count)
{
	struct sort_item *order = xreallocarray(NULL, count, sizeof(*order));
	AUTO_FREE uint64_t *spaces = xreallocarray(NULL, count, sizeof(*spaces));

	for (size_t i = 0; i < count; i++) {
		const struct run_key *key = &counts_run_at(counts, visits[i].run)->key;

		__builtin_prefetch(
			counts_run_at(counts, visits[min_u64(i + 2 * FETCH_AHEAD, count - 1)].run));
		order[i] = (struct sort_item){ key->offset, i };
		spaces[i] = code_space(key->image, key->mode);
	}
	sort_items(order, count);
	for (size_t i = 0; i < count; i++)
		order[i].key = spaces[order[i].index];
	sort_items(order, count);
	return order;
}

/* Whether the instructions of @inner are the last ones of @outer. */
static bool run_ends_with(const struct counts *counts, const struct run_count *outer,
			  const struct run_count *inner)
{
	const uint8_t *sizes = counts_sizes(counts, outer);
	uint64_t offset = outer->key.offset;

	for (unsigned int i = 0; i + inner->key.length < outer->key.length; i++)
		offset += sizes[i];
	return offset == inner->key.offset && run_key_end(&outer->key) == run_key_end(&inner->key);
}

/*
 * Each run is the end of the one before. An instruction has the sums of all runs that it is in, so
 * each run gets what its own visits add to those of the longer ones.
 */
static void nest_fold(struct counts *counts, const struct visit *visits,
		      const struct sort_item *order, size_t count)
{
	struct visit sum = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct visit *visit = &visits[order[i].index];
		struct run_count *run = counts_run_at(counts, visit->run);
		uint64_t earlier_span = visit_span(&sum);

		visit_add(&sum, visit);
		run->revisit_span += visit_span(&sum) - earlier_span;
		run->revisit_intervals += visit->count - !i;
	}
}

/* Folds the visits from the first in @order on whose runs overlap, and returns how many. */
static size_t overlap_fold_next(struct overlap *overlap, const struct visit *visits,
				const struct sort_item *order, size_t most)
{
	struct counts *counts = overlap->counts;
	const struct run_count *last = counts_run_at(counts, visits[order->index].run);
	uint64_t end = run_key_end(&last->key);
	bool is_nested = true;
	size_t count = 1;

	overlap->start = last->key.offset;
	for (; count < most && order[count].key == order->key; count++) {
		const struct run_count *run = counts_run_at(counts, visits[order[count].index].run);

		if (run->key.offset >= end)
			break;
		is_nested = is_nested && run_ends_with(counts, last, run);
		end = max_u64(end, run_key_end(&run->key));
		last = run;
	}
	if (is_nested)
		nest_fold(counts, visits, order, count);
	else
		overlap_fold(overlap, visits, order, count, end - overlap->start);
	return count;
}

void revisit_fold(struct counts *counts, const struct visit *visits, size_t count)
{
	AUTO_FREE struct sort_item *order = visits_sort(counts, visits, count);
	struct overlap overlap = { .counts = counts };

	for (size_t done = 0, fetched = 0; done < count;) {
		for (; fetched < min_u64(done + FETCH_AHEAD, count); fetched++) {
			__builtin_prefetch(
				&visits[order[min_u64(fetched + FETCH_AHEAD, count - 1)].index]);
			fetch_soon(counts_run_at(counts, visits[order[fetched].index].run),
				   sizeof(struct run_count));
		}
		done += overlap_fold_next(&overlap, visits, order + done, count - done);
	}
	array_deinit(&overlap.sums);
}

#define LEAST_VISITS_TO_COMPACT 8192

void boundary_deinit(struct unit_boundary *boundary)
{
	array_for_each(interval, &boundary->intervals)
		array_deinit(&interval->visits);
	array_deinit(&boundary->intervals);
}

void interval_compact(struct trace_interval *interval)
{
	size_t count = interval->visits.count;

	if (!interval->compacted_count)
		interval->compacted_count = count;
	if (count < max_u64(2 * interval->compacted_count, LEAST_VISITS_TO_COMPACT))
		return;

	AUTO_FREE uint32_t *places = NULL;
	uint32_t most = 0;

	array_for_each(visit, &interval->visits)
		most = max_u64(most, visit->run);
	places = xcalloc(most + 1, sizeof(*places));
	interval->visits.count = 0;
	for (size_t i = 0; i < count; i++) {
		const struct visit *visit = &interval->visits.items[i];

		if (places[visit->run]) {
			visit_add(&interval->visits.items[places[visit->run] - 1], visit);
		} else {
			interval->visits.items[interval->visits.count++] = *visit;
			places[visit->run] = interval->visits.count;
		}
	}
	interval->compacted_count = interval->visits.count;
}

static void boundary_fold_closed(struct unit_boundary *boundary, struct counts *counts)
{
	size_t kept = 0;

	array_for_each(interval, &boundary->intervals) {
		if (interval->closed_before && interval->closed_after) {
			revisit_fold(counts, interval->visits.items, interval->visits.count);
			array_deinit(&interval->visits);
		} else {
			boundary->intervals.items[kept++] = *interval;
		}
	}
	boundary->intervals.count = kept;
}

static struct trace_interval *boundary_find_open(const struct unit_boundary *boundary, int32_t tid,
						 struct cpu_residency residency)
{
	array_for_each(interval, &boundary->intervals) {
		if (interval->tid == tid && interval->residency.from == residency.from &&
		    !interval->closed_after)
			return interval;
	}
	return NULL;
}

struct trace_interval *boundary_interval(struct unit_boundary *boundary, struct counts *counts,
					 int32_t tid, struct cpu_residency residency, uint64_t time)
{
	struct trace_interval *open = boundary_find_open(boundary, tid, residency);

	if (open)
		return open;
	if (!boundary->first_time)
		boundary->first_time = time;
	array_for_each(interval, &boundary->intervals)
		interval->closed_after |= interval->residency.until < time;
	boundary_fold_closed(boundary, counts);
	array_push(&boundary->intervals,
		   (struct trace_interval){
			   .tid = tid,
			   .residency = residency,
			   .closed_before =
				   boundary->has_break || residency.from > boundary->first_time,
		   });
	return array_last(&boundary->intervals);
}

void boundary_break(struct unit_boundary *boundary, struct counts *counts)
{
	boundary->has_break = true;
	array_for_each(interval, &boundary->intervals)
		interval->closed_after = true;
	boundary_fold_closed(boundary, counts);
}

void boundary_renumber(struct unit_boundary *boundary, const uint32_t *indices)
{
	array_for_each(interval, &boundary->intervals) {
		array_for_each(visit, &interval->visits)
			visit->run = indices[visit->run];
	}
}

static void interval_continue(struct trace_interval *interval, struct trace_interval *next)
{
	array_for_each(visit, &next->visits)
		array_push(&interval->visits, *visit);
	array_deinit(&next->visits);
	interval_compact(interval);
	interval->closed_after = next->closed_after;
}

void boundary_join(struct unit_boundary *boundary, struct unit_boundary *next,
		   struct counts *counts)
{
	size_t own_count = boundary->intervals.count;
	size_t new_count = 0;

	array_for_each(interval, &next->intervals) {
		struct trace_interval *earlier =
			interval->closed_before ?
				NULL :
				boundary_find_open(boundary, interval->tid, interval->residency);

		if (earlier)
			interval_continue(earlier, interval);
		else
			next->intervals.items[new_count++] = *interval;
	}
	for (size_t i = 0; i < own_count; i++)
		boundary->intervals.items[i].closed_after |= next->has_break;
	for (size_t i = 0; i < new_count; i++) {
		next->intervals.items[i].closed_before |= boundary->has_break;
		array_push(&boundary->intervals, next->intervals.items[i]);
	}
	array_deinit(&next->intervals);
	boundary->has_break |= next->has_break;
	boundary->end = next->end;
	boundary_fold_closed(boundary, counts);
}

void boundary_fold(struct unit_boundary *boundary, struct counts *counts)
{
	array_for_each(interval, &boundary->intervals)
		interval->closed_before = true;
	boundary_break(boundary, counts);
}
