/*
 * A software trace unit as the recorder runs it: the event source, and all that it holds.
 *
 * A producer inside each traced process writes real Intel PT or ETMv4 into a ring for each thread.
 * The units differ in how the producer gets there, which is their struct unit_ops: native/ injects
 * a translator, and qemu/ runs the program under QEMU with a plugin.
 */
#pragma once

#include "arch/software/channel.h"
#include "arch/software/doorbell.h"
#include "arch/software/perf_code.h"
#include "arch/software/program.h"
#include "arch/software/watches.h"
#include "util/base/hashmap.h"
#include "util/record/kernel/triggers.h"
#include "util/record/side_band.h"

struct unit;

/* Only accept_program() is required. */
struct unit_ops {
	const char *name; /* of its event, and in "the native unit" */
	const char *verb; /* for "cannot emulate PROGRAM" */
	enum note_unit kind;
	uint32_t step_size; /* for the settings */
	size_t state_size;  /* of the unit's ->state_of_ops */

	/* Checks that the unit can trace its ->program here. */
	struct error *(*accept_program)(struct unit *unit);
	/* The same for its running ->targets. It is NULL if the unit cannot attach. */
	struct error *(*accept_targets)(struct unit *unit);
	/* Tries what would otherwise fail only at the start, so that a default can be chosen. */
	struct error *(*probe)(void);
	/* The segments exist. This may change what the workload executes. */
	struct error *(*prepare)(struct unit *unit);
	/* The workload, if there is one, has been forked, and waits before its exec. */
	struct error *(*start)(struct unit *unit);
	/* The unit is closed, and its channels are still there. */
	void (*stop)(struct unit *unit);
	/* After each wait, and at the end of each round. */
	void (*serve)(struct unit *unit);
	/* The threads are held for a snapshot that is not a periodic one. */
	void (*see_held_threads)(struct unit *unit);
	/* For messages of the unit's own. It leaves the answer in @message. */
	void (*take_message)(struct unit *unit, struct channel *channel, struct message *message);
	void (*deinit)(struct unit *unit);
};

struct unit {
	struct event_source source;
	const struct unit_ops *ops;
	void *state_of_ops; /* zeroed at first */
	struct record_plan *plan;
	struct side_band side_band;
	struct unit_settings settings;
	struct program program; /* of the command, unless there are targets */
	struct id_list targets; /* running processes */
	struct perf_code perf_code;
	struct watches watches;
	struct kernel_triggers *tracepoints; /* or NULL */

	struct segment settings_segment, control_segment;
	struct shared_control *control;
	struct doorbell doorbell;
	enum unit_state state;
	uid_t user;	   /* who gets each new channel, or NO_USER */
	int own_namespace; /* the recorder's IPC namespace, while it is in the targets'; or -1 */

	struct channel *offer;		  /* or NULL */
	ARRAY(struct channel *) channels; /* those that threads have claimed, oldest first */
	ARRAY(struct channel *) ended;	  /* in the order of their ends */
	int next_index;
	uint64_t next_death_check;

	struct hashmap forks; /* the last fork of each tid, to drop its second report */
	uint32_t untraced_threads;
	uint64_t losses;
	uint64_t last_time;
};

/* Its settings and its program are still to be filled in. Its source's destroy() frees it. */
struct unit *unit_create(struct record_plan *plan, const struct unit_ops *ops);

/* The time for the next record. No two are the same. */
uint64_t unit_take_time(struct unit *unit);
struct side_band_stamp unit_stamp(struct unit *unit, const struct channel *channel);
/* Writes a loss note, and tells the user. @channel may be NULL. */
void unit_report_loss(struct unit *unit, const struct channel *channel, const char *reason);

MUST_CHECK struct error *unit_offer_channel(struct unit *unit);
/* Ends the channels of the threads of @pid that are gone, or of all processes for 0. */
void unit_check_deaths(struct unit *unit, pid_t pid);
/* Gives up on a channel that the program has written over. */
void unit_abandon(struct unit *unit, struct channel *channel);
void unit_publish_heads(struct unit *unit);
/* Lists the rings for the reader, and frees the channels that have nothing more to give. */
void unit_update_rings(struct unit *unit);
/* Lets a process of this user join. */
void unit_admit_user(struct unit *unit, uid_t user);
/* Serves the control segment: replaces a claimed offer, and admits users that ask for it. */
void unit_serve_control(struct unit *unit);

/* Publishes @state and alerts all threads. It does not wait for them. */
void unit_set_state(struct unit *unit, enum unit_state state);
