#include "util/flow/revisit.h"

#include "util/base/array.h"
#include "util/flow/graph.h"

/* Visits to runs that overlap, and their sum for the instruction at each byte. */
struct overlap {
	struct tally *tally;
	uint64_t start;
	ARRAY(struct visit) sums;
};

static uint64_t visit_span(const struct visit *visit)
{
	return visit->last - min_u64(visit->first, visit->last);
}

static void run_add_revisits(struct tally_run *run, const struct visit *visit)
{
	run->revisit_span += visit_span(visit);
	run->revisit_intervals += visit->count - 1;
}

static void overlap_add(struct overlap *overlap, const struct visit *visit)
{
	const struct tally_run *run = tally_run_at(overlap->tally, visit->run);
	const uint8_t *sizes = tally_sizes(overlap->tally, run);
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
	const struct tally_run *run = tally_run_at(overlap->tally, index);
	struct run_key part = run->key;
	unsigned int length = run->key.length;
	uint8_t sizes[NODE_MAX_LENGTH];

	memcpy(sizes, tally_sizes(overlap->tally, run), length);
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
			run_add_revisits(tally_run(overlap->tally, &part, sizes + first), &sum);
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
static struct sort_item *visits_sort(const struct tally *tally, const struct visit *visits,
				     size_t count)
{
	struct sort_item *order = xreallocarray(NULL, count, sizeof(*order));
	AUTO_FREE uint64_t *spaces = xreallocarray(NULL, count, sizeof(*spaces));

	for (size_t i = 0; i < count; i++) {
		const struct run_key *key = &tally_run_at(tally, visits[i].run)->key;

		__builtin_prefetch(
			tally_run_at(tally, visits[min_u64(i + 2 * FETCH_AHEAD, count - 1)].run));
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
static bool run_ends_with(const struct tally *tally, const struct tally_run *outer,
			  const struct tally_run *inner)
{
	const uint8_t *sizes = tally_sizes(tally, outer);
	uint64_t offset = outer->key.offset;

	for (unsigned int i = 0; i + inner->key.length < outer->key.length; i++)
		offset += sizes[i];
	return offset == inner->key.offset && run_key_end(&outer->key) == run_key_end(&inner->key);
}

/*
 * Each run is the end of the one before. An instruction has the sums of all runs that it is in, so
 * each run gets what its own visits add to those of the longer ones.
 */
static void nest_fold(struct tally *tally, const struct visit *visits,
		      const struct sort_item *order, size_t count)
{
	struct visit sum = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct visit *visit = &visits[order[i].index];
		struct tally_run *run = tally_run_at(tally, visit->run);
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
	struct tally *tally = overlap->tally;
	const struct tally_run *last = tally_run_at(tally, visits[order->index].run);
	uint64_t end = run_key_end(&last->key);
	bool is_nested = true;
	size_t count = 1;

	overlap->start = last->key.offset;
	for (; count < most && order[count].key == order->key; count++) {
		const struct tally_run *run = tally_run_at(tally, visits[order[count].index].run);

		if (run->key.offset >= end)
			break;
		is_nested = is_nested && run_ends_with(tally, last, run);
		end = max_u64(end, run_key_end(&run->key));
		last = run;
	}
	if (is_nested)
		nest_fold(tally, visits, order, count);
	else
		overlap_fold(overlap, visits, order, count, end - overlap->start);
	return count;
}

void revisit_fold(struct tally *tally, const struct visit *visits, size_t count)
{
	AUTO_FREE struct sort_item *order = visits_sort(tally, visits, count);
	struct overlap overlap = { .tally = tally };

	for (size_t done = 0, fetched = 0; done < count;) {
		for (; fetched < min_u64(done + FETCH_AHEAD, count); fetched++) {
			__builtin_prefetch(
				&visits[order[min_u64(fetched + FETCH_AHEAD, count - 1)].index]);
			fetch_soon(tally_run_at(tally, visits[order[fetched].index].run),
				   sizeof(struct tally_run));
		}
		done += overlap_fold_next(&overlap, visits, order + done, count - done);
	}
	array_deinit(&overlap.sums);
}
