/* Follows the call events of a worker, as far as that takes no frame from before its unit. */
#include "util/profile/digester.h"

#include "util/base/varint.h"

/* Past this, the chains are written and forgotten. */
#define MAX_CHAINS (2 << 20)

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
