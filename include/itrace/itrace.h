/*
 * libitrace decodes instruction traces: Intel PT and Arm CoreSight, as itrace or perf recorded
 * them.
 *
 * A function that can fail returns an error, or NULL on success. What the library hands out belongs
 * to the recording, and lasts until that is closed unless said otherwise. Its structures may grow
 * at the end in later releases. Use a recording from one thread at a time; separate recordings are
 * independent.
 */
#ifndef ITRACE_ITRACE_H
#define ITRACE_ITRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Errors. The caller frees them. */

struct itrace_error;

const char *itrace_error_message(const struct itrace_error *error);
/* What to do about it, or NULL. */
const char *itrace_error_hint(const struct itrace_error *error);
void itrace_error_free(struct itrace_error *error);

/* Recordings. */

struct itrace_recording;

/* Set ->size to sizeof(struct itrace_options), and what you do not need to zero. */
struct itrace_options {
	size_t size;
	/* As the options --symfs, --buildid-dir, -k and --kallsyms of itrace. */
	const char *symfs, *build_id_dir, *vmlinux, *kallsyms;
	/* Hears of what is amiss but is no failure, such as a recording that was cut short. */
	void (*warn)(void *context, const char *message);
	void *context;
	size_t threads; /* to count with; 0 is 1 */
};

/* @path is a perf.data file or directory, an archive, or "-" for stdin. @options may be NULL. */
struct itrace_error *itrace_open(const char *path, const struct itrace_options *options,
				 struct itrace_recording **recording);
void itrace_close(struct itrace_recording *recording);

/* Places. */

/* One distinct body of code, such as one build of a library. Equal pointers mean the same code. */
struct itrace_image;

/* A place in code. It does not depend on where the image was loaded. */
struct itrace_place {
	struct itrace_image *image; /* NULL if nothing was mapped; ->offset is the address then */
	uint64_t offset;
};

/* Set ->size to sizeof(struct itrace_location). What is unknown is NULL or 0. */
struct itrace_location {
	size_t size;
	const char *dso;
	const char *identity; /* the build id in hexadecimal, or some other text without one */
	uint64_t address;     /* as objdump shows it */
	const char *symbol;   /* demangled */
	uint64_t symbol_offset;
	const char *file;
	uint64_t line;
};

/* What process @pid had at @address at @time. */
struct itrace_place itrace_find(struct itrace_recording *recording, int32_t pid, uint64_t time,
				uint64_t address);
void itrace_resolve(struct itrace_place place, struct itrace_location *location);

/* Blocks: the fast way, since the trace is counted without visiting each branch. */

enum itrace_gap {
	ITRACE_GAP_OVERFLOW,
	ITRACE_GAP_LOST,
	ITRACE_GAP_NO_CODE,
	ITRACE_GAP_BAD_PACKET,
};

struct itrace_summary {
	uint64_t instructions;
	uint64_t blocks;
	uint64_t gaps[ITRACE_GAP_BAD_PACKET + 1];
	bool exact; /* nothing is missing from the counts */
};

/* A run of instructions that ends at a branch, or before the target of one. */
struct itrace_block {
	struct itrace_place place;
	uint64_t length;       /* in instructions */
	uint64_t count;	       /* of its first instruction */
	uint64_t instructions; /* the sum of the counts of all */
};

/* Decodes the whole trace, the first time that it is called. */
struct itrace_error *itrace_count(struct itrace_recording *recording,
				  const struct itrace_summary **summary);
/* After itrace_count(): the blocks, hottest first, from 0. NULL after the last. */
const struct itrace_block *itrace_block_at(const struct itrace_recording *recording, uint64_t rank);

/* Events: all that ran, in order of time. Skip the types that you do not know. */

enum itrace_event_type {
	ITRACE_RUN,	  /* the instructions from ->start to ->from ran; the next is at ->to */
	ITRACE_BEGIN,	  /* the trace begins or resumes at ->to */
	ITRACE_INTERRUPT, /* control left for ->to, before the instruction at ->from */
	ITRACE_END,	  /* the trace stops at ->from without saying why, as a snapshot does */
	ITRACE_GAP,	  /* trace could not be decoded, at ->from */
};

/* The last instruction of a run. */
enum itrace_branch {
	ITRACE_BRANCH_NONE,
	ITRACE_BRANCH_CONDITIONAL,
	ITRACE_BRANCH_JUMP,
	ITRACE_BRANCH_CALL,
	ITRACE_BRANCH_RETURN,
	ITRACE_BRANCH_FAR, /* x86's system calls, software interrupts and the like */
};

/* Stands where the trace gives no address, as for the target of a system call in a user trace. */
#define ITRACE_NO_ADDRESS UINT64_MAX

struct itrace_event {
	enum itrace_event_type type;
	enum itrace_branch branch; /* of ITRACE_RUN */
	enum itrace_gap gap;	   /* of ITRACE_GAP */
	bool taken;		   /* of ITRACE_RUN */
	int32_t pid, tid;	   /* or -1 */
	uint64_t time;		   /* in nanoseconds on the recording's clock, or 0 */
	uint64_t from, to;	   /* addresses in the process */
	struct itrace_place from_place, to_place;
	uint64_t start, instructions; /* of ITRACE_RUN */
};

/* Sets *@event to the next one, which lasts until the next call, or to NULL at the end. */
struct itrace_error *itrace_next_event(struct itrace_recording *recording,
				       const struct itrace_event **event);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
