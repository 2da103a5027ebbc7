/*
 * The state of each thread at a snapshot, and when a signal ends its process: its registers, the
 * system call that it waits in, and its call stack.
 *
 * A thread shows its registers in its segment whenever its trace is off. While the threads are held
 * the recorder only copies those and the top of each stack; it unwinds them afterwards. The
 * recording gets the frames, and none of the stack's bytes.
 */
#pragma once

#include "arch/software/unit.h"

struct states {
	ARRAY(struct held_process) held;
	struct image_set *images; /* for their call frame information; NULL until it is needed */
};

void states_deinit(struct states *states);

/* The threads must be held. */
void states_copy(struct states *states, struct unit *unit);
/* Puts what has been copied into the recording. */
void states_save(struct states *states, struct unit *unit);
/* Both, for the process of a thread that waits with its @death. */
void states_save_dying(struct states *states, struct unit *unit, const struct channel *dying,
		       const struct death_message *death);
