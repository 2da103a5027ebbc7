/* A software unit's operations as an event source. */
#include <errno.h>
#include <poll.h>
#include <sched.h>

#include "arch/software/messages.h"
#include "util/base/file.h"
#include "util/perfdata/format.h"

/* A killed thread sends no message, so the recorder polls for deaths this often. */
#define DEATH_CHECK_PERIOD_NS (40 * NS_PER_MS)
#define EVENT_ID 1

static struct unit *unit_of(struct event_source *source)
{
	return container_of(source, struct unit, source);
}

static struct error *create_segments(struct unit *unit)
{
	TRY(segment_init(&unit->control_segment, sizeof(*unit->control), 0600));
	unit->control = unit->control_segment.memory;
	unit->control->user = NO_USER;
	unit_set_state(unit, unit->plan->options.start_disabled ? UNIT_DISABLED : UNIT_TRACING);

	/* A process that has changed its user id reads these too. */
	TRY(segment_init(&unit->settings_segment, sizeof(unit->settings), 0644));
	unit->settings.magic = SHARED_MAGIC;
	unit->settings.control_id = unit->control_segment.id;
	unit->settings.settings_id = unit->settings_segment.id;
	memcpy(unit->settings_segment.memory, &unit->settings, sizeof(unit->settings));
	return unit_offer_channel(unit);
}

/* The segments have to be where the targets can attach them, which may be in a container. */
static struct error *enter_target_namespace(struct unit *unit)
{
	pid_t first = unit->targets.ids.count ? unit->targets.ids.items[0] : 0;

	if (!first || segment_is_within_reach_of(first))
		return NULL;
	return error_wrap(segment_enter_namespace(first, &unit->own_namespace),
			  "cannot attach to process %d", first);
}

/* Called before the fork, so that a command that only sets the duration stays outside. */
static void leave_target_namespace(struct unit *unit)
{
	if (unit->own_namespace >= 0)
		setns(unit->own_namespace, CLONE_NEWIPC);
	file_close(&unit->own_namespace);
}

static struct error *source_prepare(struct event_source *source)
{
	struct unit *unit = unit_of(source);

	unit->side_band.sink = source->sink;
	perf_code_init(&unit->perf_code, unit->plan);
	if (unit->targets.ids.count)
		TRY(watches_check_running(&unit->watches, &unit->targets));
	else
		TRY(watches_check(&unit->watches, unit->program.path));
	TRY(enter_target_namespace(unit));
	TRY(create_segments(unit));
	if (unit->ops->prepare)
		TRY(unit->ops->prepare(unit));
	leave_target_namespace(unit);
	return NULL;
}

static struct error *source_open(struct event_source *source)
{
	struct unit *unit = unit_of(source);
	struct record_event *event = record_plan_find_event(unit->plan, EVENT_TRACE);
	pid_t pid =
		unit->targets.ids.count ? unit->targets.ids.items[0] : unit->plan->workload->pid;

	TRY(enter_target_namespace(unit));
	array_push(&event->ids, (struct event_id){ .id = EVENT_ID, .cpu = -1, .tid = pid });
	unit->side_band.event = event;
	TRY(kernel_triggers_open(unit->plan, &unit->tracepoints));
	return doorbell_start(&unit->doorbell, &unit->control->bell);
}

/* Rings come and go with their threads. */
static struct error *source_map(UNUSED struct event_source *source)
{
	return NULL;
}

/* The trace's clock counts nanoseconds. */
static struct error *source_describe(struct event_source *source)
{
	struct perfdata_time_conv_record record = {
		.header = { .type = PERFDATA_RECORD_TIME_CONV, .size = sizeof(record) },
		.multiplier = 1,
		.has_zero = true,
	};

	source->sink->record(source->sink, &record.header);
	return NULL;
}

static struct error *source_start(struct event_source *source)
{
	struct unit *unit = unit_of(source);

	return unit->ops->start ? unit->ops->start(unit) : NULL;
}

static struct error *source_enable(struct event_source *source,
				   UNUSED const struct record_event *event)
{
	unit_set_state(unit_of(source), UNIT_TRACING);
	return NULL;
}

static struct error *source_disable(struct event_source *source,
				    UNUSED const struct record_event *event)
{
	unit_set_state(unit_of(source), UNIT_DISABLED);
	messages_serve_until_quiet(unit_of(source));
	return NULL;
}

static void serve_unit(struct unit *unit)
{
	if (unit->ops->serve)
		unit->ops->serve(unit);
}

static struct error *source_wait(struct event_source *source, int wake_fd, int timeout_ms)
{
	struct unit *unit = unit_of(source);
	struct pollfd fds[] = { { .fd = wake_fd, .events = POLLIN },
				{ .fd = unit->doorbell.fd, .events = POLLIN },
				{ .fd = kernel_triggers_fd(unit->tracepoints), .events = POLLIN } };

	if (poll(fds, ARRAY_SIZE(fds), timeout_ms) < 0 && errno != EINTR)
		return error_errno(errno, "cannot wait for the traced program");
	doorbell_clear(&unit->doorbell);
	messages_serve(unit);
	serve_unit(unit);
	if (monotonic_ns() >= unit->next_death_check) {
		unit_check_deaths(unit, 0);
		unit->next_death_check = monotonic_ns() + DEATH_CHECK_PERIOD_NS;
	}
	unit_publish_heads(unit);
	unit_update_rings(unit);
	return kernel_triggers_read(unit->tracepoints, source->sink);
}

static void source_consumed(struct event_source *source)
{
	struct unit *unit = unit_of(source);

	array_for_each(channel, &unit->channels) {
		if ((*channel)->state == CHANNEL_LIVE)
			channel_publish_tail(*channel);
	}
	shared_store(unit->control->triggers_muted_until, source->triggers_muted_until);
	messages_answer_triggers(unit);
	serve_unit(unit);
}

static struct error *source_stop(struct event_source *source)
{
	struct unit *unit = unit_of(source);

	/* With -Se, take the threads' states now: the snapshot itself comes after the detach. */
	if (unit->plan->snapshot_at_exit)
		messages_hold_threads(unit);
	unit_set_state(unit, UNIT_CLOSED);
	unit_serve_control(unit);
	messages_serve_until_quiet(unit);
	if (unit->ops->stop)
		unit->ops->stop(unit);
	array_for_each(channel, &unit->channels) {
		if ((*channel)->state != CHANNEL_ENDED)
			channel_end(*channel);
	}
	unit_update_rings(unit);
	watches_report_unmatched(&unit->watches);
	return kernel_triggers_read(unit->tracepoints, source->sink);
}

static uint64_t source_now(struct event_source *source)
{
	return unit_take_time(unit_of(source));
}

static void source_destroy(struct event_source *source)
{
	struct unit *unit = unit_of(source);

	if (unit->control && unit->state != UNIT_CLOSED) {
		unit_set_state(unit, UNIT_CLOSED);
		if (unit->ops->stop)
			unit->ops->stop(unit);
	}
	doorbell_stop(&unit->doorbell);
	kernel_triggers_close(unit->tracepoints);
	array_for_each(channel, &unit->channels)
		channel_destroy(*channel);
	array_deinit(&unit->channels);
	array_for_each(channel, &unit->ended)
		channel_destroy(*channel);
	array_deinit(&unit->ended);
	array_deinit(&source->rings);
	channel_destroy(unit->offer);
	segment_deinit(&unit->control_segment);
	segment_deinit(&unit->settings_segment);
	messages_deinit(unit);
	perf_code_deinit(&unit->perf_code);
	watches_deinit(&unit->watches);
	if (unit->ops->deinit)
		unit->ops->deinit(unit);
	free(unit->state_of_ops);
	program_deinit(&unit->program);
	leave_target_namespace(unit);
	id_list_deinit(&unit->targets);
	free(unit);
}

static const struct event_source_ops source_ops = {
	.prepare = source_prepare,
	.open = source_open,
	.map = source_map,
	.describe = source_describe,
	.start = source_start,
	.stop = source_stop,
	.enable = source_enable,
	.disable = source_disable,
	.wait = source_wait,
	.consumed = source_consumed,
	.now = source_now,
	.destroy = source_destroy,
};

struct unit *unit_create(struct record_plan *plan, const struct unit_ops *ops)
{
	struct unit *unit = xcalloc(1, sizeof(*unit));

	unit->source.ops = &source_ops;
	unit->plan = plan;
	unit->ops = ops;
	unit->user = NO_USER;
	unit->own_namespace = -1;
	unit->state_of_ops = xcalloc(1, ops->state_size);
	messages_init(unit);
	watches_init(&unit->watches, plan);
	return unit;
}
