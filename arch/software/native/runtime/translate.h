/* Turns a run of the program's code into a block of the cache. These functions need the lock. */
#pragma once

#include "arch/software/native/runtime/thread.h"

/* For a cache that is new or has been cleared. */
void translate_shared_routines(struct native_process *process);
/* Empties the cache. With @shrinks, it also gives most of its address space back. */
void translate_anew(struct native_thread *thread, bool shrinks);
/* The block for the settled thread's pc, or NULL if the processor could not fetch from there. */
struct cached_block *translate(struct native_thread *thread, enum entry_kind entry);
