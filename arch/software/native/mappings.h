/* Answers the runtime's questions about its process's code, from /proc and the mapped files. */
#pragma once

#include "arch/software/unit.h"
#include "util/record/kernel/proc.h"

/*
 * A process is paused while it asks, so one that is about to be attached to is surveyed ahead.
 * A zeroed one knows nothing.
 */
struct early_survey {
	pid_t pid;
	struct proc_code code;
	ARRAY(struct survey_message) answers; /* for each mapping; CODE_ABSENT to be asked again */
};

/* It puts the mappings in the recording. */
void early_survey_init(struct early_survey *early, struct unit *unit, pid_t pid, pid_t tid);
void early_survey_deinit(struct early_survey *early);

/* These leave the answer in the message. The second also puts the mapping in the recording. */
void mappings_list(const struct early_survey *early, const struct channel *channel,
		   struct message *message);
void mappings_survey(struct unit *unit, struct channel *channel, struct message *message);
void mappings_read_file(const struct unit *unit, const struct channel *channel,
			struct message *message);

/* The path of a mapped file that has rseq critical sections, or NULL. The caller frees it. */
char *mappings_find_rseq(pid_t pid, pid_t tid);
