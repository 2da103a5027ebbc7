#include "util/pt/source.h"

#include <math.h>

#include "util/base/file.h"
#include "util/perfdata/record.h"
#include "util/pt/decoder.h"
#include "util/pt/filter.h"
#include "util/pt/info.h"
#include "util/pt/ring.h"

#define LEAST_INFO_WORDS (PT_INFO_PER_CPU_MMAPS + 1)
#define USUAL_BUS_CYCLE_NS 10
/* What perf assumes when it estimates the time since a timestamp. */
#define CYCLES_PER_INSTRUCTION 2

/* A ring is a CPU's or a thread's; the other id is -1. */
struct pt_ring_key {
	int32_t cpu, tid;
};

struct pt_ring_entry {
	struct pt_ring_key key;
	struct pt_ring ring;
};

struct pt_source {
	struct trace_source base;
	struct trace_host *host;
	struct pt_config config;
	struct pt_filters filters;
	bool per_cpu;
	bool has_partial_runs;
	struct hashmap rings;
	int raw_fd; /* or -1 */
};

static struct pt_ring *pt_source_ring(struct pt_source *source, int32_t cpu, int32_t tid)
{
	struct pt_ring_key key =
		cpu >= 0 ? (struct pt_ring_key){ cpu, -1 } : (struct pt_ring_key){ -1, tid };
	struct pt_ring_entry *entry = hashmap_insert(&source->rings, &key);

	if (!entry->ring.queue) {
		entry->ring.queue =
			trace_host_add_queue(source->host, key.cpu, &source->config.base);
		entry->ring.last.tid = tid;
	}
	return &entry->ring;
}

/* The run has a hole, but nothing says where. What comes before and after it is sound. */
static void pt_source_take_partial_run(struct pt_source *source)
{
	source->host->recording->lost_gaps++;
	if (!source->has_partial_runs)
		notify(source->host->notifier,
		       "trace is missing: the recording CPU could not trace while KVM had VMX on\n"
		       "record with no virtual machine running, or unload kvm_intel");
	source->has_partial_runs = true;
}

static struct error *pt_source_take_record(struct trace_source *base,
					   const struct perfdata_record *record)
{
	struct pt_source *source = container_of(base, struct pt_source, base);

	if (record->type != PERF_RECORD_AUX)
		return NULL;
	if (record->aux.flags & PERF_AUX_FLAG_PARTIAL)
		pt_source_take_partial_run(source);
	if (!(record->aux.flags & PERF_AUX_FLAG_TRUNCATED) ||
	    source->host->recording->mode != RECORDING_FULL)
		return NULL;

	struct pt_ring *ring =
		pt_source_ring(source, source->per_cpu ? record->cpu : -1, record->tid);

	array_push(&ring->losses, record->aux.offset + record->aux.size);
	return NULL;
}

static struct error *pt_source_take_chunk(struct trace_source *base,
					  const struct trace_chunk *chunk)
{
	struct pt_source *source = container_of(base, struct pt_source, base);
	int32_t cpu = chunk->is_sample && !source->per_cpu ? -1 : chunk->cpu;
	struct trace_chunk dated = *chunk;

	/* A TSC packet lacks the counter's top byte, which a sample has only in its time. */
	if (chunk->is_sample && chunk->time)
		dated.reference = perfdata_cycles_of_time(&source->config.clock.conv, chunk->time);
	return pt_ring_add(pt_source_ring(source, cpu, chunk->tid), &dated,
			   &source->host->recording->duplicate_bytes);
}

static struct error *pt_source_finish(struct trace_source *base)
{
	struct pt_source *source = container_of(base, struct pt_source, base);
	struct trace_host *host = source->host;
	bool is_shared = false;

	hashmap_for_each(struct pt_ring_entry, entry, &source->rings) {
		pt_ring_finish(&entry->ring);
		is_shared |= switch_history_is_shared(host->switches, entry->key.cpu);
	}
	if (is_shared && !source->config.clock.conv.has_zero && !host->recording->aux_samples)
		notify(host->notifier,
		       "the trace has no time, so the threads that shared a CPU cannot be told apart");
	return NULL;
}

static bool pt_source_is_filtered(const struct trace_source *base, const struct region *region,
				  uint64_t address)
{
	return pt_filters_exclude(&container_of(base, struct pt_source, base)->filters, region,
				  address);
}

static uint64_t pt_source_adjust_time(const struct trace_source *base, uint64_t ticks,
				      uint64_t instructions, unsigned int ratio)
{
	const struct pt_clock_config *clock =
		&container_of(base, struct pt_source, base)->config.clock;
	uint64_t since = instructions * CYCLES_PER_INSTRUCTION;

	if (ratio && clock->nominal_ratio)
		since = since * clock->nominal_ratio / ratio;
	return perfdata_time_of_cycles(&clock->conv, ticks + since);
}

static void pt_source_destroy(struct trace_source *base)
{
	struct pt_source *source = container_of(base, struct pt_source, base);

	hashmap_for_each(struct pt_ring_entry, entry, &source->rings)
		pt_ring_deinit(&entry->ring);
	hashmap_deinit(&source->rings);
	pt_filters_deinit(&source->filters);
	file_close(&source->raw_fd);
	free(source);
}

static const struct trace_source_ops pt_source_ops = {
	.take_record = pt_source_take_record,
	.take_chunk = pt_source_take_chunk,
	.finish = pt_source_finish,
	.is_filtered = pt_source_is_filtered,
	.adjust_time = pt_source_adjust_time,
	.destroy = pt_source_destroy,
};

static struct pt_source *pt_source_allocate(struct trace_host *host, bool compresses_returns)
{
	struct pt_source *source = xcalloc(1, sizeof(*source));

	source->base = (struct trace_source){ .ops = &pt_source_ops, .format = &pt_format };
	source->host = host;
	source->raw_fd = -1;
	pt_config_init(&source->config, compresses_returns);
	hashmap_init(&source->rings, sizeof(struct pt_ring_key), sizeof(struct pt_ring_entry));
	return source;
}

static struct error *pt_source_load_raw(struct trace_host *host, const char *path,
					struct trace_source **created)
{
	struct pt_source *source = pt_source_allocate(host, true);
	struct trace_chunk chunk = { .cpu = -1, .tid = -1 };

	*created = &source->base;
	TRY(file_open_regular(path, &source->raw_fd, &chunk.data.size));
	chunk.data.fd = source->raw_fd;
	host->recording->trace_bytes = chunk.data.size;
	TRY(pt_source_take_chunk(&source->base, &chunk));
	return pt_source_finish(&source->base);
}

static struct pt_clock_config pt_clock_config_from(const uint64_t *words, uint64_t terms,
						   const struct perfdata_time_conv *recorded)
{
	uint64_t period_mask = words[PT_INFO_MTC_PERIOD_MASK];
	struct pt_clock_config clock = {
		.conv = {
			.shift = words[PT_INFO_TIME_SHIFT],
			.multiplier = words[PT_INFO_TIME_MULT],
			.zero = words[PT_INFO_TIME_ZERO],
			.has_zero = words[PT_INFO_CAP_USER_TIME_ZERO],
		},
		.tsc_ticks = words[PT_INFO_TSC_CTC_NUMERATOR],
		.crystal_ticks = words[PT_INFO_TSC_CTC_DENOMINATOR],
		.mtc_shift = period_mask ? ((terms & period_mask) >> __builtin_ctzll(period_mask)) & 0xf : 0,
		.nominal_ratio = words[PT_INFO_MAX_NONTURBO_RATIO],
	};

	if (!clock.conv.has_zero)
		clock.conv = *recorded;
	return clock;
}

static void pt_source_read_filters(struct pt_source *source, struct cursor *rest, uint64_t length)
{
	const char *bytes = cursor_bytes(rest, length);

	if (length && bytes) {
		AUTO_FREE char *text = xstrndup(bytes, length);

		pt_filters_parse(&source->filters, text);
	}
}

static struct trace_facts pt_facts(const struct perf_event_attr *attr, const uint64_t *words)
{
	struct trace_facts facts = {
		.has_time =
			words[PT_INFO_CAP_USER_TIME_ZERO] && attr->config & words[PT_INFO_TSC_MASK],
		.has_cpu = attr->sample_type & PERF_SAMPLE_CPU && words[PT_INFO_PER_CPU_MMAPS],
		.ns_per_tick = ldexp((uint32_t)words[PT_INFO_TIME_MULT],
				     -(int)min_u64(words[PT_INFO_TIME_SHIFT], 63)),
		.nominal_ratio = (uint8_t)words[PT_INFO_MAX_NONTURBO_RATIO],
	};

	if (!facts.nominal_ratio && facts.ns_per_tick)
		facts.nominal_ratio =
			fmin(round(USUAL_BUS_CYCLE_NS / facts.ns_per_tick), UINT8_MAX);
	return facts;
}

static struct error *pt_source_create(struct trace_host *host, const struct perfdata_record *info,
				      struct trace_source **created)
{
	const struct perfdata_metadata *metadata = perfdata_metadata(host->reader);
	struct cursor rest = info->auxtrace_info.words;
	uint64_t words[PT_INFO_FIXED_WORDS];

	if (cursor_left(&rest) < LEAST_INFO_WORDS * sizeof(words[0]))
		return error_at(perfdata_name(host->reader), info->position,
				"the description of the Intel PT trace is too short");
	/* Older writers have fewer words, and the cursor gives 0 for those. */
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = cursor_u64(&rest);

	const struct perfdata_event *event =
		perfdata_event_by_type(metadata, words[PT_INFO_PMU_TYPE]);
	uint64_t terms = event ? event->attr.config : 0;
	struct pt_source *source =
		pt_source_allocate(host, !(terms & words[PT_INFO_NORETCOMP_MASK]));

	source->base.event = event;
	if (event)
		source->base.facts = pt_facts(&event->attr, words);
	source->base.snapshot_mode = words[PT_INFO_SNAPSHOT_MODE];
	source->base.without_flow = (terms & PT_CONFIG_NOTNT) ||
				    ((terms & PT_CONFIG_PT) && !(terms & PT_CONFIG_BRANCH));
	source->per_cpu = words[PT_INFO_PER_CPU_MMAPS];
	source->config.has_flow = !source->base.without_flow;
	source->config.clock = pt_clock_config_from(words, terms, &host->recording->time_conv);
	source->config.base.has_time = source->config.clock.conv.has_zero;
	source->config.base.has_cycles = !event || terms & words[PT_INFO_CYC_MASK];
	source->config.errata = pt_errata_of(metadata->cpuid);
	pt_source_read_filters(source, &rest, words[PT_INFO_FILTER_LENGTH]);
	*created = &source->base;
	return NULL;
}

const struct trace_format pt_format = {
	.name = "intel_pt",
	.auxtrace_type = PERFDATA_AUXTRACE_INTEL_PT,
	.create_source = pt_source_create,
	.create_lister = pt_lister_create,
	.load_bare_trace = pt_source_load_raw,
	.list_bare_trace = pt_list_raw,
	.time_hint = "record with timestamps, as with -e intel_pt/tsc/; bare trace has no clock",
	.cycles_hint = "record with -e intel_pt/cyc/",
	.prints_notices = true,
};
