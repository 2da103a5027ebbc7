#include "arch/backend.h"

#include <errno.h>
#include <unistd.h>

#include "arch/arm64/cs_etm.h"
#include "arch/software/event.h"
#include "arch/software/native/native.h"
#include "arch/software/qemu/qemu.h"
#include "arch/x86/intel_pt.h"
#include "util/record/kernel/source.h"

#define SAMPLING_EVENT "cpu-clock"

const struct trace_unit_kind trace_unit_kinds[] = {
	{ .pmu = "intel_pt",
	  .title = "Intel PT",
	  .default_event = "intel_pt//u",
	  .checks = { { "intel_pt", "Intel PT", intel_pt_check } },
	  .is_present = intel_pt_is_present,
	  .create_format = intel_pt_record_create },
	{ .pmu = "cs_etm",
	  .title = "CoreSight",
	  .default_event = "cs_etm//u",
	  .checks = { { "cs_etm", "CoreSight", cs_etm_check } },
	  .is_present = cs_etm_is_present,
	  .create_format = cs_etm_record_create },
	{ .pmu = "native",
	  .title = "the native unit",
	  .default_event = "native//",
	  .checks = { { "native", "native unit", native_check } },
	  .software = &native_unit },
	{ .pmu = "emulated",
	  .title = "the emulated unit (QEMU)",
	  .default_event = "emulated//",
	  .checks = { { "emulated_x86_64", "emulated x86-64", qemu_check_x86_64 },
		      { "emulated_aarch64", "emulated AArch64", qemu_check_aarch64 } },
	  .software = &qemu_unit },
	{ 0 },
};

static const struct trace_unit_kind *find_hardware(const char *pmu)
{
	for_each_trace_unit_kind(kind) {
		if (pmu && !kind->software && !strcmp(kind->pmu, pmu))
			return kind;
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

static void use_event(struct record_plan *plan, const char *event)
{
	array_push(&plan->options.events, (struct event_request){ .text = event });
}

/* @obstacle is why no software unit will do. */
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

/*
 * The best unit that can serve the plan, or NULL. *@obstacle is why the first software unit that
 * was passed over could not, or NULL.
 */
static const struct trace_unit_kind *find_best_unit(struct record_plan *plan,
						    struct error **obstacle)
{
	*obstacle = NULL;
	for_each_trace_unit_kind(kind) {
		if (!kind->software) {
			if (kind->is_present(plan->root))
				return kind;
			continue;
		}

		struct error *error = software_probe(kind->software, plan);

		if (!error)
			return kind;
		*obstacle = error_first(*obstacle, error);
	}
	return NULL;
}

/* Without -e, an option that only samples have a use for asks for them, as it does in perf. */
static const char *option_asking_for_samples(const struct record_options *options)
{
	if (option_needing_trace(options))
		return NULL;
	return options->call_graph.has_chains ? "-g" : options->period ? "-c" : NULL;
}

/* A mistyped id is the user's error, and no reason to pass a unit over. */
static struct error *check_tasks_exist(const struct record_plan *plan)
{
	CLEANUP(target_deinit) struct target target = { .plan = plan };
	bool grew;

	return target_find_threads(&target, &grew);
}

static struct error *choose_default(struct record_plan *plan, char **choice)
{
	const char *option = option_asking_for_samples(&plan->options);

	TRY(check_tasks_exist(plan));
	if (option) {
		use_event(plan, SAMPLING_EVENT);
		*choice = xasprintf("sampling with " SAMPLING_EVENT
				    ", since %s is for samples; leave it out to trace",
				    option);
		return NULL;
	}

	struct error *obstacle, *error = NULL;
	const struct trace_unit_kind *kind = find_best_unit(plan, &obstacle);

	if (!kind)
		error = choose_sampling(plan, obstacle, choice);
	else if (kind->software)
		*choice = xasprintf("tracing on %s: no trace hardware here%s%s", kind->title,
				    obstacle ? ", and " : "", obstacle ? obstacle->message : "");
	else
		*choice = xasprintf("tracing with %s: this machine has %s", kind->default_event,
				    kind->title);
	if (kind)
		use_event(plan, kind->default_event);
	error_destroy(obstacle);
	return error;
}

static bool names_pmu(const char *text, const char *pmu)
{
	for (const char *at = text; (at = strstr(at, pmu)); at++) {
		if ((at == text || strchr(",{", at[-1])) && strchr("/,}:", at[strlen(pmu)]))
			return true;
	}
	return false;
}

/* The unit that an event string names, or NULL. A software unit goes before hardware. */
static const struct trace_unit_kind *find_named_unit(const struct record_options *options)
{
	const struct trace_unit_kind *found = NULL;

	for_each_trace_unit_kind(kind) {
		array_for_each(event, &options->events)
			found = names_pmu(event->text, kind->pmu) ? kind : found;
	}
	return found;
}

static enum record_mode trace_mode(const struct record_options *options)
{
	if (options->snapshot)
		return RECORD_SNAPSHOT;
	return options->aux_sample ? RECORD_AUX_SAMPLES : RECORD_FULL;
}

static struct error *create_software(struct backend *backend, struct record_plan *plan,
				     const struct unit_ops *unit)
{
	const struct record_options *options = &plan->options;
	struct error *error = software_create(unit, plan, &backend->source, &backend->format);

	plan->mode = trace_mode(options);
	if (!error && options->frequency && !options->aux_sample)
		notify(plan->notifier,
		       "-F does nothing here: use --aux-sample or -e " SAMPLING_EVENT);
	if (error && error->kind == ERROR_USAGE && !error->hint && backend->choice)
		return error_hint(
			error,
			"without -e, a software unit traces here; to sample, use -e " SAMPLING_EVENT);
	return error;
}

static struct error *create_from_kernel(struct backend *backend, struct record_plan *plan)
{
	const char *option = option_needing_trace(&plan->options);
	const struct trace_unit_kind *unit = NULL;

	TRY(kernel_source_create(plan, &backend->source));
	array_for_each(event, &plan->events) {
		if (!find_hardware((*event)->pmu))
			continue;
		if (unit)
			return error_usage("-e: only one event can be an instruction trace");
		unit = find_hardware((*event)->pmu);
		(*event)->role = EVENT_TRACE;
	}
	if (!unit && option)
		return error_usage(
			"%s needs an instruction trace: intel_pt//, cs_etm//, native// or emulated//",
			option);
	if (!unit)
		return NULL;
	plan->mode = trace_mode(&plan->options);
	return unit->create_format(plan, backend->source, &backend->format);
}

/* Without this check, a mistyped one would only make the emulated unit be passed over. */
static struct error *check_sysroot(const char *sysroot)
{
	AUTO_FREE char *inside = xasprintf("%s/.", sysroot);

	return access(inside, X_OK) ? error_errno(errno, "--sysroot %s", sysroot) : NULL;
}

struct error *backend_init(struct backend *backend, struct record_plan *plan)
{
	*backend = (struct backend){ 0 };
	if (plan->options.sysroot)
		TRY(check_sysroot(plan->options.sysroot));
	if (!plan->options.events.count)
		TRY(choose_default(plan, &backend->choice));

	const struct trace_unit_kind *kind = find_named_unit(&plan->options);

	if (kind && kind->software)
		return create_software(backend, plan, kind->software);

	struct error *error = create_from_kernel(backend, plan);

	/* If sampling fails too, the user still needs to know why no unit traces. */
	if (error && error->kind != ERROR_USAGE && backend->choice && !kind)
		notify(plan->notifier, "%s", backend->choice);
	return error;
}

bool backend_would_trace(struct record_plan *plan)
{
	if (plan->options.events.count)
		return find_named_unit(&plan->options);
	if (option_asking_for_samples(&plan->options))
		return false;

	struct error *obstacle;
	bool can_trace = find_best_unit(plan, &obstacle);

	error_destroy(obstacle);
	return can_trace;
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
