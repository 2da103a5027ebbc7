#include "arch/software/unit.h"

#include "arch/software/stream.h"
#include "util/etm/info.h"

#define MAX_PRINTED_LOSSES 10
/* The most channels to keep that a thread has claimed but never attached. */
#define MAX_UNUSED_CHANNELS 32
/*
 * The rings of ended threads wait for a snapshot. Beyond these limits the oldest are dropped, but
 * not so soon that a process which crashes with many threads would lose any.
 */
#define MAX_KEPT_RINGS 4096
#define MAX_KEPT_BYTES (128 * MIB)
#define LEAST_KEPT_NS (2 * NS_PER_SECOND)

uint64_t unit_take_time(struct unit *unit)
{
	unit->last_time = max_u64(monotonic_ns(), unit->last_time + 1);
	return unit->last_time;
}

struct side_band_stamp unit_stamp(struct unit *unit, const struct channel *channel)
{
	return (struct side_band_stamp){ channel->pid, channel->ring.tid, unit_take_time(unit),
					 -1 };
}

void unit_report_loss(struct unit *unit, const struct channel *channel, const char *reason)
{
	struct note_loss loss = { .time = unit_take_time(unit),
				  .cpu = -1,
				  .tid = channel ? channel->ring.tid : -1,
				  .reason = reason };

	unit->source.sink->loss(unit->source.sink, &loss);
	if (++unit->losses <= MAX_PRINTED_LOSSES)
		notify(unit->plan->notifier, "%s%s", reason,
		       unit->losses == MAX_PRINTED_LOSSES ? " (more are only recorded)" : "");
}

static uint32_t offered_id(const struct unit *unit)
{
	return unit->offer ? unit->offer->segment.id : OFFER_FAILED;
}

struct error *unit_offer_channel(struct unit *unit)
{
	struct error *error = channel_create(&unit->settings, &unit->offer);

	if (!error && unit->user != NO_USER)
		segment_grant(&unit->offer->segment, unit->user);
	shared_store(unit->control->offer, offered_id(unit));
	futex_wake(&unit->control->offer);
	return error;
}

static void renew_offer(struct unit *unit)
{
	if (shared_load(unit->control->offer) == offered_id(unit))
		return;
	if (unit->offer)
		array_push(&unit->channels, unit->offer);
	unit->offer = NULL;
	/* A thread that finds no offer counts itself as untraced. */
	error_destroy(unit_offer_channel(unit));
}

void unit_admit_user(struct unit *unit, uid_t user)
{
	unit->user = user;
	segment_grant(&unit->control_segment, user);
	if (unit->offer)
		segment_grant(&unit->offer->segment, user);
}

static void grant_access(struct unit *unit)
{
	uint32_t user = shared_load(unit->control->user);

	if (user == NO_USER)
		return;
	segment_grant(&unit->control_segment, user);
	array_for_each(channel, &unit->channels) {
		if ((*channel)->state == CHANNEL_OFFERED)
			segment_grant(&(*channel)->segment, user);
	}
	shared_store(unit->control->user, NO_USER);
	futex_wake(&unit->control->user);
}

void unit_serve_control(struct unit *unit)
{
	uint32_t untraced = shared_load(unit->control->untraced_threads);

	if (shared_load(unit->control->state) != unit->state) {
		unit_report_loss(unit, NULL, "the program wrote over the trace unit's state");
		unit_set_state(unit, unit->state);
	}
	renew_offer(unit);
	grant_access(unit);
	if (untraced != unit->untraced_threads)
		unit_report_loss(
			unit, NULL,
			"a thread runs without trace: there is no shared memory for its ring");
	unit->untraced_threads = untraced;
}

void unit_set_state(struct unit *unit, enum unit_state state)
{
	unit->state = state;
	shared_store(unit->control->state, state);
	futex_wake(&unit->control->state);
	array_for_each(channel, &unit->channels) {
		if ((*channel)->state == CHANNEL_LIVE)
			channel_alert(*channel);
	}
}

void unit_abandon(struct unit *unit, struct channel *channel)
{
	unit_report_loss(
		unit, channel,
		"the program wrote over a thread's ring; that thread runs on without trace");
	channel_end(channel);
}

/* A decoder of ETM takes only the trace that AUX records tell of. */
static void announce_trace(struct unit *unit, struct channel *channel, uint64_t old_head)
{
	uint64_t size = channel_head(channel) - old_head;

	if (size && !unit->settings.overwrite && stream_cuts_at_sync(unit->settings.isa))
		side_band_aux(&unit->side_band, unit_stamp(unit, channel), old_head, size,
			      ETM_AUX_FORMAT_RAW);
}

static void finish_dead_thread(struct unit *unit, struct channel *channel)
{
	uint64_t old_head = channel_head(channel);

	if (!channel_is_intact(channel) || !channel_finish_trace(channel)) {
		unit_abandon(unit, channel);
		return;
	}
	if (unit->settings.logs_branches && !channel_trace_is_off(channel))
		unit_report_loss(unit, channel,
				 "a thread was killed as it ran; its last few branches are lost");
	announce_trace(unit, channel, old_head);
	/* A thread that executes another program lives on, under its process's id. */
	if (channel_fate(channel) != THREAD_LEAVES &&
	    (channel_fate(channel) != THREAD_EXECUTES || channel->ring.tid != channel->pid))
		side_band_task(&unit->side_band, unit_stamp(unit, channel), PERF_RECORD_EXIT, 0,
			       channel->pid, channel->pid);
	channel_end(channel);
}

void unit_check_deaths(struct unit *unit, pid_t pid)
{
	array_for_each(each, &unit->channels) {
		struct channel *channel = *each;

		if (channel->state == CHANNEL_LIVE && (!pid || channel->pid == pid) &&
		    !segment_is_shared(&channel->segment))
			finish_dead_thread(unit, channel);
	}
}

void unit_publish_heads(struct unit *unit)
{
	array_for_each(each, &unit->channels) {
		struct channel *channel = *each;
		uint64_t old_head = channel_head(channel);

		if (channel->state != CHANNEL_LIVE)
			continue;
		if (channel_fate(channel) == THREAD_EXITS)
			finish_dead_thread(unit, channel);
		else if (channel_is_intact(channel) && channel_publish_head(channel))
			announce_trace(unit, channel, old_head);
		else
			unit_abandon(unit, channel);
	}
}

/* Takes the ended channels, and the oldest of too many unused ones, out of the list. */
static void sort_out_channels(struct unit *unit)
{
	size_t unused = 0, kept = 0;

	array_for_each(channel, &unit->channels)
		unused += (*channel)->state == CHANNEL_OFFERED;
	array_for_each(each, &unit->channels) {
		struct channel *channel = *each;

		if (channel->state == CHANNEL_ENDED)
			array_push(&unit->ended, channel);
		else if (channel->state == CHANNEL_OFFERED && unused-- > MAX_UNUSED_CHANNELS &&
			 !segment_is_shared(&channel->segment))
			channel_destroy(channel);
		else
			unit->channels.items[kept++] = channel;
	}
	unit->channels.count = kept;
}

static void drop_ended_channels(struct unit *unit)
{
	uint64_t now = monotonic_ns(), bytes = 0;
	size_t count = unit->ended.count, kept = 0;

	array_for_each(channel, &unit->ended)
		bytes += (*channel)->ring.aux_size;
	array_for_each(each, &unit->ended) {
		struct channel *channel = *each;
		bool is_evicted = unit->settings.overwrite &&
				  (count > MAX_KEPT_RINGS || bytes > MAX_KEPT_BYTES) &&
				  now - channel->end_time > LEAST_KEPT_NS;

		if (channel->ring.aux_old != channel_head(channel) && !is_evicted) {
			unit->ended.items[kept++] = channel;
			continue;
		}
		count--;
		bytes -= channel->ring.aux_size;
		channel_destroy(channel);
	}
	unit->ended.count = kept;
}

void unit_update_rings(struct unit *unit)
{
	sort_out_channels(unit);
	drop_ended_channels(unit);
	unit->source.rings.count = 0;
	array_for_each(channel, &unit->ended)
		array_push(&unit->source.rings, &(*channel)->ring);
	array_for_each(channel, &unit->channels) {
		if ((*channel)->state == CHANNEL_LIVE)
			array_push(&unit->source.rings, &(*channel)->ring);
	}
}
