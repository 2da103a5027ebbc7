/* Intel PT with a Skylake's capabilities. It writes straight into the ring. */
#include <linux/bitfield.h>

#include "probes.h"
#include "unit.h"

#define TERM_PT BIT_ULL(0)
#define TERM_CYC BIT_ULL(1)
#define TERM_MTC BIT_ULL(9)
#define TERM_TSC BIT_ULL(10)
#define TERM_NORETCOMP BIT_ULL(11)
#define TERM_BRANCH BIT_ULL(13)
#define TERM_MTC_PERIOD GENMASK_ULL(17, 14)
#define TERM_CYC_THRESH GENMASK_ULL(22, 19)
#define TERM_PSB_PERIOD GENMASK_ULL(27, 24)
#define SUPPORTED_TERMS                                                            \
	(TERM_PT | TERM_CYC | TERM_MTC | TERM_TSC | TERM_NORETCOMP | TERM_BRANCH | \
	 TERM_MTC_PERIOD | TERM_CYC_THRESH | TERM_PSB_PERIOD)

#define MTC_PERIODS 0x249
#define CYCLE_THRESHOLDS 0x3fff
#define PSB_PERIODS 0x3f
#define ADDRESS_RANGES 2
#define SHORTEST_PSB_PERIOD 2048

#define PACKET_HALF_PSB 0x8202820282028202
#define PACKET_PSBEND 0x2302
#define PACKET_CBR 0x00190302
#define PACKET_MODE_64_BIT 0x0199
#define PACKET_TSC 0x19
#define PACKET_TIP_PGE_48_BIT 0x71
#define PACKET_TIP_48_BIT 0x6d
#define PACKET_FUP_48_BIT 0x7d
#define PACKET_TIP_PGD 0x01
#define BRANCHES_PER_TNT 6

#define CALL_SIZE 5
#define UPROBE_SLOT_SIZE 128

#ifdef PERF_PMU_CAP_AUX_PAUSE
#define IS_PAUSED(event) READ_ONCE((event)->hw.aux_paused)
#else
#define IS_PAUSED(event) false
#define PERF_PMU_CAP_AUX_PAUSE 0
#define PERF_EF_PAUSE 0
#define PERF_EF_RESUME 0
#endif

static const struct attribute_group *folders[] = {
	FOLDER(NULL, TEXT_FILE("max_nonturbo_ratio", "25"), TEXT_FILE("tsc_art_ratio", "0:0")),
	FOLDER("format", TEXT_FILE("pt", "config:0"), TEXT_FILE("cyc", "config:1"),
	       TEXT_FILE("pwr_evt", "config:4"), TEXT_FILE("fup_on_ptw", "config:5"),
	       TEXT_FILE("mtc", "config:9"), TEXT_FILE("tsc", "config:10"),
	       TEXT_FILE("noretcomp", "config:11"), TEXT_FILE("ptw", "config:12"),
	       TEXT_FILE("branch", "config:13"), TEXT_FILE("mtc_period", "config:14-17"),
	       TEXT_FILE("cyc_thresh", "config:19-22"), TEXT_FILE("psb_period", "config:24-27"),
	       TEXT_FILE("event", "config:31"), TEXT_FILE("notnt", "config:55")),
	FOLDER("caps", TEXT_FILE("max_subleaf", "1"), TEXT_FILE("cr3_filtering", "1"),
	       TEXT_FILE("psb_cyc", "1"), TEXT_FILE("ip_filtering", "1"), TEXT_FILE("mtc", "1"),
	       TEXT_FILE("ptwrite", "0"), TEXT_FILE("power_event_trace", "0"),
	       TEXT_FILE("event_trace", "0"), TEXT_FILE("tnt_disable", "0"),
	       TEXT_FILE("topa_output", "1"), TEXT_FILE("topa_multiple_entries", "1"),
	       TEXT_FILE("single_range_output", "1"), TEXT_FILE("output_subsys", "0"),
	       TEXT_FILE("payloads_lip", "0"), TEXT_FILE("num_address_ranges", "2"),
	       TEXT_FILE("mtc_periods", "249"), TEXT_FILE("cycle_thresholds", "3fff"),
	       TEXT_FILE("psb_periods", "3f")),
	NULL,
};

static typeof(perf_output_copy_aux) *copy_aux;
static bool vmx_is_on;

static void put_time(struct packets *packets, u64 config)
{
	if (config & TERM_TSC)
		packets_put(packets, PACKET_TSC | rdtsc_ordered() << 8, 8);
}

static void put_sync(struct packets *packets, u64 config)
{
	packets_put(packets, PACKET_HALF_PSB, 8);
	packets_put(packets, PACKET_HALF_PSB, 8);
	put_time(packets, config);
	packets_put(packets, PACKET_CBR, 4);
	packets_put(packets, PACKET_PSBEND, 2);
}

static void put_address(struct packets *packets, u8 kind, u64 address)
{
	packets_put(packets, kind | address << 8, 7);
}

/* Into the kernel, which is not traced, and out again. */
static void put_trap(struct packets *packets, u64 from, u64 to)
{
	put_address(packets, PACKET_FUP_48_BIT, from);
	packets_put(packets, PACKET_TIP_PGD, 1);
	put_address(packets, PACKET_TIP_PGE_48_BIT, to);
}

static void put_entry(struct packets *packets, u64 config, const struct spell_request *request,
		      const struct probe_sightings *seen)
{
	u64 slot = round_down(seen->step_end, UPROBE_SLOT_SIZE);

	put_time(packets, config);
	packets_put(packets, PACKET_MODE_64_BIT, 2);
	put_address(packets, PACKET_TIP_PGE_48_BIT, request->x86_call ?: request->x86_routine);
	if (!request->x86_call || !seen->breakpoint)
		return;
	put_trap(packets, seen->breakpoint, slot);
	put_trap(packets, seen->step_end, seen->breakpoint + (seen->step_end - slot));
}

static void put_branches(struct packets *packets, u32 number)
{
	for (unsigned int branch = 0; branch < SPELL_BRANCHES;) {
		u8 tnt = 1;

		for (unsigned int i = 0; i < BRANCHES_PER_TNT; i++)
			tnt = tnt << 1 | spell_branch_is_taken(number, branch++);
		packets_put(packets, tnt << 1, 1);
	}
}

static void put_return(struct packets *packets, u64 address, const struct probe_sightings *seen)
{
	put_address(packets, PACKET_TIP_48_BIT, seen->trampoline ?: address);
	if (seen->after_call) {
		packets_put(packets, PACKET_TIP_PGD, 1);
		put_address(packets, PACKET_TIP_PGE_48_BIT, seen->after_call);
		put_address(packets, PACKET_TIP_48_BIT, address);
	} else if (seen->trampoline) {
		put_trap(packets, seen->trampoline, address);
	}
}

static void put_call(struct packets *packets, u64 config, const struct spell_request *request)
{
	struct probe_sightings seen = probes_take_sightings();

	put_entry(packets, config, request, &seen);
	put_branches(packets, request->number);
	if (request->x86_call)
		put_return(packets, request->x86_call + CALL_SIZE, &seen);
	packets_put(packets, PACKET_TIP_PGD, 1);
}

/* In overwrite mode the head is an offset in the ring, and each run claims to fill the ring. */
static void close_run(struct output *output)
{
	if (output->ring->overwrite) {
		output->handle.head = output_position(output) % output->ring->size;
		output->written = output->ring->size;
	}
	output_close(output, 0);
}

/* As the interrupt handler does: publishes the head, and learns how far the reader has come. */
static bool publish(struct output *output)
{
	struct perf_event *event = output->handle.event;

	close_run(output);
	return output_open(output, event);
}

static int trace(const struct spell_request *request)
{
	struct output *output = unit_output();
	u64 config = output->handle.event->attr.config;
	struct packets packets = {};

	if ((config & (TERM_PT | TERM_BRANCH)) == TERM_PT || READ_ONCE(vmx_is_on) ||
	    IS_PAUSED(output->handle.event) ||
	    !unit_event_sees(output->handle.event, request->x86_routine))
		return 0;
	bool syncs = output->until_sync <= 0;
	if (syncs)
		put_sync(&packets, config);
	put_call(&packets, config, request);

	if (request->patient && output_is_crowded(output, packets.size))
		return publish(output) ? -EAGAIN : 0;
	if (output_room(output) < packets.size) {
		output_close(output, PERF_AUX_FLAG_TRUNCATED);
		return 0;
	}
	output_write(output, &packets);
	if (syncs)
		output->until_sync = SHORTEST_PSB_PERIOD << FIELD_GET(TERM_PSB_PERIOD, config);
	output->until_sync -= packets.size;
	if (!output->ring->overwrite && output_position(output) >= output->handle.wakeup)
		publish(output);
	return 1;
}

static void event_start(struct perf_event *event, int flags)
{
	struct output *output = unit_output();

	if (flags & PERF_EF_RESUME || !output_open(output, event))
		return;
	if (READ_ONCE(vmx_is_on))
		perf_aux_output_flag(&output->handle, PERF_AUX_FLAG_PARTIAL);
	event->attach_state |= PERF_ATTACH_ITRACE;
	output->until_sync = 0;
	if (output_room(output) < LONGEST_PLAIN_CALL)
		output_close(output, PERF_AUX_FLAG_TRUNCATED);
}

static void event_stop(struct perf_event *event, int flags)
{
	if (!(flags & PERF_EF_PAUSE) && unit_is_tracing())
		close_run(unit_output());
}

static void flag_partial_run(void *unused)
{
	if (unit_is_tracing())
		perf_aux_output_flag(&unit_output()->handle, PERF_AUX_FLAG_PARTIAL);
}

void intel_pt_set_vmx(bool on)
{
	WRITE_ONCE(vmx_is_on, on);
	on_each_cpu(flag_partial_run, NULL, true);
}

static long event_sample(struct perf_event *event, struct perf_output_handle *sample,
			 unsigned long size)
{
	struct output *output = unit_output();

	if (WARN_ON_ONCE(!output->ring || !output->ring->overwrite))
		return 0;
	unsigned long head = output_position(output);
	atomic_inc(&unit_reads);
	return copy_aux(&output->handle, sample, head - size, head);
}

static bool config_is_valid(u64 config)
{
	return !(config & ~SUPPORTED_TERMS) && (config & (TERM_PT | TERM_BRANCH)) != TERM_BRANCH &&
	       MTC_PERIODS & BIT(FIELD_GET(TERM_MTC_PERIOD, config)) &&
	       CYCLE_THRESHOLDS & BIT(FIELD_GET(TERM_CYC_THRESH, config)) &&
	       PSB_PERIODS & BIT(FIELD_GET(TERM_PSB_PERIOD, config));
}

static int event_init(struct perf_event *event)
{
	if (event->attr.type != event->pmu->type)
		return -ENOENT;
	return config_is_valid(event->attr.config) ? 0 : -EINVAL;
}

static int validate_filters(struct list_head *filters)
{
	struct perf_addr_filter *filter;
	unsigned int count = 0;

	list_for_each_entry(filter, filters,
			    entry) if (!filter->size ||
				       filter->action == PERF_ADDR_FILTER_ACTION_START ||
				       ++count > ADDRESS_RANGES) return -EOPNOTSUPP;
	return 0;
}

static struct pmu pmu = {
	.attr_groups = folders,
	.capabilities = PERF_PMU_CAP_AUX_PAUSE,
	.event_init = event_init,
	.start = event_start,
	.stop = event_stop,
	.snapshot_aux = event_sample,
	.setup_aux = ring_create,
	.nr_addr_filters = ADDRESS_RANGES,
	.addr_filters_validate = validate_filters,
};

static int create(const char *model)
{
	copy_aux = unit_find_function("perf_output_copy_aux");
	return copy_aux ? unit_register(&pmu, "intel_pt") : -ENOSYS;
}

static void destroy(void)
{
	perf_pmu_unregister(&pmu);
}

const struct unit intel_pt_unit = { create, destroy, trace };
