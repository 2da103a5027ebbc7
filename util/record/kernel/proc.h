/* What /proc says of running tasks. One that has gone has no threads and no code. */
#pragma once

#include "util/record/side_band.h"

void proc_list_processes(struct id_list *pids);
void proc_list_threads(pid_t pid, struct id_list *tids);
/* A number from /proc/TID/status, such as "Tgid", or -1. */
pid_t proc_status_id(pid_t tid, const char *key);

/* The executable mappings of a thread. */
struct proc_code {
	ARRAY(struct code_mapping) mappings;
	char *text; /* holds their paths */
};

void proc_code_init(struct proc_code *code, pid_t pid, pid_t tid);
void proc_code_deinit(struct proc_code *code);
