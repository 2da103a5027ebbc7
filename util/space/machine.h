/*
 * The traced machine over time: its threads, and the code that each process had at each moment.
 *
 * One thread feeds it events in time order. Then any number of threads may read it at once.
 * Feeding and reading may also alternate: pointers and views stay valid, but a view may gain
 * regions and its ->until may be out of date, so ask again after feeding.
 *
 * A process's history is a series of views. A new one starts only when code is replaced: by an
 * overlapping mapping, an exec, a text poke or a new version of JIT code. Code that is merely
 * added shows in the whole view, even before its own time, because the time in a trace lags. For
 * the same reason nothing is forgotten when a thread exits.
 */
#pragma once

#include <time.h>

#include "util/image/image_set.h"
#include "util/space/region.h"
#include "util/space/thread.h"

/* Stands for the kernel where a pid is asked for. */
#define KERNEL_PID (-1)

struct machine;
struct space;

struct code_view {
	uint32_t id;	/* not 0; views with one id have the same code */
	uint64_t until; /* the first time at which it no longer holds, or UINT64_MAX */
	/* The rest is for code_view_find(). */
	struct machine *machine;
	const struct space *process;
	uint32_t process_version, kernel_version;
};

struct machine_mapping {
	int32_t pid; /* KERNEL_PID for the kernel and its modules */
	uint64_t start, size, offset;
	const char *path;
	struct build_id build_id; /* if the record has one */
	uint64_t hash, changed;	  /* see struct note_file; 0 without one */
};

/* Code whose bytes are in the recording. */
struct written_code {
	int32_t pid;
	uint64_t address;
	const void *bytes;
	size_t size;
	const char *name;   /* of the function that it is, or NULL */
	const char *origin; /* with a name: the path to show for it */
	bool is_only_name;  /* only ->name is taken: the recording has saved the code that ran */
};

/* Copies @search, which may be NULL. */
struct machine *machine_create(const struct image_search *search);
void machine_destroy(struct machine *machine);
struct image_set *machine_images(const struct machine *machine);

/* Reading. */

/* The code of the process and the kernel. An unknown @pid has the kernel and the fixed regions. */
struct code_view machine_view(struct machine *machine, int32_t pid, uint64_t time);
/* NULL if nothing is mapped there. Anonymous and missing code has a region, without code. */
const struct region *code_view_find(const struct code_view *view, uint64_t address);

/* The thread that had @tid at @time, or NULL if no event names it. */
const struct thread *machine_thread(const struct machine *machine, int32_t tid, uint64_t time);
/* Whether it takes time to know which code an address meant in some process. */
bool machine_has_replaced_code(const struct machine *machine);
size_t machine_thread_count(const struct machine *machine);
const struct thread *machine_thread_at(const struct machine *machine, size_t index);

/* Feeding: fixed regions, which every process has at all times. */

struct placed_file {
	uint64_t start, end; /* the addresses that its code got */
	bool is_elf;
};

/* An ELF file with @address as its load bias, or any other file as raw bytes at @address. */
MUST_CHECK struct error *machine_add_file(struct machine *machine, const char *path,
					  uint64_t address, struct placed_file *placed);
/* @size raw bytes from @offset in a file; all the rest of it if @size is 0 or too large. */
MUST_CHECK struct error *machine_add_dump(struct machine *machine, const char *path,
					  uint64_t offset, uint64_t size, uint64_t address);

/* Feeding: threads. */

/* Makes a thread known, if it is not. */
const struct thread *machine_add_thread(struct machine *machine, int32_t pid, int32_t tid,
					uint64_t time);
/* A new thread, with its parent's name. A new process also gets a copy of its parent's code. */
void machine_fork(struct machine *machine, int32_t pid, int32_t tid, int32_t parent_pid,
		  int32_t parent_tid, uint64_t time);
void machine_set_comm(struct machine *machine, int32_t pid, int32_t tid, const char *comm,
		      uint64_t time);
/* The process loses all its code. */
void machine_exec(struct machine *machine, int32_t pid, uint64_t time);

/* Feeding: code. */

/* The build id for later mappings of @path that have none of their own. */
void machine_expect_build_id(struct machine *machine, const char *path, const struct build_id *id);
/* The same for a guess: it does not replace what is known. */
void machine_assume_build_id(struct machine *machine, const char *path, const struct build_id *id);
/*
 * Warns, through @notifier, of each file without a build id or hash that is newer than
 * @recorded_at.
 */
void machine_doubt_files_after(struct machine *machine, struct timespec recorded_at,
			       const struct notifier *notifier);
/* The content of what later mappings call @path, as "[vdso]". */
void machine_provide_file(struct machine *machine, const char *path, const void *bytes,
			  size_t size);
/* An executable mapping, named as perf names it. */
void machine_map(struct machine *machine, const struct machine_mapping *mapping, uint64_t time);
/* Code that the recorder saved from memory, or that a JIT compiler logged. */
void machine_write_code(struct machine *machine, const struct written_code *code, uint64_t time);
/* The kernel changed its own text from @old_bytes, which are @old_size long, to @code. */
void machine_poke_text(struct machine *machine, const struct written_code *code,
		       const void *old_bytes, size_t old_size, uint64_t time);
/* A BPF program or a trampoline. Its bytes, if recorded, come by a poke or machine_write_code(). */
void machine_add_kernel_symbol(struct machine *machine, const char *name, uint64_t address,
			       uint64_t size, uint64_t time);
