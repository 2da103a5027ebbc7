#include "util/record/descendants.h"

#include <stdio.h>

#include "util/base/cursor.h"
#include "util/record/kernel/proc.h"

void descendants_init(struct descendants *descendants)
{
	hashmap_init(&descendants->processes, sizeof(pid_t), sizeof(struct descendant));
}

void descendants_deinit(struct descendants *descendants)
{
	hashmap_deinit(&descendants->processes);
}

static void take_fork(struct descendants *descendants, pid_t pid, pid_t parent_pid)
{
	struct descendant *process = hashmap_insert(&descendants->processes, &pid);
	const struct descendant *parent = hashmap_find(&descendants->processes, &parent_pid);

	process->threads++;
	if (parent && parent != process)
		memcpy(process->name, parent->name, sizeof(process->name));
}

void descendants_take(struct descendants *descendants, const struct perf_event_header *record)
{
	if (record->type != PERF_RECORD_FORK && record->type != PERF_RECORD_EXIT &&
	    record->type != PERF_RECORD_COMM)
		return;

	struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));
	pid_t pid = cursor_u32(&body);
	pid_t second = cursor_u32(&body); /* the tid in a COMM record, else the parent's pid */
	struct descendant *process = hashmap_insert(&descendants->processes, &pid);

	if (record->type == PERF_RECORD_FORK)
		take_fork(descendants, pid, second);
	else if (record->type == PERF_RECORD_EXIT)
		process->threads--;
	else if (second == pid)
		snprintf(process->name, sizeof(process->name), "%s", cursor_string(&body));
}

/* A zombie has no memory. That holds for its first thread too, while the others still run. */
static bool is_running(pid_t pid)
{
	return proc_status_id(pid, "VmPTE") >= 0 || proc_status_id(pid, "Threads") > 1;
}

bool descendants_poll(struct descendants *descendants)
{
	bool found = false;

	hashmap_for_each(struct descendant, process, &descendants->processes) {
		if (process->threads > 0 && !is_running(process->pid))
			process->threads = 0;
		found |= process->threads > 0;
	}
	return found;
}
