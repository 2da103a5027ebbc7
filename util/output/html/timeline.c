#include "util/output/html/timeline.h"

#include <inttypes.h>

#include "util/analysis/timeline.h"
#include "util/base/sort.h"
#include "util/output/html/functions.h"

#define MAX_LONGEST_CALLS 100000
#define MAX_LAST_CALLS 20000 /* over all snapshots */
#define MAX_GAPS 20000
/* The calls are followed in order, on one thread, which would make a longer trace's page slow. */
#define MAX_INSTRUCTIONS 500000000

enum call_lack {
	LACKS_START = 1 << 0,
	LACKS_END = 1 << 1,
};

struct kept_call {
	const struct function *function;
	uint64_t start, length, instructions;
	uint32_t track;
	uint32_t stretch;
	int32_t level;	/* less the callers that its stretch had learnt of by then */
	uint32_t lacks; /* enum call_lack */
};

struct kept_calls {
	ARRAY(struct kept_call) list;
	uint64_t count; /* that were offered */
	bool has_calls; /* of a ring: some thread made one in its time */
};

struct kept_gap {
	uint64_t time;
	enum gap_kind kind;
};

/*
 * A stretch is a thread's trace from where its stack starts afresh. Each return from the outermost
 * frame shows one more caller, which was there from the start, and lifts all before it by a level.
 */
struct page_track {
	const struct thread *thread;
	uint32_t stretch;
	uint64_t stretch_start, stretch_position;
	ARRAY(struct kept_gap) gaps;
};

struct page_timeline {
	const struct recording *recording;
	uint64_t origin;
	ARRAY(struct page_track) tracks;
	ARRAY(uint32_t) lifts; /* of each stretch */
	struct kept_calls longest;
	uint64_t least; /* the length that it takes to be among those */
	/* A ring for each snapshot, and one for what comes after all. */
	ARRAY(struct kept_calls) last;
	uint64_t gap_count;
};

static struct page_track *page_track_of(struct page_timeline *timeline, const struct track *track)
{
	return array_reach(&timeline->tracks, track->index);
}

static void take_begin(void *context, const struct track *track, const struct slice *slice)
{
	struct page_timeline *timeline = context;

	if (slice->depth)
		return;

	struct page_track *own = page_track_of(timeline, track);

	if (slice->how == SLICE_RETURNED && own->stretch) {
		timeline->lifts.items[own->stretch]++;
		return;
	}
	own->stretch = timeline->lifts.count;
	own->stretch_start = slice->start;
	own->stretch_position = slice->position;
	array_push(&timeline->lifts, 0);
}

/* Raises the least length until no more than the limit are left. */
static void drop_shortest(struct page_timeline *timeline)
{
	struct kept_call *calls = timeline->longest.list.items;
	size_t count = timeline->longest.list.count, kept = 0;

	if (count <= MAX_LONGEST_CALLS)
		return;

	AUTO_FREE struct sort_item *order = xcalloc(count, sizeof(*order));

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ calls[i].length, i };
	sort_items(order, count);
	timeline->least = order[count - MAX_LONGEST_CALLS - 1].key + 1;
	for (size_t i = 0; i < count; i++) {
		if (calls[i].length >= timeline->least)
			calls[kept++] = calls[i];
	}
	timeline->longest.list.count = kept;
}

/* The first snapshot that was taken after @time, or else their number. */
static size_t snapshot_after(const struct page_timeline *timeline, uint64_t time)
{
	size_t low = 0, high = timeline->recording->snapshots.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (timeline->recording->snapshots.items[middle].time < timeline->origin + time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Where a thread set the snapshot off, only its calls count. */
static void keep_if_last(struct page_timeline *timeline, const struct thread *thread,
			 const struct kept_call *call)
{
	const struct recording *recording = timeline->recording;
	size_t snapshot = snapshot_after(timeline, call->start);
	size_t room = MAX_LAST_CALLS / (recording->snapshots.count + 1);
	int32_t tid = snapshot < recording->snapshots.count ?
			      recording->snapshots.items[snapshot].tid :
			      0;
	struct kept_calls *ring = array_reach(&timeline->last, snapshot);

	ring->has_calls = true;
	if (room && (!tid || (thread && thread->tid == tid)))
		*array_reach(&ring->list, ring->count++ % room) = *call;
}

static void take_end(void *context, const struct track *track, const struct slice *slice)
{
	struct page_timeline *timeline = context;
	const struct page_track *own = page_track_of(timeline, track);
	bool is_outer = !slice->depth && slice->how == SLICE_RETURNED;
	uint64_t start = is_outer ? own->stretch_start : slice->start;
	const struct kept_call call = {
		.function = slice->function,
		.start = start,
		.length = slice->end - start,
		.instructions = slice->instructions +
				(is_outer ? slice->position - own->stretch_position : 0),
		.track = track->index,
		.stretch = own->stretch,
		.level = (int32_t)(slice->depth - timeline->lifts.items[own->stretch]),
		.lacks = (slice->how == SLICE_CALLED ? 0 : LACKS_START) |
			 (slice->is_cut ? LACKS_END : 0),
	};

	timeline->longest.count++;
	keep_if_last(timeline, track->thread, &call);
	if (call.length < timeline->least)
		return;
	array_push(&timeline->longest.list, call);
	if (timeline->longest.list.count == 2 * (size_t)MAX_LONGEST_CALLS)
		drop_shortest(timeline);
}

static void take_gap(void *context, const struct track *track, uint64_t time, enum gap_kind kind)
{
	struct page_timeline *timeline = context;
	struct page_track *own = page_track_of(timeline, track);

	if (timeline->gap_count++ < MAX_GAPS)
		array_push(&own->gaps, (struct kept_gap){ time, kind });
}

static void take_track(void *context, const struct track *track)
{
	page_track_of(context, track)->thread = track->thread;
}

/* By track and by start, and a caller before its callee. */
static int call_compare(const void *left, const void *right)
{
	const struct kept_call *a = left, *b = right;

	if (a->track != b->track)
		return compare_u64(a->track, b->track);
	return compare_u64(a->start, b->start) ?: a->level - b->level;
}

/* Leaves all calls that are kept in ->longest, in the order in which they are written. */
static void gather_calls(struct page_timeline *timeline)
{
	drop_shortest(timeline);
	array_for_each(ring, &timeline->last) {
		array_for_each(call, &ring->list) {
			if (call->length < timeline->least)
				array_push(&timeline->longest.list, *call);
		}
	}
	array_for_each(call, &timeline->longest.list)
		call->level += (int32_t)timeline->lifts.items[call->stretch];
	array_sort(&timeline->longest.list, call_compare);
}

/*
 * {name, tid, gaps: [[time, kind]], calls}. Each call is six numbers: its start after that of the
 * one before, its length, level, function and instructions, and what it lacks.
 */
static void write_track(struct fields *fields, struct page_functions *functions,
			const struct page_track *track, const struct kept_call *calls, size_t count)
{
	fields_break(fields, 0);
	fields_open_row(fields);
	fields_string(fields, "name",
		      track->thread ? thread_comm(track->thread, UINT64_MAX) : NULL);
	fields_optional(fields, "tid", track->thread && track->thread->tid >= 0,
			track->thread ? track->thread->tid : 0);
	fields_open(fields, "gaps", '[');
	array_for_each(gap, &track->gaps) {
		fields_open(fields, NULL, '[');
		fields_number(fields, NULL, gap->time);
		fields_string(fields, NULL, gap_kind_name(gap->kind));
		fields_close(fields, ']');
	}
	fields_close(fields, ']');
	fields_open(fields, "calls", '[');
	for (size_t i = 0; i < count; i++) {
		fields_number(fields, NULL, calls[i].start - (i ? calls[i - 1].start : 0));
		fields_number(fields, NULL, calls[i].length);
		fields_number(fields, NULL, calls[i].level);
		fields_number(fields, NULL, page_function_number(functions, calls[i].function));
		fields_number(fields, NULL, calls[i].instructions);
		fields_number(fields, NULL, calls[i].lacks);
	}
	fields_close(fields, ']');
	fields_close_row(fields);
}

static void write_tracks(struct fields *fields, const struct page_timeline *timeline)
{
	CLEANUP(page_functions_deinit) struct page_functions functions;
	const struct kept_call *calls = timeline->longest.list.items;
	size_t next = 0;

	page_functions_init(&functions);
	fields_open(fields, "tracks", '[');
	for (size_t i = 0; i < timeline->tracks.count; i++) {
		const struct page_track *track = &timeline->tracks.items[i];
		size_t first = next;

		while (next < timeline->longest.list.count && calls[next].track == i)
			next++;
		if (next > first || track->gaps.count)
			write_track(fields, &functions, track, calls ? calls + first : NULL,
				    next - first);
	}
	fields_close(fields, ']');
	page_functions_write(fields, "functions", &functions);
}

/* A trigger that has no time, or whose snapshot was not selected, has no place on the axis. */
static void write_triggers(struct fields *fields, const struct page_timeline *timeline)
{
	const struct kept_calls *rings = timeline->last.items;

	fields_open(fields, "triggers", '[');
	for (size_t i = 0; i < timeline->recording->snapshots.count; i++) {
		const struct snapshot_facts *snapshot = &timeline->recording->snapshots.items[i];

		if (!timeline->origin || snapshot->time < timeline->origin ||
		    i >= timeline->last.count || !rings[i].has_calls)
			continue;
		fields_open_row(fields);
		fields_number(fields, "number", snapshot->number);
		fields_number(fields, "time", snapshot->time - timeline->origin);
		fields_string(fields, "reason", snapshot->reason);
		fields_optional(fields, "tid", snapshot->tid > 0, snapshot->tid);
		fields_close_row(fields);
	}
	fields_close(fields, ']');
}

static void write_timeline(struct fields *fields, const struct page_timeline *timeline)
{
	AUTO_FREE char *origin = xasprintf("%" PRIu64, timeline->origin);

	fields_open(fields, "timeline", '{');
	fields_string(fields, "origin", timeline->origin ? origin : NULL);
	fields_number(fields, "total", timeline->longest.count);
	fields_number(fields, "least", timeline->least);
	fields_number(fields, "gaps", timeline->gap_count);
	write_triggers(fields, timeline);
	write_tracks(fields, timeline);
	fields_close(fields, '}');
}

static void page_timeline_deinit(struct page_timeline *timeline)
{
	array_for_each(track, &timeline->tracks)
		array_deinit(&track->gaps);
	array_for_each(ring, &timeline->last)
		array_deinit(&ring->list);
	array_deinit(&timeline->tracks);
	array_deinit(&timeline->lifts);
	array_deinit(&timeline->longest.list);
	array_deinit(&timeline->last);
}

static struct error *find_calls(struct page_timeline *timeline, struct profile *profile)
{
	const struct timeline_sink sink = { take_begin, take_end, take_gap, take_track, timeline };

	if (profile->is_sampled || !profile->session)
		return error_create("a timeline needs the trace, and %s",
				    profile->is_sampled ? "these are samples" :
							  "a stored profile has only counts");
	TRY(profile_expect_stacks(profile, "a timeline"));
	if (profile_instructions(profile) > MAX_INSTRUCTIONS)
		return error_create(
			"the trace has over %s instructions; select a part, as with --time 0%%-10%%",
			format_count(MAX_INSTRUCTIONS).text);
	/* Stretches count from 1. */
	array_push(&timeline->lifts, 0);
	TRY(timeline_walk(profile, &(struct timeline_options){ 0 }, &sink, &timeline->origin));
	gather_calls(timeline);
	return NULL;
}

void page_write_timeline(struct fields *fields, struct profile *profile)
{
	CLEANUP(page_timeline_deinit)
	struct page_timeline timeline = { .recording = profile->recording };
	struct error *problem = find_calls(&timeline, profile);

	if (problem)
		fields_string(fields, "no_timeline", problem->message);
	else
		write_timeline(fields, &timeline);
	error_destroy(problem);
}
