/*
 * The program's executable memory, and what the recorder has been told of it.
 *
 * System calls keep this up to date. The recorder reads /proc for the rest, so the program needs
 * neither that nor a descriptor. All functions need the process's lock and a settled thread.
 *
 * Code that cannot change without a system call is trusted, and its blocks are dropped at that
 * call. Other code is checked: its blocks compare it, piece by piece, just before it runs.
 */
#pragma once

#include "arch/software/producer/saved_code.h"
#include "util/base/array.h"

struct native_thread;

struct code_region {
	uint64_t start, end;
	uint8_t origin;	    /* enum code_origin */
	uint8_t protection; /* it may have lost PROT_EXEC */
	bool is_announced;
	bool is_volatile; /* it is shared, or has been rewritten before */
	bool has_blocks;
};

struct regions {
	/* Descending, as the kernel hands addresses out, so that a new one goes at the end. */
	ARRAY(struct code_region) list;
	struct saved_code saved;
	bool are_all_volatile;
};

/* The code from an address to the end of its page. */
struct code_window {
	const uint8_t *bytes;
	size_t size;
	bool is_checked;
	bool is_in_file;
	/* Unless it is in its file: the pages as they are translated and saved. */
	uint8_t pages[2][GUEST_PAGE_SIZE];
};

/* Announces the code that is mapped already. */
void regions_init(struct native_thread *thread);

/* The region at @address, announced, or NULL if the program may not run code there. */
struct code_region *regions_find_code(struct native_thread *thread, uint64_t address);
bool regions_view(struct native_thread *thread, uint64_t address, struct code_window *view);
/* Adds the next page, for an instruction that reaches into it. */
bool regions_extend_view(struct native_thread *thread, uint64_t address, struct code_window *view);
/* Before a block of the view can run: gives the recorder what a decoder would lack. */
void regions_save_code(struct native_thread *thread, uint64_t address, size_t size,
		       const struct code_window *view);

bool regions_overlap(const struct regions *regions, uint64_t start, uint64_t end);
/* After the system calls. @flags are mmap's. */
void regions_map(struct native_thread *thread, uint64_t start, uint64_t end, int protection,
		 int flags);
void regions_protect(struct native_thread *thread, uint64_t start, uint64_t end, int protection);
void regions_unmap(struct native_thread *thread, uint64_t start, uint64_t end);
/* The program may change any of its code from now on, in a way that is not followed. */
void regions_distrust_all(struct native_thread *thread);
