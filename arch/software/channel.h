/*
 * The recorder's end of one thread's segment.
 *
 * The ring reader sees the thread's ring through a control page of the recorder's own. Only a head
 * that has been checked gets there.
 */
#pragma once

#include "arch/software/protocol.h"
#include "arch/software/segment.h"
#include "util/record/ring.h"

enum channel_state {
	CHANNEL_OFFERED, /* no thread has sent a message through it yet */
	CHANNEL_LIVE,
	CHANNEL_ENDED, /* its head is final */
};

struct channel {
	struct ring ring;
	struct perf_event_mmap_page page;
	const struct unit_settings *settings;
	struct segment segment;
	uint8_t *copy; /* of an overwritten ring, once its thread has ended */
	enum channel_state state;
	pid_t pid;
	pid_t own_pid, own_tid; /* as the thread has them, which may be in another PID namespace */
	uint64_t base;		/* the reader's position for the thread's position 0 */
	uint64_t written;	/* the thread's own head, which can be ahead of the published one */
	uint64_t end_time;
	bool owes_answer;
	bool has_final_state; /* the recording has the state in which its process died */
};

MUST_CHECK struct error *channel_create(const struct unit_settings *settings,
					struct channel **channel);
void channel_destroy(struct channel *channel);

/* Copies the thread's message, if a new one waits. The caller must validate its content. */
bool channel_receive(struct channel *channel, struct message *message);
/* Makes an offered channel live, with the stream index @index. */
void channel_open(struct channel *channel, int index);
/* @answer is the message as it goes back, or NULL if there is nothing to say. */
void channel_answer(struct channel *channel, const struct message *answer);
/* Gives a fork the ids that the recorder knows. False if its child cannot be found any more. */
bool channel_translate_ids(const struct channel *channel, struct fork_message *fork);

/* These return false if the segment has been written over. */
bool channel_is_intact(const struct channel *channel);
MUST_CHECK bool channel_publish_head(struct channel *channel);
/* For a thread that is gone: adds what it had not written yet, and publishes all. */
MUST_CHECK bool channel_finish_trace(struct channel *channel);

/* How many bytes before the head of an overwritten ring are sure to be there. */
uint64_t channel_history(const struct channel *channel);
/* Tells the thread how far the ring has been read. */
void channel_publish_tail(struct channel *channel);
/* Makes the thread look at the unit's state before its next block. */
void channel_alert(struct channel *channel);
bool channel_trace_is_off(const struct channel *channel);
/*
 * False if the thread publishes no state. The copy is valid only if channel_still_shows() is true
 * afterwards.
 */
bool channel_read_state(const struct channel *channel, struct shown_state *state);
bool channel_still_shows(const struct channel *channel, const struct shown_state *state);
enum thread_fate channel_fate(const struct channel *channel);
/* Makes the head final and gives up the segment. A thread that still lives runs on untraced. */
void channel_end(struct channel *channel);

static inline uint64_t channel_head(const struct channel *channel)
{
	return channel->page.aux_head;
}
