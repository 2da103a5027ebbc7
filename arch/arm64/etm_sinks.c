#include "arch/arm64/etm_sinks.h"

#include "util/record/kernel/ring_sizes.h"

#define PRIVATE_SINK_PREFIX "trbe"
/* The driver has each unit write a sync point after this much of its own trace. */
#define SYNC_PERIOD (4 * KIB)
/* What comes before a unit's first sync point is lost, which is then an eighth on average. */
#define DEFAULT_PIECE_FOR_A_CPU (4 * SYNC_PERIOD)
#define LEAST_PIECE_FOR_A_CPU (2 * SYNC_PERIOD)
/* An ETR's buffer by default. Asking for more has the driver allocate, and copy, more. */
#define LARGEST_DEFAULT_PIECE MIB
/* A TRBE pauses each time that it gets to the end of its ring. */
#define LEAST_PERIODIC_RING_SIZE (64 * KIB)

struct error *etm_sinks_check(const struct pmu *pmu)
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

/* Threads that run at once write into the buffer of the first, and the last to stop gets or drops
 * it. */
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

struct error *etm_sinks_fit(struct trace_unit *unit, size_t traced_cpus)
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
