/* The emulated trace unit as the recorder runs it: the event source, and all that it holds. */
#pragma once

#include "arch/emulated/channel.h"
#include "arch/emulated/doorbell.h"
#include "arch/emulated/launch.h"
#include "arch/emulated/perf_code.h"
#include "arch/emulated/watches.h"
#include "util/base/table.h"
#include "util/record/kernel/triggers.h"
#include "util/record/side_band.h"

struct unit {
	struct event_source source;
	struct record_plan *plan;
	struct side_band side_band;
	struct unit_settings settings;
	struct program program;
	struct launch launch;
	struct perf_code perf_code;
	struct watches watches;
	struct kernel_triggers *tracepoints; /* or NULL */

	struct segment settings_segment, control_segment;
	struct shared_control *control;
	struct doorbell doorbell;
	enum unit_state state;

	struct channel *offer;		  /* or NULL */
	ARRAY(struct channel *) channels; /* taken ones, oldest first */
	ARRAY(struct channel *) ended;	  /* in the order of their ends */
	int next_index;
	uint64_t next_death_check;

	struct table forks; /* the newest of each thread id */
	uint32_t untraced_threads;
	uint64_t losses;
	uint64_t last_time;
};

/* The time for the next record. No two are the same. */
uint64_t unit_take_time(struct unit *unit);
struct side_band_stamp unit_stamp(struct unit *unit, const struct channel *channel);
/* Puts it in the recording, and tells the user. @channel may be NULL. */
void unit_report_loss(struct unit *unit, const struct channel *channel, const char *reason);

MUST_CHECK struct error *unit_offer_channel(struct unit *unit);
/* Ends the channels of the threads of @pid that are gone, or of all processes for 0. */
void unit_check_deaths(struct unit *unit, pid_t pid);
/* Gives up on a channel that the program has written over. */
void unit_abandon(struct unit *unit, struct channel *channel);
void unit_publish_heads(struct unit *unit);
/* Lists the rings for the reader, and frees the channels that have nothing more to give. */
void unit_update_rings(struct unit *unit);
/* Keeps a channel on offer, and grants access to it. */
void unit_serve_control(struct unit *unit);

/* Tells all threads, without waiting for them. */
void unit_set_state(struct unit *unit, enum unit_state state);
