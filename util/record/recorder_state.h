/* The recorder's state, which its files share: the loop, snapshots and commands. */
#pragma once

#include "util/record/control.h"
#include "util/record/counters.h"
#include "util/record/record_output.h"
#include "util/record/schedule.h"
#include "util/record/signals.h"

struct recorder {
	struct record_plan *plan;
	const struct recorder_settings *settings;
	struct event_source *source;
	struct source_sink sink;
	struct ring_reader reader;
	struct record_output output;
	struct counter_log counters;
	struct schedule schedule;
	struct signals signals;
	struct control control;
	int wake_fd; /* readable when a signal or a command waits */

	/* Times of monotonic_ns(), or NEVER. */
	uint64_t started_at;
	uint64_t enable_at;
	uint64_t switch_at;
	uint64_t stop_at;

	int stop_signal;  /* that asked the recorder to stop, or 0 */
	bool was_stopped; /* the recording ended on request, not by itself or by an error */
	bool is_paused;	  /* the trace was disabled on request */
	bool switch_wanted;
	bool file_has_snapshot;
	bool owes_acknowledgement;
	bool ignored_a_signal;
	bool caught_crash;
	pid_t crashed_tid; /* in the command's own process, if the source has seen that */
};

/* recorder_snapshots.c */

void recorder_take_hit(struct recorder *recorder, const struct trigger_hit *hit);
/* Asks for what is due when the recording ends: the snapshot of a crash, or of -Se. */
void recorder_request_last_snapshot(struct recorder *recorder);
/*
 * Takes the snapshot that is due, if any, and ends the round: the source hears of it, the file is
 * flushed and the snapshot confirmed. Sets *@saved if there was one.
 */
MUST_CHECK struct error *recorder_end_round(struct recorder *recorder, bool *saved);

/* recorder_commands.c */

/* Acts on the signals that have come. */
void recorder_obey_signals(struct recorder *recorder);
/* Acts on one control command. It is acknowledged once the round has put its effect on disk. */
MUST_CHECK struct error *recorder_obey_control(struct recorder *recorder);
MUST_CHECK struct error *recorder_enable(struct recorder *recorder, bool enable,
					 const struct record_event *event);
