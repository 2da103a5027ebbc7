/*
 * Notes: itrace's own facts inside perf.data, in records that perf skips.
 *
 * A note is a record of the long-retired type HEADER_EVENT_TYPE. After the record's header, and
 * little-endian in any file, come a magic, a version, a kind, a list of numbers and a list of
 * strings. A later release may add kinds, and items at the end of either list: a reader ignores
 * what it does not know, and takes what is missing as zero or empty. The version changes only if
 * that is not enough. Documentation/file-format.md has the layout.
 *
 * Times are nanoseconds on the clock of the file's other records, or 0 where that was not known.
 */
#pragma once

#include "util/base/buffer.h"

#define NOTE_RECORD_TYPE 65
#define NOTE_MAGIC "itrace\0\xff"
#define NOTE_MAGIC_SIZE 8

/* The values of all these enums are stored. */
enum note_kind {
	NOTE_UNKNOWN = 0, /* not a note, or one of a later release */
	NOTE_RECORDING = 1,
	NOTE_SNAPSHOT = 2,
	NOTE_COUNTER = 3,
	NOTE_CODE = 4,
	NOTE_LOSS = 5,
	NOTE_END = 6,
	NOTE_FILE = 7,
	NOTE_PROBE = 8,
	NOTE_CHECKSUM = 9,
	NOTE_STATE = 10,
	NOTE_RESUME = 11,
};

enum note_mode {
	NOTE_MODE_SAMPLES = 0, /* no instruction trace */
	NOTE_MODE_FULL = 1,
	NOTE_MODE_SNAPSHOT = 2,
	NOTE_MODE_AUX_SAMPLES = 3,
	NOTE_MODE_PERIODIC = 4, /* --aux-sample as snapshots on a timer */
};

/* What made the trace. Release 0.1.0 reads any value but 0 as "emulated". */
enum note_unit {
	NOTE_UNIT_HARDWARE = 0, /* or no trace unit at all */
	NOTE_UNIT_QEMU = 1,
	NOTE_UNIT_NATIVE = 2,
};

/* Once, before any trace. */
struct note_recording {
	uint64_t unit;		/* enum note_unit */
	uint64_t mode;		/* enum note_mode */
	uint64_t snapshot_size; /* the most bytes per ring */
	uint64_t period_ns;	/* between periodic snapshots */
	uint64_t marks_turns;	/* the trace tells each turn of a cycle of direct branches */
	uint64_t starts_midway; /* the tasks were already running */
	const char *version;	/* of itrace */
	const char *command;	/* that was recorded, quoted as for a shell; or "" */
};

enum note_cause {
	NOTE_CAUSE_SIGNAL = 0,
	NOTE_CAUSE_CONTROL = 1,
	NOTE_CAUSE_EXIT = 2,
	NOTE_CAUSE_TIMER = 3,
	NOTE_CAUSE_CRASH = 4,
	NOTE_CAUSE_TRIGGER = 5,
};

/* The AUXTRACE records from here to the next such note are this snapshot's. There may be none. */
struct note_snapshot {
	uint64_t number; /* from 1, and on through the files of --switch-output */
	uint64_t time;
	uint64_t cause;	    /* enum note_cause */
	uint64_t tid;	    /* that crashed or hit the trigger, or 0 */
	const char *reason; /* for people: "SIGUSR2", "crash (SIGSEGV)", "serve>1ms (took 3 ms)" */
	/* Of the call that fired a duration trigger; else 0 and "". */
	uint64_t call_duration_ns;
	uint64_t call_end; /* 0 if its thread waited there for the snapshot */
	const char *function;
};

/* What one counter gained on one CPU since its last note. The sum of these is its total. */
struct note_counter {
	uint64_t time;
	uint64_t snapshot; /* the number of the snapshot that it was read for, or 0 */
	int64_t cpu;	   /* or -1 */
	uint64_t value;	   /* an estimate if it differs from ->counted */
	uint64_t counted;  /* before scaling for multiplexing */
	uint64_t enabled_ns;
	uint64_t running_ns;
	const char *event;
};

/*
 * Code that is in no file. It holds for its process from ->time on, until other code is saved or
 * mapped there. Long code is stored as several notes in a row, each with one piece of it.
 */
struct note_code {
	int64_t pid; /* -1 for every process that maps ->name, wherever: ->address is 0 then */
	uint64_t time;
	uint64_t address; /* of the whole */
	uint64_t total_size;
	uint64_t offset;  /* of this piece in the whole */
	const char *name; /* "[vdso]", or "" for anonymous memory */
	const uint8_t *bytes;
	size_t size;
};

/* Something that the recorder could not save, and that no LOST or AUX record tells of. */
struct note_loss {
	uint64_t time;
	int64_t cpu;	/* or -1 */
	int64_t tid;	/* or -1 */
	uint64_t bytes; /* 0 if not known */
	const char *reason;
};

/* What had become of the command when a file was finished. */
enum note_fate {
	NOTE_FATE_UNKNOWN = 0, /* or there was no command */
	NOTE_FATE_RUNNING = 1,
	NOTE_FATE_ENDED = 2,
};

/* The last note of a finished file but for a checksum. It is how a whole stream is told from a cut
 * one. */
struct note_end {
	uint64_t time;
	uint64_t signal; /* that the command died of, or 0 */
	uint64_t fate;	 /* enum note_fate */
	uint64_t exit_code;
};

/* Before a mapping of a file: which content it had. */
struct note_file {
	int64_t pid;
	uint64_t address;
	uint64_t hash;	  /* code_hash_of_fd() if it has a build id, else content_hash_of_fd() */
	uint64_t changed; /* its ctime, in nanoseconds */
	const char *path;
};

/* Before any trace: a uprobe of the recorder displaces the instruction at this place. */
struct note_probe {
	uint64_t offset;
	const char *path; /* as the kernel names it in mappings */
};

/* See checksum.h. */
struct note_checksum {
	uint64_t records_crc;
	uint64_t trace_size; /* with its padding; 0 if no AUXTRACE record follows */
	uint64_t block_size;
	const uint8_t *crcs; /* four bytes for each block */
	size_t crcs_size;
};

/* A string that is not text. */
struct note_bytes {
	const uint8_t *bytes;
	size_t size;
};

#define NOTE_STATE_MOST_RUNS 3072
/* As many as fit in a stack of 8 MiB. A reader may list each frame, so it takes no more. */
#define NOTE_STATE_MOST_FRAMES (512 * KIB)

/* An x86-64 thread at a snapshot, or when a signal ended its process. */
struct note_state {
	uint64_t snapshot; /* the number of the one that it belongs to, or 0 without -S */
	uint64_t time;
	int64_t pid, tid;
	int64_t system_call; /* the number of the one that it was in, or -1 */
	uint64_t signal;     /* that this thread took and its process died of, or 0 */
	int64_t signal_code;
	uint64_t fault_address;
	uint64_t is_whole_stack; /* its last frame has no caller */
	/* Words: the sixteen general registers in the order of their encoding, rip and rflags. */
	struct note_bytes registers;
	/*
	 * Two words for each run of equal frames, innermost first: the address, and twice the run's
	 * length, plus one if that is a return address.
	 */
	struct note_bytes frames;
};

/* Recording was paused, and goes on from ->time. No trace of before the pause is that late. */
struct note_resume {
	uint64_t time;
};

struct note {
	enum note_kind kind;
	union {
		struct note_recording recording;
		struct note_snapshot snapshot;
		struct note_counter counter;
		struct note_code code;
		struct note_loss loss;
		struct note_end end;
		struct note_file file;
		struct note_probe probe;
		struct note_checksum checksum;
		struct note_state state;
		struct note_resume resume;
	};
};

/* "hardware", "qemu" or "native"; NULL for the unit of a later release. */
const char *note_unit_name(uint64_t unit);

/*
 * Appends a note's whole record to @records. A NULL string is stored as "", and a very long one is
 * cut. Code is given whole, in ->bytes and ->size, and becomes as many records as it needs.
 */
void note_build(struct buffer *records, const struct note *note);

/*
 * Reads what follows the header of a record of NOTE_RECORD_TYPE. Strings and bytes point into
 * @body, and are never NULL. Returns false for a damaged note.
 */
MUST_CHECK bool note_parse(const void *body, size_t size, struct note *note);
