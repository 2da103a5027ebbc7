/* Follows the call events of a worker, as far as that takes no frame from before its unit. */
#include "util/profile/digester.h"

#include "util/flow/call_log.h"

/* Past this, the chains are written and forgotten. */
#define MAX_CHAINS (2 << 20)

/* Sites, chains and transitions. */

static bool digester_is_unsplit(const struct digester *digester, const struct function *function)
{
	return !digester->options.is_split && !function->symbol && function->image;
}

/* The place of @function, which has @address. */
static uint32_t digester_function(struct digester *digester, const struct function *function,
				  const struct region *region, uint64_t address)
{
	struct hashmap *places = &digester->digest.places;
	struct image *image = region ? region->image : NULL;
	uint64_t offset = region ? region_offset(region, address) : 0;

	if (image && digester_is_unsplit(digester, function))
		return call_places_add(places, (struct call_place){ offset, image->index });

	uint32_t *known = array_reach(&digester->function_places, function->index);

	if (!*known)
		*known = call_places_add(places, function_place(function, image, offset)) + 1;
	return *known - 1;
}

static enum digest_action transition_action(const struct transition *transition)
{
	if (!transition->source || transition->flags & (BY_SWITCH | TO_UPROBES | TO_UNSPLIT))
		return ACTION_WRITE;
	if (transition->kind == TRANSITION_NONE)
		return ACTION_STAY;
	if (transition->flags & THEN_PAUSES)
		return ACTION_WRITE;
	if (transition->kind == TRANSITION_JUMP && transition->flags & BY_NEW_STACK)
		return ACTION_WRITE;
	if (transition->kind == TRANSITION_JUMP)
		return transition->flags & TO_ENTRY ? ACTION_TAIL_CALL : ACTION_JUMP;
	return transition->kind == TRANSITION_CALL ? ACTION_CALL : ACTION_RETURN;
}

/* The site of the frame that @known enters from @caller. */
static uint32_t digester_site_of(struct digester *digester, const struct digest_transition *known,
				 uint32_t caller)
{
	const struct transition *transition = &known->transition;
	const struct digest_site_key key = {
		.region = transition->region,
		.address = transition->from,
		.caller = caller,
		.callee = known->target,
		.size = transition->size,
		.origin = transition->kind == TRANSITION_CALL ? FRAME_CALL : FRAME_JUMP,
		.at_entry = !!(transition->flags & TO_CALLEE),
		.is_stub = !!(transition->flags & TO_STUB),
	};

	return digester_find_site(digester, &key, transition->function);
}

static struct digest_step digester_add_transition(struct digester *digester,
						  const struct digest_transition *key)
{
	struct digest_transition *known = hashmap_insert(&digester->transitions, key);
	const struct transition *transition = &known->transition;
	struct digest_step *step = &known->step;

	if (step->action != ACTION_UNKNOWN)
		return *step;
	step->action = transition_action(transition);
	step->source = known->source;
	step->index = known - digester_transition(digester, 0);
	step->address = transition->to;
	if (step->action == ACTION_CALL) {
		step->address = transition->from + transition->size;
		step->site = digester_site_of(digester, known, known->source);
	}
	return *step;
}

static struct digest_step digester_step_of(struct digester *digester,
					   const struct flow_event *event)
{
	struct digest_transition key = { .transition = transition_of(&digester->finder, event),
					 .source = NO_PLACE };
	struct transition *transition = &key.transition;

	if (transition->source)
		key.source = digester_function(digester, transition->source, event->region,
					       event->start);
	key.target = digester_function(digester, transition->function, event->to_region, event->to);
	if (digester_is_unsplit(digester, transition->function))
		transition->flags |= TO_UNSPLIT;
	/* What seems to stay in such code may turn out to go to another function. */
	if (transition->flags & TO_UNSPLIT && transition->kind == TRANSITION_NONE &&
	    transition->source && !(transition->flags & THEN_PAUSES))
		transition->kind = TRANSITION_JUMP;
	return digester_add_transition(digester, &key);
}

static __attribute__((noinline)) uint32_t digester_find_chain(struct digester *digester,
							      struct chain_key key)
{
	const struct digest_chain *chain = hashmap_insert(&digester->chains, &key);

	return chain - digester_chain(digester, 0);
}

static void digester_clear_chains(struct digester *digester)
{
	hashmap_deinit(&digester->chains);
	digester_find_chain(digester, (struct chain_key){ NO_PLACE, NO_PLACE });
	hashmap_for_each(struct digest_site, site, &digester->sites)
		site->chain = CALL_TREE_ROOT;
}

/* The stack. Its top and the instructions so far are passed along, so they stay in registers. */

ALWAYS_INLINE uint32_t digester_enter_chain(struct digester *digester, struct digest_site *site,
					    uint32_t parent)
{
	if (digester_chain(digester, site->chain)->key.parent != parent)
		site->chain = digester_find_chain(digester,
						  (struct chain_key){ parent, site->key.callee });

	struct digest_chain *chain = digester_chain(digester, site->chain);

	if (unlikely(!chain->position)) {
		array_push(&digester->summed_chains, site->chain);
		chain->position = digester->summed_chains.count;
	}
	chain->calls += site->key.at_entry;
	return site->chain;
}

ALWAYS_INLINE struct digest_frame *digester_enter(struct digester *digester,
						  struct digest_frame *top, uint64_t now,
						  uint32_t index, uint64_t return_address)
{
	struct digest_site *site = digester_site(digester, index);

	if (unlikely(!site->frames++))
		array_push(&digester->summed_sites, index);
	digester->function_depths.items[site->key.callee]++;
	digester->arc_depths.items[site->arc]++;
	top[1] = (struct digest_frame){
		.return_address = return_address,
		.start = now,
		.function = site->key.callee,
		.site = index,
		.is_jump = site->key.origin == FRAME_JUMP,
		.is_stub = site->key.is_stub,
	};
	if (digester->options.with_chains)
		top[1].chain = digester_enter_chain(digester, site, top->chain);
	return top + 1;
}

ALWAYS_INLINE struct digest_frame *digester_leave(struct digester *digester,
						  struct digest_frame *top, uint64_t now)
{
	struct digest_site *site = digester_site(digester, top->site);
	uint64_t total = now - top->start;

	site->self += top->self;
	site->callee_total += total & -(uint64_t) !--digester->function_depths.items[top->function];
	site->arc_total += total & -(uint64_t) !--digester->arc_depths.items[site->arc];
	if (digester->options.with_chains)
		digester_chain(digester, top->chain)->self += top->self;
	return top - 1;
}

static void digester_unwind(struct digester *digester, const struct digest_frame *frame)
{
	while (digester->top > frame)
		digester->top = digester_leave(digester, digester->top, digester->instructions);
}

/* Writes down all that has been followed. The frames that are open go to the shadow stack. */
static void digester_flush(struct digester *digester)
{
	struct digest_frame *base = digester->frames;
	const struct digest_frame *top = digester->top;

	if (base->function != NO_PLACE) {
		const struct digest_transition stay = { .source = base->function,
							.target = base->function };

		digester_write_transition(digester, digester_add_transition(digester, &stay).index,
					  base->self);
	}
	digester_unwind(digester, base);
	if (digester->summed_sites.count)
		digester_write_sums(digester, digester->instructions - base->self);
	for (const struct digest_frame *frame = base + 1; frame <= top; frame++)
		digester_write_operation(digester, DIGEST_PUSH, frame->site - 1);
	*base = (struct digest_frame){ .return_address = FLOW_NO_ADDRESS, .function = NO_PLACE };
	digester->instructions = 0;
}

/* Jumps between functions, by the rules of stack_jump(). */

static void digester_push(struct digester *digester, uint32_t site, uint64_t return_address)
{
	digester->top = digester_enter(digester, digester->top, digester->instructions, site,
				       return_address);
}

static void digester_pass_stub(struct digester *digester, const struct digest_transition *known)
{
	const struct digest_frame stub = *digester->top;
	struct digest_site_key key = digester_site(digester, stub.site)->key;

	key.callee = known->target;
	key.at_entry = key.origin == FRAME_CALL || known->transition.flags & TO_ENTRY;
	key.is_stub = transition_keeps_stub(&known->transition,
					    digester_site(digester, stub.site)->function);

	uint32_t passed = digester_find_site(digester, &key, known->transition.function);

	digester_site(digester, stub.site)->passed = passed;
	digester_site(digester, stub.site)->passed_by = known->step.index + 1;
	digester_unwind(digester, digester->top - 1);
	digester_push(digester, passed, stub.return_address);
}

/* The frame of the innermost chain of tail calls that @known goes to, or NULL. */
static const struct digest_frame *digester_find_target(const struct digester *digester,
						       const struct digest_transition *known)
{
	for (const struct digest_frame *frame = digester->top;; frame--) {
		if (known->transition.flags & TO_ENTRY ?
			    frame->is_jump && frame->function == known->target :
			    function_is_part_of(known->transition.function,
						digester_site(digester, frame->site)->function))
			return frame;
		if (!frame->is_jump)
			return NULL;
	}
}

/* Returns false if it takes the shadow stack. */
static bool digester_jump(struct digester *digester, struct digest_transition *known)
{
	const struct transition *transition = &known->transition;
	uint64_t return_address = digester->top->return_address;

	if (digester->top == digester->frames)
		return false;
	if (digester->top->is_stub) {
		digester_pass_stub(digester, known);
		return true;
	}

	const struct digest_frame *target = digester_find_target(digester, known);
	bool is_tail_call = transition->flags & TO_ENTRY;

	if (!target && !is_tail_call && transition_may_unwind(transition))
		return false;
	if (target)
		digester_unwind(digester, target - is_tail_call);
	if (!is_tail_call && digester->top->function == known->target)
		return true;
	if (!known->step.site)
		known->step.site = digester_site_of(digester, known, known->source);
	digester_push(digester,
		      is_tail_call || digester->top->function == known->source ?
			      known->step.site :
			      digester_site_of(digester, known, digester->top->function),
		      return_address);
	return true;
}

/* Events. */

ALWAYS_INLINE bool digester_is_full(const struct digester *digester, const struct digest_frame *top)
{
	return top == &digester->frames[DIGESTER_DEPTH - 1];
}

/* Follows a step whose run has been counted, or returns false. */
static bool digester_branch(struct digester *digester, const struct digest_step *step)
{
	const struct digest_frame *call = digester->top;

	if (step->action == ACTION_STAY)
		return true;
	if (step->action == ACTION_WRITE || digester_is_full(digester, call))
		return false;
	if (step->action == ACTION_JUMP || step->action == ACTION_TAIL_CALL)
		return digester_jump(digester, digester_transition(digester, step->index));
	if (step->action == ACTION_CALL) {
		digester_push(digester, step->site, step->address);
		return true;
	}
	if (call->return_address != step->address)
		return false;
	while (call->is_jump)
		call--;
	digester_unwind(digester, call - 1);
	return true;
}

static __attribute__((noinline)) void
digester_take_step(struct digester *digester, const struct digest_step *step, uint64_t instructions)
{
	struct digest_frame *base = digester->frames;

	if (digester->top->function != step->source) {
		digester_flush(digester);
		base->function = step->source;
	}
	digester->top->self += instructions;
	digester->instructions += instructions;
	if (digester_branch(digester, step))
		return;

	/* If there is nothing but its own run to write, the transition takes that along. */
	uint64_t own = digester->summed_sites.count ? 0 : base->self;

	if (!digester->summed_sites.count)
		base->function = NO_PLACE;
	digester_flush(digester);
	digester_write_transition(digester, step->index, own);
}

/* Returns whether the run of @step is in unsplit code. */
static bool digester_count_unsplit(struct digester *digester, const struct digest_step *step,
				   uint64_t instructions)
{
	const struct function *source =
		digester_transition(digester, step->index)->transition.source;

	if (!source || !digester_is_unsplit(digester, source))
		return false;
	/* The jumps within generated code are no call events, so that is always counted again. */
	digester->unsplit_instructions +=
		image_elf_machine(source->image) ? instructions : MAX_UNSPLIT_INSTRUCTIONS + 1;
	return true;
}

/* The inner loop leaves to this what is not simple, and a step that it has not seen. */
static __attribute__((noinline)) void digester_take_call(struct digester *digester,
							 const struct hashmap *runs, uint32_t run,
							 uint64_t instructions)
{
	struct digest_step *cached = &digester->steps.items[run];
	const struct digest_step step =
		cached->action != ACTION_UNKNOWN ?
			*cached :
			digester_step_of(digester, call_event_run(runs, run));

	digester_take_step(digester, &step, instructions);
	/* It may have learnt its site. */
	if (!digester_count_unsplit(digester, &step, instructions))
		*cached = digester_transition(digester, step.index)->step;
}

/* Follows a step out of the innermost frame. Returns the new one, or NULL if that is not simple. */
ALWAYS_INLINE struct digest_frame *digester_branch_quickly(struct digester *digester,
							   struct digest_frame *top, uint64_t now,
							   const struct digest_step *step)
{
	uint64_t return_address = step->address;
	uint32_t site = step->site;

	if (step->action == ACTION_RETURN) {
		if (unlikely(top->return_address != step->address))
			return NULL;
		do
			top = digester_leave(digester, top, now);
		while (top[1].is_jump);
		return top;
	}
	if (step->action == ACTION_STAY)
		return top;
	if (unlikely(digester_is_full(digester, top)))
		return NULL;
	if (step->action != ACTION_CALL) {
		const struct digest_site *own = digester_site(digester, top->site);

		return_address = top->return_address;
		if (top->is_stub && own->passed_by == step->index + 1) {
			site = own->passed;
			top = digester_leave(digester, top, now);
		} else if (step->action != ACTION_TAIL_CALL || !site || top->is_stub ||
			   !top->site || (top->is_jump && top[-1].is_jump)) {
			return NULL;
		}
	}
	return digester_enter(digester, top, now, site, return_address);
}

static void digester_take_series(struct digester *digester, const struct flow_event *series)
{
	const struct call_event *call = &series->log->calls.items[series->first_call];
	const struct call_event *end = call + series->call_count;
	const struct hashmap *runs = series->log->runs;

	array_reach(&digester->steps, runs->count);

	const struct digest_step *steps = digester->steps.items;
	struct digest_frame *top = digester->top;
	uint64_t now = digester->instructions;

	for (uint64_t earlier = series->earlier_instructions; call < end; call++, earlier = 0) {
		const struct digest_step *step = &steps[call->run];
		uint64_t instructions = call->instructions + earlier;
		struct digest_frame *next = NULL;

		if (call + FETCH_AHEAD < end)
			__builtin_prefetch(&steps[call[FETCH_AHEAD].run]);
		top->self += instructions;
		if (likely(step->source == top->function && step->action != ACTION_UNKNOWN))
			next = digester_branch_quickly(digester, top, now + instructions, step);
		if (likely(next)) {
			top = next;
			now += instructions;
			continue;
		}
		top->self -= instructions;
		digester->top = top;
		digester->instructions = now;
		digester_take_call(digester, runs, call->run, instructions);
		top = digester->top;
		now = digester->instructions;
	}
	digester->top = top;
	digester->instructions = now;
}

/* Tracing went off, and did not simply go on. */
static void digester_write_pause(struct digester *digester)
{
	if (!digester->pause)
		return;
	digester_flush(digester);
	digester_write_transition(digester, digester->pause - 1, 0);
	digester->pause = 0;
}

static void digester_break(struct digester *digester)
{
	digester_write_pause(digester);
	digester_flush(digester);
	digester_end_stretch(digester);
	digester->resident_since = UINT64_MAX;
}

/* Since when the thread has been in this queue and no other, or UINT64_MAX if nothing tells. */
static uint64_t digester_residency(const struct digester *digester, uint64_t time)
{
	const struct switch_history *switches = &digester->session->switches;
	struct cpu_occupant occupant;

	if (!digester->queue->threads_migrate)
		return 0;
	return time && switches->has_switches &&
			       switch_history_find(switches, digester->queue->cpu, time,
						   &occupant) ?
		       occupant.residency.from :
		       UINT64_MAX;
}

/* A system call or an interrupt that comes back leaves no mark in the digest. */
static void digester_take_begin(struct digester *digester, const struct flow_event *event,
				const struct digest_step *step)
{
	const struct transition *begin = &digester_transition(digester, step->index)->transition;
	uint64_t resident_since = digester_residency(digester, event->time);

	if (digester->pause && digester->top->function != NO_PLACE &&
	    digester_transition(digester, digester->pause - 1)->transition.to == begin->to &&
	    begin->window == digester->window && resident_since == digester->resident_since &&
	    resident_since != UINT64_MAX) {
		digester->pause = 0;
		return;
	}
	digester->window = begin->window;
	digester_break(digester);
	digester->resident_since = resident_since;
	digester_begin_stretch(digester, event->time);
	digester_write_transition(digester, step->index, 0);
}

static void digester_take_single(struct digester *digester, const struct flow_event *event)
{
	const struct digest_step step = digester_step_of(digester, event);
	const struct transition *transition =
		&digester_transition(digester, step.index)->transition;
	bool only_pauses = transition->kind == TRANSITION_NONE && transition->flags & THEN_PAUSES;
	uint64_t instructions = event->type == FLOW_RUN ? event->instructions : 0;

	if (transition->kind == TRANSITION_BEGIN) {
		digester_take_begin(digester, event, &step);
		return;
	}
	digester_count_unsplit(digester, &step, instructions);
	if (only_pauses && step.action == ACTION_STAY)
		digester_take_step(digester, &step, instructions);
	if (only_pauses && (step.action == ACTION_STAY || event->type != FLOW_RUN))
		digester->pause = step.index + 1;
	else
		digester_take_step(digester, &step, instructions);
}

static void digester_take(struct call_sink *sink, const struct flow_event *events, size_t count)
{
	struct digester *digester = container_of(sink, struct digester, sink);

	if (!count || digester->unsplit_instructions > MAX_UNSPLIT_INSTRUCTIONS)
		return;
	for (const struct flow_event *event = events; event < events + count; event++) {
		if (unlikely(event->thread != digester->thread))
			digester_break(digester);
		digester->thread = event->thread;
		if (event->type != FLOW_BEGIN) {
			digester_write_pause(digester);
			if (unlikely(!digester->is_in_stretch))
				digester_begin_stretch(digester, event->time);
		}
		if (event->type == FLOW_SERIES)
			digester_take_series(digester, event);
		else
			digester_take_single(digester, event);
	}
	if (digester->chains.count > MAX_CHAINS) {
		digester_flush(digester);
		digester_clear_chains(digester);
	}
}

static void digester_begin_unit(struct call_sink *sink, const struct trace_queue *queue,
				uint64_t begin)
{
	struct digester *digester = container_of(sink, struct digester, sink);

	digester->queue = queue;
	digester->unit = begin;
	/* The worker may have another cache now, which numbers the runs anew. */
	digester->steps.count = 0;
}

static void digester_end_unit(struct call_sink *sink)
{
	digester_break(container_of(sink, struct digester, sink));
}

static struct call_sink *digester_create(struct call_listener *listener,
					 const struct session *session)
{
	struct digesters *digesters = container_of(listener, struct digesters, listener);
	struct digester *digester = xcalloc(1, sizeof(*digester));

	digester->sink =
		(struct call_sink){ digester_begin_unit, digester_take, digester_end_unit };
	digester->options = digesters->options;
	digester->session = session;
	function_table_init(&digester->functions);
	transition_finder_init(&digester->finder, &digester->functions, &session->recording);
	hashmap_init(&digester->transitions, offsetof(struct digest_transition, step),
		     sizeof(struct digest_transition));
	hashmap_init(&digester->sites, sizeof(struct digest_site_key), sizeof(struct digest_site));
	hashmap_init(&digester->arcs, sizeof(uint64_t), sizeof(uint64_t));
	hashmap_init(&digester->chains, sizeof(struct chain_key), sizeof(struct digest_chain));
	hashmap_insert(&digester->sites, &(struct digest_site_key){ .callee = NO_PLACE });
	digester_clear_chains(digester);
	digester->top = digester->frames;
	*digester->top =
		(struct digest_frame){ .return_address = FLOW_NO_ADDRESS, .function = NO_PLACE };
	call_digest_init(&digester->digest);
	array_push(&digesters->list, digester);
	return &digester->sink;
}

/* All but its digest. */
static void digester_destroy(struct digester *digester)
{
	function_table_deinit(&digester->functions);
	transition_finder_deinit(&digester->finder);
	array_deinit(&digester->function_places);
	hashmap_deinit(&digester->transitions);
	hashmap_deinit(&digester->sites);
	hashmap_deinit(&digester->arcs);
	hashmap_deinit(&digester->chains);
	array_deinit(&digester->steps);
	array_deinit(&digester->function_depths);
	array_deinit(&digester->arc_depths);
	array_deinit(&digester->summed_sites);
	array_deinit(&digester->summed_chains);
	buffer_deinit(&digester->sums);
	free(digester);
}

void digesters_init(struct digesters *digesters, struct digest_options options)
{
	*digesters = (struct digesters){ .listener = { digester_create }, .options = options };
}

bool digesters_finish(struct digesters *digesters, struct call_digests *digests)
{
	uint64_t unsplit = 0;

	array_for_each(digester, &digesters->list)
		unsplit += (*digester)->unsplit_instructions;
	array_for_each(digester, &digesters->list) {
		if (unsplit <= MAX_UNSPLIT_INSTRUCTIONS)
			array_push(&digests->list, (*digester)->digest);
		else
			call_digest_deinit(&(*digester)->digest);
		digester_destroy(*digester);
	}
	array_deinit(&digesters->list);
	return unsplit <= MAX_UNSPLIT_INSTRUCTIONS;
}
