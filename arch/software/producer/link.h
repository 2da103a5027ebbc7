/*
 * A producer's end of the shared memory: segments, messages, and waiting for the recorder.
 *
 * No wait outlasts the recorder. Once that is gone, has closed the unit or has given up on a
 * segment, these functions fail at once, and the program runs on without trace.
 */
#pragma once

#include "arch/software/protocol.h"

struct link {
	struct shared_control *control;
	struct unit_settings settings; /* a copy */
	bool broken;
};

/* Without a recorder behind @settings_id the link is broken, but safe to use. */
void link_open(struct link *link, int settings_id);
bool link_is_closed(struct link *link);
/* Whether the recording goes on. It asks the kernel, so it notices a recorder that was killed. */
bool link_is_alive(struct link *link);
/* Whether the recording goes on, and a new program could join it as this process's user. */
bool link_can_be_inherited(struct link *link);

/* Whether a thread with this segment should write trace now. */
bool link_is_tracing(struct link *link, struct shared_thread *shared);
/* The same, after any snapshot that is being taken. Adds the time of that to *@waited_ns. */
bool link_await_tracing(struct link *link, struct shared_thread *shared, uint64_t *waited_ns);
void link_ring_bell(struct link *link);

/*
 * A segment for the calling thread, which a forked child does not inherit, or NULL. Unless @place
 * is NULL, it replaces what is mapped there. No thread may fork meanwhile: the recorder would take
 * the child for the owner.
 */
struct shared_thread *link_claim_segment(struct link *link, void *place);

/* Sends @shared->message and waits for the answer. */
bool link_send(struct link *link, struct shared_thread *shared);
/* Waits until the recorder has read the ring up to @position. */
bool link_await_tail(struct link *link, struct shared_thread *shared, uint64_t position);
