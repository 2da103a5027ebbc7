#include "util/profile/inlined_calls.h"

#include "util/base/arena.h"

#define NO_CHAIN UINT32_MAX
#define CACHE_SLOTS 65536

struct function_chain_key {
	const struct function *function;
	uint32_t caller;
	uint32_t serial; /* not 0 for an outermost frame of a trace, whose caller may show later */
};

/* A function with the chain of calls, real and inlined, that led to it. */
struct function_chain {
	struct function_chain_key key;
	uint32_t caller; /* the key's, until one is revealed */
	uint64_t calls;
	struct cost self;
};

/* Consecutive instructions of a run that are part of one inlined call, or of none. */
struct run_piece {
	const struct inlined_call *call;
	uint64_t length;
};

struct run_place {
	const struct region *region;
	uint64_t start, length;
};

struct split_run {
	struct run_place place;
	const struct run_piece *pieces; /* their lengths add up to the run's */
};

/* Counts a run under one frame, until another needs the slot. */
struct run_slot {
	struct split_run run;
	uint32_t frame;
	uint64_t count;
	struct share share;
};

/* Remembers the chain that a call leads to. */
struct call_slot {
	const struct function *callee;
	const struct region *region;
	uint64_t site;
	uint32_t caller, chain;
};

/* The chain of each frame. The outermost one's stays when the stack is empty. */
struct stack_chains {
	ARRAY(uint32_t) frames;
	/* With a timer: the instruction that a wait would belong to. */
	const struct region *region;
	uint64_t address;
};

struct inlined_builder {
	struct function_table *functions;
	struct hashmap chains;
	bool is_shortened;

	/* For a trace. */
	ARRAY(struct stack_chains) stacks; /* a stack's cookie is its index plus one */
	struct hashmap runs;
	struct arena pieces;
	struct run_slot *run_slots;
	struct call_slot *call_slots;
	bool is_timed;
	struct wait_finder waits;
	bool is_full; /* the trace has each thread from its start */
	struct call_stack *stack;
	const struct flow_event *event; /* that is being taken, or NULL */
	uint64_t instructions;		/* of its stack, while its own are not counted */
	uint32_t innermost;		/* the chain of that stack */
};

static struct function_chain *builder_chain(const struct inlined_builder *builder, uint32_t index)
{
	return hashmap_entry(&builder->chains, index);
}

static uint32_t builder_intern(struct inlined_builder *builder, struct function_chain_key key)
{
	struct function_chain *chain = hashmap_find(&builder->chains, &key);

	if (chain)
		return hashmap_index(&builder->chains, chain);
	if (builder->chains.count >= CALL_TREE_MAX_NODES) {
		builder->is_shortened = true;
		key = (struct function_chain_key){ key.function, NO_CHAIN, 0 };
	}
	chain = hashmap_insert(&builder->chains, &key);
	chain->caller = key.caller;
	return hashmap_index(&builder->chains, chain);
}

static uint32_t builder_call(struct inlined_builder *builder, uint32_t caller,
			     const struct function *callee)
{
	return builder_intern(builder, (struct function_chain_key){ callee, caller, 0 });
}

/* Extends @chain by @call, which may be NULL, and by the inlined calls around that. */
static uint32_t builder_inline(struct inlined_builder *builder, uint32_t chain, struct image *image,
			       const struct inlined_call *call)
{
	const struct inlined_function *path[MOST_INLINED_CALLS];
	size_t depth = 0;

	for (; call && depth < ARRAY_SIZE(path); call = call->outer)
		path[depth++] = call->function;
	while (depth--)
		chain = builder_call(builder, chain,
				     function_of_inlined(builder->functions, image, path[depth]));
	return chain;
}

static void builder_take_samples(struct inlined_builder *builder, const struct profile *profile)
{
	AUTO_FREE uint32_t *chains = xcalloc(profile->contexts.count, sizeof(*chains));

	for (size_t i = 0; i < profile->contexts.count; i++) {
		const struct call_context *context = profile_context(profile, i);
		const struct context_key *key = &context->key;
		struct image *image = profile_image(profile, key->image);
		uint32_t frame = builder_call(
			builder, key->caller == CONTEXT_NO_CALLER ? NO_CHAIN : chains[key->caller],
			function_at_offset(builder->functions, image, key->offset));

		chains[i] =
			builder_inline(builder, frame, image, image_inlined_at(image, key->offset));
		cost_add(&builder_chain(builder, chains[i])->self, context->cost);
	}
}

static const struct inlined_call *inlined_at(const struct region *region, uint64_t address)
{
	return region ? image_inlined_at(region->image, region_offset(region, address)) : NULL;
}

static struct split_run builder_split(struct inlined_builder *builder, const struct flow_event *run)
{
	struct split_run *split = hashmap_insert(
		&builder->runs, &(struct run_place){ run->region, run->start, run->instructions });

	if (split->pieces)
		return *split;

	struct run_piece *piece = arena_alloc(&builder->pieces, run->instructions * sizeof(*piece));
	uint64_t address = run->start;

	split->pieces = piece;
	*piece = (struct run_piece){ inlined_at(run->region, address), 1 };
	for (uint64_t i = 1; i < run->instructions; i++) {
		address += run->sizes[i - 1];

		const struct inlined_call *call = inlined_at(run->region, address);

		if (call != piece->call)
			*++piece = (struct run_piece){ call, 0 };
		piece->length++;
	}
	return *split;
}

static void builder_empty_slot(struct inlined_builder *builder, const struct run_slot *slot)
{
	const struct run_piece *piece = slot->run.pieces;

	for (uint64_t left = slot->run.place.length; left; left -= piece++->length) {
		uint32_t chain =
			piece->call ? builder_inline(builder, slot->frame,
						     slot->run.place.region->image, piece->call) :
				      slot->frame;
		struct cost *self = &builder_chain(builder, chain)->self;

		self->count += piece->length * slot->count;
		for (size_t i = 0; builder->is_timed && i < METERS; i++)
			self->elapsed.parts[i] +=
				share_of_run(slot->share.parts[i], slot->run.place.length,
					     slot->run.place.length - left, piece->length);
	}
}

static size_t slot_of(uint64_t address, uint32_t chain)
{
	return hash_word(address ^ (uint64_t)chain << 24) % CACHE_SLOTS;
}

/*
 * A stack may change both before and after it counts a run. Whoever first sees that it has counted
 * it gives the run to the frame that was innermost until then.
 */
static void builder_count_run(struct inlined_builder *builder, const struct call_stack *stack)
{
	const struct flow_event *run = builder->event;

	if (!run || stack->instructions == builder->instructions)
		return;
	builder->instructions = stack->instructions;

	struct run_slot *slot = &builder->run_slots[slot_of(run->start, builder->innermost)];
	const struct run_place *place = &slot->run.place;

	if (slot->frame != builder->innermost || place->start != run->start ||
	    place->length != run->instructions || place->region != run->region) {
		builder_empty_slot(builder, slot);
		*slot = (struct run_slot){ .run = builder_split(builder, run),
					   .frame = builder->innermost };
	}
	slot->count++;
	if (stack->owner->share)
		share_add(&slot->share, *stack->owner->share);
}

/*
 * A cold part goes on with the inlined calls that jumped to it, and has them itself. In a cycle of
 * tail calls, the site is not in the frame below.
 */
static uint32_t builder_inner_frame(struct inlined_builder *builder, const struct frame *frame,
				    uint32_t caller)
{
	struct call_slot *slot = &builder->call_slots[slot_of(frame->site, caller)];

	if (slot->callee == frame->function && slot->site == frame->site &&
	    slot->region == frame->site_region && slot->caller == caller)
		return slot->chain;

	const struct region *region = frame->site_region;
	uint32_t chain = caller;

	if (region && frame->site != FLOW_NO_ADDRESS && !frame->function->is_part &&
	    function_at(builder->functions, region, frame->site) == frame[-1].function)
		chain = builder_inline(builder, caller, region->image,
				       inlined_at(region, frame->site));
	*slot = (struct call_slot){ frame->function, region, frame->site, caller,
				    builder_call(builder, chain, frame->function) };
	return slot->chain;
}

/* A chain without a caller. If that @may_show later, the chain is not shared. */
static uint32_t builder_start(struct inlined_builder *builder, const struct function *function,
			      bool may_show)
{
	return builder_intern(
		builder, (struct function_chain_key){ function, NO_CHAIN,
						      may_show ? builder->chains.count + 1 : 0 });
}

static void builder_reveal(struct inlined_builder *builder, uint32_t start, uint32_t caller)
{
	if (builder_chain(builder, start)->key.serial)
		builder_chain(builder, start)->caller = caller;
}

/* @former is the chain of the last outermost frame. */
static uint32_t builder_outermost_frame(struct inlined_builder *builder, const struct frame *frame,
					uint32_t former)
{
	bool is_first = frame->origin == FRAME_ENTRY ||
			(frame->origin == FRAME_FOUND && frame->is_resumed && builder->is_full);
	uint32_t chain = builder_start(builder, frame->function, !is_first);
	const struct flow_event *event = builder->event;

	if (frame->origin != FRAME_INFERRED)
		return chain;

	const struct region *region = event ? event->to_region : NULL;

	builder_reveal(builder, former,
		       region ? builder_inline(builder, chain, region->image,
					       inlined_at(region, event->to - 1)) :
				chain);
	return chain;
}

/* The chain of the frame at @depth, from 1. */
static uint32_t *builder_frame(struct inlined_builder *builder, struct call_stack *stack,
			       size_t depth)
{
	if (!stack->cookie)
		stack->cookie = builder->stacks.count + 1;

	struct stack_chains *chains = array_reach(&builder->stacks, stack->cookie - 1);

	return array_reach(&chains->frames, depth - 1);
}

static void builder_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct inlined_builder *builder = context;
	uint32_t *chain = builder_frame(builder, stack, stack->frames.count);

	builder_count_run(builder, stack);
	*chain = stack->frames.count > 1 ? builder_inner_frame(builder, frame, chain[-1]) :
					   builder_outermost_frame(builder, frame, *chain);
	builder->innermost = *chain;
	builder_chain(builder, builder->innermost)->calls += frame->at_entry && !frame->is_resumed;
}

/* The stack that the thread switched to has turned out to be a suspended one. */
static void builder_identify(void *context, const struct frame *frames, size_t count)
{
	struct inlined_builder *builder = context;
	uint32_t chain = builder_start(builder, frames->function, false);

	for (size_t i = 1; i < count; i++)
		chain = builder_inner_frame(builder, &frames[i], chain);
	builder_reveal(builder, *builder_frame(builder, builder->stack, 1),
		       builder_chain(builder, chain)->caller);
}

static void builder_leave(void *context, struct call_stack *stack, UNUSED struct frame *frame,
			  UNUSED bool is_cut)
{
	struct inlined_builder *builder = context;

	builder_count_run(builder, stack);
	if (stack->frames.count > 1)
		builder->innermost = *builder_frame(builder, stack, stack->frames.count - 1);
}

static void builder_before(void *context, struct call_stack *stack, const struct flow_event *event)
{
	struct inlined_builder *builder = context;

	builder->stack = stack;
	builder->event = event;
	builder->instructions = stack->instructions;
	if (stack->frames.count)
		builder->innermost = *builder_frame(builder, stack, stack->frames.count);
}

static void builder_take_wait(struct inlined_builder *builder, const struct call_stack *stack,
			      const struct stack_chains *chains, const struct flow_event *wait)
{
	const struct region *region = chains->region;
	uint32_t chain = builder->innermost;
	struct elapsed elapsed = { 0 };

	if (wait->part == WAIT_BEGAN_ELSEWHERE)
		elapsed = wait_finder_take(
			&builder->waits,
			(struct wait_end){ 0, wait->thread ? wait->thread->index + 1 : 0,
					   wait->waited });
	else
		elapsed.parts[wait->part] = wait->waited;
	if (region && function_at(builder->functions, region, chains->address) ==
			      array_last(&stack->frames)->function)
		chain = builder_inline(builder, chain, region->image,
				       inlined_at(region, chains->address));
	elapsed_add(&builder_chain(builder, chain)->self.elapsed, elapsed);
}

/* Follows the place where the thread stands, as the timer sees it. */
static void builder_take_time(struct inlined_builder *builder, struct call_stack *stack,
			      const struct flow_event *event)
{
	if (!stack->frames.count)
		return;

	struct stack_chains *chains = &builder->stacks.items[stack->cookie - 1];
	bool stops = event->flags & FLOW_ENDS_TRACE;

	if (event->type == FLOW_WAIT) {
		builder_take_wait(builder, stack, chains, event);
	} else if (event->type != FLOW_NOTICE) {
		chains->region = stops ? event->region : event->to_region;
		chains->address = stops ? event->from : event->to;
		if (stops && event->flags & FLOW_SYNCHRONOUS &&
		    follows_a64_system_call(event->region, event->mode, event->from))
			chains->address -= sizeof(uint32_t);
	}
}

static void builder_after(void *context, struct call_stack *stack, const struct flow_event *event)
{
	struct inlined_builder *builder = context;

	builder_count_run(builder, stack);
	builder->event = NULL;
	if (builder->is_timed)
		builder_take_time(builder, stack, event);
}

static struct error *builder_take_trace(struct inlined_builder *builder, struct session *session)
{
	const struct call_walk walk = {
		.functions = builder->functions,
		.observer = { builder_enter, builder_leave, builder, builder_identify },
		.before = builder_before,
		.after = builder_after,
		.every_branch = true,
		.is_timed = builder->is_timed,
	};

	builder->is_full = session->recording.mode == RECORDING_FULL;
	hashmap_init(&builder->runs, sizeof(struct run_place), sizeof(struct split_run));
	builder->run_slots = xcalloc(CACHE_SLOTS, sizeof(*builder->run_slots));
	builder->call_slots = xcalloc(CACHE_SLOTS, sizeof(*builder->call_slots));

	struct error *error = call_walk(session, &walk);

	for (size_t i = 0; i < CACHE_SLOTS; i++)
		builder_empty_slot(builder, &builder->run_slots[i]);
	array_for_each(chains, &builder->stacks)
		array_deinit(&chains->frames);
	array_deinit(&builder->stacks);
	free(builder->call_slots);
	free(builder->run_slots);
	arena_deinit(&builder->pieces);
	hashmap_deinit(&builder->runs);
	return error;
}

/* Lists the chains with each caller before its callees, which revealed callers have upset. */
static void builder_list(const struct inlined_builder *builder, struct call_paths *paths)
{
	AUTO_FREE uint32_t *numbers = xcalloc(builder->chains.count, sizeof(*numbers));
	ARRAY(uint32_t) waiting = { 0 };

	for (uint32_t first = 0; first < builder->chains.count; first++) {
		for (uint32_t at = first; at != NO_CHAIN && !numbers[at];
		     at = builder_chain(builder, at)->caller)
			array_push(&waiting, at);
		while (waiting.count) {
			uint32_t at = waiting.items[--waiting.count];
			const struct function_chain *chain = builder_chain(builder, at);

			array_push(&paths->list,
				   (struct call_path){ chain->key.function,
						       chain->caller == NO_CHAIN ?
							       CONTEXT_NO_CALLER :
							       numbers[chain->caller] - 1,
						       chain->calls, chain->self });
			numbers[at] = paths->list.count;
		}
	}
	array_deinit(&waiting);
}

struct error *profile_find_inlined_paths(struct profile *profile, struct call_paths *paths)
{
	struct inlined_builder builder = { .functions = &profile->functions,
					   .is_timed = profile->is_timed };
	struct error *error = NULL;

	if (!profile->is_sampled && !profile->session)
		return error_hint(
			error_create("a stored profile's call stacks have no inlined functions"),
			"give it the recording; 'itrace report --inline' alone needs no stacks");
	hashmap_init(&builder.chains, sizeof(struct function_chain_key),
		     sizeof(struct function_chain));
	wait_finder_init(&builder.waits, &profile->joined_waits);
	if (profile->is_sampled)
		builder_take_samples(&builder, profile);
	else
		error = builder_take_trace(&builder, profile->session);
	builder_list(&builder, paths);
	paths->is_shortened = builder.is_shortened;
	hashmap_deinit(&builder.chains);
	wait_finder_deinit(&builder.waits);
	return error;
}
