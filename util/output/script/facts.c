#include "util/output/script/facts.h"

#include <math.h>

#include "util/etm/info.h"
#include "util/pt/info.h"

#define USUAL_BUS_CYCLE_NS 10

static bool every_event_has_time(const struct perfdata_metadata *metadata)
{
	array_for_each(event, &metadata->events) {
		if (!((*event)->attr.sample_type & PERF_SAMPLE_TIME))
			return false;
	}
	return true;
}

static void take_pt_words(struct trace_facts *facts, const struct perf_event_attr *attr,
			  struct cursor bytes)
{
	uint64_t words[PT_INFO_FIXED_WORDS];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = cursor_u64(&bytes);
	facts->has_time &=
		words[PT_INFO_CAP_USER_TIME_ZERO] && attr->config & words[PT_INFO_TSC_MASK];
	facts->has_cpu &= words[PT_INFO_PER_CPU_MMAPS] != 0;
	facts->ns_per_tick = ldexp((uint32_t)words[PT_INFO_TIME_MULT],
				   -(int)min_u64(words[PT_INFO_TIME_SHIFT], 63));
	facts->nominal_ratio = (uint8_t)words[PT_INFO_MAX_NONTURBO_RATIO];
	if (!facts->nominal_ratio && facts->ns_per_tick)
		facts->nominal_ratio =
			fmin(round(USUAL_BUS_CYCLE_NS / facts->ns_per_tick), UINT8_MAX);
}

void trace_facts_take(struct trace_facts *facts, const struct session *session,
		      const struct perfdata_record *info)
{
	const struct perfdata_event *event = session->source ? session->source->event : NULL;

	facts->is_coresight = info->auxtrace_info.type == PERFDATA_AUXTRACE_CS_ETM;
	if (!event)
		return;
	facts->has_time = every_event_has_time(perfdata_metadata(session->reader));
	facts->has_cpu = event->attr.sample_type & PERF_SAMPLE_CPU;
	if (info->auxtrace_info.type == PERFDATA_AUXTRACE_INTEL_PT)
		take_pt_words(facts, &event->attr, info->auxtrace_info.words);
	else
		facts->has_time &= !!(event->attr.config & ETM_ATTR_TIMESTAMPS);
}

void trace_facts_guess(struct trace_facts *facts, const struct session *session)
{
	facts->is_coresight = facts->has_cpu = !session->options->raw_pt;
}

unsigned int trace_facts_megahertz(const struct trace_facts *facts, unsigned int ratio)
{
	if (!facts->nominal_ratio || !facts->ns_per_tick)
		return 0;

	/* perf works in whole kHz of the bus clock. */
	double bus_khz = floor(NS_PER_MS / facts->ns_per_tick / facts->nominal_ratio);

	return fmin(round(ratio * bus_khz / 1000), UINT32_MAX);
}
