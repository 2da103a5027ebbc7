#include "util/flow/timer.h"

#include "util/flow/walker_parts.h"

/* Events are held back until there are so many of them, or of their calls or spans. */
#define LEAST_EVENTS_TO_RELEASE 64
#define LEAST_SPANS_TO_RELEASE 256
#define LEAST_CALLS_TO_RELEASE 2048

#define NO_EVENT SIZE_MAX

void walker_start_timer(struct walker *walker, const struct timer_options *options)
{
	struct flow_cache *cache = walker->cache;

	if (walker_counts(walker) && !cache->ledger)
		cache->ledger = ledger_create(&cache->counter);
	for (size_t i = 0; cache->ledger && i < METERS; i++)
		cache->ledger->meters[i].is_on = options->has_meter[i];
	walker->timer = xcalloc(1, sizeof(*walker->timer));
	walker->timer->options = *options;
	walker->timer->ledger = cache->ledger;
}

void timer_destroy(struct timer *timer)
{
	if (!timer)
		return;
	for (size_t i = 0; i < METERS; i++)
		array_deinit(&timer->meters[i].spans);
	array_deinit(&timer->run_shares);
	array_deinit(&timer->call_shares);
	free(timer);
}

/* Events and their shares. */

struct span_reader {
	const struct span *span;
	uint64_t left; /* of its instructions */
};

static inline uint64_t span_reader_take(struct span_reader *reader, uint64_t instructions)
{
	uint64_t amount = 0;

	while (unlikely(instructions >= reader->left)) {
		amount += reader->left * reader->span->rate + reader->span->rest;
		instructions -= reader->left;
		reader->left = (++reader->span)->instructions;
	}
	reader->left -= instructions;
	return amount + instructions * reader->span->rate;
}

static void timer_share_out(struct walker *walker, enum elapsed_part index)
{
	struct timer *timer = walker->timer;
	struct meter *meter = &timer->meters[index];

	array_push(&meter->spans, (struct span){ .instructions = UINT64_MAX });

	struct span_reader reader = { meter->spans.items, meter->spans.items->instructions };
	const struct call_event *calls = walker->log.calls.items;
	struct share *call_shares = timer->call_shares.items;

	for (size_t i = timer->ready; i < walker->events.count; i++) {
		const struct flow_event *event = &walker->events.items[i];

		timer->run_shares.items[i].parts[index] =
			event->type == FLOW_RUN ? span_reader_take(&reader, event->instructions) :
						  0;
		if (event->type != FLOW_SERIES)
			continue;

		uint64_t earlier = span_reader_take(&reader, event->earlier_instructions);

		for (size_t call = event->first_call, end = call + event->call_count; call < end;
		     call++)
			call_shares[call].parts[index] =
				span_reader_take(&reader, calls[call].instructions);
		call_shares[event->first_call].parts[index] += earlier;
	}
	meter->spans.count = 0;
}

/* Makes all events ready. Every meter has just been closed. */
static void timer_release(struct walker *walker)
{
	struct timer *timer = walker->timer;

	walker_report_unreported(walker);
	/* A series that is ready must not take in more calls. */
	if (walker->events.count && array_last(&walker->events)->type == FLOW_SERIES)
		array_push(&walker->events, (struct flow_event){ .type = FLOW_WAIT });
	array_reach(&timer->run_shares, walker->events.count);
	array_reach(&timer->call_shares, walker->log.calls.count);
	for (enum elapsed_part meter = 0; meter < METERS; meter++) {
		if (timer->options.has_meter[meter])
			timer_share_out(walker, meter);
	}
	timer->ready = walker->events.count;
}

static void timer_release_if_due(struct walker *walker)
{
	const struct timer *timer = walker->timer;
	size_t spans = 0;

	if (!walker_reports(walker) || timer->awaits_resume)
		return;
	for (size_t i = 0; i < METERS; i++) {
		if (timer->options.has_meter[i] && timer->meters[i].since != timer->instructions)
			return;
		spans += timer->meters[i].spans.count;
	}
	if (walker->events.count - timer->ready >= LEAST_EVENTS_TO_RELEASE ||
	    spans >= LEAST_SPANS_TO_RELEASE ||
	    (!timer->ready && walker->log.calls.count >= LEAST_CALLS_TO_RELEASE))
		timer_release(walker);
}

struct event_shares walker_shares(const struct walker *walker)
{
	const struct timer *timer = walker->timer;

	return timer ? (struct event_shares){ timer->run_shares.items, timer->call_shares.items } :
		       (struct event_shares){ 0 };
}

/* Moves the calls of the events that are held back to the start of the log. */
static void walker_drop_calls(struct walker *walker)
{
	size_t count = walker->log.calls.count, dropped = count;

	array_for_each(event, &walker->events) {
		if (event->type == FLOW_SERIES) {
			dropped = min_u64(dropped, event->first_call);
			event->first_call -= dropped;
		}
	}
	walker->log.calls.count = count - dropped;
	if (dropped < count)
		memmove(walker->log.calls.items, &walker->log.calls.items[dropped],
			(count - dropped) * sizeof(struct call_event));
}

void walker_drop_events(struct walker *walker)
{
	struct timer *timer = walker->timer;
	size_t ready = walker_ready_events(walker);

	walker->events.count -= ready;
	if (!timer || !ready)
		return;
	memmove(walker->events.items, &walker->events.items[ready],
		walker->events.count * sizeof(struct flow_event));
	walker_drop_calls(walker);
	if (timer->awaits_resume && timer->wait_event != NO_EVENT)
		timer->wait_event -= ready;
	timer->ready = 0;
}

/* Meters. */

static struct counts *walker_counts_of(const struct walker *walker)
{
	return walker->cache->counter.counts;
}

static struct thread_key context_thread_key(const struct flow_context *context)
{
	return (struct thread_key){ context->thread ? context->thread->pid : -1, context->tid,
				    context->snapshot };
}

static struct instruction_place place_in_node(const struct node *node, uint64_t address)
{
	const uint8_t *code;

	if (!node->region || !(node_has_code(node) || region_code(node->region, address, &code)))
		return (struct instruction_place){ .image = NO_IMAGE };
	return (struct instruction_place){ region_offset(node->region, address),
					   node->region->image->index, node->mode };
}

static struct instruction_place walker_place(const struct walker *walker)
{
	return place_in_node(walker_node(walker), walker_node(walker)->address);
}

/* Gives all of @amount to one instruction, and to the call that @event, or NULL, is in. */
static void timer_charge_place(struct walker *walker, struct instruction_place place,
			       enum elapsed_part part, uint64_t amount, struct flow_event *event)
{
	uint64_t fine = part < METERS ? amount << FINE_BITS : amount;

	walker->timer->thread_sum.parts[part] += amount;
	if (walker_counts(walker))
		counts_find_wait(walker_counts_of(walker), place)->parts[part] += fine;
	if (event) {
		event->part = part;
		event->waited = fine;
	}
}

/* Shares what is due, which may be nothing, among the instructions since it was last closed. */
static void meter_close(struct walker *walker, enum elapsed_part index)
{
	struct timer *timer = walker->timer;
	struct meter *meter = &timer->meters[index];
	struct span span = { .instructions = timer->instructions - meter->since };
	uint64_t amount = meter->due;

	meter->since = timer->instructions;
	meter->due = 0;
	meter->is_due = false;
	if (!span.instructions) {
		if (amount && walker_place(walker).image != NO_IMAGE)
			timer_charge_place(walker, walker_place(walker), index, amount,
					   walker_report(walker, FLOW_WAIT));
		return;
	}
	span.rate = (amount << FINE_BITS) / span.instructions;
	span.rest = (amount << FINE_BITS) % span.instructions;
	timer->thread_sum.parts[index] += amount;
	if (walker_reports(walker))
		array_push(&meter->spans, span);
	if (timer->ledger) {
		ledger_charge(timer->ledger, index, &span);
		walker_counts_of(walker)->stamps[index] += amount != 0;
	}
}

static void timer_close_due(struct walker *walker)
{
	for (enum elapsed_part meter = 0; meter < METERS; meter++) {
		if (walker->timer->meters[meter].is_due)
			meter_close(walker, meter);
	}
	walker->timer->is_due = false;
}

void timer_settle(struct walker *walker)
{
	timer_close_due(walker);
	timer_release_if_due(walker);
}

/* Waits. */

static struct wait_mark timer_mark_here(const struct walker *walker, enum mark_kind kind)
{
	const struct flow_context *context = &walker->context;
	const struct timer *timer = walker->timer;

	return (struct wait_mark){
		.kind = kind,
		.thread = context->thread ? context->thread->index + 1 : 0,
		.key = context_thread_key(context),
		.time = timer->time,
		.window = walker->scope->find_window(walker->scope, timer->time),
		.place.image = NO_IMAGE,
	};
}

static void timer_keep_mark(struct walker *walker, struct wait_mark mark)
{
	struct timer *timer = walker->timer;

	if (!mark.time && timer->marks && !timer->last_mark.time &&
	    timer->last_mark.kind == mark.kind)
		return;
	timer->last_mark = mark;
	mark.queue = timer->options.queue;
	mark.unit = timer->options.unit;
	mark.order = timer->marks++;
	if (walker_counts(walker))
		array_push(&walker_counts_of(walker)->marks, mark);
}

/* The thread that paused last does not go on here, or not next. */
static void timer_give_up_pause(struct walker *walker)
{
	if (walker->timer->state == TIMER_PAUSED)
		timer_keep_mark(walker, walker->timer->pause);
	walker->timer->state = TIMER_STOPPED;
}

/* A mark without a time ends no wait. It only stands between the marks before and after it. */
static void timer_keep_timeless_mark(struct walker *walker, enum mark_kind kind)
{
	if (walker->timer->options.has_meter[ELAPSED_RUNNING])
		timer_keep_mark(walker,
				(struct wait_mark){ .kind = kind, .place.image = NO_IMAGE });
}

/* The time is now that at which the thread went on. */
static void timer_end_wait(struct walker *walker)
{
	struct timer *timer = walker->timer;

	if (!timer->awaits_resume)
		return;
	timer->awaits_resume = false;

	const struct wait_mark resume = timer_mark_here(walker, MARK_RESUME);
	struct flow_event *event =
		timer->wait_event == NO_EVENT ? NULL : &walker->events.items[timer->wait_event];

	if (timer->goes_on_here) {
		uint64_t length = wait_length(&timer->pause, &resume);

		if (length)
			timer_charge_place(walker, timer->pause.place, timer->pause.part, length,
					   event);
	} else {
		timer_keep_mark(walker, resume);
		if (event) {
			event->part = WAIT_BEGAN_ELSEWHERE;
			event->waited = resume.time;
		}
	}
}

static bool timer_runs(const struct timer *timer)
{
	return timer->state == TIMER_RUNNING;
}

/* Whether the thread is that of ->pause, and has been in no other queue since. */
static bool timer_has_same_thread(const struct walker *walker)
{
	const struct timer *timer = walker->timer;
	const struct flow_context *context = &walker->context;
	const struct thread_key key = context_thread_key(context);

	if (timer->state == TIMER_STOPPED || memcmp(&key, &timer->pause.key, sizeof(key)) != 0)
		return false;
	return !timer->options.threads_migrate ||
	       (timer->options.has_switches && context->residency.from &&
		context->residency.from == timer->pause_residency);
}

void timer_resume(struct walker *walker)
{
	struct timer *timer = walker->timer;

	timer->is_unselected = !walker->context.selected;
	if (timer->is_unselected) {
		timer_give_up_pause(walker);
		timer_keep_timeless_mark(walker, MARK_RESUME);
	}
	if (timer->is_unselected || timer_runs(timer))
		return;

	bool is_same = timer_has_same_thread(walker);

	timer->goes_on_here = is_same && timer->state == TIMER_PAUSED;
	timer->awaits_resume =
		timer->options.has_meter[ELAPSED_RUNNING] && (!is_same || timer->goes_on_here);
	if (!is_same)
		timer_give_up_pause(walker);
	timer->state = TIMER_RUNNING;
	if (!timer->awaits_resume)
		return;

	struct flow_event *event = walker_report(walker, FLOW_WAIT);

	timer->wait_event = event ? walker->events.count - 1 : NO_EVENT;
	if (timer->options.stamps_lead || timer->has_idle_stamp)
		timer_end_wait(walker);
}

/* The thread stops running. Without a @place, no wait begins. */
static void timer_stop(struct walker *walker, struct instruction_place place,
		       enum elapsed_part part)
{
	struct timer *timer = walker->timer;

	timer->is_unselected = timer->has_idle_stamp = false;
	if (!timer_runs(timer))
		return;
	timer_close_due(walker);
	timer_end_wait(walker);
	timer->pause = timer_mark_here(walker, MARK_PAUSE);
	timer->pause.place = place;
	timer->pause.part = part;
	timer->pause_residency = walker->context.residency.from;
	timer->state = timer->time && place.image != NO_IMAGE ? TIMER_PAUSED : TIMER_ASTRAY;
}

void timer_stray(struct walker *walker)
{
	timer_stop(walker, (struct instruction_place){ .image = NO_IMAGE }, ELAPSED_OFF_CPU);
}

void timer_leave(struct walker *walker, const struct node *node)
{
	if (node->trait == TRAIT_SYSCALL || node->trait == TRAIT_INTERRUPT)
		timer_stop(walker, place_in_node(node, node_last(node)),
			   node->trait == TRAIT_SYSCALL ? ELAPSED_SYSTEM_CALL : ELAPSED_OFF_CPU);
	else
		timer_stray(walker);
}

void timer_pause(struct walker *walker, unsigned int flags)
{
	const struct node *node = walker_node(walker);

	if (flags & FLOW_SYNCHRONOUS &&
	    follows_a64_system_call(node->region, node->mode, node->address))
		timer_stop(walker, place_in_node(node, node->address - sizeof(uint32_t)),
			   ELAPSED_SYSTEM_CALL);
	else
		timer_stop(walker, walker_place(walker), ELAPSED_OFF_CPU);
}

/* Closes every meter, and gives the counts what the thread has got. */
static void timer_close(struct walker *walker)
{
	struct timer *timer = walker->timer;
	const struct thread_key key = context_thread_key(&walker->context);

	timer_end_wait(walker);
	for (enum elapsed_part meter = 0; meter < METERS; meter++) {
		if (timer->options.has_meter[meter])
			meter_close(walker, meter);
	}
	timer->is_due = false;
	if (walker_counts(walker) && !elapsed_is_zero(timer->thread_sum))
		counts_add_elapsed(walker_counts_of(walker), key, timer->thread_sum);
	timer->thread_sum = (struct elapsed){ 0 };
	timer_release_if_due(walker);
}

void timer_break(struct walker *walker)
{
	struct timer *timer = walker->timer;

	timer_stray(walker);
	timer_close(walker);
	timer_give_up_pause(walker);
	timer->time = timer->last_stamp = 0;
	timer_keep_timeless_mark(walker, MARK_BREAK);
}

bool timer_hand_off(struct walker *walker)
{
	struct timer *timer = walker->timer;
	bool was_on = timer_runs(timer) || timer->is_unselected;

	if (was_on) {
		timer_pause(walker, 0);
		timer->has_idle_stamp = true;
	}
	timer_close(walker);
	return was_on;
}

void walker_finish_timer(struct walker *walker)
{
	timer_close(walker);
	timer_give_up_pause(walker);
	if (walker_reports(walker))
		timer_release(walker);
}

/* Stamps. */

/* Follows the trace up to the stamp. Returns whether the meter is there. */
static bool timer_reach_stamp(struct walker *walker, enum elapsed_part meter)
{
	struct timer *timer = walker->timer;

	if (!timer->options.has_meter[meter])
		return false;
	walker_drain(walker);
	if (walker->context_is_stale && (timer_runs(timer) || timer->is_unselected))
		walker_refresh_context(walker);
	return true;
}

static void timer_take_stamp(struct walker *walker, enum elapsed_part index, uint64_t amount)
{
	struct timer *timer = walker->timer;
	struct meter *meter = &timer->meters[index];

	meter->due += timer_runs(timer) ? amount : 0;
	meter->is_due = timer->is_due = true;
	/* What is still in the queue is a branch that waits for its target. */
	if (!timer_runs(timer) ||
	    (!timer->options.stamps_lead && flow_queue_is_empty(&walker->queue)))
		timer_settle(walker);
}

void walker_stamp_time(struct walker *walker, uint64_t time)
{
	struct timer *timer = walker->timer;

	if (!time || !timer_reach_stamp(walker, ELAPSED_RUNNING))
		return;

	uint64_t passed =
		timer->time && !timer->awaits_resume ? time - min_u64(time, timer->time) : 0;

	timer->time = max_u64(timer->time, time);
	timer->last_stamp = time;
	timer->has_idle_stamp = !timer_runs(timer);
	timer_end_wait(walker);
	timer_take_stamp(walker, ELAPSED_RUNNING, passed);
}

void walker_stamp_cycles(struct walker *walker, uint64_t cycles)
{
	if (timer_reach_stamp(walker, ELAPSED_CYCLES))
		timer_take_stamp(walker, ELAPSED_CYCLES, cycles);
}

void walker_sync_timer(struct walker *walker)
{
	walker_drain(walker);
	timer_close(walker);
	walker->timer->time = walker->timer->last_stamp;
}
