/* The runtime's main loop: settles a thread that has left the cache, and sends it back in. */
#pragma once

#include "arch/software/native/runtime/thread.h"

/* For entry.S, with a REASON_ value. It returns with the thread ready to go to ->resume. */
void dispatch(struct native_thread *thread, uint64_t reason);
