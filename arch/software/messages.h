/* Answers the producers' messages, and turns them into the recording's side-band. */
#pragma once

#include "arch/software/unit.h"

/* Answers all but triggers, which go to the sink and wait for messages_answer_triggers(). */
void messages_serve(struct unit *unit);
void messages_answer_triggers(struct unit *unit);
/* Before the first round: waits for messages, and answers them. Triggers are left for later. */
void messages_await(struct unit *unit, int timeout_ms);
/* Waits a while for each thread's trace to go off, and then publishes the heads. */
void messages_serve_until_quiet(struct unit *unit);

/* Records a mapping, whose path is NULL without a file. Its watches go into the @answer. */
void messages_announce_mapping(struct unit *unit, const struct channel *channel,
			       struct code_mapping *mapping, struct message *answer);

void messages_init(struct unit *unit);
void messages_deinit(struct unit *unit);
/* For a snapshot: tells the tracing threads to wait, then as messages_serve_until_quiet(). */
void messages_hold_threads(struct unit *unit);
