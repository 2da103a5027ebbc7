/* Answers the runtime's questions about its process's code, from /proc and the mapped files. */
#pragma once

#include "arch/software/unit.h"
#include "util/record/kernel/proc.h"

/*
 * Answers that were prepared before an attach, because the process is paused while it asks. A
 * zeroed one is empty.
 */
struct query_cache {
	pid_t pid;
	struct proc_code code;
	ARRAY(struct code_query) answers; /* for each mapping; CODE_ABSENT to be asked again */
};

/* Examines each executable mapping of the process, and puts it in the recording. */
void query_cache_init(struct query_cache *cache, struct unit *unit, pid_t pid, pid_t tid);
void query_cache_deinit(struct query_cache *cache);

/* These leave the answer in the message. The second also puts the mapping in the recording. */
void mappings_list(const struct query_cache *cache, const struct channel *channel,
		   struct message *message);
void mappings_query(struct unit *unit, struct channel *channel, struct message *message);
void mappings_read_file(const struct unit *unit, const struct channel *channel,
			struct message *message);

/* The path of a mapped file that has rseq critical sections, or NULL. The caller frees it. */
char *mappings_find_rseq(pid_t pid, pid_t tid);
