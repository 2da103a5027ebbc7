/* A CoreSight trace unit on each CPU, which writes ETMv4 packets for the A64 routine. */
#include <linux/bitfield.h>
#include <linux/pid_namespace.h>

#include "cs_files.h"
#include "cs_sinks.h"
#include "unit.h"

#define TERM_CONTEXTID BIT_ULL(14)
#define TERM_CONTEXTID2 BIT_ULL(15)
#define TERM_TIMESTAMP BIT_ULL(28)
#define TERM_SINKID GENMASK_ULL(31, 0)

#define ADDRESS_RANGES 8
#define SYNC_PERIOD 4096
#define FIXED_TRACE_ID(cpu) (0x10 + 2 * (cpu))
#define ALLOCATED_TRACE_ID(cpu) (1 + (cpu))

#define PACKET_ASYNC_END 0x80000000
#define PACKET_TRACE_INFO 0x0001
#define PACKET_TIMESTAMP 0x02
#define PACKET_TRACE_ON 0x04
#define PACKET_ADDRESS_WITH_CONTEXT 0x85
#define PACKET_ONE_ATOM_TAKEN 0xf7
#define PACKET_THREE_ATOMS 0xf8
#define CONTEXT_EL0_64_BIT_NON_SECURE 0x30
#define CONTEXT_HAS_ID 0x80
#define MORE_BYTES 0x80

static bool hw_id;
module_param(hw_id, bool, 0444);
MODULE_PARM_DESC(hw_id, "allocate trace ids and announce them in records, as newer kernels do");

static unsigned int refusals;
module_param(refusals, uint, 0644);
MODULE_PARM_DESC(refusals, "refuse so many more starts, as when the sink is busy");

static DEFINE_PER_CPU(bool, has_context_ids);
static const struct cs_model *model;
static typeof(perf_report_aux_output_id) *report_id;

/* Null if the event names a sink that is not there. */
static const struct sink *sink_of(const struct perf_event *event)
{
	switch (FIELD_GET(TERM_SINKID, event->attr.config2)) {
	case 0:
		return model->has_trbe ? &trbe_sink : &etr_sink;
	case SINK_ID_ETR:
		return &etr_sink;
	case SINK_ID_TRBE0:
	case SINK_ID_TRBE1:
		return model->has_trbe ? &trbe_sink : NULL;
	default:
		return NULL;
	}
}

static u8 trace_id(void)
{
	return hw_id ? ALLOCATED_TRACE_ID(smp_processor_id()) : FIXED_TRACE_ID(smp_processor_id());
}

static void put_sync(struct packets *packets)
{
	packets_put(packets, 0, 8);
	packets_put(packets, PACKET_ASYNC_END, 4);
	packets_put(packets, PACKET_TRACE_INFO, 2);
}

static void put_address(struct packets *packets, u64 address)
{
	bool has_id = this_cpu_read(has_context_ids);

	packets_put(packets, PACKET_ADDRESS_WITH_CONTEXT, 1);
	packets_put(packets, FIELD_GET(GENMASK_ULL(8, 2), address), 1);
	packets_put(packets, FIELD_GET(GENMASK_ULL(15, 9), address), 1);
	packets_put(packets, address >> 16, 6);
	packets_put(packets, CONTEXT_EL0_64_BIT_NON_SECURE | (has_id ? CONTEXT_HAS_ID : 0), 1);
	if (has_id)
		packets_put(packets, current->pid, 4);
}

static void put_timestamp(struct packets *packets, u64 config)
{
	if (!(config & TERM_TIMESTAMP))
		return;
	u64 time = rdtsc_ordered();

	packets_put(packets, PACKET_TIMESTAMP, 1);
	for (int i = 0; i < 8; i++, time >>= 7)
		packets_put(packets, time | MORE_BYTES, 1);
	packets_put(packets, time, 1);
}

static void put_call(struct packets *packets, u64 config, const struct spell_request *request)
{
	packets_put(packets, PACKET_TRACE_ON, 1);
	put_address(packets, request->a64_routine);
	put_timestamp(packets, config);
	for (unsigned int branch = 0; branch < SPELL_BRANCHES;) {
		u8 atoms = PACKET_THREE_ATOMS;

		for (unsigned int i = 0; i < 3; i++)
			atoms |= spell_branch_is_taken(request->number, branch++) << i;
		packets_put(packets, atoms, 1);
	}
	packets_put(packets, PACKET_ONE_ATOM_TAKEN, 1);
	/* perf drops what comes before a run's first timestamp, or after its last. */
	put_timestamp(packets, config);
}

static int trace(const struct spell_request *request)
{
	struct output *output = unit_output();
	struct perf_event *event = output->handle.event;
	const struct sink *sink = sink_of(event);
	struct packets packets = {};

	if (model->is_silent || !unit_event_sees(event, request->a64_routine))
		return 0;
	int result = sink->make_room(output, request->patient);
	if (result <= 0)
		return result;
	if (output->until_sync <= 0) {
		put_sync(&packets);
		output->until_sync = SYNC_PERIOD;
	}
	put_call(&packets, event->attr.config, request);
	sink->write(output, trace_id(), &packets);
	output->until_sync -= packets.size;
	return 1;
}

/* Once for each CPU and event. The otherwise unused hw.config holds the CPUs that are done. */
static void announce_trace_id(struct perf_event *event)
{
	unsigned long *announced = (unsigned long *)&(event->parent ?: event)->hw.config;

	if (!test_and_set_bit(smp_processor_id(), announced))
		report_id(event, trace_id());
}

static unsigned int comparators_needed(struct perf_event *event)
{
	struct perf_addr_filter *filter;
	unsigned int count = 0;

	list_for_each_entry(filter, &perf_event_addr_filters(event)->list, entry) count +=
		filter->size ? 2 : 1;
	return count;
}

/* The driver looks at the terms only now. The guest's kernel is not at EL2. */
static bool is_refused(struct perf_event *event)
{
	unsigned int left = READ_ONCE(refusals);

	if (left)
		WRITE_ONCE(refusals, left - 1);
	return left || event->attr.config & TERM_CONTEXTID2 ||
	       (event->attr.config & TERM_TIMESTAMP && model->lacks_counters) ||
	       comparators_needed(event) > 2 * COMPARATOR_PAIRS;
}

/* A TRBE has flagged the run by the time that its source refuses. */
static void refuse(struct output *output, struct perf_event *event, const struct sink *sink)
{
	if (output_open(output, event))
		output_close(output,
			     PERF_AUX_FLAG_TRUNCATED |
				     (sink == &trbe_sink ? PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW : 0));
}

static void event_start(struct perf_event *event, int flags)
{
	struct output *output = unit_output();
	const struct sink *sink = sink_of(event);

	output->until_sync = 0;
	this_cpu_write(has_context_ids,
		       event->attr.config & TERM_CONTEXTID && task_is_in_init_pid_ns(current));
	if (is_refused(event))
		refuse(output, event, sink);
	else if (sink && sink->start(output, event) && hw_id)
		announce_trace_id(event);
}

static void event_stop(struct perf_event *event, int flags)
{
	if (unit_is_tracing())
		sink_of(event)->stop(unit_output());
}

static int event_init(struct perf_event *event)
{
	return event->attr.type == event->pmu->type ? 0 : -ENOENT;
}

/* A sink that is not there fails the mapping of the ring, not the opening of the event. */
static void *setup_aux(struct perf_event *event, void **pages, int page_count, bool overwrite)
{
	const struct sink *sink = sink_of(event);

	if (!sink || !model->cpu_folders || (sink == &trbe_sink && page_count < 2))
		return NULL;
	return ring_create(event, pages, page_count, overwrite);
}

static int validate_filters(struct list_head *filters)
{
	struct perf_addr_filter *filter;
	unsigned int ranges = 0, addresses = 0;

	list_for_each_entry(filter, filters, entry)
	{
		if (filter->size && filter->action != PERF_ADDR_FILTER_ACTION_FILTER)
			return -EOPNOTSUPP;
		ranges += filter->size != 0;
		addresses += filter->size == 0;
	}
	return (ranges && addresses) || ranges + addresses > ADDRESS_RANGES ? -EOPNOTSUPP : 0;
}

static struct pmu pmu = {
	.event_init = event_init,
	.start = event_start,
	.stop = event_stop,
	.setup_aux = setup_aux,
	.nr_addr_filters = ADDRESS_RANGES,
	.addr_filters_validate = validate_filters,
};

static void destroy(void)
{
	perf_pmu_unregister(&pmu);
	cs_cpu_files_destroy();
}

static int create(const char *model_name)
{
	model = cs_model_find(model_name);
	if (!model)
		return -EINVAL;
	report_id = unit_find_function("perf_report_aux_output_id");
	if (!report_id)
		return -ENOSYS;
	pmu.attr_groups = model->pmu_folders;
	int error = unit_register(&pmu, "cs_etm");
	if (error)
		return error;
	error = cs_cpu_files_create(&pmu, model);
	if (error)
		destroy();
	return error;
}

const struct unit cs_etm_unit = { create, destroy, trace };
