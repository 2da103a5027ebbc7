/*
 * A traced thread's end of its segment: its ring, its messages, and the triggers that it hits.
 *
 * This folder is compiled into QEMU's plugin and into the native unit's runtime. The runtime has no
 * C library, so only what its libc.c supplies may be used here.
 *
 * A trigger's hit is sent when the thread's trace next goes off, which the hit itself asks for, and
 * the thread waits for the answer: so the snapshot ends with that very moment.
 */
#pragma once

#include "arch/software/producer/writer.h"
#include "util/base/array.h"

/* The functions of a process that triggers name. */
struct watch_list {
	ARRAY(struct watch) list;
};

/* Takes the recorder's answer to a mapping. */
void watch_list_add(struct watch_list *watches, const struct message *answer);
void watch_list_forget(struct watch_list *watches, uint64_t start, uint64_t end);

/* A call that a duration trigger is timing. */
struct timed_call {
	struct watch watch;
	uint64_t start_time;
	uint64_t sp;
	uint64_t return_address;
};

struct producer {
	struct writer writer;
	bool traced;	    /* else its segment is only a private stand-in, without a ring */
	uint64_t waited_ns; /* for the recorder's answers and snapshots */
	ARRAY(struct timed_call) timed_calls;
	ARRAY(struct trigger_message) hits; /* to be sent when trace is next off */
	char name[COMM_SIZE];
	uint64_t name_check_time;
};

void producer_deinit(struct producer *producer);

/* The message for the caller to fill, and then to send. That returns with the answer. */
struct message *producer_compose(struct producer *producer, enum message_type type);
bool producer_send(struct producer *producer);
void producer_send_text(struct producer *producer, enum message_type type, const char *text);
void producer_send_fork(struct producer *producer, const struct fork_message *fork);

/* Tells the recorder if the thread has a new name. */
void producer_check_name(struct producer *producer);
void producer_check_name_if_due(struct producer *producer);

/* The thread has come from the code at @source to a watched function's first instruction. */
void producer_enter_watched(struct producer *producer, const struct watch *watch, uint64_t source,
			    uint64_t sp, uint64_t return_address);
/* The thread has returned to @target, which may end timed calls. */
void producer_return(struct producer *producer, uint64_t target, uint64_t sp);
/* These two need the trace to be off. */
void producer_send_hits(struct producer *producer);
void producer_report_crash(struct producer *producer);
