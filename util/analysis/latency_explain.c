/* The second pass: how the routes of the slowest calls differ from the typical one. */
#include "util/analysis/latency_passes.h"
#include "util/analysis/route.h"
#include "util/base/cursor.h"
#include "util/base/sort.h"
#include "util/isa/x86_operands.h"

#define MAX_INTERVALS (1U << 20)
#define MAX_UNTIMED_PARTS (1U << 20)
/* What is deeper within a call counts for its caller at this depth. */
#define MAX_STEP_DEPTH 64

/* Between two timestamps, a thread did not run if more passed than both of these. */
#define LEAST_STALL_NS (50 * NS_PER_US)
#define MOST_NS_PER_INSTRUCTION 200

#define OPCODE_MOV_TO_EAX 0xb8
#define XOR_EAX_EAX "\x31\xc0"

/* One of the slowest calls. */
struct suspect {
	const struct thread *thread;
	uint64_t start;
	uint64_t is_partial; /* part of the key, which may have no padding */
	struct route route;
	size_t outer_frame;
	bool fired_trigger;
	bool is_typical; /* it is in the sum of the typical routes */
};

/* A frame within a followed call. */
struct open_step {
	uint32_t step;
	uint16_t depth;
	bool is_own; /* else the frame counts for its caller's step */
	uint64_t time, instructions;
};

/* What a callee that has returned ran after the last timestamp. */
struct untimed_part {
	uint32_t step;
	uint64_t instructions;
};

/*
 * A call whose route is being written down. Those are the suspects, and, to learn what is typical,
 * the calls that are not within another. One that fired a trigger is not typical.
 */
struct followed_call {
	ARRAY(struct open_step) frames; /* the first is the call's own */
	ARRAY(struct untimed_part) untimed;
	struct route route;
	struct suspect *suspect; /* or NULL */
};

struct followed_thread {
	ARRAY(struct followed_call) calls; /* outermost first */
	uint64_t time, instructions;	   /* at its last timestamp */
	struct code_place place;	   /* of its last instruction */
	const char *system_call;	   /* that it made, or NULL */
	enum wait_kind wait;		   /* why its trace is off */
	bool wait_is_counted;		   /* one wait may span several timestamps */
};

struct search {
	struct latency *latency;
	struct hashmap suspects;
	struct hashmap steps;
	struct route typical;
	ARRAY(struct followed_thread) threads; /* a stack's cookie is its index here, plus one */
	ARRAY(struct sort_item) intervals;
};

static struct followed_thread *search_thread(struct search *search, struct call_stack *stack)
{
	if (!stack->cookie) {
		array_push(&search->threads, (struct followed_thread){ 0 });
		stack->cookie = search->threads.count;
	}
	return &search->threads.items[stack->cookie - 1];
}

static uint32_t search_step(struct search *search, struct route_step step)
{
	return hashmap_index(&search->steps, hashmap_insert(&search->steps, &step)) + 1;
}

static bool search_step_is_of(const struct search *search, uint32_t number,
			      const struct function *function)
{
	return number != ROUTE_ROOT &&
	       ((struct route_step *)hashmap_entry(&search->steps, number - 1))->function ==
		       function;
}

/* A recursion is one step, however deep it goes. */
static void call_enter(struct search *search, struct followed_call *call,
		       const struct call_stack *stack, const struct function *function)
{
	struct open_step frame = *array_last(&call->frames);

	frame.is_own =
		frame.depth < MAX_STEP_DEPTH && !search_step_is_of(search, frame.step, function);
	if (frame.is_own) {
		frame.step = search_step(
			search, (struct route_step){ .function = function, .parent = frame.step });
		frame.depth++;
	}
	frame.time = stack->time;
	frame.instructions = stack->instructions;
	array_push(&call->frames, frame);
}

static struct followed_call *thread_open_call(struct followed_thread *thread,
					      const struct call_stack *stack,
					      struct suspect *suspect)
{
	array_push(&thread->calls, (struct followed_call){ .suspect = suspect });

	struct followed_call *call = array_last(&thread->calls);

	route_init(&call->route);
	array_push(&call->frames, (struct open_step){ .step = ROUTE_ROOT,
						      .time = stack->time,
						      .instructions = stack->instructions });
	return call;
}

/* The first pass has learnt from the returns which frames were open where the trace starts. */
static void search_open_partial(struct search *search, struct followed_thread *thread,
				const struct call_stack *stack, struct suspect *suspect)
{
	const struct outer_frame *frames = search->latency->outer_frames.items;
	struct followed_call *call = thread_open_call(thread, stack, suspect);

	for (size_t next = suspect->outer_frame; (next = frames[next - 1].callee);)
		call_enter(search, call, stack, frames[next - 1].function);
}

static void search_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct search *search = context;
	struct followed_thread *thread = search_thread(search, stack);
	struct suspect key = { .thread = stack->thread,
			       .start = frame->instructions,
			       .is_partial = true };

	if (stack->frames.count > 1) {
		array_for_each(call, &thread->calls)
			call_enter(search, call, stack, frame->function);
	} else if (!thread->calls.count && hashmap_find(&search->suspects, &key)) {
		search_open_partial(search, thread, stack, hashmap_find(&search->suspects, &key));
		return;
	}
	if (!latency_matches(search->latency, frame) || !frame_is_whole(frame, false))
		return;
	key.is_partial = false;

	struct suspect *suspect = hashmap_find(&search->suspects, &key);

	if (suspect || !thread->calls.count)
		thread_open_call(thread, stack, suspect);
}

static void search_close_call(struct search *search, struct followed_thread *thread, bool is_cut)
{
	struct followed_call *call = &thread->calls.items[--thread->calls.count];
	struct suspect *suspect = call->suspect;
	bool is_typical = !is_cut && !thread->calls.count && !(suspect && suspect->fired_trigger);

	array_deinit(&call->frames);
	array_deinit(&call->untimed);
	if (is_typical)
		route_add_call(&search->typical, &call->route);
	if (!suspect) {
		route_deinit(&call->route);
		return;
	}
	route_deinit(&suspect->route);
	suspect->route = call->route;
	suspect->is_typical = is_typical;
}

static void search_leave(void *context, struct call_stack *stack, UNUSED struct frame *frame,
			 bool is_cut)
{
	struct search *search = context;
	struct followed_thread *thread = search_thread(search, stack);

	for (size_t i = thread->calls.count; i--;) {
		struct followed_call *call = &thread->calls.items[i];
		const struct open_step *left = &call->frames.items[--call->frames.count];
		uint64_t instructions = stack->instructions - left->instructions;
		uint64_t duration = stack->time - left->time;
		uint64_t timed = max_u64(left->instructions, thread->instructions);

		if (left->is_own)
			route_add_callee(&call->route, left->step, instructions, duration);
		if (left->is_own && thread->time && stack->instructions > timed &&
		    call->untimed.count < MAX_UNTIMED_PARTS)
			array_push(
				&call->untimed,
				(struct untimed_part){ left->step, stack->instructions - timed });
		if (call->frames.count && !(is_cut && stack->frames.count == 1))
			continue;
		call->route.instructions = instructions;
		call->route.duration = duration;
		search_close_call(search, thread, is_cut);
	}
}

/*
 * Shares @elapsed among the callees, by what each ran between the instruction counts @from and @to.
 * In a loop, a software unit's timestamps all fall on one branch, whose function would get it all.
 */
static void call_share_time(struct followed_call *call, uint64_t from, uint64_t to,
			    uint64_t elapsed)
{
	from = max_u64(from, call->frames.items[0].instructions);
	if (to <= from)
		return;

	double pace = (double)elapsed / (double)(to - from);

	array_for_each(part, &call->untimed)
		route_add_time(&call->route, part->step,
			       (uint64_t)(pace * (double)part->instructions));
	for (struct open_step *frame = array_last(&call->frames); frame->instructions > from;
	     frame--)
		frame->time += (uint64_t)(pace * (double)(frame->instructions - from));
}

/* What the thread did for @elapsed nanoseconds, if it did not run. */
static enum wait_kind thread_wait_during(const struct followed_thread *thread, uint64_t elapsed,
					 uint64_t instructions)
{
	if (thread->wait)
		return thread->wait;
	return elapsed > LEAST_STALL_NS && elapsed / MOST_NS_PER_INSTRUCTION > instructions ?
		       WAIT_OFF_CPU :
		       WAIT_NONE;
}

static void search_take_time(struct search *search, struct followed_thread *thread,
			     const struct call_stack *stack, const struct flow_event *event)
{
	uint64_t elapsed = thread->time ? event->time - thread->time : 0;
	uint64_t reached =
		stack->instructions + (event->type == FLOW_RUN ? event->instructions : 0);
	enum wait_kind wait = thread_wait_during(thread, elapsed, reached - thread->instructions);

	if (event->type == FLOW_RUN && elapsed && search->intervals.count < MAX_INTERVALS)
		array_push(&search->intervals, (struct sort_item){ elapsed, 0 });
	array_for_each(call, &thread->calls) {
		if (!wait)
			call_share_time(call, thread->instructions, reached, elapsed);
		call->untimed.count = 0;
	}
	thread->time = event->time;
	thread->instructions = reached;
	if (!wait || !elapsed)
		return;
	array_for_each(call, &thread->calls) {
		struct route_step step = { .system_call = wait == WAIT_SYSTEM_CALL ?
								  thread->system_call :
								  NULL,
					   .parent = array_last(&call->frames)->step,
					   .wait = wait };

		route_add_wait(&call->route, search_step(search, step), thread->place,
			       !thread->wait_is_counted, elapsed);
	}
	thread->wait_is_counted = thread->wait;
}

static bool run_has_choice(const struct flow_event *run)
{
	return run->to != FLOW_NO_ADDRESS &&
	       (run->kind == BRANCH_CONDITIONAL || run->kind == BRANCH_INDIRECT_JUMP ||
		run->kind == BRANCH_INDIRECT_CALL);
}

/* On A64 a system call is an exception, which returns to the instruction after the svc. */
static bool exception_is_system_call(const struct flow_event *event)
{
	return event->flags & FLOW_SYNCHRONOUS &&
	       follows_a64_system_call(event->region, event->mode, event->from);
}

/* A trace has no registers, but as a rule the number is loaded just before the call. */
static const char *system_call_name(const struct flow_event *run)
{
	if (run->mode != ISA_X86_64 || run->instructions < 2 || !run->sizes || !run->region)
		return NULL;

	size_t size = run->sizes[run->instructions - 2];
	const uint8_t *code;

	if (!region_contains(run->region, run->from - size) ||
	    region_code(run->region, run->from - size, &code) < size)
		return NULL;
	if (size == 1 + sizeof(uint32_t) && *code == OPCODE_MOV_TO_EAX)
		return x86_system_call(load_le(code + 1, sizeof(uint32_t))).name;
	return size == strlen(XOR_EAX_EAX) && !memcmp(code, XOR_EAX_EAX, size) ?
		       x86_system_call(0).name :
		       NULL;
}

static void thread_wait(struct followed_thread *thread, enum wait_kind wait)
{
	thread->wait = wait;
	thread->wait_is_counted = false;
}

static void thread_take_run(struct followed_thread *thread, const struct flow_event *run)
{
	bool calls_system = run->trait == TRAIT_SYSCALL && run->flags & FLOW_ENDS_TRACE;

	thread_wait(thread, calls_system ? WAIT_SYSTEM_CALL : WAIT_NONE);
	if (!thread->calls.count)
		return;
	thread->place = code_place_of(run->region, run->from);
	thread->system_call = calls_system ? system_call_name(run) : NULL;
	if (!run_has_choice(run))
		return;
	array_for_each(call, &thread->calls)
		route_add_branch(&call->route, run);
}

static void search_take(void *context, struct call_stack *stack, const struct flow_event *event)
{
	struct search *search = context;
	struct followed_thread *thread = search_thread(search, stack);
	bool has_new_time = event->time > thread->time;
	bool is_off = event->type == FLOW_INTERRUPT && event->flags & FLOW_ENDS_TRACE;

	/* An Arm exception is reported late, and may have the time at which the trace is back on.
	 */
	if (is_off && event->flags & FLOW_EXCEPTION)
		thread_wait(thread,
			    exception_is_system_call(event) ? WAIT_SYSTEM_CALL : WAIT_OFF_CPU);
	if (has_new_time)
		search_take_time(search, thread, stack, event);
	if (event->type == FLOW_RUN)
		thread_take_run(thread, event);
	else if (is_off && !(event->flags & FLOW_EXCEPTION))
		thread_wait(thread, WAIT_OFF_CPU);
	else if (event->type == FLOW_BEGIN && has_new_time)
		thread_wait(thread, WAIT_NONE);
}

static struct suspect *search_suspect(struct search *search, const struct slow_call *slow)
{
	return hashmap_insert(&search->suspects,
			      &(struct suspect){ .thread = slow->call.thread,
						 .start = slow->call.start,
						 .is_partial = slow_call_is_partial(slow) });
}

static void search_init(struct search *search, struct latency *latency)
{
	*search = (struct search){ .latency = latency };
	hashmap_init(&search->suspects, offsetof(struct suspect, route), sizeof(struct suspect));
	hashmap_init(&search->steps, sizeof(struct route_step), sizeof(struct route_step));
	route_init(&search->typical);
	array_for_each(slow, &latency->slowest)
		route_init(&search_suspect(search, slow)->route);
	array_for_each(trigger, &latency->triggered) {
		struct suspect *suspect = search_suspect(
			search, &(struct slow_call){ .call = trigger->traced, .trigger = trigger });

		route_init(&suspect->route);
		suspect->fired_trigger = true;
		suspect->outer_frame = trigger->outer_frame;
	}
}

static void search_deinit(struct search *search)
{
	hashmap_for_each(struct suspect, suspect, &search->suspects)
		route_deinit(&suspect->route);
	hashmap_deinit(&search->suspects);
	route_deinit(&search->typical);
	hashmap_deinit(&search->steps);
	array_for_each(thread, &search->threads)
		array_deinit(&thread->calls);
	array_deinit(&search->threads);
	array_deinit(&search->intervals);
}

struct error *latency_explain(struct latency *latency, struct session *session)
{
	CLEANUP(search_deinit) struct search search;
	const struct call_walk walk = {
		.functions = &latency->functions,
		.observer = { .enter = search_enter, .leave = search_leave, .context = &search },
		.before = search_take,
		.every_branch = true,
	};

	search_init(&search, latency);
	TRY(call_walk(session, &walk));
	array_for_each(slow, &latency->slowest) {
		const struct suspect *suspect = search_suspect(&search, slow);
		const struct route_comparison comparison = {
			.steps = &search.steps,
			.root = latency->function,
			.own = &suspect->route,
			.all = &search.typical,
			.is_included = suspect->is_typical,
			.has_time = latency->has_time,
		};

		route_compare(&comparison, slow);
	}
	sort_items(search.intervals.items, search.intervals.count);
	if (search.intervals.count)
		latency->resolution = search.intervals.items[search.intervals.count / 2].key;
	return NULL;
}
