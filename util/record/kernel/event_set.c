#include "util/record/kernel/event_set.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/base/file.h"
#include "util/record/kernel/limits.h"
#include "util/record/kernel/pmu.h"
#include "util/record/kernel/terms.h"

/* Whether it is an event of the CPU's counters that does not name their PMU. */
static bool event_is_of_any_core(const struct record_event *event)
{
	uint32_t type = event->attr.type;

	return !event->pmu &&
	       (type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW);
}

/* For a generic event on one CPU the kernel finds the PMU by itself, even an old kernel on Arm. */
static void name_core_pmu(struct perf_event_attr *attr, struct place place)
{
	if (attr->type == PERF_TYPE_RAW)
		attr->type = place.core_type;
	else if (place.cpu < 0)
		attr->config |= (uint64_t)place.core_type << PERF_PMU_TYPE_SHIFT;
}

static int perf_event_open(const struct record_event *event, struct place place, int group_fd)
{
	/* The headers of the build may be older than config3, or newer. */
	struct {
		uint8_t attr[PERF_ATTR_SIZE_VER7];
		uint64_t config3;
	} raw = { .config3 = event->config3 };
	struct perf_event_attr attr = event->attr;

	if (place.core_type && event_is_of_any_core(event))
		name_core_pmu(&attr, place);
	attr.size = event->config3 ? sizeof(raw) : sizeof(raw.attr);
	memcpy(raw.attr, &attr, sizeof(raw.attr));
	return syscall(SYS_perf_event_open, &raw, place.tid, place.cpu, group_fd,
		       PERF_FLAG_FD_CLOEXEC);
}

int event_try(const struct perf_event_attr *attr, struct place place)
{
	AUTO_CLOSE int fd = perf_event_open(&(struct record_event){ .attr = *attr }, place, -1);

	return fd < 0 ? errno : 0;
}

/* Takes the newest optional feature out of @attr, if it has one. */
static bool drop_newest_feature(struct perf_event_attr *attr)
{
	if (attr->read_format & PERF_FORMAT_LOST) /* Linux 6.0 */
		attr->read_format &= ~(uint64_t)PERF_FORMAT_LOST;
	else if (attr->text_poke) /* 5.9 */
		attr->text_poke = false;
	else if (attr->ksymbol) /* 5.1 */
		attr->ksymbol = attr->bpf_event = false;
	else
		return false;
	return true;
}

static const char *cure_for_invalid(const struct record_event *event)
{
	if (event->attr.aux_sample_size)
		return "AUX sampling needs Linux 5.5, and the trace event as the group's leader";
	if (event->attr.type == PERF_TYPE_BREAKPOINT)
		return "a breakpoint needs an aligned address, and a length and access that the "
		       "CPU has";
	if (event->leader)
		return "its group may need more counters than the CPU has, or mix two PMUs";
	if (event->role == EVENT_TRACE)
		return "the driver refuses one of its terms or modifiers";
	if (event->attr.sample_period)
		return "if it can only count, give it to --counters; else check its terms and "
		       "modifiers";
	return "check its terms and modifiers; some events count only whole CPUs, with -a";
}

static const char *cure_for(const struct record_event *event, struct place place, int errnum)
{
	if (aux_action_is_set(event) && (errnum == EINVAL || errnum == EOPNOTSUPP))
		return "aux-action needs Linux 6.13 for Intel PT, and a later one for CoreSight; "
		       "--control and --filter can also limit a trace";
	if (errnum == ENOENT && place.core_type && place.cpu < 0)
		return "one kind of core lacks it, or this kernel cannot follow a thread across "
		       "kinds: leave out --per-thread";
	switch (errnum) {
	case EACCES:
	case EPERM:
		return place.tid > 0 ? "run as root: the target is another user's or is not "
				       "dumpable, or the event needs privilege" :
				       "run as root: the event needs privilege";
	case EBUSY:
		return "the PMU is busy: it takes one user at a time, so stop the other perf or "
		       "itrace, or whatever uses LBR";
	case ENOENT:
	case ENODEV:
		return "this CPU or virtual machine does not have it; cpu-clock works everywhere, "
		       "and 'itrace doctor' shows the rest";
	case EOPNOTSUPP:
		return "its PMU cannot sample it, or not with these modifiers; --counters may "
		       "count it";
	case ENOSPC:
		return "all hardware breakpoints are in use";
	case EMFILE:
	case ENFILE:
		return "raise the limit on file descriptors with 'ulimit -n'";
	case E2BIG:
		return "this kernel is too old for one of its terms";
	default:
		return cure_for_invalid(event);
	}
}

static struct error *set_filter(const struct record_event *event, int *fd)
{
	if (!event->filter || !ioctl(*fd, PERF_EVENT_IOC_SET_FILTER, event->filter))
		return NULL;

	struct error *error = error_errno(errno, "%s: the kernel refuses the filter '%s'",
					  event->name, event->filter);

	file_close(fd);
	if (event->attr.type == PERF_TYPE_TRACEPOINT)
		return error_hint(error, "compare fields of its format, as in 'prev_pid == 1'");
	return error_hint(error,
			  "ranges must not be empty, and cannot be mixed with start and stop");
}

/*
 * Opens @event and sets its filter. Gives -1 in *@fd, and no error, if the thread has exited.
 * It drops from the attr those conveniences that an older kernel does not know.
 */
static struct error *event_open(struct record_event *event, struct place place, int group_fd,
				int *fd)
{
	struct perf_event_attr wanted = event->attr;

	do
		*fd = perf_event_open(event, place, group_fd);
	while (*fd < 0 && errno == EINVAL && drop_newest_feature(&event->attr));
	if (*fd >= 0)
		return set_filter(event, fd);

	int errnum = errno;

	event->attr = wanted;
	if (errnum == ESRCH)
		return NULL;
	return error_hint(error_errno(errnum, "cannot open the event %s", event->name), "%s",
			  cure_for(event, place, errnum));
}

#define MAX_ATTACH_ATTEMPTS 4

void event_aim(struct record_event *event, const struct target *target, bool start_at_exec)
{
	event->attr.inherit = target->inherit;
	event->attr.disabled = !event->leader;
	event->attr.enable_on_exec = start_at_exec && target->at_exec && !event->leader;
}

static const struct id_list *event_cpus(const struct record_event *event,
					const struct target *target)
{
	return event->role == EVENT_SIDE_BAND ? &target->side_band_cpus : &target->cpus;
}

static struct error *open_instance(struct open_event *opened, struct place place, int group_fd)
{
	struct instance instance = { .place = place, .ring = -1 };

	TRY(event_open(opened->event, place, group_fd, &instance.fd));
	if (instance.fd >= 0)
		array_push(&opened->instances, instance);
	return NULL;
}

static bool is_for_core(const struct record_event *event, const struct pmu *core)
{
	return event_is_of_any_core(event) || (event->pmu && !strcmp(event->pmu, core->name));
}

static bool needs_core(const struct record_event *event, const struct target *target)
{
	array_for_each(core, &target->cores.pmus) {
		if (is_for_core(event, *core))
			return true;
	}
	return false;
}

/* On a hybrid machine, an event of the CPU's counters is opened for each kind of core that it
 * meets. */
static struct error *open_at(struct open_event *opened, const struct target *target,
			     struct place place, int group_fd)
{
	uint32_t leaders_core = place.core_type;

	if (!needs_core(opened->event, target))
		return open_instance(opened, place, group_fd);
	array_for_each(core, &target->cores.pmus) {
		place.core_type = (*core)->type;
		if (is_for_core(opened->event, *core) && pmu_serves_cpu(*core, place.cpu) &&
		    (!leaders_core || leaders_core == place.core_type))
			TRY(open_instance(opened, place, group_fd));
	}
	return NULL;
}

static struct error *open_for_thread(struct open_event *opened, const struct target *target,
				     const struct pmu *pmu, pid_t tid)
{
	array_for_each(cpu, &event_cpus(opened->event, target)->ids) {
		if (!pmu || pmu_serves_cpu(pmu, *cpu))
			TRY(open_at(opened, target, (struct place){ .tid = tid, .cpu = *cpu }, -1));
	}
	return NULL;
}

static struct error *open_alone(struct open_event *opened, const struct target *target,
				const struct pmu *pmu)
{
	if (opened->event->system_wide)
		return open_for_thread(opened, target, pmu, -1);
	array_for_each(thread, &target->threads)
		TRY(open_for_thread(opened, target, pmu, thread->tid));
	return NULL;
}

/* A group runs only where all its members can. */
static struct error *check_group(const struct record_event *member, const struct target *target)
{
	const struct record_event *leader = member->leader;

	if (!needs_core(member, target))
		return NULL;
	if (!needs_core(leader, target) && target_changes_core_pmu(target))
		return error_hint(error_usage("--per-thread: %s would keep %s to one kind of core",
					      member->name, leader->name),
				  "leave out --per-thread, or take it out of the group");
	if (needs_core(leader, target) && leader->pmu && member->pmu &&
	    strcmp(leader->pmu, member->pmu) != 0)
		return error_usage(
			"%s and %s are for different kinds of core, so they cannot be in one group",
			leader->name, member->name);
	return NULL;
}

static struct error *open_in_group(struct open_event *opened, const struct event_set *set,
				   const struct target *target)
{
	TRY(check_group(opened->event, target));
	array_for_each(leader, &set->events) {
		if (leader->event != opened->event->leader)
			continue;
		array_for_each(instance, &leader->instances)
			TRY(open_at(opened, target, instance->place, instance->fd));
	}
	return NULL;
}

static struct error *open_event(struct open_event *opened, const struct event_set *set,
				const struct target *target)
{
	const struct record_event *event = opened->event;
	AUTO_PMU struct pmu *pmu = event->pmu ? pmu_open(target->plan->root, event->pmu) : NULL;
	bool served = !pmu;

	array_for_each(cpu, &event_cpus(event, target)->ids)
		served = served || pmu_serves_cpu(pmu, *cpu);
	if (!served)
		return error_hint(error_create("%s is on none of the chosen CPUs", event->name),
				  "%s shows those that it is on", pmu->directory);
	return event->leader ? open_in_group(opened, set, target) : open_alone(opened, target, pmu);
}

static size_t count_descriptors(const struct record_plan *plan, const struct target *target)
{
	size_t count = 0;

	array_for_each(event, &plan->events) {
		count += ((*event)->system_wide ? 1 : target->threads.count) *
			 event_cpus(*event, target)->ids.count;
	}
	return target_changes_core_pmu(target) ? count * target->cores.pmus.count : count;
}

struct error *event_set_add(struct event_set *set, const struct record_plan *plan,
			    const struct target *target)
{
	TRY(limits_reserve_descriptors(count_descriptors(plan, target)));
	array_for_each(event, &plan->events) {
		array_push(&set->events, (struct open_event){ .event = *event });

		struct open_event *opened = array_last(&set->events);

		TRY(open_event(opened, set, target));
		if (!opened->instances.count)
			return error_hint(
				error_errno(ESRCH, "the target has exited"),
				"to record a short command, give the command itself after --");
	}
	return NULL;
}

/*
 * A thread that is born while the events are being opened may or may not inherit them, and there
 * is no telling which. So if one appears, start again.
 */
struct error *event_set_open(struct event_set *set, const struct record_plan *plan,
			     struct target *target)
{
	bool grew;

	TRY(target_find_threads(target, &grew));
	for (int attempt = 0; attempt < MAX_ATTACH_ATTEMPTS; attempt++) {
		event_set_close(set);
		TRY(event_set_add(set, plan, target));
		if (!target->inherit)
			return NULL;
		TRY(target_find_threads(target, &grew));
		if (!grew)
			return NULL;
	}
	notify(target->plan->notifier,
	       "the target keeps starting threads: one that began just now may be missing");
	return NULL;
}

void event_set_close(struct event_set *set)
{
	array_for_each(opened, &set->events) {
		array_for_each(instance, &opened->instances)
			close(instance->fd);
		array_deinit(&opened->instances);
	}
	array_deinit(&set->events);
}

struct error *event_set_identify(const struct event_set *set)
{
	array_for_each(opened, &set->events) {
		array_for_each(instance, &opened->instances) {
			struct event_id id = { .ring = instance->ring,
					       .cpu = instance->place.cpu,
					       .tid = instance->place.tid };

			if (ioctl(instance->fd, PERF_EVENT_IOC_ID, &id.id))
				return error_errno(errno, "cannot identify %s",
						   opened->event->name);
			array_push(&opened->event->ids, id);
		}
	}
	return NULL;
}

bool event_has_id(const struct record_event *event, uint64_t id)
{
	array_for_each(known, &event->ids) {
		if (known->id == id)
			return true;
	}
	return false;
}

struct error *instance_switch(const struct instance *instance, bool on)
{
	if (ioctl(instance->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0))
		return error_errno(errno, "cannot %s an event", on ? "enable" : "disable");
	return NULL;
}

struct error *open_event_switch(const struct open_event *opened, bool on)
{
	struct error *error = NULL;

	array_for_each(instance, &opened->instances)
		error = error_first(error, instance_switch(instance, on));
	return error_wrap(error, "%s", opened->event->name);
}

struct error *event_set_start(struct event_set *set)
{
	array_for_each(opened, &set->events) {
		const struct perf_event_attr *attr = &opened->event->attr;

		if (attr->disabled && !attr->enable_on_exec)
			TRY(open_event_switch(opened, true));
	}
	return NULL;
}
