#include "arch/x86/pt_terms.h"

#include <inttypes.h>

#define PREFERRED_PERIOD 3
#define SHORTEST_SYNC_PERIOD (2 * KIB)
#define ONLY_ZERO 0x1
#define ZERO_OR_ONE 0x3

static const struct term_rule {
	const char *name;
	const char *capability; /* without which the term must be 0 */
	const char *values;	/* a capability with a bit for each value; NULL for a flag */
} rules[] = {
	{ "cyc", "psb_cyc", NULL },
	{ "cyc_thresh", "psb_cyc", "cycle_thresholds" },
	{ "psb_period", "psb_cyc", "psb_periods" },
	{ "mtc", "mtc", NULL },
	{ "mtc_period", "mtc", "mtc_periods" },
	{ "ptw", "ptwrite", NULL },
	{ "fup_on_ptw", "ptwrite", NULL },
	{ "pwr_evt", "power_event_trace", NULL },
	{ "event", "event_trace", NULL },
	{ "notnt", "tnt_disable", NULL },
};

/* A bit for each value. */
static uint64_t allowed_values(const struct pmu *pmu, const char *name)
{
	for (const struct term_rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
		if (strcmp(rule->name, name) != 0 || !pmu_capability(pmu, rule->capability))
			continue;
		return rule->values ? pmu_capability(pmu, rule->values) ?: ONLY_ZERO : ZERO_OR_ONE;
	}
	return ONLY_ZERO;
}

static char *list_allowed(const struct pmu *pmu, const char *name)
{
	struct buffer text = { 0 };

	for (uint64_t values = allowed_values(pmu, name); values; values &= values - 1)
		buffer_printf(&text, "%s%d", text.size ? ", " : "", __builtin_ctzll(values));
	return buffer_string(&text);
}

/* The highest value up to the preferred one, or else the lowest. */
static unsigned int pick_period(const struct pmu *pmu, const char *name)
{
	uint64_t values = allowed_values(pmu, name);
	uint64_t low = values & low_bits(PREFERRED_PERIOD + 1);

	return low ? 63 - __builtin_clzll(low) : __builtin_ctzll(values);
}

static void apply_defaults(const struct pmu *pmu, struct record_event *event, bool sampled)
{
	term_set_default(pmu, event, "tsc", 1);
	if (pmu_capability(pmu, "mtc") && pmu_capability(pmu, "mtc_periods")) {
		term_set_default(pmu, event, "mtc", 1);
		term_set_default(pmu, event, "mtc_period", pick_period(pmu, "mtc_period"));
	}
	/* A sample is useless without a sync point, so they come as often as they can. */
	term_set_default(pmu, event, "psb_period", sampled ? 0 : pick_period(pmu, "psb_period"));
	term_set_default(pmu, event, "branch", 1);
	/* pt=0 means the driver's own choice, which is to trace branches. */
	if (term_is_given(pmu, event, "pt") && !term_get(pmu, event, "pt"))
		term_set(pmu, event, "branch", 1);
	term_set(pmu, event, "pt", 1);
}

static struct error *check_term(const struct pmu *pmu, const struct record_event *event,
				const char *name)
{
	uint64_t value = term_get(pmu, event, name);
	uint64_t values = allowed_values(pmu, name);
	bool needs_no_support =
		!value && (strcmp(name, "mtc_period") != 0 || !term_get(pmu, event, "mtc"));

	if (needs_no_support || (value < 64 && values >> value & 1))
		return NULL;

	AUTO_FREE char *allowed = list_allowed(pmu, name);

	return error_hint(
		error_usage("%s: this CPU does not support %s=%" PRIu64, event->name, name, value),
		"the allowed values are: %s", allowed);
}

struct error *pt_terms_settle(const struct pmu *pmu, struct record_event *event, bool sampled)
{
	apply_defaults(pmu, event, sampled);
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		TRY(check_term(pmu, event, rules[i].name));
	if (term_get(pmu, event, "fup_on_ptw") && !term_get(pmu, event, "ptw"))
		return error_usage("%s: fup_on_ptw needs ptw", event->name);
	return NULL;
}

uint64_t pt_terms_sync_period(const struct pmu *pmu, const struct record_event *event)
{
	return SHORTEST_SYNC_PERIOD << term_get(pmu, event, "psb_period");
}

void pt_terms_describe(const struct pmu *pmu, struct buffer *text)
{
	for (const struct term_rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
		AUTO_FREE char *allowed = list_allowed(pmu, rule->name);

		if (pmu_capability(pmu, rule->capability))
			buffer_printf(text, rule->values ? "; %s %s" : "; %s%.0s", rule->name,
				      allowed);
	}
}
