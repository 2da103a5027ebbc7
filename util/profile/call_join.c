/*
 * Joins call digests into sums.
 *
 * A stack may start in the middle: where the trace does, or after a switch. Its outer callers show
 * only later, and get all that ran before. So the digests are replayed twice. The survey finds the
 * callers of each start, and then the sums are added with those in place.
 */
#include "util/base/varint.h"
#include "util/profile/real_stacks.h"

/* So many callers are deduced at most, which also ends a cycle. */
#define MAX_DEDUCED_CALLERS 256

/* The life of a stack from its first frame. */
struct stack_start {
	size_t first, count; /* in ->outer: that frame's function, and then its callers */
	bool is_open;	     /* the last of those may have callers too */
};

/* All that ever called one function. */
struct seen_callers {
	const struct function *only; /* NULL if a stack started with it */
	uint8_t count;		     /* 0, 1, or 2 for more */
};

struct survey {
	ARRAY(struct stack_start) starts;
	ARRAY(const struct function *) outer;
	ARRAY(struct seen_callers) callers; /* by the index of a function */

	const struct digest_reader *reader;
	struct real_stacks real_stacks;
	bool has_ended; /* the frames of the last start are being left, as the trace ends */
};

static void survey_deinit(struct survey *survey)
{
	array_deinit(&survey->starts);
	array_deinit(&survey->outer);
	array_deinit(&survey->callers);
	real_stacks_deinit(&survey->real_stacks);
}

static void survey_note_caller(struct survey *survey, const struct frame *frame)
{
	struct seen_callers *seen = array_reach(&survey->callers, frame->function->index);

	if (!seen->count || seen->only != frame->caller)
		*seen = (struct seen_callers){ frame->caller, seen->count ? 2 : 1 };
}

static void survey_add_outer(struct survey *survey, const struct function *function)
{
	array_push(&survey->outer, function);
	array_last(&survey->starts)->count++;
}

static bool frame_starts_stack(const struct call_stack *stack, const struct frame *frame)
{
	return stack->frames.count == 1 && frame->origin != FRAME_INFERRED;
}

static void survey_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct survey *survey = context;

	survey->has_ended = false;
	if (frame_starts_stack(stack, frame))
		array_push(&survey->starts,
			   (struct stack_start){ .first = survey->outer.count,
						 .is_open = frame->origin == FRAME_SWITCHED });
	if (stack->frames.count == 1)
		survey_add_outer(survey, frame->function);
	if (frame->origin != FRAME_SWITCHED && frame->origin != FRAME_INFERRED)
		survey_note_caller(survey, frame);
}

static void survey_leave(void *context, struct call_stack *stack, struct frame *frame, bool is_cut)
{
	struct survey *survey = context;
	const struct function *const *callers = NULL;

	if (!is_cut || survey->has_ended || frame->is_suspended || stack->cut_cause != CUT_BY_END ||
	    stack->origin != FRAME_FOUND)
		return;
	survey->has_ended = true;

	size_t count = real_stacks_find_callers(&survey->real_stacks, survey->reader->thread, stack,
						&callers);

	for (size_t i = 0; i < count; i++)
		survey_add_outer(survey, callers[i]);
}

static void survey_identify(void *context, const struct frame *frames, size_t count)
{
	struct survey *survey = context;

	for (size_t i = count - 1; i--;)
		survey_add_outer(survey, frames[i].function);
	array_last(&survey->starts)->is_open = frames->origin == FRAME_SWITCHED;
}

static void survey_take(struct survey *survey, struct digest_reader *reader)
{
	const struct call_observer observer = { .enter = survey_enter,
						.leave = survey_leave,
						.identify = survey_identify,
						.context = survey };

	survey->reader = reader;
	real_stacks_init(&survey->real_stacks, reader);
	digest_reader_replay(reader, &observer, NULL, NULL);
	for (size_t i = 0; i < reader->input->digests->list.count; i++) {
		array_for_each(site, &reader->digests[i].sites)
			survey_note_caller(survey, &site->frame);
	}
}

/* A frame as the sums see it. */
struct level {
	uint32_t site, chain;
	uint64_t start;
	struct elapsed start_time;
};

/* What the join keeps of one of the sums' sites. The first two index its depths. */
struct site_owners {
	uint32_t callee, arc;
	bool has_site;
};

/* How often something is on the stack now. */
struct callee_depth {
	uint32_t all, with_site;
};

struct join {
	struct digest_reader reader;
	struct survey survey;
	struct call_sums *sums;
	size_t next_start;

	ARRAY(uint32_t) places; /* of the sums, plus one, by the index of a function */
	struct hashmap arcs;
	ARRAY(struct site_owners) owners;
	ARRAY(struct callee_depth) callee_depths;
	ARRAY(uint32_t) arc_depths;

	ARRAY(struct level) levels;
	uint64_t charged;	 /* the thread's instructions that are in some level's own sum */
	struct elapsed elapsed;	 /* the same, of all threads; it is zero without a timer */
	struct elapsed homeless; /* it came while the stack was empty, and goes to the next frame */
	bool is_timed;
	ARRAY(const struct function *) callers;
	ARRAY(uint32_t) chains;
};

static void join_deinit(struct join *join)
{
	digest_reader_deinit(&join->reader);
	survey_deinit(&join->survey);
	array_deinit(&join->places);
	hashmap_deinit(&join->arcs);
	array_deinit(&join->owners);
	array_deinit(&join->callee_depths);
	array_deinit(&join->arc_depths);
	array_deinit(&join->levels);
	array_deinit(&join->callers);
	array_deinit(&join->chains);
}

static uint32_t join_place(struct join *join, const struct function *function)
{
	if (!function)
		return NO_PLACE;

	uint32_t *known = array_reach(&join->places, function->index);

	if (!*known)
		*known = 1 + call_places_add(&join->sums->places,
					     join->reader.places.items[function->index]);
	return *known - 1;
}

static struct site_sums *join_site_at(const struct join *join, uint32_t index)
{
	return (struct site_sums *)join->sums->sites.entries + index;
}

static uint32_t join_site(struct join *join, const struct frame *frame)
{
	struct site_key key = { NO_PLACE, join_place(join, frame->caller), 0 };
	const struct region *region = frame->site_region;

	key.callee = join_place(join, frame->function);
	if (region && frame->site != FLOW_NO_ADDRESS && !frame->is_run_into)
		key.site = call_places_add(&join->sums->places,
					   (struct call_place){ region_offset(region, frame->site),
								region->image->index });

	uint32_t index =
		hashmap_index(&join->sums->sites, hashmap_insert(&join->sums->sites, &key));
	struct site_owners *owners = array_reach(&join->owners, index);

	if (!owners->arc) {
		uint64_t arc = (uint64_t)key.caller << 32 | key.callee;

		*owners = (struct site_owners){
			frame->function->index,
			1 + hashmap_index(&join->arcs, hashmap_insert(&join->arcs, &arc)),
			key.site != NO_PLACE,
		};
		array_reach(&join->callee_depths, owners->callee);
		array_reach(&join->arc_depths, owners->arc);
	}
	return index;
}

/* Each total counts only if no frame that is open now will have it too. */
static void join_add_totals(struct join *join, uint32_t index, uint64_t callee_total,
			    uint64_t arc_total)
{
	const struct site_owners *owners = &join->owners.items[index];
	const struct callee_depth *depth = &join->callee_depths.items[owners->callee];
	struct site_sums *site = join_site_at(join, index);

	site->callee_total += depth->all ? 0 : callee_total;
	site->site_total += depth->with_site ? 0 : callee_total;
	site->arc_total += join->arc_depths.items[owners->arc] ? 0 : arc_total;
}

static void join_add_total_times(struct join *join, uint32_t index, struct elapsed callee_total,
				 struct elapsed arc_total)
{
	const struct site_owners *owners = &join->owners.items[index];
	const struct callee_depth *depth = &join->callee_depths.items[owners->callee];
	struct site_times *times = array_reach(&join->sums->site_times, index);

	if (!depth->all)
		elapsed_add(&times->callee_total, callee_total);
	if (!depth->with_site)
		elapsed_add(&times->site_total, callee_total);
	if (!join->arc_depths.items[owners->arc])
		elapsed_add(&times->arc_total, arc_total);
}

static void join_change_depths(struct join *join, uint32_t site, int change)
{
	const struct site_owners *owners = &join->owners.items[site];

	join->callee_depths.items[owners->callee].all += change;
	join->callee_depths.items[owners->callee].with_site += owners->has_site ? change : 0;
	join->arc_depths.items[owners->arc] += change;
}

/* Gives the innermost level the instructions up to @now. */
static void join_charge(struct join *join, uint64_t now)
{
	if (join->levels.count) {
		const struct level *level = array_last(&join->levels);

		join_site_at(join, level->site)->self += now - join->charged;
		if (level->chain != CALL_TREE_ROOT)
			call_sums_chain_at(join->sums, level->chain)->self += now - join->charged;
	}
	join->charged = now;
}

static void join_push(struct join *join, const struct frame *frame)
{
	struct level level = { join_site(join, frame), CALL_TREE_ROOT, join->charged,
			       join->elapsed };
	struct site_sums *site = join_site_at(join, level.site);
	bool is_call = frame->at_entry && !frame->is_resumed;

	site->frames += !frame->is_resumed;
	site->calls += is_call;
	if (join->reader.input->with_chains) {
		level.chain = call_sums_chain(
			join->sums,
			join->levels.count ? array_last(&join->levels)->chain : CALL_TREE_ROOT,
			site->key.callee);
		call_sums_chain_at(join->sums, level.chain)->calls += is_call;
	}
	join_change_depths(join, level.site, 1);
	array_push(&join->levels, level);
}

static void join_unwind(struct join *join, size_t depth)
{
	while (join->levels.count > depth) {
		const struct level *level = &join->levels.items[--join->levels.count];
		uint64_t total = join->charged - level->start;

		join_change_depths(join, level->site, -1);
		join_add_totals(join, level->site, total, total);
		if (join->is_timed) {
			struct elapsed elapsed = elapsed_since(join->elapsed, level->start_time);

			join_add_total_times(join, level->site, elapsed, elapsed);
		}
	}
}

/*
 * If the trace has every call, and one function alone ever called the outermost frame, then that
 * is its caller on this stack too. Returns whether this leads to where a stack starts.
 */
static bool join_deduce_callers(struct join *join)
{
	for (unsigned int i = 0; join->reader.input->is_whole && i < MAX_DEDUCED_CALLERS; i++) {
		const struct function *outermost = *array_last(&join->callers);
		const struct seen_callers *seen =
			array_reach(&join->survey.callers, outermost->index);

		if (seen->count != 1 || seen->only == outermost)
			return false;
		if (!seen->only)
			return true;
		array_push(&join->callers, seen->only);
	}
	return false;
}

/* Pushes the callers of the stack that starts with @first, and then that. */
static void join_start_stack(struct join *join, struct frame first)
{
	const struct stack_start *start = &join->survey.starts.items[join->next_start++];

	join_unwind(join, 0);
	join->callers.count = 0;
	for (size_t i = 0; i < start->count; i++)
		array_push(&join->callers, join->survey.outer.items[start->first + i]);
	if (start->is_open && !join_deduce_callers(join))
		join->sums->faults[STACK_UNKNOWN]++;
	first.caller = NULL;
	for (size_t i = join->callers.count; --i;) {
		join_push(join, &(struct frame){ .function = join->callers.items[i],
						 .caller = first.caller,
						 .is_resumed = true });
		first.caller = join->callers.items[i];
	}
	join_push(join, &first);
}

static void join_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct join *join = context;

	/* The callers that are left of the last stack have no instructions of their own. */
	if (frame_starts_stack(stack, frame)) {
		join_unwind(join, 0);
		join->charged = stack->instructions;
		join_start_stack(join, *frame);
		return;
	}
	join_charge(join, stack->instructions);
	if (stack->frames.count > 1)
		join_push(join, frame);
}

static void join_leave(void *context, struct call_stack *stack, UNUSED struct frame *frame,
		       UNUSED bool is_cut)
{
	struct join *join = context;

	join_charge(join, stack->instructions);
	join_unwind(join, join->levels.count - 1);
}

static void join_take_elapsed(void *context, struct call_stack *stack, struct elapsed elapsed)
{
	struct join *join = context;

	join->is_timed = true;
	elapsed_add(&join->homeless, elapsed);
	if (!stack->frames.count)
		return;

	const struct level *level = array_last(&join->levels);

	elapsed_add(&array_reach(&join->sums->site_times, level->site)->self, join->homeless);
	if (level->chain != CALL_TREE_ROOT)
		elapsed_add(array_reach(&join->sums->chain_times, level->chain), join->homeless);
	elapsed_add(&join->elapsed, join->homeless);
	join->homeless = (struct elapsed){ 0 };
}

static void join_take_site_times(struct join *join, uint32_t index, struct cursor *sums)
{
	elapsed_add(&array_reach(&join->sums->site_times, index)->self, digest_read_elapsed(sums));

	struct elapsed callee_total = digest_read_elapsed(sums);
	struct elapsed arc_total = digest_read_elapsed(sums);

	elapsed_add(&arc_total, callee_total);
	join_add_total_times(join, index, callee_total, arc_total);
}

static void join_take_site(struct join *join, struct read_digest *digest, struct cursor *sums)
{
	uint64_t index = cursor_varint(sums);

	if (index >= digest->sites.count) {
		sums->overrun = true;
		return;
	}

	struct read_site *read = &digest->sites.items[index];

	if (!read->cookie)
		read->cookie = join_site(join, &read->frame) + 1;

	struct site_sums *site = join_site_at(join, read->cookie - 1);
	uint64_t frames = cursor_varint(sums);

	site->frames += frames;
	site->calls += read->frame.at_entry ? frames : 0;
	site->self += cursor_varint(sums);

	uint64_t callee_total = cursor_varint(sums);

	join_add_totals(join, read->cookie - 1, callee_total, callee_total + cursor_varint(sums));
	if (digest->digest->is_timed)
		join_take_site_times(join, read->cookie - 1, sums);
}

static void join_take_chain(struct join *join, struct read_digest *digest, struct cursor *sums)
{
	uint64_t distance = cursor_varint(sums);

	if (!distance || distance > join->chains.count) {
		sums->overrun = true;
		return;
	}

	uint32_t function = join_place(join, digest_read_function(&join->reader, digest, sums));
	uint32_t index = call_sums_chain(
		join->sums, join->chains.items[join->chains.count - distance], function);

	call_sums_chain_at(join->sums, index)->self += cursor_varint(sums);
	call_sums_chain_at(join->sums, index)->calls += cursor_varint(sums);
	if (digest->digest->is_timed)
		elapsed_add(array_reach(&join->sums->chain_times, index),
			    digest_read_elapsed(sums));
	array_push(&join->chains, index);
}

static void join_take_sums(void *context, struct call_stack *stack, struct read_digest *digest,
			   struct cursor *sums, uint64_t instructions)
{
	struct join *join = context;

	join_charge(join, stack->instructions);
	join->charged += instructions;
	join->is_timed |= digest->digest->is_timed;
	if (digest->digest->is_timed)
		elapsed_add(&join->elapsed, digest_read_elapsed(sums));
	for (uint64_t count = cursor_varint(sums); count && !sums->overrun; count--)
		join_take_site(join, digest, sums);
	join->chains.count = 0;
	array_push(&join->chains, array_last(&join->levels)->chain);
	while (join->reader.input->with_chains && cursor_left(sums) && !sums->overrun)
		join_take_chain(join, digest, sums);
}

struct error *call_digests_join(const struct join_input *input, struct call_sums *sums)
{
	CLEANUP(join_deinit) struct join join = { .sums = sums };
	const struct call_observer observer = { .enter = join_enter,
						.leave = join_leave,
						.context = &join };

	hashmap_init(&join.arcs, sizeof(uint64_t), sizeof(uint64_t));
	digest_reader_init(&join.reader, input);
	survey_take(&join.survey, &join.reader);
	/* Threads are replayed one by one, so the first did not know that it shares its stacks. */
	if (join.reader.may_share) {
		survey_deinit(&join.survey);
		join.survey = (struct survey){ 0 };
		survey_take(&join.survey, &join.reader);
	}
	digest_reader_replay(&join.reader, &observer,
			     &(struct sums_taker){ join_take_sums, join_take_elapsed },
			     sums->faults);
	join_unwind(&join, 0);
	return join.reader.is_damaged ?
		       error_create("the profile is damaged: a shard's calls are not valid") :
		       NULL;
}
