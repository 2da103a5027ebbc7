/*
 * When snapshots are due.
 *
 * Requests that come in one round share one snapshot, which gets the most important reason. Times
 * are those of monotonic_ns(), and are passed in, so nothing here reads a clock.
 */
#pragma once

#include "util/perfdata/note.h"
#include "util/record/trigger.h"

#define NEVER UINT64_MAX

struct snapshot_request {
	enum note_cause cause;
	pid_t tid;
	char *reason;
	struct trigger_hit slow_call; /* zero but for a duration trigger */
};

/* Set the first three members, and zero the rest. */
struct schedule {
	uint64_t max_snapshots; /* or 0 */
	uint64_t trigger_interval_ns;
	uint64_t period_ns; /* of the timer, or 0 */

	struct snapshot_request request; /* its reason is NULL if there is none */
	uint64_t taken;
	uint64_t quiet_until; /* triggers are ignored before this */
	uint64_t next_tick;
};

void schedule_deinit(struct schedule *schedule);

/* The snapshots of a crash and of the exit are not held to the limit: there is no later chance. */
void schedule_request(struct schedule *schedule, enum note_cause cause, pid_t tid,
		      const char *reason);
void schedule_trigger(struct schedule *schedule, const struct trigger_hit *hit, uint64_t now);
/* Requests the timer's snapshot if it is due. Ticks that were missed are not made up for. */
void schedule_tick(struct schedule *schedule, uint64_t now);
/* When the timer is due next, or NEVER. */
uint64_t schedule_deadline(const struct schedule *schedule);

/* Until when hits would be ignored. */
uint64_t schedule_muted_until(const struct schedule *schedule);

/* Hands the waiting request to the caller, who frees its reason. Returns false if there is none. */
bool schedule_take(struct schedule *schedule, struct snapshot_request *request);
/* A snapshot was saved. */
void schedule_count(struct schedule *schedule, uint64_t now);
