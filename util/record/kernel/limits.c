#include "util/record/kernel/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/record/kernel/event_set.h"
#include "util/record/kernel/sysfs.h"

#define SETTINGS "/proc/sys/kernel"
#define DEFAULT_PARANOID 2
#define DEFAULT_MLOCK_KB 516
#define DEFAULT_MAX_FREQUENCY 100000
/* For the output, the files of /proc and the like. */
#define SPARE_DESCRIPTORS 16

static int try_reach(enum reach reach)
{
	struct perf_event_attr dummy = { .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_DUMMY,
					 .disabled = true,
					 .exclude_kernel = reach != REACH_KERNEL };

	return event_try(&dummy, reach == REACH_CPUS ?
					 (struct place){ .tid = -1, .cpu = sched_getcpu() } :
					 PLACE_SELF);
}

void limits_read(struct limits *limits)
{
	uint64_t share = sysfs_number(SETTINGS, "perf_event_mlock_kb", 10, DEFAULT_MLOCK_KB) * KIB;
	struct rlimit memlock = { 0 };

	*limits = (struct limits){
		.paranoid = sysfs_number(SETTINGS, "perf_event_paranoid", 10, DEFAULT_PARANOID),
		.max_frequency = sysfs_number(SETTINGS, "perf_event_max_sample_rate", 10,
					      DEFAULT_MAX_FREQUENCY),
	};
	for (enum reach reach = 0; reach < REACH_COUNT; reach++)
		limits->refusal[reach] = try_reach(reach);
	getrlimit(RLIMIT_MEMLOCK, &memlock);
	if (__builtin_add_overflow(share * sysconf(_SC_NPROCESSORS_ONLN), memlock.rlim_cur,
				   &limits->lockable))
		limits->lockable = UINT64_MAX;
}

struct error *limits_check(const struct limits *limits, enum reach reach)
{
	static const struct {
		const char *what;
		int paranoid; /* the highest level that allows it */
	} reaches[REACH_COUNT] = {
		[REACH_OWN_CODE] = { "use perf events", 2 },
		[REACH_KERNEL] = { "record kernel code", 1 },
		[REACH_CPUS] = { "record whole CPUs", 0 },
	};
	int errnum = limits->refusal[reach];

	if (!errnum)
		return NULL;
	if (errnum == ENOSYS)
		return error_hint(
			error_create("this kernel has no perf_event_open()"),
			"boot one built with CONFIG_PERF_EVENTS; in a sandbox, allow the call");
	if (errnum != EACCES && errnum != EPERM)
		return error_errno(errnum, "cannot %s", reaches[reach].what);
	if (limits->paranoid <= reaches[reach].paranoid)
		return error_hint(error_errno(errnum, "cannot %s", reaches[reach].what),
				  "seccomp or a security module forbids perf_event_open(); "
				  "start a container with --cap-add PERFMON");
	/* Level 3 is Debian's and Android's, and does not honour CAP_PERFMON. */
	return error_hint(error_create("not allowed to %s: kernel.perf_event_paranoid is %d",
				       reaches[reach].what, limits->paranoid),
			  "run 'sysctl kernel.perf_event_paranoid=%d' as root, or record as root "
			  "or with %s",
			  reaches[reach].paranoid,
			  limits->paranoid > DEFAULT_PARANOID ? "CAP_SYS_ADMIN" : "CAP_PERFMON");
}

struct error *limits_fit_event(const struct limits *limits, struct record_event *event,
			       const struct notifier *notifier)
{
	if (event->attr.exclude_kernel || !limits->refusal[REACH_KERNEL])
		return NULL;
	if (event->levels_given || event->attr.type == PERF_TYPE_TRACEPOINT)
		return error_wrap(limits_check(limits, REACH_KERNEL), "%s", event->name);

	AUTO_FREE char *name = event->name;

	notify(notifier,
	       "%s covers user code only: the kernel needs root, or kernel.perf_event_paranoid=1",
	       name);
	event->name = xasprintf("%s%su", name, strchr(name, '/') ? "" : ":");
	event->attr.exclude_kernel = event->attr.exclude_hv = true;
	return NULL;
}

struct error *limits_reserve_descriptors(size_t count)
{
	CLEANUP(name_list_deinit) struct name_list in_use = { 0 };
	struct rlimit files;

	sysfs_list("/proc/self", "fd", &in_use);

	size_t needed = in_use.names.count + count + SPARE_DESCRIPTORS;

	if (getrlimit(RLIMIT_NOFILE, &files) || needed <= files.rlim_cur)
		return NULL;
	files.rlim_cur = needed;
	if (!setrlimit(RLIMIT_NOFILE, &files))
		return NULL;
	return error_hint(
		error_create("too few file descriptors: %zu are needed, and the limit is %" PRIu64,
			     needed, (uint64_t)files.rlim_max),
		"raise it with 'ulimit -n %zu', or record fewer threads, CPUs or events", needed);
}
