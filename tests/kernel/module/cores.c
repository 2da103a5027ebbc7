#include <linux/module.h>
#include <linux/sched/task_stack.h>
#include <linux/version.h>

#include "cores.h"
#include "unit.h"

#define COUNTERS 4

static bool hybrid;
module_param(hybrid, bool, 0444);
MODULE_PARM_DESC(hybrid, "add the core PMUs of a hybrid CPU");

/* By CPU. */
static struct pmu pmus[2];
static struct perf_event *counters[ARRAY_SIZE(pmus)][COUNTERS];
static typeof(perf_event_overflow) *overflow;

static const struct attribute_group *folders[ARRAY_SIZE(pmus)][3] = {
	{ FOLDER(NULL, TEXT_FILE("cpus", "0")),
	  FOLDER("format", TEXT_FILE("event", "config:0-7")) },
	{ FOLDER(NULL, TEXT_FILE("cpus", "1")),
	  FOLDER("format", TEXT_FILE("event", "config:0-7")) },
};

void cores_count(void)
{
	for (int i = 0; i < COUNTERS; i++) {
		struct perf_event *event = counters[smp_processor_id()][i];
		struct perf_sample_data data;

		if (!event)
			continue;
		local64_inc(&event->count);
		perf_sample_data_init(&data, 0, 1);
		if (is_sampling_event(event))
			overflow(event, &data, task_pt_regs(current));
	}
}

static bool is_core_event(const struct perf_event *event)
{
	return event->pmu == &pmus[0] || event->pmu == &pmus[1];
}

static int event_init(struct perf_event *event)
{
	if (event->attr.type != PERF_TYPE_HARDWARE && event->attr.type != event->pmu->type)
		return -ENOENT;
	if (event->cpu >= 0 && event->cpu != event->pmu - pmus)
		return -ENOENT;
	return is_core_event(event->group_leader) && event->group_leader->pmu != event->pmu ?
		       -EINVAL :
		       0;
}

/* Puts @new where @old is. Returns whether it was there. */
static bool replace_counter(struct pmu *pmu, struct perf_event *old, struct perf_event *new)
{
	struct perf_event **slots = counters[smp_processor_id()];

	for (int i = 0; pmu == &pmus[smp_processor_id()] && i < COUNTERS; i++) {
		if (slots[i] == old) {
			slots[i] = new;
			return true;
		}
	}
	return false;
}

static int event_add(struct perf_event *event, int flags)
{
	return replace_counter(event->pmu, NULL, event) ? 0 : -EAGAIN;
}

static void event_delete(struct perf_event *event, int flags)
{
	replace_counter(event->pmu, event, NULL);
}

static void event_switch(struct perf_event *event, int flags)
{
}

static void event_read(struct perf_event *event)
{
}

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
static int is_on_its_cpu(struct perf_event *event)
{
	return event->pmu == &pmus[smp_processor_id()];
}
#define ONLY_ITS_CPU .filter_match = is_on_its_cpu
#else
static bool is_other_cpu(struct pmu *pmu, int cpu)
{
	return pmu != &pmus[cpu];
}
#define ONLY_ITS_CPU .filter = is_other_cpu
#endif

static int register_core(int cpu, const char *name, int type)
{
	pmus[cpu] = (struct pmu){
		.module = THIS_MODULE,
		.attr_groups = folders[cpu],
		.capabilities = PERF_PMU_CAP_EXTENDED_HW_TYPE,
		/* In Linux 6.1 the hardware context would outlive the module that it points to. */
		.task_ctx_nr = perf_sw_context,
		.event_init = event_init,
		.add = event_add,
		.del = event_delete,
		.start = event_switch,
		.stop = event_switch,
		.read = event_read,
		ONLY_ITS_CPU,
	};
	return perf_pmu_register(&pmus[cpu], name, type);
}

int cores_create(void)
{
	if (!hybrid)
		return 0;
	overflow = unit_find_function("perf_event_overflow");

	int error = overflow ? register_core(0, "cpu_core", PERF_TYPE_RAW) : -ENOSYS;
	if (error)
		return error;
	error = register_core(1, "cpu_atom", -1);
	if (error)
		perf_pmu_unregister(&pmus[0]);
	return error;
}

void cores_destroy(void)
{
	for (size_t cpu = 0; hybrid && cpu < ARRAY_SIZE(pmus); cpu++)
		perf_pmu_unregister(&pmus[cpu]);
}
