#include "util/flow/revisit.h"

#include "util/base/array.h"
#include "util/flow/graph.h"

/* Visits to runs that overlap, and their sum for the instruction at each byte. */
struct overlap {
	struct tally *tally;
	uint64_t start;
	ARRAY(struct visit) sums;
};

static void run_add_revisits(struct tally_run *run, const struct visit *visit)
{
	run->revisit_span += visit->last - min_u64(visit->first, visit->last);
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
	while (overlap->sums.count <= size)
		array_push(&overlap->sums, (struct visit){ 0 });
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

		order[i] = (struct sort_item){ key->offset, i };
		spaces[i] = code_space(key->image, key->mode);
	}
	sort_items(order, count);
	for (size_t i = 0; i < count; i++)
		order[i].key = spaces[order[i].index];
	sort_items(order, count);
	return order;
}

void revisit_fold(struct tally *tally, const struct visit *visits, size_t count)
{
	AUTO_FREE struct sort_item *order = visits_sort(tally, visits, count);
	struct overlap overlap = { .tally = tally };

	for (size_t first = 0, next; first < count; first = next) {
		const struct visit *visit = &visits[order[first].index];
		struct tally_run *run = tally_run_at(tally, visit->run);
		uint64_t end = run->key.offset + run->key.size;

		for (next = first + 1; next < count && order[next].key == order[first].key;
		     next++) {
			const struct run_key *key =
				&tally_run_at(tally, visits[order[next].index].run)->key;

			if (key->offset >= end)
				break;
			end = max_u64(end, key->offset + key->size);
		}
		overlap.start = run->key.offset;
		if (next == first + 1)
			run_add_revisits(run, visit);
		else
			overlap_fold(&overlap, visits, order + first, next - first,
				     end - overlap.start);
	}
	array_deinit(&overlap.sums);
}
