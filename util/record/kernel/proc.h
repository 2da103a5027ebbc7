/* What /proc says of running tasks. One that has gone has no threads and no code. */
#pragma once

#include "util/record/side_band.h"

void proc_list_processes(struct id_list *pids);
void proc_list_threads(pid_t pid, struct id_list *tids);
void proc_list_children(pid_t pid, pid_t tid, struct id_list *pids);
/* A thread's id in each PID namespace that it is in, the outermost first. */
void proc_list_ids(pid_t tid, struct id_list *ids);
bool proc_has_thread(pid_t pid, pid_t tid);
/* What a thread's time namespace adds to CLOCK_MONOTONIC, in nanoseconds. */
int64_t proc_clock_offset(pid_t tid);
/* A number from /proc/TID/status, such as "Tgid", or -1. */
pid_t proc_status_id(pid_t tid, const char *key);
/* As the recorder's user namespace numbers it, or -1. */
uid_t proc_effective_user(pid_t tid);

/* The executable mappings of a thread. */
struct proc_code {
	ARRAY(struct code_mapping) mappings;
	char *text; /* holds their paths */
};

/* @with_files adds the other mappings of files. */
void proc_code_init(struct proc_code *code, pid_t pid, pid_t tid, bool with_files);
/* Only the first that ends after @address, which costs less than all. */
void proc_code_init_first(struct proc_code *code, pid_t pid, pid_t tid, uint64_t address);
void proc_code_deinit(struct proc_code *code);
