#include "arch/software/messages.h"

#include <poll.h>
#include <sys/mman.h>

/* A thread that is stopped, or starved, is left as it is after this long. */
#define QUIET_TIMEOUT_NS (500 * NS_PER_MS)
#define QUIET_POLL_NS (50 * NS_PER_US)

struct known_fork {
	int64_t tid;
	uint64_t nonce;
};

void messages_init(struct unit *unit)
{
	hashmap_init(&unit->forks, sizeof(int64_t), sizeof(struct known_fork));
}

void messages_deinit(struct unit *unit)
{
	hashmap_deinit(&unit->forks);
}

static void take_fork(struct unit *unit, const struct channel *channel, struct fork_message *fork)
{
	if (!channel_translate_ids(channel, fork))
		return;

	struct side_band_stamp stamp = { fork->pid, fork->tid, unit_take_time(unit), -1 };

	if (fork->pid != fork->parent_pid) {
		struct known_fork *known = hashmap_insert(&unit->forks, &(int64_t){ fork->tid });

		if (known->nonce == fork->nonce)
			return;
		known->nonce = fork->nonce;
	}
	side_band_task(&unit->side_band, stamp, PERF_RECORD_FORK, 0, fork->parent_pid,
		       fork->parent_tid);
}

void messages_announce_mapping(struct unit *unit, const struct channel *channel,
			       struct code_mapping *mapping, struct message *answer)
{
	bool has_file = mapping->path;

	mapping->protection = PROT_READ | PROT_EXEC;
	mapping->flags = MAP_PRIVATE;
	if (!has_file) {
		mapping->file_offset = mapping->start;
		mapping->inode = 0;
		mapping->path = "//anon";
	}
	side_band_mapping(&unit->side_band, unit_stamp(unit, channel), mapping);
	if (*mapping->path == '/' && has_file)
		answer->watch_count =
			watches_find(&unit->watches, channel->ring.tid, mapping, answer->watches);
}

static void take_mapping(struct unit *unit, struct channel *channel, struct message *message)
{
	const struct mapping_message *sent = &message->mapping;
	AUTO_FREE char *path = *message->text ? xstrdup(message->text) : NULL;
	struct code_mapping mapping = {
		.start = sent->address,
		.end = sent->address + sent->size,
		.file_offset = sent->offset,
		.major = sent->major,
		.minor = sent->minor,
		.inode = sent->inode,
		.path = path,
	};

	messages_announce_mapping(unit, channel, &mapping, message);
}

static void take_code(struct unit *unit, struct channel *channel, const struct message *message)
{
	struct side_band_stamp stamp = unit_stamp(unit, channel);
	struct note_code code = { .pid = stamp.pid,
				  .time = stamp.time,
				  .address = message->code.address,
				  .name = "",
				  .bytes = (const uint8_t *)message->text,
				  .size = message->code.size };

	unit->source.sink->code(unit->source.sink, &code);
	perf_code_add(&unit->perf_code, &unit->side_band, stamp, &code);
}

static void take_trigger(struct unit *unit, struct channel *channel, const struct message *message)
{
	struct trigger_hit hit = {
		.trigger = &unit->plan->options.triggers.items[message->trigger.trigger],
		.pid = channel->pid,
		.tid = channel->ring.tid,
		.duration_ns = message->trigger.duration_ns,
	};

	unit->source.sink->trigger(unit->source.sink, &hit);
}

static bool is_sound(const struct unit *unit, const struct message *message)
{
	switch (message->type) {
	case MESSAGE_FORK:
		return message->fork.tid > 0;
	case MESSAGE_CODE:
		return message->code.size <= sizeof(message->text);
	case MESSAGE_TRIGGER:
		return message->trigger.trigger < unit->plan->options.triggers.count;
	case MESSAGE_EXEC:
	case MESSAGE_RENAME:
	case MESSAGE_ATTACH:
		return memchr(message->text, '\0', COMM_SIZE);
	case MESSAGE_MAPPING:
	case MESSAGE_LOSS:
		return memchr(message->text, '\0', sizeof(message->text));
	case MESSAGE_EXEC_AHEAD:
		return unit->ops->take_message &&
		       memchr(message->text, '\0', sizeof(message->text));
	case MESSAGE_QUERY_CODE:
	case MESSAGE_LIST_CODE:
	case MESSAGE_READ_FILE:
	case MESSAGE_EXEC_FAILED:
	case MESSAGE_DEATH:
	case MESSAGE_CORE_DUMP:
	case MESSAGE_BOOTED:
		return unit->ops->take_message;
	default:
		return false;
	}
}

static void take_message(struct unit *unit, struct channel *channel, struct message *message)
{
	message->watch_count = 0;
	switch (message->type) {
	case MESSAGE_EXEC:
		unit_check_deaths(unit, channel->pid);
		side_band_name(&unit->side_band, unit_stamp(unit, channel),
			       PERF_RECORD_MISC_COMM_EXEC, message->text);
		break;
	case MESSAGE_RENAME:
	case MESSAGE_ATTACH:
		side_band_name(&unit->side_band, unit_stamp(unit, channel), 0, message->text);
		break;
	case MESSAGE_FORK:
		take_fork(unit, channel, &message->fork);
		break;
	case MESSAGE_CODE:
		take_code(unit, channel, message);
		break;
	case MESSAGE_LOSS:
		unit_report_loss(unit, channel, message->text);
		break;
	case MESSAGE_MAPPING:
		take_mapping(unit, channel, message);
		break;
	case MESSAGE_TRIGGER:
		take_trigger(unit, channel, message);
		return;
	default:
		unit->ops->take_message(unit, channel, message);
	}
	if (channel->state == CHANNEL_LIVE)
		channel_answer(channel, message);
}

static void serve_channel(struct unit *unit, struct channel *channel, bool with_triggers)
{
	struct message message;

	if (channel->state == CHANNEL_ENDED || !channel_receive(channel, &message))
		return;
	if (!channel_is_intact(channel) || !is_sound(unit, &message)) {
		unit_abandon(unit, channel);
		return;
	}
	if (message.type == MESSAGE_TRIGGER && !with_triggers) {
		channel->owes_answer = false; /* it is received again in the next round */
		return;
	}
	if (channel->state == CHANNEL_OFFERED)
		channel_open(channel, unit->next_index++);
	take_message(unit, channel, &message);
}

static void serve(struct unit *unit, bool with_triggers)
{
	unit_serve_control(unit);
	array_for_each(channel, &unit->channels)
		serve_channel(unit, *channel, with_triggers);
}

void messages_serve(struct unit *unit)
{
	serve(unit, true);
}

void messages_await(struct unit *unit, int timeout_ms)
{
	poll(&(struct pollfd){ .fd = unit->doorbell.fd, .events = POLLIN }, 1, timeout_ms);
	doorbell_clear(&unit->doorbell);
	serve(unit, false);
}

void messages_answer_triggers(struct unit *unit)
{
	array_for_each(channel, &unit->channels) {
		if ((*channel)->state == CHANNEL_LIVE && (*channel)->owes_answer)
			channel_answer(*channel, NULL);
	}
}

static bool is_quiet(const struct unit *unit)
{
	array_for_each(channel, &unit->channels) {
		if ((*channel)->state == CHANNEL_LIVE && !channel_trace_is_off(*channel))
			return false;
	}
	return true;
}

/* A thread that waits for an answer may hold a lock that the others need to go on. */
void messages_serve_until_quiet(struct unit *unit)
{
	uint64_t deadline = monotonic_ns() + QUIET_TIMEOUT_NS;

	unit_check_deaths(unit, 0);
	while (!is_quiet(unit) && monotonic_ns() < deadline) {
		nanosleep(&(struct timespec){ .tv_nsec = QUIET_POLL_NS }, NULL);
		serve(unit, false);
		unit_publish_heads(unit);
		unit_check_deaths(unit, 0);
	}
	unit_publish_heads(unit);
}

void messages_hold_threads(struct unit *unit)
{
	if (unit->state == UNIT_TRACING)
		unit_set_state(unit, UNIT_HELD);
	messages_serve_until_quiet(unit);
	if (unit->ops->see_held_threads && unit->plan->mode == RECORD_SNAPSHOT)
		unit->ops->see_held_threads(unit);
}
