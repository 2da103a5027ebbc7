#include "util/profile/digest_reader.h"

#include "util/base/varint.h"
#include "util/image/image_set.h"

static uint64_t read_up_to(struct cursor *cursor, uint64_t most)
{
	uint64_t number = cursor_varint(cursor);

	cursor->overrun |= number > most;
	return number > most ? 0 : number;
}

const struct function *digest_reader_function_at(struct digest_reader *reader,
						 const struct call_place *place)
{
	const struct join_input *input = reader->input;
	const struct function *function =
		call_place_function(place, input->images, input->functions);
	struct image *image = function->image ? image_set_at(input->images, place->image) : NULL;

	*array_reach(&reader->places, function->index) =
		function_place(function, image, place->offset);
	return function;
}

/* @number is that of a place, from 1. */
static const struct function *reader_function(struct digest_reader *reader,
					      struct read_digest *digest, uint64_t number)
{
	if (!number)
		return digest_reader_function_at(reader, &(struct call_place){ 0, NO_IMAGE });

	const struct function **known = array_reach(&digest->functions, number - 1);

	if (!*known)
		*known = digest_reader_function_at(
			reader, hashmap_entry(&digest->digest->places, number - 1));
	return *known;
}

static uint64_t read_place_number(const struct read_digest *digest, struct cursor *cursor)
{
	return read_up_to(cursor, digest->digest->places.count);
}

const struct function *digest_read_function(struct digest_reader *reader,
					    struct read_digest *digest, struct cursor *cursor)
{
	return reader_function(reader, digest, read_place_number(digest, cursor));
}

/* Reads a place and its address. Returns a region that maps the one to the other, or NULL. */
static const struct region *read_region(struct digest_reader *reader, struct read_digest *digest,
					struct cursor *cursor, uint64_t *address)
{
	uint64_t number = read_place_number(digest, cursor);
	const struct call_place *place =
		number ? hashmap_entry(&digest->digest->places, number - 1) : NULL;

	*address = cursor_varint(cursor);
	if (!place || place->image == NO_IMAGE)
		return NULL;

	struct region *region = arena_alloc(&reader->regions, sizeof(*region));

	*region = (struct region){ .image = image_set_at(reader->input->images, place->image),
				   .start = *address,
				   .end = *address + 1,
				   .offset = place->offset };
	return region;
}

static void read_site(struct digest_reader *reader, struct read_digest *digest,
		      struct cursor *cursor)
{
	struct frame frame = { .is_resumed = true };

	frame.caller = digest_read_function(reader, digest, cursor);
	frame.function = digest_read_function(reader, digest, cursor);
	frame.site_region = read_region(reader, digest, cursor, &frame.site);
	frame.return_address = frame.site + cursor_varint(cursor);
	frame.origin = read_up_to(cursor, FRAME_JUMP);
	frame.at_entry = cursor_varint(cursor);
	frame.is_stub = cursor_varint(cursor);
	if (frame.origin == FRAME_JUMP)
		frame.return_address = FLOW_NO_ADDRESS;
	array_push(&digest->sites, (struct read_site){ .frame = frame });
}

/* The target was in no function when the digest was made, and may be in one now. */
static void transition_split(struct transition *transition, const struct call_place *target)
{
	const struct symbol *symbol = transition->function->symbol;

	transition->flags &= ~TO_NAMELESS;
	transition->flags |= function_target_flags(transition->function);
	if (symbol && symbol->start == target->offset)
		transition->flags |= TO_ENTRY | TO_CALLEE;
}

static void read_transition(struct digest_reader *reader, struct read_digest *digest,
			    struct cursor *cursor)
{
	struct transition transition = { 0 };

	transition.kind = read_up_to(cursor, TRANSITION_KINDS - 1);
	transition.flags = read_up_to(cursor, UINT16_MAX);

	uint64_t source = read_place_number(digest, cursor);
	uint64_t target = read_place_number(digest, cursor);

	transition.source = source ? reader_function(reader, digest, source) : NULL;
	transition.function = reader_function(reader, digest, target);
	transition.region = read_region(reader, digest, cursor, &transition.from);
	transition.size = read_up_to(cursor, UINT8_MAX);
	transition.to = cursor_varint(cursor);
	transition.window = read_up_to(cursor, UINT32_MAX);
	if (target && transition.flags & TO_UNSPLIT)
		transition_split(&transition, hashmap_entry(&digest->digest->places, target - 1));
	/* These take a frame, which only their run makes sure of. */
	cursor->overrun |= !source && (transition.kind == TRANSITION_CALL ||
				       transition.kind == TRANSITION_RETURN ||
				       transition.flags & BY_NEW_STACK);
	array_push(&digest->transitions, transition);
}

static void reader_add_digest(struct digest_reader *reader, struct read_digest *read,
			      const struct call_digest *digest)
{
	struct cursor sites = cursor_over(digest->sites.bytes, digest->sites.size);
	struct cursor transitions =
		cursor_over(digest->transitions.bytes, digest->transitions.size);
	struct cursor log = cursor_over(digest->log.bytes, digest->log.size);

	read->digest = digest;
	while (cursor_left(&sites) && !sites.overrun)
		read_site(reader, read, &sites);
	while (cursor_left(&transitions) && !transitions.overrun)
		read_transition(reader, read, &transitions);
	array_for_each(stretch, &digest->stretches)
		array_push(
			&reader->stretches,
			(struct read_stretch){ *stretch, read, cursor_take(&log, stretch->size) });
	reader->is_damaged |= sites.overrun || transitions.overrun || log.overrun;
}

static int stretch_compare_positions(const void *left, const void *right)
{
	const struct read_stretch *a = left;
	const struct read_stretch *b = right;

	return compare_u64(a->facts.queue, b->facts.queue)	 ?:
		       compare_u64(a->facts.unit, b->facts.unit) ?:
		       compare_u64((uintptr_t)a->log.next, (uintptr_t)b->log.next);
}

static int stretch_compare_times(const void *left, const void *right)
{
	const struct read_stretch *a = left;
	const struct read_stretch *b = right;

	if (a->facts.thread != b->facts.thread)
		return compare_u64(a->facts.thread, b->facts.thread);
	return compare_u64(a->facts.time, b->facts.time) ?: stretch_compare_positions(a, b);
}

/* Time orders the queues, and within one the trace has its own order. */
static void reader_sort_stretches(struct digest_reader *reader)
{
	struct read_stretch *stretches = reader->stretches.items;

	array_sort(&reader->stretches, stretch_compare_positions);
	for (size_t i = 1; i < reader->stretches.count; i++) {
		if (stretches[i].facts.queue == stretches[i - 1].facts.queue)
			stretches[i].facts.time =
				max_u64(stretches[i].facts.time, stretches[i - 1].facts.time);
	}
	array_sort(&reader->stretches, stretch_compare_times);
}

void digest_reader_init(struct digest_reader *reader, const struct join_input *input)
{
	size_t count = input->digests->list.count;

	*reader = (struct digest_reader){ .input = input,
					  .digests = xcalloc(count, sizeof(*reader->digests)) };
	for (size_t i = 0; i < count; i++) {
		if (input->digests->list.items[i].recording == input->identity)
			reader_add_digest(reader, &reader->digests[i],
					  &input->digests->list.items[i]);
	}
	reader_sort_stretches(reader);
	wait_finder_init(&reader->waits, input->waits);
}

void digest_reader_deinit(struct digest_reader *reader)
{
	for (size_t i = 0; i < reader->input->digests->list.count; i++) {
		array_deinit(&reader->digests[i].functions);
		array_deinit(&reader->digests[i].sites);
		array_deinit(&reader->digests[i].transitions);
	}
	free(reader->digests);
	array_deinit(&reader->stretches);
	array_deinit(&reader->places);
	arena_deinit(&reader->regions);
	wait_finder_deinit(&reader->waits);
}

static bool replay_sums(struct call_stack *stack, struct read_digest *digest, struct cursor sums,
			const struct sums_taker *taker)
{
	uint64_t instructions = cursor_varint(&sums);

	if (taker)
		taker->take_sums(stack->owner->observer.context, stack, digest, &sums,
				 instructions);
	stack->instructions += instructions;
	return !sums.overrun;
}

struct elapsed digest_read_elapsed(struct cursor *cursor)
{
	struct elapsed elapsed;

	for (size_t i = 0; i < ELAPSED_PARTS; i++)
		elapsed.parts[i] = cursor_varint(cursor);
	return elapsed;
}

static void replay_time(struct digest_reader *reader, struct call_stack *stack,
			enum digest_time kind, struct cursor *log, const struct sums_taker *taker)
{
	struct wait_end end = { reader->input->identity, reader->thread, 0 };
	struct elapsed elapsed = { 0 };

	if (kind == TIME_ELAPSED)
		elapsed = digest_read_elapsed(log);
	else
		end.time = cursor_varint(log);
	if (taker)
		taker->take_elapsed(stack->owner->observer.context, stack,
				    kind == TIME_ELAPSED ? elapsed :
							   wait_finder_take(&reader->waits, end));
}

/* Returns false if the operation makes no sense. */
static bool replay_operation(struct digest_reader *reader, struct call_stack *stack,
			     struct read_digest *digest, struct cursor *log,
			     const struct sums_taker *taker)
{
	uint64_t head = cursor_varint(log);
	uint64_t argument = head >> DIGEST_OPERATION_BITS;

	switch (head & low_bits(DIGEST_OPERATION_BITS)) {
	case DIGEST_FOLLOW:
		if (argument >= digest->transitions.count)
			return false;
		call_stack_follow(stack, &digest->transitions.items[argument], cursor_varint(log));
		return true;
	case DIGEST_ADD:
		return stack->frames.count &&
		       replay_sums(stack, digest, cursor_take(log, argument), taker);
	case DIGEST_PUSH:
		if (argument >= digest->sites.count || !stack->frames.count)
			return false;
		call_stack_push(stack, &digest->sites.items[argument].frame);
		return true;
	default:
		if (argument > TIME_OF_RESUME)
			return false;
		replay_time(reader, stack, argument, log, taker);
		return true;
	}
}

void digest_reader_replay(struct digest_reader *reader, const struct call_observer *observer,
			  const struct sums_taker *taker, uint64_t *faults)
{
	CLEANUP(call_stacks_deinit) struct call_stacks stacks;

	call_stacks_init(&stacks, reader->input->functions, reader->input->recording, observer);
	stacks.may_share = reader->may_share;

	struct call_stack *stack = call_stacks_of(&stacks, NULL);

	array_for_each(stretch, &reader->stretches) {
		struct cursor log = stretch->log;

		if (stretch > reader->stretches.items &&
		    stretch->facts.thread != stretch[-1].facts.thread)
			call_stack_reset(stack);
		reader->thread = stretch->facts.thread;
		while (cursor_left(&log) && !reader->is_damaged)
			reader->is_damaged =
				!replay_operation(reader, stack, stretch->digest, &log, taker) ||
				log.overrun;
	}
	call_stack_reset(stack);
	reader->may_share = stacks.may_share;
	for (size_t i = 0; faults && i < STACK_FAULTS; i++)
		faults[i] += stacks.faults[i];
}
