#include "util/flow/stretch.h"

#define LEAST_VISITS_TO_COMPACT 8192

void fringe_deinit(struct fringe *fringe)
{
	array_for_each(stretch, &fringe->stretches)
		array_deinit(&stretch->visits);
	array_deinit(&fringe->stretches);
}

void stretch_compact(struct stretch *stretch)
{
	size_t count = stretch->visits.count;

	if (!stretch->compacted_count)
		stretch->compacted_count = count;
	if (count < max_u64(2 * stretch->compacted_count, LEAST_VISITS_TO_COMPACT))
		return;

	AUTO_FREE uint32_t *places = NULL;
	uint32_t most = 0;

	array_for_each(visit, &stretch->visits)
		most = max_u64(most, visit->run);
	places = xcalloc(most + 1, sizeof(*places));
	stretch->visits.count = 0;
	for (size_t i = 0; i < count; i++) {
		const struct visit *visit = &stretch->visits.items[i];

		if (places[visit->run]) {
			visit_add(&stretch->visits.items[places[visit->run] - 1], visit);
		} else {
			stretch->visits.items[stretch->visits.count++] = *visit;
			places[visit->run] = stretch->visits.count;
		}
	}
	stretch->compacted_count = stretch->visits.count;
}

static void fringe_fold_closed(struct fringe *fringe, struct tally *tally)
{
	size_t kept = 0;

	array_for_each(stretch, &fringe->stretches) {
		if (stretch->closed_before && stretch->closed_after) {
			revisit_fold(tally, stretch->visits.items, stretch->visits.count);
			array_deinit(&stretch->visits);
		} else {
			fringe->stretches.items[kept++] = *stretch;
		}
	}
	fringe->stretches.count = kept;
}

static struct stretch *fringe_find_open(const struct fringe *fringe, int32_t tid, struct stay stay)
{
	array_for_each(stretch, &fringe->stretches) {
		if (stretch->tid == tid && stretch->stay.from == stay.from &&
		    !stretch->closed_after)
			return stretch;
	}
	return NULL;
}

struct stretch *fringe_stretch(struct fringe *fringe, struct tally *tally, int32_t tid,
			       struct stay stay, uint64_t time)
{
	struct stretch *open = fringe_find_open(fringe, tid, stay);

	if (open)
		return open;
	if (!fringe->first_time)
		fringe->first_time = time;
	array_for_each(stretch, &fringe->stretches)
		stretch->closed_after |= stretch->stay.until < time;
	fringe_fold_closed(fringe, tally);
	array_push(&fringe->stretches,
		   (struct stretch){
			   .tid = tid,
			   .stay = stay,
			   .closed_before = fringe->has_break || stay.from > fringe->first_time,
		   });
	return array_last(&fringe->stretches);
}

void fringe_break(struct fringe *fringe, struct tally *tally)
{
	fringe->has_break = true;
	array_for_each(stretch, &fringe->stretches)
		stretch->closed_after = true;
	fringe_fold_closed(fringe, tally);
}

void fringe_renumber(struct fringe *fringe, const uint32_t *indices)
{
	array_for_each(stretch, &fringe->stretches) {
		array_for_each(visit, &stretch->visits)
			visit->run = indices[visit->run];
	}
}

static void stretch_continue(struct stretch *stretch, struct stretch *next)
{
	array_for_each(visit, &next->visits)
		array_push(&stretch->visits, *visit);
	array_deinit(&next->visits);
	stretch_compact(stretch);
	stretch->closed_after = next->closed_after;
}

void fringe_join(struct fringe *fringe, struct fringe *next, struct tally *tally)
{
	size_t own_count = fringe->stretches.count;
	size_t new_count = 0;

	array_for_each(stretch, &next->stretches) {
		struct stretch *earlier =
			stretch->closed_before ?
				NULL :
				fringe_find_open(fringe, stretch->tid, stretch->stay);

		if (earlier)
			stretch_continue(earlier, stretch);
		else
			next->stretches.items[new_count++] = *stretch;
	}
	for (size_t i = 0; i < own_count; i++)
		fringe->stretches.items[i].closed_after |= next->has_break;
	for (size_t i = 0; i < new_count; i++) {
		next->stretches.items[i].closed_before |= fringe->has_break;
		array_push(&fringe->stretches, next->stretches.items[i]);
	}
	array_deinit(&next->stretches);
	fringe->has_break |= next->has_break;
	fringe->end = next->end;
	fringe_fold_closed(fringe, tally);
}

void fringe_fold(struct fringe *fringe, struct tally *tally)
{
	array_for_each(stretch, &fringe->stretches)
		stretch->closed_before = true;
	fringe_break(fringe, tally);
}
