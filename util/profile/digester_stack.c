/* The digester's own stack, on which it follows the calls that return within its unit. */
#include "util/flow/call_log.h"
#include "util/profile/digester.h"

static __attribute__((noinline)) uint32_t digester_find_chain(struct digester *digester,
							      struct chain_key key)
{
	const struct digest_chain *chain = hashmap_insert(&digester->chains, &key);

	if (digester->options.is_timed)
		array_reach(&digester->chain_times, digester->chains.count - 1);
	return chain - digester_chain(digester, 0);
}

void digester_clear_chains(struct digester *digester)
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
	else if (ends_arc)
		elapsed_add(&site->arc_only, total);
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

void digester_flush(struct digester *digester)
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

__attribute__((noinline)) void digester_take_step(struct digester *digester,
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

bool digester_count_unsplit(struct digester *digester, const struct digest_step *step,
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

/* Whether @site is that of a stub which has jumped on by @step before. */
ALWAYS_INLINE bool site_passes_by(const struct digest_site *site, const struct digest_step *step)
{
	return site->passed_by == step->index + 1 && step->action != ACTION_UNKNOWN;
}

/* Follows a step out of the innermost frame that is no call. Returns the new one, or NULL if that
 * is not simple. */
ALWAYS_INLINE struct digest_frame *digester_branch_quickly(struct digester *digester,
							   struct digest_frame *top, uint64_t now,
							   const struct digest_step *step,
							   struct digest_kinds kinds)
{
	uint64_t return_address = top->return_address;
	uint32_t site = step->site;

	if (step->action == ACTION_RETURN) {
		if (unlikely(return_address != step->address))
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
	if (site_passes_by(digester_site(digester, top->site), step)) {
		site = digester_site(digester, top->site)->passed;
		top = digester_leave(digester, top, now, kinds);
	} else if (step->action != ACTION_TAIL_CALL || !site || top->is_stub || !top->site ||
		   (top->is_jump && top[-1].is_jump)) {
		return NULL;
	}
	return digester_enter(digester, top, now, site, return_address, kinds);
}

/* Where the inner loop is in a series. */
struct series_cursor {
	const struct call_event *call, *end; /* the next one, and the one after the last */
	const struct share *share;	     /* of ->call, with a timer */
	const struct digest_step *steps;
	uint64_t now;
};

/* Passes a call event, and returns its share. */
ALWAYS_INLINE struct share series_advance(struct series_cursor *at, struct digester *digester,
					  struct digest_kinds kinds)
{
	struct share share = kinds.times ? *at->share++ : (struct share){ 0 };

	if (kinds.times)
		elapsed_add_share(&digester->elapsed, share);
	at->now += at->call++->instructions;
	return share;
}

/* Does what entering a frame from site @index, passing one call event and leaving the frame do. */
ALWAYS_INLINE void digester_take_leaf(struct digester *digester, const struct digest_frame *top,
				      struct series_cursor *at, uint32_t index,
				      struct digest_kinds kinds)
{
	struct digest_site *site = digester_site(digester, index);
	uint64_t instructions = at->call->instructions;
	struct share share = series_advance(at, digester, kinds);
	bool ends_callee = !digester->function_depths.items[site->key.callee];
	/* An arc can be on the stack only if its callee is. */
	bool ends_arc = likely(ends_callee) || !digester->arc_depths.items[site->arc];
	uint32_t chain = kinds.chains ? digester_enter_chain(digester, site, top->chain) : 0;

	if (unlikely(!site->frames++))
		array_push(&digester->summed_sites, index);
	site->self += instructions;
	if (likely(ends_callee))
		site->callee_total += instructions;
	if (likely(ends_arc))
		site->arc_total += instructions;
	if (kinds.chains)
		digester_chain(digester, chain)->self += instructions;
	if (!kinds.times)
		return;

	struct digest_site_times *times = &digester->site_times.items[index];

	elapsed_add_share(&digester_frame_times(digester, top)->in_callees, share);
	if (likely(ends_callee))
		share_add(&times->leaves, share);
	else
		elapsed_add_share(&times->self, share);
	if (unlikely(!ends_callee && ends_arc))
		elapsed_add_share(&times->arc_only, share);
	if (kinds.chains)
		elapsed_add_share(&digester->chain_times.items[chain], share);
}

/* Most callees are left by the very next event: a stub jumps on, or a leaf returns. They get no
 * frame. */
ALWAYS_INLINE struct digest_frame *
digester_call_quickly(struct digester *digester, struct digest_frame *top, struct series_cursor *at,
		      const struct digest_step *call, struct digest_kinds kinds)
{
	uint32_t index = call->site;

	while (likely(at->call < at->end)) {
		const struct digest_step *next = &at->steps[at->call->run];
		const struct digest_site *site = digester_site(digester, index);

		if (next->action == ACTION_RETURN) {
			if (unlikely(next->address != call->address ||
				     next->source != site->key.callee))
				break;
			digester_take_leaf(digester, top, at, index, kinds);
			return top;
		}
		if (!site_passes_by(site, next) || unlikely(next->source != site->key.callee))
			break;
		digester_take_leaf(digester, top, at, index, kinds);
		index = site->passed;
	}
	return digester_enter(digester, top, at->now, index, call->address, kinds);
}

ALWAYS_INLINE void digester_follow_series(struct digester *digester,
					  const struct flow_event *series,
					  const struct share *shares, struct digest_kinds kinds)
{
	const struct call_event *first = &series->log->calls.items[series->first_call];
	const struct hashmap *runs = series->log->runs;

	array_reach(&digester->steps, runs->count);

	struct series_cursor at = { first, first + series->call_count, shares,
				    digester->steps.items, digester->instructions };
	struct digest_frame *top = digester->top;

	/* Each event is first taken for a simple one, and taken back if it is not. */
	top->self += series->earlier_instructions;
	at.now += series->earlier_instructions;
	while (at.call < at.end) {
		const struct digest_step *step = &at.steps[at.call->run];
		struct digest_frame *next = NULL;

		if (at.end - at.call > FETCH_AHEAD)
			__builtin_prefetch(&at.steps[at.call[FETCH_AHEAD].run]);
		top->self += at.call->instructions;

		struct share share = series_advance(&at, digester, kinds);

		if (likely(step->source == top->function)) {
			if (step->action != ACTION_CALL)
				next = digester_branch_quickly(digester, top, at.now, step, kinds);
			else if (likely(!digester_is_full(digester, top)))
				next = digester_call_quickly(digester, top, &at, step, kinds);
		}
		if (likely(next)) {
			top = next;
			continue;
		}

		uint64_t instructions = at.call[-1].instructions +
					(at.call - 1 == first ? series->earlier_instructions : 0);

		top->self -= instructions;
		if (kinds.times)
			digester->elapsed.meters -= share.parts;
		digester->top = top;
		digester->instructions = at.now - instructions;
		digester_take_call(digester, runs, at.call[-1].run, instructions, share);
		top = digester->top;
		at.now = digester->instructions;
	}
	digester->top = top;
	digester->instructions = at.now;
}

void digester_take_series(struct digester *digester, const struct flow_event *series,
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
