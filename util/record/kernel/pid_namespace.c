#include "util/record/kernel/pid_namespace.h"

#include <sys/stat.h>
#include <unistd.h>

#include "util/base/cursor.h"

/* The inode of /proc/PID/ns/pid outside every container. */
#define INITIAL_PID_NAMESPACE 0xeffffffc

static void see_process(struct namespace_watch *watch, pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/pid", pid);
	struct stat status;

	if (stat(path, &status) || status.st_ino == INITIAL_PID_NAMESPACE)
		return;
	notify(watch->target->plan->notifier,
	       "process %d is in a PID namespace, for which the driver writes no context ids\n"
	       "a shared sink's trace cannot be tied to its threads; trace one, with --per-thread -t TID",
	       pid);
	watch->target = NULL;
}

/* The driver asks about whoever runs when the event starts. For whole CPUs that may be us. */
void namespace_watch_see_target(struct namespace_watch *watch)
{
	for (size_t i = 0; watch->target && i < watch->target->threads.count; i++)
		see_process(watch, watch->target->system_wide ?
					   getpid() :
					   watch->target->threads.items[i].pid);
}

void namespace_watch_see(struct namespace_watch *watch, const struct perf_event_header *record)
{
	if (!watch->target || watch->target->system_wide || !watch->target->inherit ||
	    record->type != PERF_RECORD_FORK)
		return;

	struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));
	pid_t pid = cursor_u32(&body);
	pid_t parent = cursor_u32(&body);

	if (pid != parent)
		see_process(watch, pid);
}
