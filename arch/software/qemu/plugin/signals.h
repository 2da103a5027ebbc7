/*
 * Signals, of which QEMU tells a plugin nothing.
 *
 * A delivery shows as a block at a handler's address with a signal frame on the stack. The frame
 * has the address where the thread was, which settles how far its last block got and where that
 * block's branch went, also to an address that holds no code.
 */
#pragma once

#include "arch/software/qemu/plugin/process.h"

/* After a successful sigaction with the new action at @action. True if blocks must be redone. */
bool signals_note_action(struct guest_process *process, uint64_t action);
/* For each block that is translated: whether it needs signals_check_delivery(). */
bool signals_note_block(struct guest_process *process, uint64_t start);

/* The thread is about to enter a block at @start. If a signal led there, its trace goes off. */
void signals_check_delivery(struct guest_thread *thread, uint64_t start);

/* Once QEMU has installed its handlers on the host, and whenever it may have done so again. */
void signals_watch_host(void);
/* Makes a fatal signal finish the thread's trace, without QEMU's message about it. */
void signals_catch_death(void);
