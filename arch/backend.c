#include "arch/backend.h"

#include "arch/arm64/cs_etm.h"
#include "arch/emulated/emulated.h"
#include "arch/x86/intel_pt.h"
#include "util/record/kernel/source.h"

#define EMULATED_PMU "emulated"
#define EMULATED_EVENT EMULATED_PMU "//"
#define SAMPLING_EVENT "cpu-clock"

static const struct trace_unit {
	const char *pmu;
	const char *title;
	const char *default_event;
	struct error *(*create)(struct record_plan *plan, struct event_source *source,
				struct itrace_record **format);
} trace_units[] = {
	{ "intel_pt", "Intel PT", "intel_pt//u", intel_pt_record_create },
	{ "cs_etm", "CoreSight", "cs_etm//u", cs_etm_record_create },
};

static const struct trace_unit *find_trace_unit(const char *pmu)
{
	for (size_t i = 0; pmu && i < ARRAY_SIZE(trace_units); i++) {
		if (!strcmp(trace_units[i].pmu, pmu))
			return &trace_units[i];
	}
	return NULL;
}

/* The option that makes no sense without an instruction trace, or NULL. */
static const char *option_needing_trace(const struct record_options *options)
{
	if (options->snapshot)
		return "-S";
	return options->aux_sample ? "--aux-sample" : NULL;
}

static struct error *check_emulation_target(const struct record_plan *plan)
{
	if (plan->workload && record_target_is_workload(&plan->options.target))
		return NULL;
	return error_usage("the emulated unit only traces a command that it starts, "
			   "not -p, -t, -a or -C");
}

static void use_event(struct record_plan *plan, const char *event)
{
	array_push(&plan->options.events, (struct event_request){ .text = event });
}

/* @obstacle is why the emulated unit will not do. */
static struct error *choose_sampling(struct record_plan *plan, const struct error *obstacle,
				     char **choice)
{
	const char *option = option_needing_trace(&plan->options);

	if (option) {
		struct error *error = error_create("%s needs a trace unit: this machine has no "
						   "trace hardware, and %s",
						   option, obstacle->message);

		return obstacle->hint ? error_hint(error, "%s", obstacle->hint) : error;
	}
	use_event(plan, SAMPLING_EVENT);
	*choice = xasprintf("sampling with " SAMPLING_EVENT ": no trace hardware, and %s%s%s",
			    obstacle->message, obstacle->hint ? "; " : "", obstacle->hint ?: "");
	return NULL;
}

static struct error *choose_default(struct record_plan *plan, char **choice)
{
	for (const struct trace_unit *unit = trace_units;
	     unit < trace_units + ARRAY_SIZE(trace_units); unit++) {
		if (!kernel_has_pmu(unit->pmu))
			continue;
		use_event(plan, unit->default_event);
		*choice = xasprintf("tracing with %s: this machine has %s", unit->default_event,
				    unit->title);
		return NULL;
	}

	struct error *obstacle = check_emulation_target(plan) ?: emulated_probe(plan);

	if (!obstacle) {
		use_event(plan, EMULATED_EVENT);
		*choice = xstrdup("tracing on the emulated unit (QEMU): no trace hardware here");
		return NULL;
	}

	struct error *error = choose_sampling(plan, obstacle, choice);

	error_destroy(obstacle);
	return error;
}

static bool asks_for_emulation(const struct record_options *options)
{
	array_for_each(event, &options->events) {
		for (const char *at = event->text; (at = strstr(at, EMULATED_PMU)); at++) {
			if ((at == event->text || strchr(",{", at[-1])) &&
			    strchr("/,}", at[strlen(EMULATED_PMU)]))
				return true;
		}
	}
	return false;
}

static enum record_mode trace_mode(const struct record_options *options)
{
	if (options->snapshot)
		return RECORD_SNAPSHOT;
	return options->aux_sample ? RECORD_AUX_SAMPLES : RECORD_FULL;
}

static struct error *create_emulated(struct backend *backend, struct record_plan *plan)
{
	const struct record_options *options = &plan->options;
	const char *text = options->events.items[0].text;
	const char *last_slash = strrchr(text, '/');

	TRY(check_emulation_target(plan));
	if (options->events.count > 1 || !starts_with(text, EMULATED_PMU) ||
	    strchr(last_slash ?: text, ','))
		return error_hint(error_usage("other events would measure the emulator, so "
					      "they cannot go with " EMULATED_EVENT),
				  "--counters can count them, emulator included");
	plan->mode = trace_mode(options);
	if (options->frequency && !options->aux_sample)
		notify(plan->notifier,
		       "-F does nothing here: use --aux-sample or -e " SAMPLING_EVENT);

	struct error *error = emulated_create(plan, &backend->source, &backend->format);

	if (error && error->kind == ERROR_USAGE && !error->hint && backend->choice)
		return error_hint(error,
				  "that is the default here; to sample, use -e " SAMPLING_EVENT);
	return error;
}

static struct error *create_from_kernel(struct backend *backend, struct record_plan *plan)
{
	const char *option = option_needing_trace(&plan->options);
	const struct trace_unit *unit = NULL;

	TRY(kernel_source_create(plan, &backend->source));
	array_for_each(event, &plan->events) {
		if (!find_trace_unit((*event)->pmu))
			continue;
		if (unit)
			return error_usage("-e: only one event can be an instruction trace");
		unit = find_trace_unit((*event)->pmu);
		(*event)->role = EVENT_TRACE;
	}
	if (!unit && option)
		return error_usage("%s needs an instruction trace: intel_pt//, cs_etm// or %s",
				   option, EMULATED_EVENT);
	if (!unit)
		return NULL;
	plan->mode = trace_mode(&plan->options);
	return unit->create(plan, backend->source, &backend->format);
}

struct error *backend_init(struct backend *backend, struct record_plan *plan)
{
	*backend = (struct backend){ 0 };
	if (!plan->options.events.count)
		TRY(choose_default(plan, &backend->choice));
	if (asks_for_emulation(&plan->options))
		return create_emulated(backend, plan);
	return create_from_kernel(backend, plan);
}

static bool names_pmu(const struct record_options *options, const char *pmu)
{
	array_for_each(event, &options->events) {
		if (strstr(event->text, pmu))
			return true;
	}
	return false;
}

bool backend_would_trace(const struct record_plan *plan)
{
	const struct record_options *options = &plan->options;

	for (size_t i = 0; i < ARRAY_SIZE(trace_units); i++) {
		const char *pmu = trace_units[i].pmu;

		if (options->events.count ? names_pmu(options, pmu) : kernel_has_pmu(pmu))
			return true;
	}
	if (options->events.count)
		return asks_for_emulation(options);

	struct error *obstacle = check_emulation_target(plan) ?: emulated_probe(plan);
	bool can_emulate = !obstacle;

	error_destroy(obstacle);
	return can_emulate;
}

void backend_deinit(struct backend *backend)
{
	if (backend->format && backend->format->free)
		backend->format->free(backend->format);
	if (backend->source)
		backend->source->ops->destroy(backend->source);
	free(backend->choice);
	*backend = (struct backend){ 0 };
}
