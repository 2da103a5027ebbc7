/*
 * The plan of a recording: what the user asked for, and the events that will deliver it.
 *
 * It is filled in steps. The command line sets ->options. Creating the event source turns the
 * event strings into ->events. The trace format's recording_options() adjusts them, adds the
 * side-band events that it needs and settles the mode and the sizes. Opening the source fills in
 * the events' ids. After that the plan only describes the recording, and goes into its header.
 */
#pragma once

#include <linux/perf_event.h>

#include "util/base/buffer.h"
#include "util/base/error.h"
#include "util/base/units.h"
#include "util/perfdata/note.h"
#include "util/record/trigger.h"
#include "util/record/workload.h"

/* How samples get their call chains: by frame pointer, or from a saved stack that is unwound. */

struct chain_mode {
	bool has_chains;
	uint32_t stack_size; /* the bytes of user stack in each sample; 0 for the frame pointer */
};

/* "fp", "dwarf" or "dwarf,SIZE". An error is about @what. */
MUST_CHECK struct error *chain_mode_parse(const char *what, const char *text,
					  struct chain_mode *mode);
/* "SIZE" alone, which stands for "dwarf,SIZE". */
MUST_CHECK struct error *chain_mode_parse_size(const char *what, const char *text,
					       struct chain_mode *mode);
void chain_mode_apply(struct chain_mode mode, struct perf_event_attr *attr);

enum record_mode {
	RECORD_SAMPLES, /* ordinary events, no instruction trace */
	RECORD_FULL,
	RECORD_SNAPSHOT,    /* -S */
	RECORD_AUX_SAMPLES, /* --aux-sample: the kernel puts trace into samples */
	RECORD_PERIODIC,    /* --aux-sample where it cannot: snapshots on a timer */
};

/* With none of these set, the target is the workload. */
struct record_target {
	struct id_list pids; /* -p */
	struct id_list tids; /* -t */
	struct id_list cpus; /* -C */
	bool all_cpus;	     /* -a */
	bool per_thread;     /* --per-thread */
	bool no_inherit;     /* -i */
};

/* One -e, which may be a list or a group. */
struct event_request {
	const char *text;
	const char *filter; /* the --filter after it, or NULL */
};

/* The strings belong to the command line. A number that the user did not give is 0. */
struct record_options {
	ARRAY(struct event_request) events;
	struct record_target target;
	const char *snapshot; /* what follows -S, maybe ""; NULL without -S */
	bool aux_sample;      /* --aux-sample */
	uint64_t aux_sample_size;
	uint64_t data_size; /* -m: bytes, a power of two of pages */
	uint64_t aux_size;
	uint64_t frequency; /* -F */
	uint64_t period;    /* -c */
	struct chain_mode call_graph;
	bool switch_events;
	bool kcore;
	bool start_disabled;  /* -D: nothing is enabled until the source's enable() */
	const char *counters; /* --counters, or NULL */
	const char *sysroot;  /* where the emulator finds a foreign program's libraries, or NULL */
	ARRAY(struct trigger) triggers;
};

enum event_role {
	EVENT_ORDINARY, /* sampled, or a tracepoint */
	EVENT_TRACE,	/* fills the AUX rings */
	EVENT_SIDE_BAND,
};

/* One opened instance of an event. */
struct event_id {
	uint64_t id;
	int ring; /* the index of the ring that it writes to */
	int cpu;  /* or -1 */
	pid_t tid;
};

struct record_event {
	struct perf_event_attr attr; /* the file keeps its first 128 bytes */
	uint64_t config3;	     /* apart, because the attr in the file ends before it */
	enum event_role role;
	char *name;		     /* as shown to the user: "intel_pt//u" */
	char *pmu;		     /* "intel_pt", or NULL if the event names none */
	char *filter;		     /* or NULL */
	struct record_event *leader; /* NULL unless it follows a leader, earlier in the list */
	bool system_wide;	     /* on every CPU for all tasks, whatever the target */
	bool levels_given;	     /* by the modifiers u, k or h */
	uint64_t user_config;	     /* the bits of attr.config that the user's terms cover */
	ARRAY(struct event_id) ids;  /* perf needs at least one */
};

struct record_plan {
	struct record_options options;
	const struct notifier *notifier;
	const char *root;	    /* goes before paths in /sys and /proc: "" but in tests */
	const char *build_id_cache; /* NULL to save no images */
	struct workload *workload;  /* NULL without a command */

	ARRAY(struct record_event *) events;
	enum record_mode mode;
	/* Of each ring, in bytes. They start as in the options; 0 leaves it to the next step. */
	uint64_t data_size;
	uint64_t aux_size;
	/* The most that a snapshot takes from a ring; 0 is the whole ring. */
	uint64_t snapshot_size;
	bool snapshot_at_exit;

	enum note_unit unit;
	const char *machine;	    /* of the traced code, as uname -m; NULL is this host */
	struct buffer tracing_data; /* tracepoint formats, as in perf's TRACING_DATA feature */
};

/* Whether samples have stacks. perf then needs data mappings too, to find the unwind tables. */
bool record_plan_saves_stacks(const struct record_plan *plan);
void record_plan_deinit(struct record_plan *plan);

/* Appends an event that is zero but for its role, a copy of its name, and attr.size. */
struct record_event *record_plan_add_event(struct record_plan *plan, enum event_role role,
					   const char *name);
/* Makes @event, which is in no group, the last member of @leader's. A group is a run of events. */
void record_plan_join_group(struct record_plan *plan, struct record_event *event,
			    struct record_event *leader);
/* The first event with @role, or NULL. */
struct record_event *record_plan_find_event(const struct record_plan *plan, enum event_role role);

/* Reads "[e][SIZE]" into the plan: what most formats do in parse_snapshot_options(). */
MUST_CHECK struct error *record_plan_parse_snapshot(struct record_plan *plan, const char *text);

/* The most bytes that a snapshot takes from a ring, once the rings are mapped; 0 in other modes. */
uint64_t record_plan_snapshot_size(const struct record_plan *plan);
/* The nanoseconds between periodic snapshots; 0 in other modes. */
uint64_t record_plan_snapshot_period(const struct record_plan *plan);

/* Whether the AUX rings are overwritten by their producer instead of drained. */
static inline bool record_plan_overwrites(const struct record_plan *plan)
{
	return plan->mode != RECORD_FULL && plan->mode != RECORD_SAMPLES;
}

static inline bool record_plan_uses_software_unit(const struct record_plan *plan)
{
	return plan->unit != NOTE_UNIT_HARDWARE;
}

/* The command, unless it only sets how long the tasks of -p or -t are recorded; else NULL. */
static inline const struct workload *record_plan_traced_workload(const struct record_plan *plan)
{
	const struct record_target *target = &plan->options.target;

	return target->pids.ids.count || target->tids.ids.count ? NULL : plan->workload;
}

/* Whether the target is the workload, rather than running tasks or CPUs. */
static inline bool record_target_is_workload(const struct record_target *target)
{
	return !target->pids.ids.count && !target->tids.ids.count && !target->cpus.ids.count &&
	       !target->all_cpus;
}
