#include "arch/software/producer/producer.h"

#include <sys/prctl.h>

/* Another thread can rename this one at any time, through /proc. */
#define NAME_CHECK_PERIOD_NS NS_PER_MS

void watch_list_add(struct watch_list *watches, const struct message *answer)
{
	for (size_t i = 0; i < min_u64(answer->watch_count, MAX_WATCHES); i++)
		array_push(&watches->list, answer->watches[i]);
}

void watch_list_forget(struct watch_list *watches, uint64_t start, uint64_t end)
{
	size_t kept = 0;

	array_for_each(watch, &watches->list) {
		if (watch->address < start || watch->address >= end)
			watches->list.items[kept++] = *watch;
	}
	watches->list.count = kept;
}

void producer_deinit(struct producer *producer)
{
	array_deinit(&producer->timed_calls);
	array_deinit(&producer->hits);
}

struct message *producer_compose(struct producer *producer, enum message_type type)
{
	struct message *message = &producer->writer.shared->message;

	message->type = type;
	return message;
}

bool producer_send(struct producer *producer)
{
	uint64_t start = monotonic_ns();
	bool answered =
		producer->traced && link_send(producer->writer.link, producer->writer.shared);

	producer->waited_ns += monotonic_ns() - start;
	return answered;
}

void producer_send_text(struct producer *producer, enum message_type type, const char *text)
{
	struct message *message = producer_compose(producer, type);
	size_t length = min_u64(strlen(text), sizeof(message->text) - 1);

	memcpy(message->text, text, length);
	message->text[length] = '\0';
	producer_send(producer);
}

void producer_send_fork(struct producer *producer, const struct fork_message *fork)
{
	producer_compose(producer, MESSAGE_FORK)->fork = *fork;
	producer_send(producer);
}

void producer_check_name(struct producer *producer)
{
	char name[COMM_SIZE] = "";

	producer->name_check_time = producer->writer.last_time + NAME_CHECK_PERIOD_NS;
	if (prctl(PR_GET_NAME, name) || !strcmp(name, producer->name))
		return;
	memcpy(producer->name, name, sizeof(name));
	producer_send_text(producer, MESSAGE_RENAME, name);
}

void producer_check_name_if_due(struct producer *producer)
{
	if (producer->writer.last_time >= producer->name_check_time)
		producer_check_name(producer);
}

/* A clock that stands still while the thread waits for the recorder. */
static uint64_t own_time(const struct producer *producer)
{
	return monotonic_ns() - producer->waited_ns;
}

static void hit(struct producer *producer, const struct watch *watch, uint64_t duration_ns)
{
	if (monotonic_ns() - producer->writer.clock_offset <
	    shared_load(producer->writer.link->control->triggers_muted_until))
		return;
	array_push(&producer->hits, (struct trigger_message){ watch->trigger, duration_ns });
	shared_store(producer->writer.shared->outcome_limit, 0);
}

/* With @loops, the function itself has branched to its first instruction. */
static void start_timing(struct producer *producer, struct timed_call call, bool loops)
{
	size_t kept = producer->timed_calls.count;

	while (kept && producer->timed_calls.items[kept - 1].sp <= call.sp)
		kept--;
	/* Of the calls that are not further up the stack, some never returned, after a longjmp. */
	for (size_t i = kept; i < producer->timed_calls.count; i++) {
		struct timed_call open = producer->timed_calls.items[i];

		if (open.watch.trigger == call.watch.trigger && open.sp == call.sp && loops)
			call = open;
		else if (open.watch.trigger != call.watch.trigger && open.sp == call.sp)
			producer->timed_calls.items[kept++] = open;
	}
	producer->timed_calls.count = kept;
	array_push(&producer->timed_calls, call);
}

void producer_enter_watched(struct producer *producer, const struct watch *watch, uint64_t source,
			    uint64_t sp, uint64_t return_address)
{
	if (watch->duration_ns)
		start_timing(producer,
			     (struct timed_call){ *watch, own_time(producer), sp, return_address },
			     source - watch->address < watch->size);
	else
		hit(producer, watch, 0);
}

void producer_return(struct producer *producer, uint64_t target, uint64_t sp)
{
	/* Only its own return ends a call: a signal handler or a coroutine has another stack. */
	for (size_t i = producer->timed_calls.count;
	     i-- > 0 && producer->timed_calls.items[i].sp <= sp;) {
		const struct timed_call *call = &producer->timed_calls.items[i];

		if (target != call->return_address || sp - call->sp > sizeof(target))
			continue;

		uint64_t duration_ns = own_time(producer) - call->start_time;

		if (duration_ns > call->watch.duration_ns)
			hit(producer, &call->watch, duration_ns);
		producer->timed_calls.count = i;
	}
}

void producer_send_hits(struct producer *producer)
{
	array_for_each(trigger, &producer->hits) {
		producer_compose(producer, MESSAGE_TRIGGER)->trigger = *trigger;
		producer_send(producer);
	}
	producer->hits.count = 0;
}

void producer_report_crash(struct producer *producer)
{
	int trigger = producer->writer.link->settings.crash_trigger;

	if (trigger >= 0)
		array_push(&producer->hits, (struct trigger_message){ .trigger = trigger });
	producer_send_hits(producer);
}
