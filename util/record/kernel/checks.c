#include "util/record/kernel/checks.h"

#include <inttypes.h>
#include <unistd.h>

#include "util/record/kernel/event.h"
#include "util/record/kernel/kcore.h"
#include "util/record/kernel/layout.h"
#include "util/record/kernel/limits.h"
#include "util/record/kernel/pmu.h"
#include "util/record/kernel/probe.h"
#include "util/record/kernel/ring_set.h"
#include "util/record/kernel/tracefs.h"

static struct error *check_reach(enum reach reach)
{
	struct limits limits;

	limits_read(&limits);
	return limits_check(&limits, reach);
}

/* Opens one event on this thread, for sampling, and maps the smallest rings for it. */
static struct error *try_event(const char *text, enum event_role role)
{
	CLEANUP(record_plan_deinit) struct record_plan plan = { .root = HOST_ROOT };
	CLEANUP(target_deinit) struct target target = { 0 };
	CLEANUP(event_set_close) struct event_set events = { 0 };
	CLEANUP(ring_set_unmap) struct ring_set rings = { 0 };
	struct ring_sizes sizes = { .data.size = page_size(),
				    .aux.size = LEAST_AUX_PAGES * page_size() };

	TRY(events_parse(&plan, text));
	TRY(check_reach(REACH_OWN_CODE));
	plan.events.items[0]->role = role;
	plan.events.items[0]->attr.sample_period = role == EVENT_TRACE ? 1 : NS_PER_SECOND;
	plan.events.items[0]->attr.disabled = true;
	plan.options.target.per_thread = true;
	array_push(&plan.options.target.tids.ids, gettid());
	TRY(target_init(&target, &plan));
	TRY(event_set_open(&events, &plan, &target));
	ring_set_plan(&rings, &events, &sizes);
	return ring_set_map(&rings, &events, &sizes, false);
}

struct error *check_sampling(struct buffer *found)
{
	struct limits limits;

	TRY(try_event("cpu-clock:u", EVENT_ORDINARY));
	limits_read(&limits);
	buffer_printf(found, "cpu-clock, at up to %s Hz", format_count(limits.max_frequency).text);
	return NULL;
}

struct error *check_hardware_counters(struct buffer *found)
{
	TRY(check_reach(REACH_OWN_CODE));

	struct error *error = try_event("cycles:u", EVENT_ORDINARY);

	buffer_printf(found, "cycles and other events of the CPU");
	return error_hint(error, "in a virtual machine, have the host pass its PMU through");
}

struct error *check_kernel_code(struct buffer *found)
{
	CLEANUP(kernel_layout_deinit) struct kernel_layout layout = { 0 };

	TRY(check_reach(REACH_KERNEL));
	TRY(kernel_layout_read(&layout, HOST_ROOT));
	buffer_printf(found, "with %s symbols", format_count(layout.symbols.count).text);
	return NULL;
}

struct error *check_whole_cpus(struct buffer *found)
{
	CLEANUP(id_list_deinit) struct id_list cpus = { 0 };

	TRY(check_reach(REACH_CPUS));
	TRY(sysfs_online_cpus(HOST_ROOT, &cpus));
	buffer_printf(found, "-a and -C, on %zu CPU%s", cpus.ids.count, plural(cpus.ids.count));
	return NULL;
}

struct error *check_tracepoints(struct buffer *found)
{
	CLEANUP(tracepoint_list_deinit) struct tracepoint_list scheduler = { 0 };
	AUTO_FREE char *tracefs = NULL;

	TRY(tracefs_find(HOST_ROOT, &tracefs));
	TRY(tracefs_match(HOST_ROOT, "sched", "sched_switch", &scheduler));
	TRY(check_reach(REACH_KERNEL));
	buffer_printf(found, "listed in %s/available_events", tracefs);
	return NULL;
}

struct error *check_duration_triggers(struct buffer *found)
{
	CLEANUP(uprobes_deinit) struct uprobes uprobes = { 0 };

	TRY(error_wrap(uprobes_init(&uprobes, HOST_ROOT), "on trace hardware"));
	TRY(check_reach(REACH_OWN_CODE));
	buffer_printf(found, "on trace hardware, by uprobes");
	return NULL;
}

struct error *check_function_triggers(struct buffer *found)
{
	struct error *error = check_duration_triggers(found);

	if (!error || !probe_has_breakpoints())
		return error;
	error_destroy(error);
	buffer_printf(found, "on trace hardware, by breakpoints");
	return NULL;
}

struct error *check_kcore(struct buffer *found)
{
	buffer_printf(found, "/proc/kcore is readable");
	return kcore_check(HOST_ROOT);
}

struct error *check_pmus(struct buffer *found)
{
	CLEANUP(name_list_deinit) struct name_list pmus = { 0 };

	pmu_list(HOST_ROOT, &pmus);
	if (!pmus.names.count)
		return pmu_explain_missing(HOST_ROOT, "software");

	AUTO_FREE char *names = name_list_join(&pmus);

	buffer_printf(found, "%s", names);
	return NULL;
}

struct error *check_trace_unit(const char *name, struct buffer *found)
{
	AUTO_FREE char *text = xasprintf("%s//u", name);
	AUTO_PMU struct pmu *pmu = pmu_open(HOST_ROOT, name);

	TRY(try_event(text, EVENT_TRACE));

	uint64_t filters = sysfs_number(pmu->directory, "nr_addr_filters", 10, 0);

	buffer_printf(found, "%" PRIu64 " address filter%s", filters, plural(filters));
	return NULL;
}

struct error *check_locked_memory(struct buffer *found)
{
	struct limits limits;

	limits_read(&limits);
	if (!geteuid() || limits.paranoid < 0 || limits.lockable == UINT64_MAX)
		buffer_printf(found, "no limit on their size");
	else
		buffer_printf(found, "%s for all CPUs together; 'ulimit -l' raises it",
			      format_size(limits.lockable).text);
	return NULL;
}
