#include "util/record/kernel/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/hw_breakpoint.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "util/base/file.h"
#include "util/perfdata/note.h"
#include "util/record/kernel/event.h"
#include "util/record/kernel/event_set.h"
#include "util/record/kernel/proc.h"
#include "util/record/kernel/ring_set.h"
#include "util/record/kernel/tracefs.h"

/* A recorder's probes are in a group of their own, which ends in its pid. */
#define GROUP_PREFIX "itrace_"

/* Appends: to truncate the file would remove everybody's probes. */
static struct error *send_command(const struct uprobes *uprobes, const char *command)
{
	AUTO_FREE char *path = xasprintf("%s/uprobe_events", uprobes->tracefs);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd >= 0)
		return file_write_all(fd, path, command, strlen(command));

	const char *cure = errno == ENOENT ? "it needs a kernel built with CONFIG_UPROBE_EVENTS" :
					     "run as root";

	return error_hint(error_errno(errno, "cannot open %s", path), "%s", cure);
}

/* The kernel refuses while the probe is in use. */
static void remove_probe(const struct uprobes *uprobes, const char *name)
{
	AUTO_FREE char *command = xasprintf("-:%s\n", name);

	error_destroy(send_command(uprobes, command));
}

/* Each line starts with "p:GROUP/NAME " or "r:GROUP/NAME ". */
static void remove_orphans(const struct uprobes *uprobes)
{
	AUTO_FREE char *probes = sysfs_text(uprobes->tracefs, "uprobe_events");

	for (char *rest = probes, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		if (!line || !starts_with(line, GROUP_PREFIX))
			continue;

		pid_t owner = atoi(line + strlen(GROUP_PREFIX));

		if (owner == getpid() || (owner > 0 && kill(owner, 0) && errno == ESRCH))
			remove_probe(uprobes, strsep(&line, " "));
	}
}

struct error *uprobes_init(struct uprobes *uprobes, const char *root)
{
	*uprobes = (struct uprobes){ 0 };

	struct error *error = tracefs_find(root, &uprobes->tracefs);

	if (error && error->errnum == EACCES)
		return error_hint(error, "run as root");
	return error ? error : send_command(uprobes, "");
}

void uprobes_deinit(struct uprobes *uprobes)
{
	array_for_each(name, &uprobes->defined.names)
		remove_probe(uprobes, *name);
	name_list_deinit(&uprobes->defined);
	buffer_deinit(&uprobes->notes);
	free(uprobes->tracefs);
}

/* The descriptor's link names the file as the kernel does in mappings. */
static struct error *note_probe(struct uprobes *uprobes, int fd, uint64_t offset)
{
	AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
	char path[PATH_MAX] = "";

	if (readlink(link, path, sizeof(path) - 1) < 0)
		return error_errno(errno, "cannot read %s", link);
	note_build(&uprobes->notes, &(struct note){ NOTE_PROBE, .probe = { offset, path } });
	return NULL;
}

/*
 * A probe of the function at @offset in @file, on entry or on return. Gives its tracepoint's id.
 * The first also removes the definitions that killed recorders have left.
 */
static struct error *uprobes_define(struct uprobes *uprobes, const char *file, uint64_t offset,
				    bool on_return, uint64_t *id)
{
	AUTO_CLOSE int fd = -1;
	uint64_t size;

	if (!uprobes->defined.names.count)
		remove_orphans(uprobes);
	/* By descriptor, since a definition cannot hold a path with a space. */
	TRY(file_open_regular(file, &fd, &size));

	AUTO_FREE char *name =
		xasprintf(GROUP_PREFIX "%d/probe%zu", getpid(), uprobes->defined.names.count);
	AUTO_FREE char *directory = xasprintf("%s/events/%s", uprobes->tracefs, name);
	AUTO_FREE char *command = xasprintf("%c:%s /proc/self/fd/%d:0x%" PRIx64 "\n",
					    on_return ? 'r' : 'p', name, fd, offset);

	TRY(error_wrap(send_command(uprobes, command), "cannot define a uprobe in %s", file));
	array_push(&uprobes->defined.names, xstrdup(name));
	if (!on_return)
		TRY(note_probe(uprobes, fd, offset));
	*id = sysfs_number(directory, "id", 10, 0);
	return *id ? NULL : error_create("cannot read %s/id", directory);
}

/* The stack pointer's number is that of <asm/perf_regs.h>. */
#if defined(__x86_64__) || defined(__i386__)
#define STACK_POINTER 7
#define CALL_PUSHES_ADDRESS true
#define BREAKPOINT_LENGTH sizeof(long)
#else
#define STACK_POINTER (sizeof(long) == 8 ? 31 : 13) /* arm64, or arm */
#define CALL_PUSHES_ADDRESS false
#define BREAKPOINT_LENGTH HW_BREAKPOINT_LEN_4
#endif

uint64_t probe_frame(enum probe_meaning meaning, uint64_t abi, uint64_t stack_pointer)
{
	if (!CALL_PUSHES_ADDRESS || meaning != PROBE_ENTRY)
		return stack_pointer;
	return stack_pointer +
	       (abi == PERF_SAMPLE_REGS_ABI_32 ? sizeof(uint32_t) : sizeof(uint64_t));
}

void probe_configure(struct record_event *event, const struct target *target, bool start_at_exec)
{
	event->attr.sample_period = 1;
	event->attr.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	event->attr.sample_id_all = true;
	event_aim(event, target, start_at_exec);
}

/* Appends an execution breakpoint to @plan. */
static struct record_event *probe_add_breakpoint(struct record_plan *plan, const char *name,
						 uint64_t address)
{
	struct record_event *event = record_plan_add_event(plan, EVENT_ORDINARY, name);

	event->attr.type = PERF_TYPE_BREAKPOINT;
	event->attr.bp_type = HW_BREAKPOINT_X;
	event->attr.bp_addr = address;
	event->attr.bp_len = BREAKPOINT_LENGTH;
	event->attr.exclude_kernel = event->attr.exclude_hv = true;
	/* In another program the address means something else. */
	event->attr.remove_on_exec = true;
	return event;
}

static struct error *add_tracepoints(struct probe_set *set, const struct trigger *trigger)
{
	size_t first = set->plan.events.count;
	struct limits limits;

	TRY(events_parse(&set->plan, trigger->name));
	limits_read(&limits);
	for (size_t i = first; i < set->plan.events.count; i++) {
		TRY(limits_fit_event(&limits, set->plan.events.items[i], set->plan.notifier));
		array_push(&set->probes,
			   (struct probe){ trigger, PROBE_HIT, set->plan.events.items[i] });
	}
	return NULL;
}

static struct error *add_uprobe(struct probe_set *set, const struct trigger *trigger,
				const char *file, uint64_t offset, enum probe_meaning meaning)
{
	struct record_event *event =
		record_plan_add_event(&set->plan, EVENT_ORDINARY, trigger->text);
	uint64_t id = 0;

	TRY(uprobes_define(&set->uprobes, file, offset, meaning == PROBE_RETURN, &id));
	event->attr.type = PERF_TYPE_TRACEPOINT;
	event->attr.config = id;
	event->attr.exclude_kernel = true;
	if (meaning != PROBE_HIT) {
		event->attr.sample_type = PERF_SAMPLE_REGS_USER;
		event->attr.sample_regs_user = UINT64_C(1) << STACK_POINTER;
	}
	array_push(&set->probes, (struct probe){ trigger, meaning, event });
	return NULL;
}

static struct error *add_uprobes(struct probe_set *set, const struct trigger *trigger,
				 const char *file, uint64_t offset)
{
	if (trigger->kind == TRIGGER_FUNCTION)
		return add_uprobe(set, trigger, file, offset, PROBE_HIT);
	TRY(add_uprobe(set, trigger, file, offset, PROBE_ENTRY));
	return add_uprobe(set, trigger, file, offset, PROBE_RETURN);
}

/* Without @FILE, the function is in the program of the target's first task. */
static struct error *find_file(const struct trigger *trigger, const struct target *target,
			       char **file)
{
	if (trigger->file)
		*file = xstrdup(trigger->file);
	else if (target->at_exec || (target->system_wide && target->plan->workload))
		*file = xstrdup(target->plan->workload->path);
	else if (!target->system_wide)
		*file = xasprintf("/proc/%d/exe", target->threads.items[0].tid);
	else
		return error_hint(error_usage("whole CPUs have no program to look in"),
				  "name the file, as in %s@FILE", trigger->name);
	return NULL;
}

bool probe_has_breakpoints(void)
{
	CLEANUP(record_plan_deinit) struct record_plan trial = { 0 };
	struct record_event *event = probe_add_breakpoint(&trial, "trial", page_size());

	event->attr.disabled = true;
	return !event_try(&event->attr, PLACE_SELF);
}

/* Uprobes are exact, but only root can define them. A breakpoint can stand in for an entry's. */
static struct error *choose_means(struct probe_set *set, const struct trigger *trigger,
				  const struct target *target, bool *by_breakpoint)
{
	struct error *error = NULL;

	if (!set->uprobes.defined.names.count) {
		uprobes_deinit(&set->uprobes);
		error = uprobes_init(&set->uprobes, set->plan.root);
	}
	*by_breakpoint = error && trigger->kind == TRIGGER_FUNCTION && !target->system_wide &&
			 probe_has_breakpoints();
	if (!*by_breakpoint)
		return error_wrap(error, "it needs uprobes");
	notify(set->plan.notifier,
	       "without uprobes (%s), %s gets a hardware breakpoint: a call in the first moments "
	       "after its file is mapped may be missed",
	       error->message, trigger->name);
	error_destroy(error);
	return NULL;
}

static struct error *add_function(struct probe_set *set, const struct trigger *trigger,
				  const struct target *target)
{
	CLEANUP(code_ranges_deinit) struct code_ranges found = { 0 };
	AUTO_FREE char *file = NULL;
	bool by_breakpoint;

	TRY(find_file(trigger, target, &file));
	TRY(symbols_find_entries(file, trigger->name, &found));
	if (!found.ranges.count)
		return error_hint(error_create("%s has no function '%s'", file, trigger->name),
				  "if it is in a library, name that, as in %s@FILE", trigger->name);
	TRY(choose_means(set, trigger, target, &by_breakpoint));
	array_for_each(range, &found.ranges) {
		if (by_breakpoint)
			array_push(&set->watched, (struct watched_function){ trigger, xstrdup(file),
									     range->start });
		else
			TRY(add_uprobes(set, trigger, file, range->start));
	}
	return NULL;
}

struct error *probe_set_add(struct probe_set *set, const struct trigger *trigger,
			    const struct target *target)
{
	return error_wrap(trigger->kind == TRIGGER_TRACEPOINT ? add_tracepoints(set, trigger) :
								add_function(set, trigger, target),
			  "--snapshot-on %s", trigger->text);
}

void probe_set_deinit(struct probe_set *set)
{
	uprobes_deinit(&set->uprobes);
	array_for_each(function, &set->watched)
		free(function->file);
	array_deinit(&set->watched);
	array_deinit(&set->probes);
	record_plan_deinit(&set->plan);
}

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
