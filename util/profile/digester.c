/* Follows the call events of a worker, as far as that takes no frame from before its unit. */
#include "util/profile/digester.h"

#include "util/base/varint.h"
#include "util/flow/call_log.h"

/* Past this, the chains are written and forgotten. */
#define MAX_CHAINS (2 << 20)

static __attribute__((noinline)) uint32_t digester_find_chain(struct digester *digester,
							      struct chain_key key)
{
	const struct digest_chain *chain = hashmap_insert(&digester->chains, &key);

	if (digester->options.is_timed)
		array_reach(&digester->chain_times, digester->chains.count - 1);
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

/* What is summed besides the sites' instructions. The inner loop is compiled for each choice. */
struct digest_kinds {
	bool chains, times;
};

static struct digest_kinds digester_kinds(const struct digester *digester)
{
	return (struct digest_kinds){ digester->options.with_chains, digester->options.is_timed };
}

ALWAYS_INLINE struct digest_frame_times *digester_frame_times(struct digester *digester,
							      const struct digest_frame *frame)
{
	return &digester->frame_times[frame - digester->frames];
}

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
						  uint32_t index, uint64_t return_address,
						  struct digest_kinds kinds)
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
	if (kinds.chains)
		top[1].chain = digester_enter_chain(digester, site, top->chain);
	if (kinds.times)
		*digester_frame_times(digester, top + 1) =
			(struct digest_frame_times){ .start = digester->elapsed };
	return top + 1;
}

/* The flags tell whether @top is the last frame of its function, and of its arc. */
ALWAYS_INLINE void digester_leave_times(struct digester *digester, const struct digest_frame *top,
					bool ends_callee, bool ends_arc, struct digest_kinds kinds)
{
	struct digest_frame_times *frame = digester_frame_times(digester, top);
	struct digest_site_times *site = &digester->site_times.items[top->site];
	struct elapsed total = elapsed_since(digester->elapsed, frame->start);
	struct elapsed self = elapsed_since(total, frame->in_callees);

	elapsed_add(&frame[-1].in_callees, total);
	elapsed_add(&site->self, self);
	if (ends_callee)
		elapsed_add(&site->callee_total, total);
	if (ends_arc)
		elapsed_add(&site->arc_total, total);
	if (kinds.chains)
		elapsed_add(&digester->chain_times.items[top->chain], self);
}

ALWAYS_INLINE struct digest_frame *digester_leave(struct digester *digester,
						  struct digest_frame *top, uint64_t now,
						  struct digest_kinds kinds)
{
	struct digest_site *site = digester_site(digester, top->site);
	uint64_t total = now - top->start;
	bool ends_callee = !--digester->function_depths.items[top->function];
	bool ends_arc = !--digester->arc_depths.items[site->arc];

	site->self += top->self;
	site->callee_total += total & -(uint64_t)ends_callee;
	site->arc_total += total & -(uint64_t)ends_arc;
	if (kinds.chains)
		digester_chain(digester, top->chain)->self += top->self;
	if (kinds.times)
		digester_leave_times(digester, top, ends_callee, ends_arc, kinds);
	return top - 1;
}

static void digester_unwind(struct digester *digester, const struct digest_frame *frame)
{
	while (digester->top > frame)
		digester->top = digester_leave(digester, digester->top, digester->instructions,
					       digester_kinds(digester));
}

/* Writes down all that has been followed. The frames that are open go to the shadow stack. */
static void digester_flush(struct digester *digester)
{
	struct digest_frame *base = digester->frames;
	const struct digest_frame *top = digester->top;
	struct elapsed *in_callees = &digester->frame_times->in_callees;

	if (base->function != NO_PLACE) {
		const struct digest_transition stay = { .source = base->function,
							.target = base->function };

		digester_write_transition(digester, digester_add_transition(digester, &stay).index,
					  base->self);
	}
	digester_unwind(digester, base);
	if (digester->options.is_timed)
		digester_write_elapsed(digester, elapsed_since(digester->elapsed, *in_callees));
	if (digester->summed_sites.count)
		digester_write_sums(digester, digester->instructions - base->self, *in_callees);
	for (const struct digest_frame *frame = base + 1; frame <= top; frame++)
		digester_write_operation(digester, DIGEST_PUSH, frame->site - 1);
	*base = (struct digest_frame){ .return_address = FLOW_NO_ADDRESS, .function = NO_PLACE };
	digester->instructions = 0;
	digester->elapsed = *in_callees = (struct elapsed){ 0 };
}

/* Jumps between functions, by the rules of stack_jump(). */

static void digester_push(struct digester *digester, uint32_t site, uint64_t return_address)
{
	digester->top = digester_enter(digester, digester->top, digester->instructions, site,
				       return_address, digester_kinds(digester));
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

static __attribute__((noinline)) void digester_take_step(struct digester *digester,
							 const struct digest_step *step,
							 uint64_t instructions, struct share share)
{
	struct digest_frame *base = digester->frames;

	if (digester->top->function != step->source) {
		digester_flush(digester);
		base->function = step->source;
	}
	digester->top->self += instructions;
	digester->instructions += instructions;
	elapsed_add_share(&digester->elapsed, share);
	if (digester_branch(digester, step))
		return;

	/* If there is nothing but its own run to write, the transition takes that along. */
	bool takes_run = !digester->summed_sites.count && !digester->options.is_timed;
	uint64_t own = takes_run ? base->self : 0;

	if (takes_run)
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
							 uint64_t instructions, struct share share)
{
	struct digest_step *cached = &digester->steps.items[run];
	const struct digest_step step =
		cached->action != ACTION_UNKNOWN ?
			*cached :
			digester_step_of(digester, call_event_run(runs, run));

	digester_take_step(digester, &step, instructions, share);
	/* It may have learnt its site. */
	if (!digester_count_unsplit(digester, &step, instructions))
		*cached = digester_transition(digester, step.index)->step;
}

/* Follows a step out of the innermost frame. Returns the new one, or NULL if that is not simple. */
ALWAYS_INLINE struct digest_frame *digester_branch_quickly(struct digester *digester,
							   struct digest_frame *top, uint64_t now,
							   const struct digest_step *step,
							   struct digest_kinds kinds)
{
	uint64_t return_address = step->address;
	uint32_t site = step->site;

	if (step->action == ACTION_RETURN) {
		if (unlikely(top->return_address != step->address))
			return NULL;
		do
			top = digester_leave(digester, top, now, kinds);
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
			top = digester_leave(digester, top, now, kinds);
		} else if (step->action != ACTION_TAIL_CALL || !site || top->is_stub ||
			   !top->site || (top->is_jump && top[-1].is_jump)) {
			return NULL;
		}
	}
	return digester_enter(digester, top, now, site, return_address, kinds);
}

ALWAYS_INLINE void digester_follow_series(struct digester *digester,
					  const struct flow_event *series,
					  const struct share *shares, struct digest_kinds kinds)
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
		struct share share = kinds.times ? *shares++ : (struct share){ 0 };
		struct digest_frame *next = NULL;

		if (call + FETCH_AHEAD < end)
			__builtin_prefetch(&steps[call[FETCH_AHEAD].run]);
		top->self += instructions;
		if (kinds.times)
			elapsed_add_share(&digester->elapsed, share);
		if (likely(step->source == top->function && step->action != ACTION_UNKNOWN))
			next = digester_branch_quickly(digester, top, now + instructions, step,
						       kinds);
		if (likely(next)) {
			top = next;
			now += instructions;
			continue;
		}
		top->self -= instructions;
		for (size_t i = 0; kinds.times && i < METERS; i++)
			digester->elapsed.parts[i] -= share.parts[i];
		digester->top = top;
		digester->instructions = now;
		digester_take_call(digester, runs, call->run, instructions, share);
		top = digester->top;
		now = digester->instructions;
	}
	digester->top = top;
	digester->instructions = now;
}

/* @shares are those of the log's call events, or NULL. */
static __attribute__((noinline)) void digester_take_series(struct digester *digester,
							   const struct flow_event *series,
							   const struct share *shares)
{
	bool chains = digester->options.with_chains;

	/* A queue without stamps has no shares, but its calls are on the same stack. */
	if (!shares && digester->options.is_timed) {
		array_reach(&digester->no_shares, series->log->calls.count);
		shares = digester->no_shares.items;
	}
	if (shares && chains)
		digester_follow_series(digester, series, &shares[series->first_call],
				       (struct digest_kinds){ true, true });
	else if (shares)
		digester_follow_series(digester, series, &shares[series->first_call],
				       (struct digest_kinds){ false, true });
	else if (chains)
		digester_follow_series(digester, series, NULL,
				       (struct digest_kinds){ true, false });
	else
		digester_follow_series(digester, series, NULL,
				       (struct digest_kinds){ false, false });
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

/* It goes to the innermost frame, which for a pause is the one that the thread stopped in. */
static void digester_take_wait(struct digester *digester, const struct flow_event *wait)
{
	if (wait->part == WAIT_BEGAN_ELSEWHERE)
		digester_break(digester);
	if (!digester->is_in_stretch)
		digester_begin_stretch(digester, wait->time);
	if (wait->part != WAIT_BEGAN_ELSEWHERE) {
		digester->elapsed.parts[wait->part] += wait->waited;
		return;
	}
	digester_write_operation(digester, DIGEST_TIME, TIME_OF_RESUME);
	buffer_append_varint(&digester->digest.log, wait->waited);
}

static void digester_take_single(struct digester *digester, const struct flow_event *event,
				 struct share share)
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
		digester_take_step(digester, &step, instructions, share);
	if (only_pauses && (step.action == ACTION_STAY || event->type != FLOW_RUN))
		digester->pause = step.index + 1;
	else
		digester_take_step(digester, &step, instructions, share);
}

static void digester_take(struct call_sink *sink, const struct flow_event *events, size_t count,
			  struct event_shares shares)
{
	struct digester *digester = container_of(sink, struct digester, sink);

	if (!count || digester->unsplit_instructions > MAX_UNSPLIT_INSTRUCTIONS)
		return;
	for (const struct flow_event *event = events; event < events + count; event++) {
		if (event->type == FLOW_WAIT && !event->waited)
			continue;
		if (unlikely(event->thread != digester->thread))
			digester_break(digester);
		digester->thread = event->thread;
		if (event->type == FLOW_WAIT) {
			digester_take_wait(digester, event);
			continue;
		}
		if (event->type != FLOW_BEGIN) {
			digester_write_pause(digester);
			if (unlikely(!digester->is_in_stretch))
				digester_begin_stretch(digester, event->time);
		}
		if (event->type == FLOW_SERIES)
			digester_take_series(digester, event, shares.calls);
		else
			digester_take_single(digester, event,
					     shares.runs ? shares.runs[event - events] :
							   (struct share){ 0 });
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
	digester->digest.is_timed = digester->options.is_timed;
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
	array_deinit(&digester->site_times);
	array_deinit(&digester->chain_times);
	array_deinit(&digester->no_shares);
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
