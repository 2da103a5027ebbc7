/* CoreSight's aux_head is a running total in every mode, so snapshots need no finding. */
#include "arch/arm64/cs_etm.h"

#include <inttypes.h>

#include "arch/arm64/etm_units.h"
#include "util/perfdata/format.h"
#include "util/record/kernel/checks.h"
#include "util/record/kernel/ring_set.h"
#include "util/record/kernel/trace_unit.h"

/* The sinks of the cs_etm PMU. A TRBE belongs to one CPU; every other kind is shared. */

#define PRIVATE_SINK_PREFIX "trbe"
/* The driver has each unit write a sync point after this much of its own trace. */
#define SYNC_PERIOD (4 * KIB)
/* Trace before a unit's first sync point is lost: on average an eighth of a piece this large. */
#define DEFAULT_PIECE_FOR_A_CPU (4 * SYNC_PERIOD)
#define LEAST_PIECE_FOR_A_CPU (2 * SYNC_PERIOD)
/* An ETR's buffer by default. Asking for more has the driver allocate, and copy, more. */
#define LARGEST_DEFAULT_PIECE MIB
/* A TRBE pauses each time that it gets to the end of its ring. */
#define LEAST_PERIODIC_RING_SIZE (64 * KIB)

/* Fails if the PMU has no sink. */
static struct error *etm_sinks_check(const struct pmu *pmu)
{
	CLEANUP(name_list_deinit) struct name_list sinks = { 0 };

	sysfs_list(pmu->directory, "sinks", &sinks);
	if (sinks.names.count)
		return NULL;
	return error_hint(error_create("cs_etm has no sink to write trace to"),
			  "load one with 'modprobe coresight-tmc' or 'modprobe coresight-trbe'");
}

/* Left to choose, the kernel takes a TRBE if there is one. */
static bool is_sink_shared(const struct trace_unit *unit)
{
	AUTO_FREE char *directory = xasprintf("%s/sinks", unit->pmu->directory);
	CLEANUP(name_list_deinit) struct name_list sinks = { 0 };
	uint64_t chosen = trace_unit_term(unit, "sinkid");

	sysfs_list(unit->pmu->directory, "sinks", &sinks);
	array_for_each(name, &sinks.names) {
		if (starts_with(*name, PRIVATE_SINK_PREFIX) &&
		    (!chosen || chosen == sysfs_number(directory, *name, 16, 0)))
			return false;
	}
	return true;
}

/*
 * On a shared sink, threads that run at once write into the first one's buffer, and the last to
 * stop gets all of it or drops it. So --per-thread can trace only one.
 */
static struct error *check_threads(const struct record_plan *plan)
{
	CLEANUP(target_deinit) struct target target;
	bool grew;

	TRY(target_init(&target, plan));
	if (!target.per_thread || target.at_exec)
		return NULL;
	TRY(target_find_threads(&target, &grew));
	if (target.threads.count < 2)
		return NULL;
	return error_hint(
		error_usage(
			"--per-thread: a shared sink would mix or drop the trace of %zu threads",
			target.threads.count),
		"leave out --per-thread, or name one thread with -t");
}

static void choose_periodic_sizes(struct record_plan *plan, size_t sharing_cpus)
{
	uint64_t *piece = &plan->options.aux_sample_size;

	if (!*piece)
		*piece = min_u64(sharing_cpus * DEFAULT_PIECE_FOR_A_CPU,
				 min_u64(LARGEST_DEFAULT_PIECE, plan->aux_size ?: UINT64_MAX));
	if (!plan->aux_size && *piece <= LEAST_PERIODIC_RING_SIZE)
		plan->aux_size = max_u64(LEAST_PERIODIC_RING_SIZE, LEAST_AUX_PAGES * page_size());
}

static void warn_of_small_pieces(const struct record_plan *plan, size_t sharing_cpus)
{
	uint64_t piece = plan->snapshot_size ?: plan->options.aux_sample_size ?: plan->aux_size;

	if (record_plan_overwrites(plan) && piece && piece < sharing_cpus * LEAST_PIECE_FOR_A_CPU)
		notify(plan->notifier,
		       "much of a snapshot of %s may come before a sync point, as each of %zu CPU%s has one every %s\n"
		       "take %s or more, or trace fewer CPUs with -C",
		       format_size(piece).text, sharing_cpus, plural(sharing_cpus),
		       format_size(SYNC_PERIOD).text,
		       format_size(sharing_cpus * DEFAULT_PIECE_FOR_A_CPU).text);
}

/* Refuses a target that the sink cannot serve, and sets the size of periodic snapshots. */
static struct error *etm_sinks_fit(struct trace_unit *unit, size_t traced_cpus)
{
	bool is_shared = is_sink_shared(unit);
	size_t sharing_cpus =
		is_shared && !kernel_source_target(unit->source)->per_thread ? traced_cpus : 1;

	if (is_shared)
		TRY(check_threads(unit->plan));
	if (unit->plan->mode == RECORD_PERIODIC)
		choose_periodic_sizes(unit->plan, sharing_cpus);
	warn_of_small_pieces(unit->plan, sharing_cpus);
	return NULL;
}

struct cs_etm {
	struct trace_unit unit;
	struct etm_info info;
};

static const struct {
	const char *term;
	uint64_t bit;
} features[] = {
	{ "branch_broadcast", ETM_ATTR_BRANCH_BROADCAST },
	{ "cycacc", ETM_ATTR_CYCLE_COUNTS },
	{ "retstack", ETM_ATTR_RETURN_STACK },
	{ "timestamp", ETM_ATTR_TIMESTAMPS },
	{ "contextid1", ETM_ATTR_CONTEXT_ID_EL1 },
	{ "contextid2", ETM_ATTR_CONTEXT_ID_EL2 },
};

static struct cs_etm *to_cs_etm(struct itrace_record *format)
{
	return container_of(format, struct cs_etm, unit.format);
}

static struct error *find_units(struct cs_etm *etm, const struct target *target)
{
	const struct trace_unit *unit = &etm->unit;
	CLEANUP(id_list_deinit) struct id_list online = { 0 };
	const struct id_list *cpus = target->per_thread ? &online : &target->cpus;

	TRY(sysfs_online_cpus(unit->plan->root, &online));
	array_for_each(cpu, &cpus->ids)
		etm_units_add(&etm->info, unit->pmu, *cpu);

	size_t missing = cpus->ids.count - etm->info.units.count;

	if (!etm->info.units.count)
		return error_hint(error_create("cs_etm has no trace unit on the chosen CPUs"),
				  "load its driver with 'modprobe coresight-etm4x'");
	if (missing)
		notify(unit->plan->notifier,
		       "no trace unit on %zu CPU%s: what runs there is not traced", missing,
		       plural(missing));
	return NULL;
}

static bool all_support(const struct cs_etm *etm, uint64_t attr_bit)
{
	array_for_each(unit, &etm->info.units) {
		if (!etm_unit_supports(unit, attr_bit))
			return false;
	}
	return true;
}

/*
 * Whether timestamps can be had. The driver emits them with one of the unit's counters. Where the
 * term has several bits, all ones turns that off.
 */
static bool can_time(const struct cs_etm *etm, uint64_t level)
{
	uint64_t mask = pmu_mask(etm->unit.pmu, "timestamp");

	return (level > 1 && level == bits_extract(mask, mask)) ||
	       etm_unit_is_v3(&etm->info.units.items[0]) ||
	       etm_units_fewest(&etm->info, etm->unit.pmu, "nr_cntr");
}

/* A ring of a CPU holds several threads: context ids tell them apart, timestamps order them. */
static void apply_per_cpu_defaults(struct cs_etm *etm)
{
	struct trace_unit *unit = &etm->unit;
	const uint64_t context_ids = ETM_ATTR_CONTEXT_ID_EL1 | ETM_ATTR_CONTEXT_ID_EL2;

	if (all_support(etm, ETM_ATTR_TIMESTAMPS) && can_time(etm, 1))
		term_set_default(unit->pmu, unit->event, "timestamp", 1);
	if (all_support(etm, pmu_mask(unit->pmu, "contextid")) &&
	    !(unit->event->user_config & context_ids))
		term_set(unit->pmu, unit->event, "contextid", 1);
	if (!(unit->event->attr.config & context_ids))
		notify(unit->plan->notifier,
		       "without context ids the trace of a CPU cannot be tied to threads\n"
		       "add --per-thread; with a shared sink, that can trace only one thread");
	else
		kernel_source_watch_namespaces(unit->source);
}

/* The driver looks at the terms only when the target runs, and then just gives no trace. */
static struct error *configure_unit(struct etm_unit *unit, const struct record_event *event)
{
	if (etm_unit_is_v3(unit)) {
		unit->etmcr = event->attr.config;
		return NULL;
	}
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		if (event->attr.config & features[i].bit &&
		    !etm_unit_supports(unit, features[i].bit))
			return error_hint(
				error_usage("%s: the trace unit of CPU %d does not support %s",
					    event->name, unit->cpu, features[i].term),
				"leave that term out, or choose other CPUs with -C");
	}
	unit->trcconfigr = etm_config_from_attr(event->attr.config);
	return NULL;
}

/* Refuses the terms that the kernel lacks, for which the driver would also just give no trace. */
static struct error *check_driver(const struct cs_etm *etm)
{
	const struct trace_unit *unit = &etm->unit;
	uint64_t level = trace_unit_term(unit, "timestamp");
	uint64_t needed = 0;
	uint64_t pairs = etm_units_fewest(&etm->info, unit->pmu, "nr_addr_cmp");

	if (unit->event->attr.config & ETM_ATTR_CONTEXT_ID_EL2 &&
	    pmu_mask(unit->pmu, "contextid") == ETM_ATTR_CONTEXT_ID_EL1)
		return error_hint(error_usage("%s: contextid2 needs a kernel that runs at EL2",
					      unit->event->name),
				  "use contextid, which is the right one for this kernel");
	if (level && !can_time(etm, level))
		return error_hint(
			error_usage("%s: timestamp needs a counter, and a trace unit has none",
				    unit->event->name),
			"leave that term out, or choose other CPUs with -C");
	array_for_each(filter, &unit->filters.filters)
		needed += filter->action == FILTER_RANGE ? 2 : 1;
	if ((needed + 1) / 2 > pairs)
		return error_hint(error_usage("--filter: a trace unit has only %" PRIu64
					      " pair%s of address comparators",
					      pairs, plural(pairs)),
				  "a range takes a pair, and start or stop half of one");
	return NULL;
}

static struct error *check_filters(const struct trace_unit *unit)
{
	array_for_each(filter, &unit->filters.filters) {
		bool is_range = filter->action == FILTER_RANGE;

		if (!is_range && filter->size)
			return error_hint(
				error_usage("--filter: CoreSight starts and stops at addresses, "
					    "not at ranges"),
				"use start and stop without a size, or filter");
		if (is_range != (unit->filters.filters.items[0].action == FILTER_RANGE))
			return error_usage(
				"--filter: CoreSight cannot mix filter with start and stop");
	}
	return NULL;
}

static struct error *cs_etm_recording_options(struct itrace_record *format,
					      struct record_plan *plan)
{
	struct cs_etm *etm = to_cs_etm(format);
	struct trace_unit *unit = &etm->unit;
	const struct target *target = kernel_source_target(unit->source);

	if (plan->mode == RECORD_AUX_SAMPLES)
		plan->mode = RECORD_PERIODIC;
	TRY(find_units(etm, target));
	TRY(etm_sinks_check(unit->pmu));
	TRY(etm_sinks_fit(unit, etm->info.units.count));
	if (!target->per_thread) {
		apply_per_cpu_defaults(etm);
		plan->options.switch_events = true;
	}
	/* Newer drivers have moved the term, but readers look at the old bit, which still works. */
	if (trace_unit_term(unit, "timestamp"))
		unit->event->attr.config |= ETM_ATTR_TIMESTAMPS;
	array_for_each(each, &etm->info.units)
		TRY(configure_unit(each, unit->event));
	/* Only their sample id says which CPU an HW_ID record is about. */
	unit->event->attr.sample_type |= PERF_SAMPLE_CPU;
	TRY(trace_unit_configure(unit));
	TRY(check_filters(unit));
	return check_driver(etm);
}

static size_t cs_etm_info_priv_size(struct itrace_record *format)
{
	return etm_info_word_count(&to_cs_etm(format)->info) * sizeof(uint64_t);
}

static struct error *cs_etm_info_fill(struct itrace_record *format, uint64_t *words)
{
	struct cs_etm *etm = to_cs_etm(format);
	struct etm_info *info = &etm->info;
	AUTO_FREE uint8_t *ids = xcalloc(info->units.count, sizeof(*ids));

	for (size_t i = 0; i < info->units.count; i++) {
		uint64_t word =
			kernel_source_hardware_id(etm->unit.source, info->units.items[i].cpu);

		ids[i] = etm_hw_id_unpack(word).trace_id;
	}
	etm_units_adopt_ids(info, ids);
	info->pmu_type = etm->unit.pmu->type;
	info->snapshot = record_plan_overwrites(etm->unit.plan);
	etm_info_write(info, words);
	return NULL;
}

static void cs_etm_free(struct itrace_record *format)
{
	struct cs_etm *etm = to_cs_etm(format);

	trace_unit_deinit(&etm->unit);
	etm_info_deinit(&etm->info);
	free(etm);
}

struct error *cs_etm_record_create(struct record_plan *plan, struct event_source *source,
				   struct itrace_record **format)
{
	struct cs_etm *etm = xcalloc(1, sizeof(*etm));
	struct itrace_record *hooks = &etm->unit.format;
	struct error *error = trace_unit_init(&etm->unit, plan, source);

	if (error) {
		cs_etm_free(hooks);
		return error;
	}
	hooks->auxtrace_type = PERFDATA_AUXTRACE_CS_ETM;
	hooks->recording_options = cs_etm_recording_options;
	hooks->info_priv_size = cs_etm_info_priv_size;
	hooks->info_fill = cs_etm_info_fill;
	hooks->free = cs_etm_free;
	*format = hooks;
	return NULL;
}

bool cs_etm_is_present(const char *root)
{
	AUTO_PMU struct pmu *pmu = pmu_open(root, "cs_etm");
	struct error *no_sink = pmu ? etm_sinks_check(pmu) : NULL;
	bool is_present = pmu && pmu->cpus.ids.count && !no_sink;

	error_destroy(no_sink);
	return is_present;
}

struct error *cs_etm_check(struct buffer *found)
{
	AUTO_PMU struct pmu *pmu = pmu_open(HOST_ROOT, "cs_etm");
	CLEANUP(etm_info_deinit) struct etm_info info = { 0 };
	CLEANUP(name_list_deinit) struct name_list sinks = { 0 };

	if (!pmu)
		return pmu_explain_missing(HOST_ROOT, "cs_etm");
	TRY(etm_sinks_check(pmu));
	TRY(check_trace_unit(pmu->name, found));
	array_for_each(cpu, &pmu->cpus.ids)
		etm_units_add(&info, pmu, *cpu);
	if (info.units.count)
		buffer_printf(found, "; %s on %zu CPU%s",
			      etm_protocol_name(info.units.items[0].protocol), info.units.count,
			      plural(info.units.count));
	sysfs_list(pmu->directory, "sinks", &sinks);

	AUTO_FREE char *names = name_list_join(&sinks);

	buffer_printf(found, "; sinks %s", names);
	return NULL;
}
