#include "util/record/kernel/open.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "util/base/file.h"
#include "util/record/kernel/aux_action.h"

bool event_is_of_any_core(const struct record_event *event)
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

struct error *event_open(struct record_event *event, struct place place, int group_fd, int *fd)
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
