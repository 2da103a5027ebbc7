#include "arch/software/format.h"

#include "arch/software/messages.h"
#include "arch/software/stream.h"
#include "util/etm/info.h"
#include "util/perfdata/format.h"
#include "util/pt/info.h"

#define PMU_TYPE 8 /* any that the kernel leaves to drivers */

#define FULL_RING_SIZE MIB
#define SNAPSHOT_RING_SIZE (4 * MIB)
#define LEAST_RING_SIZE (4 * KIB)
#define MOST_RING_SIZE (4 * GIB)

/* A snapshot is lost up to its first sync point, and a sync point costs about 40 bytes. */
#define SYNCS_PER_WINDOW 16
#define LEAST_SYNC_PERIOD 256
#define MOST_SYNC_PERIOD (16 * KIB)

struct software_format {
	struct itrace_record base;
	struct unit *unit;
};

static struct software_format *format_of(struct itrace_record *base)
{
	return container_of(base, struct software_format, base);
}

static bool is_pt(const struct unit *unit)
{
	return unit->settings.isa == GUEST_X86_64;
}

static struct error *parse_snapshot_options(UNUSED struct itrace_record *base,
					    struct record_plan *plan, const char *text)
{
	return record_plan_parse_snapshot(plan, text);
}

static struct error *settle_ring_size(struct record_plan *plan)
{
	uint64_t wanted = max_u64(plan->snapshot_size, plan->options.aux_sample_size);

	if (wanted > MOST_RING_SIZE || plan->aux_size > MOST_RING_SIZE)
		return error_usage("a software unit's rings can be at most %s",
				   format_size(MOST_RING_SIZE).text);
	if (plan->aux_size && plan->snapshot_size > plan->aux_size)
		return error_usage("a snapshot of %s does not fit into a ring of %s",
				   format_size(plan->snapshot_size).text,
				   format_size(plan->aux_size).text);
	if (!plan->aux_size)
		plan->aux_size =
			max_u64(plan->mode == RECORD_SNAPSHOT ? SNAPSHOT_RING_SIZE : FULL_RING_SIZE,
				round_up_to_power_of_two(wanted));
	plan->aux_size = max_u64(plan->aux_size, LEAST_RING_SIZE);
	return NULL;
}

static struct error *recording_options(struct itrace_record *base, struct record_plan *plan)
{
	struct unit_settings *settings = &format_of(base)->unit->settings;

	if (plan->mode == RECORD_AUX_SAMPLES)
		plan->mode = RECORD_PERIODIC;
	TRY(settle_ring_size(plan));

	uint64_t window = record_plan_snapshot_size(plan) ?: plan->aux_size;

	settings->ring_size = plan->aux_size;
	settings->overwrite = record_plan_overwrites(plan);
	settings->sync_period =
		min_u64(max_u64(window / SYNCS_PER_WINDOW, LEAST_SYNC_PERIOD), MOST_SYNC_PERIOD);
	return NULL;
}

static struct etm_info describe_etm(struct itrace_record *base)
{
	struct etm_info info = { .pmu_type = PMU_TYPE,
				 .snapshot = format_of(base)->unit->settings.overwrite };

	array_push(&info.units, (struct etm_unit){
					.protocol = ETM_PROTOCOL_ETMV4,
					.trace_id = etm_legacy_trace_id(0),
					.timestamp_source = ETM_TIMESTAMP_VIRTUAL,
					.trcconfigr = ETM_CONFIG_TIMESTAMPS,
					.trcidr0 = ETM_ENCODER_TRCIDR0,
					.trcidr1 = ETM_ENCODER_TRCIDR1,
					.trcidr2 = ETM_ENCODER_TRCIDR2,
				});
	return info;
}

static size_t info_priv_size(struct itrace_record *base)
{
	if (is_pt(format_of(base)->unit))
		return PT_INFO_FIXED_WORDS * sizeof(uint64_t);

	CLEANUP(etm_info_deinit) struct etm_info info = describe_etm(base);

	return etm_info_word_count(&info) * sizeof(uint64_t);
}

static struct error *fill_etm_info(struct itrace_record *base, uint64_t *words)
{
	CLEANUP(etm_info_deinit) struct etm_info info = describe_etm(base);

	etm_info_write(&info, words);
	return NULL;
}

static struct error *fill_pt_info(struct itrace_record *base, uint64_t *words)
{
	words[PT_INFO_PMU_TYPE] = PMU_TYPE;
	words[PT_INFO_TIME_MULT] = 1;
	words[PT_INFO_CAP_USER_TIME_ZERO] = true;
	words[PT_INFO_TSC_MASK] = PT_CONFIG_TSC;
	words[PT_INFO_NORETCOMP_MASK] = PT_CONFIG_NORETCOMP;
	words[PT_INFO_SNAPSHOT_MODE] = format_of(base)->unit->settings.overwrite;
	words[PT_INFO_MTC_MASK] = PT_CONFIG_MTC;
	words[PT_INFO_MTC_PERIOD_MASK] = PT_CONFIG_MTC_PERIOD;
	words[PT_INFO_CYC_MASK] = PT_CONFIG_CYC;
	return NULL;
}

/* Hardware would drop what runs meanwhile. Here the threads can wait instead. */
static struct error *snapshot_start(struct itrace_record *base)
{
	messages_hold_threads(format_of(base)->unit);
	return NULL;
}

static struct error *snapshot_finish(struct itrace_record *base)
{
	struct unit *unit = format_of(base)->unit;

	if (unit->state == UNIT_HELD)
		unit_set_state(unit, UNIT_TRACING);
	return NULL;
}

/*
 * A snapshot of PT has all the history there is, and decoders remove what two have in common. One
 * of ETM has only what is new, and an AUX record that gives its end and its size.
 */
static struct error *find_snapshot(struct itrace_record *base, struct ring *ring, uint64_t *head,
				   uint64_t *old)
{
	struct unit *unit = format_of(base)->unit;
	struct channel *channel = container_of(ring, struct channel, ring);
	uint64_t size = min_u64(channel_history(channel), record_plan_snapshot_size(unit->plan));

	if (*head == *old)
		return NULL;
	if (is_pt(unit)) {
		*old = *head - size;
		return NULL;
	}
	*old = max_u64(*old, *head - size);
	if (*old < *head)
		side_band_aux(&unit->side_band, unit_stamp(unit, channel), *head, *head - *old,
			      PERF_AUX_FLAG_OVERWRITE | ETM_AUX_FORMAT_RAW);
	return NULL;
}

static uint64_t reference(UNUSED struct itrace_record *base)
{
	return monotonic_ns();
}

static void format_free(struct itrace_record *base)
{
	free(format_of(base));
}

static void add_event(const struct unit *unit, const char *name)
{
	struct record_event *event = record_plan_add_event(unit->plan, EVENT_TRACE, name);
	struct perf_event_attr *attr = &event->attr;
	uint64_t pt_config = PT_CONFIG_PT | PT_CONFIG_BRANCH | PT_CONFIG_TSC |
			     (unit->settings.compress_returns ? 0 : PT_CONFIG_NORETCOMP);

	event->pmu = xstrdup(is_pt(unit) ? "intel_pt" : "cs_etm");
	attr->type = PMU_TYPE;
	/* Told of ETM's timestamps, perf 6.1 would expect a ring per CPU, and decode nothing. */
	attr->config = is_pt(unit) ? pt_config : 0;
	attr->sample_period = 1;
	attr->sample_type =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_IDENTIFIER;
	attr->exclude_kernel = attr->exclude_hv = attr->sample_id_all = true;
	attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = true;
}

struct itrace_record *software_format_create(struct unit *unit, const char *name)
{
	struct software_format *format = xmalloc(sizeof(*format));

	format->unit = unit;
	add_event(unit, name);
	format->base = (struct itrace_record){
		.auxtrace_type =
			is_pt(unit) ? PERFDATA_AUXTRACE_INTEL_PT : PERFDATA_AUXTRACE_CS_ETM,
		.parse_snapshot_options = parse_snapshot_options,
		.recording_options = recording_options,
		.info_priv_size = info_priv_size,
		.info_fill = is_pt(unit) ? fill_pt_info : fill_etm_info,
		.snapshot_start = snapshot_start,
		.snapshot_finish = snapshot_finish,
		.find_snapshot = find_snapshot,
		.reference = reference,
		.free = format_free,
	};
	return &format->base;
}
