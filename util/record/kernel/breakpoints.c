#include "util/record/kernel/breakpoints.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "util/record/kernel/proc.h"

static void breakpoint_deinit(struct breakpoint *breakpoint)
{
	event_set_close(&breakpoint->events);
	record_plan_deinit(&breakpoint->plan);
}

void breakpoints_deinit(struct breakpoints *breakpoints)
{
	array_for_each(breakpoint, &breakpoints->set)
		breakpoint_deinit(breakpoint);
	array_deinit(&breakpoints->set);
}

/* A descriptor hangs up when its task and all that inherited from it have exited or exec'd. */
static bool is_alive(const struct breakpoint *breakpoint)
{
	array_for_each(instance, &breakpoint->events.events.items[0].instances) {
		struct pollfd state = { .fd = instance->fd };

		if (poll(&state, 1, 0) <= 0)
			return true;
	}
	return false;
}

static void drop_dead(struct breakpoints *breakpoints)
{
	size_t kept = 0;

	array_for_each(breakpoint, &breakpoints->set) {
		if (is_alive(breakpoint))
			breakpoints->set.items[kept++] = *breakpoint;
		else
			breakpoint_deinit(breakpoint);
	}
	breakpoints->set.count = kept;
}

static struct error *open_in_process(struct breakpoint *breakpoint,
				     const struct breakpoints *breakpoints)
{
	struct target process = *breakpoints->target;
	struct record_event *event = probe_add_breakpoint(
		&breakpoint->plan, breakpoint->trigger->text, breakpoint->address);

	memset(&process.threads, 0, sizeof(process.threads));
	array_for_each(thread, &breakpoints->target->threads) {
		if (!process.inherit && thread->pid == breakpoint->pid)
			array_push(&process.threads, *thread);
	}
	if (process.inherit)
		target_add_process(&process, breakpoint->pid);
	probe_configure(event, &process, false);

	struct error *error = event_set_add(&breakpoint->events, &breakpoint->plan, &process);

	array_deinit(&process.threads);
	TRY(error);
	TRY(ring_set_join(breakpoints->rings, &breakpoint->events));
	TRY(event_set_identify(&breakpoint->events));
	return event_set_start(&breakpoint->events);
}

static struct error *set_breakpoint(struct breakpoints *breakpoints, struct breakpoint wanted)
{
	drop_dead(breakpoints);
	array_for_each(known, &breakpoints->set) {
		if (known->pid == wanted.pid && known->address == wanted.address)
			return NULL;
	}

	struct error *error = open_in_process(&wanted, breakpoints);

	if (!error) {
		array_push(&breakpoints->set, wanted);
		return NULL;
	}
	breakpoint_deinit(&wanted);
	if (error->errnum != ESRCH)
		return error_wrap(error, "--snapshot-on");
	error_destroy(error);
	return NULL;
}

/* The path differs in a container, and the device on an overlay. */
static bool maps_file(const struct code_mapping *mapping, const char *file)
{
	AUTO_FREE char *path = realpath(file, NULL);
	struct stat status;

	return (path && !strcmp(path, mapping->path)) ||
	       (!stat(file, &status) && status.st_ino == mapping->inode &&
		status.st_dev == makedev(mapping->major, mapping->minor));
}

struct error *breakpoints_see_mapping(struct breakpoints *breakpoints, pid_t pid,
				      const struct code_mapping *mapping)
{
	array_for_each(function, &breakpoints->probes->watched) {
		uint64_t distance = function->offset - mapping->file_offset;
		struct breakpoint wanted = { .trigger = function->trigger,
					     .pid = pid,
					     .address = mapping->start + distance };

		if (distance < mapping->end - mapping->start && maps_file(mapping, function->file))
			TRY(set_breakpoint(breakpoints, wanted));
	}
	return NULL;
}

static struct error *see_thread(struct breakpoints *breakpoints, const struct target_thread *thread)
{
	CLEANUP(proc_code_deinit) struct proc_code code;

	proc_code_init(&code, thread->pid, thread->tid, false);
	array_for_each(mapping, &code.mappings)
		TRY(breakpoints_see_mapping(breakpoints, thread->pid, mapping));
	return NULL;
}

struct error *breakpoints_see_target(struct breakpoints *breakpoints)
{
	pid_t last = -1;

	array_for_each(thread, &breakpoints->target->threads) {
		if (thread->pid != last)
			TRY(see_thread(breakpoints, thread));
		last = thread->pid;
	}
	return NULL;
}

const struct trigger *breakpoints_find(const struct breakpoints *breakpoints, uint64_t id)
{
	array_for_each(breakpoint, &breakpoints->set) {
		if (event_has_id(breakpoint->plan.events.items[0], id))
			return breakpoint->trigger;
	}
	return NULL;
}
