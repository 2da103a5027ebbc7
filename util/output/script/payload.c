#include "util/output/script/payload.h"

#include <math.h>

/* The frequency of the core at a core-to-bus @ratio, or 0. */
static unsigned int trace_facts_megahertz(const struct trace_facts *facts, unsigned int ratio)
{
	if (!facts->nominal_ratio || !facts->ns_per_tick)
		return 0;

	/* perf works in whole kHz of the bus clock. */
	double bus_khz = floor(NS_PER_MS / facts->ns_per_tick / facts->nominal_ratio);

	return fmin(round(ratio * bus_khz / 1000), UINT32_MAX);
}

static struct payload_value bits(const struct line *line, const char *name, unsigned int first,
				 unsigned int count)
{
	return (struct payload_value){ name, line->payload >> first & low_bits(count) };
}

static struct payload_values frequency_values(const struct line *line,
					      const struct trace_facts *facts)
{
	struct payload_values values = { { bits(line, "ratio", 0, 8) } };
	unsigned int ratio = values.items[0].value;

	if (facts->nominal_ratio) {
		values.items[1] =
			(struct payload_value){ "mhz", trace_facts_megahertz(facts, ratio) };
		values.items[2] =
			(struct payload_value){ "percent",
						(1000 * ratio / facts->nominal_ratio + 5) / 10 };
	}
	return values;
}

struct payload_values payload_values(const struct line *line, const struct trace_facts *facts)
{
	switch (line->kind) {
	case LINE_CBR:
		return frequency_values(line, facts);
	case LINE_MWAIT:
		return (struct payload_values){ { bits(line, "hints", 0, 8),
						  bits(line, "extensions", 32, 2) } };
	case LINE_PWRE:
		return (struct payload_values){ { bits(line, "hw", 7, 1),
						  bits(line, "cstate", 12, 4),
						  bits(line, "sub_cstate", 8, 4) } };
	case LINE_PWRX:
		return (struct payload_values){ { bits(line, "deepest_cstate", 0, 4),
						  bits(line, "last_cstate", 4, 4),
						  bits(line, "wake_reason", 8, 4) } };
	default:
		return (struct payload_values){ 0 };
	}
}
