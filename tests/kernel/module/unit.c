#include <linux/kprobes.h>
#include <linux/module.h>

#include "unit.h"

atomic_t unit_reads;
static DEFINE_PER_CPU(struct output, outputs);
static DEFINE_PER_CPU(unsigned int, deleting_call);

struct output *unit_output(void)
{
	return this_cpu_ptr(&outputs);
}

bool unit_is_tracing(void)
{
	return this_cpu_read(outputs.ring);
}

bool spell_branch_is_taken(u32 number, unsigned int branch)
{
	bool closes_loop = branch % 2;

	return closes_loop ? branch != SPELL_BRANCHES - 1 : !(number & BIT(branch / 2));
}

bool unit_event_sees(struct perf_event *event, u64 routine)
{
	if (routine < TASK_SIZE_MAX ? event->attr.exclude_user : event->attr.exclude_kernel)
		return false;

	struct perf_addr_filters_head *filters = perf_event_addr_filters(event);
	const struct perf_addr_filter_range *range = event->addr_filter_ranges;
	struct perf_addr_filter *filter;
	bool limited = false, inside = false;

	raw_spin_lock(&filters->lock);
	list_for_each_entry(filter, &filters->list, entry)
	{
		if (filter->action == PERF_ADDR_FILTER_ACTION_FILTER) {
			limited = true;
			inside |= routine - range->start < range->size;
		}
		range++;
	}
	raw_spin_unlock(&filters->lock);
	return inside || !limited;
}

/* Which call from another CPU is being served, or 0 outside interrupts. */
static unsigned int current_call(void)
{
	return in_hardirq() ? this_cpu_read(irq_stat.irq_call_count) : 0;
}

static int event_add(struct perf_event *event, int flags)
{
	unsigned int deleted_by = this_cpu_read(deleting_call);

	if (unit_is_tracing())
		return -EBUSY;
	event->pmu->start(event, flags);
	if (!unit_is_tracing())
		return -EINVAL;
	/* One call deletes and adds events to reschedule them. Disabling and enabling take two. */
	if (deleted_by && current_call() && current_call() != deleted_by)
		atomic_inc(&unit_reads);
	return 0;
}

static void event_delete(struct perf_event *event, int flags)
{
	event->pmu->stop(event, PERF_EF_UPDATE);
	this_cpu_write(deleting_call, current_call());
}

static void event_read(struct perf_event *event)
{
}

int unit_register(struct pmu *pmu, const char *name)
{
	pmu->module = THIS_MODULE;
	pmu->capabilities |= PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE;
	pmu->task_ctx_nr = perf_sw_context;
	pmu->add = event_add;
	pmu->del = event_delete;
	pmu->read = event_read;
	pmu->free_aux = ring_destroy;
	return perf_pmu_register(pmu, name, -1);
}

void *unit_find_function(const char *name)
{
	struct kprobe probe = { .symbol_name = name, .flags = KPROBE_FLAG_DISABLED };

	if (register_kprobe(&probe))
		return NULL;
	unregister_kprobe(&probe);
	return probe.addr;
}

ssize_t unit_show_text(struct device *device, struct device_attribute *attribute, char *buffer)
{
	const char *text = container_of(attribute, struct dev_ext_attribute, attr)->var;

	return sysfs_emit(buffer, "%s\n", text);
}
