/* What a recording says about how it was made, and what went missing from it. */
#pragma once

#include "util/base/array.h"
#include "util/base/error.h"
#include "util/base/hashmap.h"
#include "util/perfdata/note.h"
#include "util/perfdata/record.h"
#include "util/trace/thread_state.h"

#define RECORDING_MIXED_UNITS UINT64_MAX
#define SIGNAL_STATUS_BASE 128
#define DAMAGE_REASON \
	"the file is damaged: a part of it fails its checksum; copy it again, or record anew"

/* The times that a recording's percentages refer to. */
struct time_span {
	uint64_t first, last;
};

enum recording_mode {
	RECORDING_FULL,
	RECORDING_SNAPSHOT,
	RECORDING_SAMPLE,
};

struct snapshot_facts {
	uint32_t number;
	uint64_t time; /* or 0 */
	int32_t tid;   /* that set it off, or 0 */
	char *reason;  /* or NULL */
	uint64_t bytes;
};

/* A call that fired a duration trigger. */
struct timed_hit {
	char *function;	 /* as the trigger names it */
	size_t snapshot; /* an index */
	uint64_t duration;
	uint64_t end; /* it had returned by then */
};

struct counter_total {
	char *event;
	int32_t cpu; /* or -1 */
	uint64_t value;
	bool scaled; /* for multiplexing, so an estimate */
};

/* An instruction that a uprobe displaced. */
struct probed_place {
	char *path;
	uint64_t offset;
};

/* Why there are some of the lost gaps, for people. */
struct explained_loss {
	char *reason;
	uint64_t gaps;
};

struct recording {
	enum recording_mode mode;
	uint64_t unit;	  /* enum note_unit, or RECORDING_MIXED_UNITS */
	bool marks_turns; /* see struct note_recording */
	/* The tasks ran before the trace began, or only some times or CPUs of it are decoded. */
	bool starts_midway;
	char *command; /* or NULL */
	enum note_fate fate;
	uint32_t exit_status; /* once the command has ended; 128+N after signal N */
	struct time_span span;
	struct perfdata_time_conv time_conv;
	ARRAY(struct snapshot_facts) snapshots; /* without AUX samples */
	uint64_t snapshot_size;			/* the most bytes of each ring, or 0 */
	ARRAY(struct timed_hit) timed_hits;
	ARRAY(struct counter_total) counters;
	ARRAY(struct probed_place) probes;
	ARRAY(struct explained_loss) losses;
	ARRAY(struct thread_state) states; /* oldest first; a stored profile has none */
	ARRAY(uint64_t) resumes; /* the times at which it went on after a pause, ascending */

	uint64_t samples;
	uint64_t aux_samples;
	uint64_t trace_bytes;
	uint64_t lost_records;
	uint64_t lost_samples;
	bool is_excerpt;     /* a bare trace, which may well start between two sync points */
	bool lacks_counters; /* there were too many */
	bool incomplete;     /* unfinished or cut */

	/* Trace sources add to these two. */
	uint64_t duplicate_bytes; /* that two snapshots share, and that are decoded once */
	uint64_t lost_gaps;	  /* those that have no place in a queue */

	struct hashmap counter_places; /* in ->counters */
	bool has_snapshot_notes;
	int64_t last_ring; /* of the current snapshot, in a file without such notes */
};

void recording_init(struct recording *recording);
void recording_deinit(struct recording *recording);

/* Records come in time order. */
void recording_take(struct recording *recording, const struct perfdata_record *record);
/* Accounts for an AUXTRACE record's trace. Returns its snapshot, or NULL in a full trace. */
const struct snapshot_facts *recording_take_trace(struct recording *recording,
						  const struct perfdata_auxtrace *trace);
/* Adds lost gaps that have no place in a queue. */
void recording_add_loss(struct recording *recording, const char *reason, uint64_t gaps);
/* Only gives the reason, for gaps that are counted elsewhere. */
void recording_explain_loss(struct recording *recording, const char *reason, uint64_t gaps);
/* Adds a recording's facts to those of others. @snapshots_before is added to snapshot numbers. */
void recording_add(struct recording *sum, const struct recording *facts, uint32_t snapshots_before);

/* How many pauses ended up to @time. What ran between two of these windows is not recorded. */
uint32_t recording_window_at(const struct recording *recording, uint64_t time);

const char *recording_mode_name(enum recording_mode mode);
/* How text marks a trace that software made: "native", "emulated" or "mixed units". Else NULL. */
const char *recording_unit_label(const struct recording *recording);
