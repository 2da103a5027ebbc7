/* --control: commands from a FIFO or a descriptor, and their acknowledgements, as perf has them. */
#pragma once

#include "util/base/error.h"

#define CONTROL_LINE_SIZE 256

enum control_verb {
	CONTROL_NONE, /* no whole command has come */
	CONTROL_UNKNOWN,
	CONTROL_ENABLE,
	CONTROL_DISABLE,
	CONTROL_SNAPSHOT,
	CONTROL_EVLIST,
	CONTROL_STOP,
	CONTROL_PING,
};

struct control_command {
	enum control_verb verb;
	const char *argument; /* "" if there is none; of an unknown command, all of it */
};

struct control {
	int fd;	    /* -1 without --control */
	int ack_fd; /* or -1 */
	bool ended; /* every writer has closed it */
	char line[CONTROL_LINE_SIZE];
	size_t length;
};

/* @text is "fifo:CTL[,ACK]", "fd:CTL[,ACK]" or NULL. It needs its deinit even if this fails. */
MUST_CHECK struct error *control_init(struct control *control, const char *text);
void control_deinit(struct control *control);

/* Takes one command, without waiting. It is valid until the next call. */
struct control_command control_read(struct control *control);
/* Never waits: a client that does not read its acknowledgements loses them. */
void control_acknowledge(const struct control *control);
