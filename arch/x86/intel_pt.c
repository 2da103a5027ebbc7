#include "arch/x86/intel_pt.h"

#include <inttypes.h>

#include "util/base/hashmap.h"
#include "util/pt/info.h"
#include "util/record/kernel/checks.h"
#include "util/record/kernel/clock.h"
#include "util/record/kernel/configure.h"
#include "util/record/kernel/event_set.h"
#include "util/record/kernel/terms.h"
#include "util/record/kernel/trace_unit.h"

/* Sync points come about once a period, so two periods hold a whole one, with its timestamp. */
#define WINDOW_PERIODS 2

/* Of the @size bytes before the position @end. */
static uint64_t fingerprint(const struct ring *ring, uint64_t end, uint64_t size)
{
	uint64_t start = (end - size) & (ring->aux_size - 1);
	uint64_t first = min_u64(size, ring->aux_size - start);

	return hash_bytes(ring->aux + start, first) + 3 * hash_bytes(ring->aux, size - first);
}

/* A new ring is all zeros, and trace has a sync point in every @window bytes. */
static bool is_written_from(const struct ring *ring, uint64_t offset, uint64_t window)
{
	for (uint64_t i = offset; i < min_u64(offset + window, ring->aux_size); i++) {
		if (ring->aux[i])
			return true;
	}
	return false;
}

/*
 * A head that has advanced into the fingerprinted window is taken for a full lap. That only saves
 * some trace twice, and the decoder drops what repeats.
 */
void pt_find_snapshot(struct ring *ring, uint64_t sync_period, uint64_t *head, uint64_t *old)
{
	uint64_t size = ring->aux_size;
	uint64_t window = min_u64(WINDOW_PERIODS * sync_period, size / 2);
	uint64_t advance = (*head - *old) & (size - 1);
	/* Until the trace first goes round, the zeros after the head show that it has not. */
	bool lapped = *old + advance >= size ?
			      fingerprint(ring, *old, window) != ring->fingerprint :
			      is_written_from(ring, *old + advance, window);

	*head = *old + advance + (lapped ? size : 0);
	if (*head != *old)
		*old = max_u64(*old - min_u64(*old, window), *head - min_u64(*head, size));
	ring->fingerprint = fingerprint(ring, *head, window);
}

/* The terms of an intel_pt event, against what the CPU can do. */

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

/* The values that this CPU allows for a term, as a bit for each. */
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

/* Fills in perf's defaults, and checks the result: the kernel would say only EINVAL. */
static struct error *pt_terms_settle(const struct pmu *pmu, struct record_event *event,
				     bool sampled)
{
	apply_defaults(pmu, event, sampled);
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		TRY(check_term(pmu, event, rules[i].name));
	if (term_get(pmu, event, "fup_on_ptw") && !term_get(pmu, event, "ptw"))
		return error_usage("%s: fup_on_ptw needs ptw", event->name);
	return NULL;
}

/* About how many bytes of trace lie between two sync points. */
static uint64_t pt_terms_sync_period(const struct pmu *pmu, const struct record_event *event)
{
	return SHORTEST_SYNC_PERIOD << term_get(pmu, event, "psb_period");
}

/* Appends the optional terms that this CPU has, and their values, each after a semicolon. */
static void pt_terms_describe(const struct pmu *pmu, struct buffer *text)
{
	for (const struct term_rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
		AUTO_FREE char *allowed = list_allowed(pmu, rule->name);

		if (pmu_capability(pmu, rule->capability))
			buffer_printf(text, rule->values ? "; %s %s" : "; %s%.0s", rule->name,
				      allowed);
	}
}

#define DEFAULT_SAMPLE_SIZE (4 * KIB)
/* A record has at most 64 KiB, and a sample has more in it than trace. */
#define MAX_SAMPLE_SIZE (60 * KIB)
/* Sync points may come this much later than their period. */
#define SYNC_SLACK 256
#define KVM_HOST_GUEST_MODE 1

/* The values of PT_INFO_HAVE_SCHED_SWITCH. */
enum switch_records {
	SWITCHES_NONE = 0,
	SWITCHES_PER_TASK = 2,
	SWITCHES_CPU_WIDE = 3,
};

/*
 * Adds cycles to the trace event's group. It takes cpu-clock where there are no counters, or where
 * a counter would tie the trace to one kind of core.
 */
static void add_sampling_sibling(struct trace_unit *unit)
{
	struct record_plan *plan = unit->plan;
	struct perf_event_attr attr = { .type = PERF_TYPE_HARDWARE,
					.config = PERF_COUNT_HW_CPU_CYCLES,
					.freq = true,
					.sample_freq = 1,
					.disabled = true,
					.exclude_user = unit->event->attr.exclude_user,
					.exclude_kernel = unit->event->attr.exclude_kernel,
					.exclude_hv = unit->event->attr.exclude_hv };
	bool has_cycles = !target_changes_core_pmu(kernel_source_target(unit->source)) &&
			  !event_try(&attr, PLACE_SELF);
	AUTO_FREE char *name = xasprintf("%s%s", has_cycles ? "cycles" : "cpu-clock",
					 attr.exclude_kernel ? ":u" :
					 attr.exclude_user   ? ":k" :
							       "");
	struct record_event *sibling = record_plan_add_event(plan, EVENT_ORDINARY, name);

	attr.freq = attr.sample_freq = 0;
	attr.size = sibling->attr.size;
	if (!has_cycles) {
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = PERF_COUNT_SW_CPU_CLOCK;
	}
	sibling->attr = attr;
	record_plan_join_group(plan, sibling, unit->event);
}

/* The largest size that a term of a sibling asks for, or 0. */
static uint64_t largest_sample_size(const struct trace_unit *unit)
{
	uint64_t size = 0;

	array_for_each(event, &unit->plan->events) {
		if ((*event)->leader == unit->event)
			size = max_u64(size, (*event)->attr.aux_sample_size);
	}
	return size;
}

static bool has_siblings(const struct trace_unit *unit)
{
	array_for_each(event, &unit->plan->events) {
		if ((*event)->leader == unit->event)
			return true;
	}
	return false;
}

static struct error *configure_samples(struct trace_unit *unit)
{
	struct record_plan *plan = unit->plan;
	uint64_t usual = plan->options.aux_sample_size ?: DEFAULT_SAMPLE_SIZE;
	bool by_terms = largest_sample_size(unit);

	if (unit->event->leader)
		return error_usage("--aux-sample: %s must be the first of its group",
				   unit->event->name);
	if (max_u64(usual, largest_sample_size(unit)) > MAX_SAMPLE_SIZE)
		return error_hint(error_usage("a sample holds at most %s of trace",
					      format_size(MAX_SAMPLE_SIZE).text),
				  "for more, take snapshots with -S");
	if (!has_siblings(unit))
		add_sampling_sibling(unit);
	array_for_each(event, &plan->events) {
		struct perf_event_attr *attr = &(*event)->attr;

		if ((*event)->leader == unit->event && !by_terms)
			attr->aux_sample_size = usual;
		if (attr->aux_sample_size)
			attr->sample_type |= PERF_SAMPLE_AUX;
	}
	plan->options.aux_sample_size = largest_sample_size(unit);
	if (plan->data_size && plan->data_size < 2 * plan->options.aux_sample_size)
		return error_hint(
			error_usage("-m: a data buffer of %s is too small for samples of %s",
				    format_size(plan->data_size).text,
				    format_size(plan->options.aux_sample_size).text),
			"make it at least twice their size");
	return NULL;
}

static void warn_of_poor_choices(const struct trace_unit *unit)
{
	const struct record_plan *plan = unit->plan;
	uint64_t period = pt_terms_sync_period(unit->pmu, unit->event);
	uint64_t piece = plan->snapshot_size ?: plan->options.aux_sample_size ?: plan->aux_size;

	if (record_plan_overwrites(plan) && piece && piece <= period + SYNC_SLACK)
		notify(plan->notifier,
		       "%s of trace may hold no sync point, as they are %s apart: lower psb_period, "
		       "or take more",
		       format_size(piece).text, format_size(period).text);
	if (!trace_unit_term(unit, "tsc") && !kernel_source_target(unit->source)->per_thread &&
	    !unit->event->attr.exclude_user)
		notify(plan->notifier,
		       "with tsc=0 the trace of a CPU cannot be tied to threads: add --per-thread");
}

static struct error *check_filters(const struct trace_unit *unit)
{
	array_for_each(filter, &unit->filters.filters) {
		if (filter->action == FILTER_START || !filter->size)
			return error_hint(error_usage("--filter: Intel PT filters by ranges only"),
					  "use filter or tracestop instead of start or stop");
	}
	return NULL;
}

static struct error *intel_pt_recording_options(struct itrace_record *format,
						struct record_plan *plan)
{
	struct trace_unit *unit = to_trace_unit(format);
	const struct target *target = kernel_source_target(unit->source);

	if (plan->mode == RECORD_FULL && largest_sample_size(unit))
		plan->mode = RECORD_AUX_SAMPLES;
	TRY(pt_terms_settle(unit->pmu, unit->event, plan->mode == RECORD_AUX_SAMPLES));
	if (plan->mode == RECORD_AUX_SAMPLES)
		TRY(configure_samples(unit));
	TRY(trace_unit_configure(unit));
	TRY(check_filters(unit));
	/* In this mode of KVM the guests own the trace unit while they run. */
	unit->event->attr.exclude_guest |=
		sysfs_number(plan->root, "sys/module/kvm_intel/parameters/pt_mode", 10, 0) ==
		KVM_HOST_GUEST_MODE;
	if (trace_unit_term(unit, "tsc") && !target->per_thread)
		configure_switches(plan, target, kernel_source_limits(unit->source));
	warn_of_poor_choices(unit);
	return NULL;
}

static enum switch_records find_switch_records(const struct trace_unit *unit)
{
	const struct target *target = kernel_source_target(unit->source);

	if (target->per_thread || !trace_unit_term(unit, "tsc"))
		return SWITCHES_NONE;
	array_for_each(event, &unit->plan->events) {
		if ((*event)->attr.context_switch && ((*event)->system_wide || target->system_wide))
			return SWITCHES_CPU_WIDE;
	}
	return SWITCHES_PER_TASK;
}

static size_t filter_words(const struct trace_unit *unit)
{
	const char *filter = unit->event->filter;

	return filter ? strlen(filter) / sizeof(uint64_t) + 1 : 0;
}

static size_t intel_pt_info_priv_size(struct itrace_record *format)
{
	return (PT_INFO_FIXED_WORDS + filter_words(to_trace_unit(format)) + 1) * sizeof(uint64_t);
}

/* The driver has read the ratio from CPUID, and shows it as "NUMERATOR:DENOMINATOR". */
static void fill_clocks(const struct trace_unit *unit, uint64_t *words)
{
	struct perfdata_time_conv_record time =
		clock_conversion(unit->source->rings.items[0]->control);
	AUTO_FREE char *ratio = sysfs_text(unit->pmu->directory, "tsc_art_ratio");
	const char *colon = ratio ? strchr(ratio, ':') : NULL;

	if (time.has_zero) {
		words[PT_INFO_TIME_SHIFT] = time.shift;
		words[PT_INFO_TIME_MULT] = time.multiplier;
		words[PT_INFO_TIME_ZERO] = time.zero;
		words[PT_INFO_CAP_USER_TIME_ZERO] = true;
	}
	if (colon) {
		words[PT_INFO_TSC_CTC_NUMERATOR] = strtoull(ratio, NULL, 10);
		words[PT_INFO_TSC_CTC_DENOMINATOR] = strtoull(colon + 1, NULL, 10);
	}
	words[PT_INFO_MAX_NONTURBO_RATIO] =
		sysfs_number(unit->pmu->directory, "max_nonturbo_ratio", 10, 0);
}

static struct error *intel_pt_info_fill(struct itrace_record *format, uint64_t *words)
{
	const struct trace_unit *unit = to_trace_unit(format);
	const struct pmu *pmu = unit->pmu;

	words[PT_INFO_PMU_TYPE] = pmu->type;
	words[PT_INFO_TSC_MASK] = pmu_mask(pmu, "tsc");
	words[PT_INFO_NORETCOMP_MASK] = pmu_mask(pmu, "noretcomp");
	words[PT_INFO_MTC_MASK] = pmu_mask(pmu, "mtc");
	words[PT_INFO_MTC_PERIOD_MASK] = pmu_mask(pmu, "mtc_period");
	words[PT_INFO_CYC_MASK] = pmu_mask(pmu, "cyc");
	words[PT_INFO_HAVE_SCHED_SWITCH] = find_switch_records(unit);
	words[PT_INFO_SNAPSHOT_MODE] = unit->plan->mode == RECORD_SNAPSHOT;
	words[PT_INFO_PER_CPU_MMAPS] = !kernel_source_target(unit->source)->per_thread;
	fill_clocks(unit, words);
	if (unit->event->filter) {
		words[PT_INFO_FILTER_LENGTH] = strlen(unit->event->filter);
		memcpy(&words[PT_INFO_FIXED_WORDS], unit->event->filter,
		       words[PT_INFO_FILTER_LENGTH]);
	}
	words[PT_INFO_FIXED_WORDS + filter_words(unit)] = pmu_capability(pmu, "event_trace");
	return NULL;
}

static struct error *intel_pt_find_snapshot(struct itrace_record *format, struct ring *ring,
					    uint64_t *head, uint64_t *old)
{
	const struct trace_unit *unit = to_trace_unit(format);

	pt_find_snapshot(ring, pt_terms_sync_period(unit->pmu, unit->event), head, old);
	return NULL;
}

static void intel_pt_free(struct itrace_record *format)
{
	trace_unit_deinit(to_trace_unit(format));
	free(to_trace_unit(format));
}

struct error *intel_pt_record_create(struct record_plan *plan, struct event_source *source,
				     struct itrace_record **format)
{
	struct trace_unit *unit = xmalloc(sizeof(*unit));
	struct error *error = trace_unit_init(unit, plan, source);

	if (error) {
		intel_pt_free(&unit->format);
		return error;
	}
	unit->format.auxtrace_type = PERFDATA_AUXTRACE_INTEL_PT;
	unit->format.recording_options = intel_pt_recording_options;
	unit->format.info_priv_size = intel_pt_info_priv_size;
	unit->format.info_fill = intel_pt_info_fill;
	unit->format.find_snapshot = intel_pt_find_snapshot;
	unit->format.free = intel_pt_free;
	*format = &unit->format;
	return NULL;
}

bool intel_pt_is_present(const char *root)
{
	return pmu_exists(root, "intel_pt");
}

struct error *intel_pt_check(struct buffer *found)
{
	AUTO_PMU struct pmu *pmu = pmu_open(HOST_ROOT, "intel_pt");

	TRY(check_trace_unit("intel_pt", found));
	pt_terms_describe(pmu, found);
	return NULL;
}
