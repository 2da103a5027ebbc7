/* Triggers (--snapshot-on): the event source detects them, and the recorder takes the snapshot. */
#pragma once

#include <sys/types.h>

#include "util/base/error.h"

enum trigger_kind {
	TRIGGER_CRASH,	    /* crash: the recorder sees the workload's own death by itself */
	TRIGGER_FUNCTION,   /* SYMBOL[@FILE] */
	TRIGGER_DURATION,   /* SYMBOL[@FILE]>DURATION */
	TRIGGER_TRACEPOINT, /* SYSTEM:TRACEPOINT */
};

struct trigger {
	enum trigger_kind kind;
	const char *text; /* as typed */
	char *name;	  /* the symbol, or "SYSTEM:TRACEPOINT" */
	char *file;	  /* or NULL */
	uint64_t duration_ns;
};

struct trigger_hit {
	const struct trigger *trigger;
	pid_t pid;
	pid_t tid;
	uint64_t duration_ns; /* of the call that took too long */
	uint64_t time;	      /* on the recording's clock; 0 if the thread waits for the snapshot */
};

/* @text must outlive the trigger. */
MUST_CHECK struct error *trigger_parse(struct trigger *trigger, const char *text);
void trigger_deinit(struct trigger *trigger);
