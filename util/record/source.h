/*
 * An event source: the producer behind the rings, which is the kernel or a software unit.
 *
 * The recorder calls, from one thread:
 *
 *	prepare, [the workload is forked], open, map, describe, synthesize, start,
 *	[the workload is released], { wait, [the rings are read], consumed }...,
 *	stop, [the rings are read a last time], consumed, destroy
 *
 * Between rounds come enable and disable, and snapshots; one may follow stop, too. Every signal
 * that the recorder handles is blocked, so a thread that a source starts inherits that.
 */
#pragma once

#include "util/perfdata/note.h"
#include "util/record/plan.h"
#include "util/record/ring.h"

/* Takes what a source has to say outside its rings. It may be called from any operation. */
struct source_sink {
	/* A whole perf record, with its sample id if it is of the kernel's types. */
	void (*record)(struct source_sink *sink, const struct perf_event_header *record);
	/* Code that is in no file, of any size. */
	void (*code)(struct source_sink *sink, const struct note_code *code);
	/* A loss that no LOST or AUX record in a ring tells of. */
	void (*loss)(struct source_sink *sink, const struct note_loss *loss);
	void (*state)(struct source_sink *sink, const struct note_state *state);
	/* The snapshot, if one is due, is taken after this round and before the next wait(). */
	void (*trigger)(struct source_sink *sink, const struct trigger_hit *hit);
};

struct event_source {
	const struct event_source_ops *ops;
	struct source_sink *sink; /* set by the recorder before prepare() */
	/*
	 * The source's own. It may add and remove rings in map(), wait() and stop(). Each round
	 * reads them all, so a ring whose producer had ended before a round is empty after it, but
	 * for an overwritten AUX area, which is worth keeping for the next snapshot.
	 */
	ARRAY(struct ring *) rings;
	/* Set by wait() when no task of the target is left. */
	bool ended;
	/* Set before consumed(): until this monotonic_ns(), hits other than crashes are ignored. */
	uint64_t triggers_muted_until;
	/* With -S, the recorder sets this to the number of the current or the next snapshot. */
	uint64_t next_snapshot;
};

/* Open, map, enable, disable, wait and destroy are required. */
struct event_source_ops {
	/*
	 * Comes after the format's recording_options(). It may change what the workload executes.
	 */
	struct error *(*prepare)(struct event_source *source);
	/* Opens the plan's events, not yet enabled, and fills in their ids. */
	struct error *(*open)(struct event_source *source);
	/* Maps the rings, and leaves their final sizes in the plan. */
	struct error *(*map)(struct event_source *source);

	/* Gives the sink what opens each file, as TIME_CONV. The recorder writes ID_INDEX. */
	struct error *(*describe)(struct event_source *source);
	/* Gives the sink the tasks and mappings that exist already. Called once. */
	struct error *(*synthesize)(struct event_source *source);

	/*
	 * Starts the side-band and, unless options.start_disabled, the other events, now or at the
	 * workload's exec. With that option enable() may follow at once, before the exec.
	 */
	struct error *(*start)(struct event_source *source);
	/* Stops all for good and publishes the last heads. Producers never wait for room again. */
	struct error *(*stop)(struct event_source *source);
	/* One event of the plan or, for NULL, all but the side-band. Repeats are harmless. */
	struct error *(*enable)(struct event_source *source, const struct record_event *event);
	struct error *(*disable)(struct event_source *source, const struct record_event *event);

	/* Sleeps until a ring wants reading, @wake_fd is readable or @timeout_ms (>= 0) is over. */
	struct error *(*wait)(struct event_source *source, int wake_fd, int timeout_ms);
	/* Sees each record of a data area as it is read. Returns whether it goes into the file. */
	bool (*inspect)(struct event_source *source, struct ring *ring,
			const struct perf_event_header *record);
	/* The round is over: the tails have moved, and the triggers' snapshot has been taken. */
	void (*consumed)(struct event_source *source);

	/* The time on the clock of the records, in nanoseconds, or 0 if it cannot be known. */
	uint64_t (*now)(struct event_source *source);

	/* May come after any step. It leaves no producer waiting. */
	void (*destroy)(struct event_source *source);
};

static inline uint64_t event_source_now(struct event_source *source)
{
	return source->ops->now ? source->ops->now(source) : 0;
}
