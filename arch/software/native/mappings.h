/* Answers the runtime's questions about its process's code, from /proc and the mapped files. */
#pragma once

#include "arch/software/unit.h"

/* Both leave the answer in the message. This one also puts the mapping in the recording. */
void mappings_survey(struct unit *unit, struct channel *channel, struct message *message);
void mappings_read_file(const struct channel *channel, struct message *message);
/* The path of a mapped file that has rseq critical sections, or NULL. The caller frees it. */
char *mappings_find_rseq(pid_t pid, pid_t tid);
