#include "arch/software/event.h"

#include <errno.h>

#include "arch/software/format.h"
#include "util/record/kernel/target.h"

#define SHELL "/bin/sh"

struct terms {
	bool precise, cyc, noretcomp;
};

static struct error *parse_term(struct terms *terms, const char *unit, char *text)
{
	const char *name = strsep(&text, "=");
	bool *term = !strcmp(name, "precise")	? &terms->precise :
		     !strcmp(name, "cyc")	? &terms->cyc :
		     !strcmp(name, "noretcomp") ? &terms->noretcomp :
						  NULL;
	uint64_t value = 1;

	if (!term)
		return error_hint(error_usage("the %s unit has no term '%s'", unit, name),
				  "its terms are precise, cyc and noretcomp");
	if (text)
		TRY(parse_number(name, text, 0, 1, &value));
	*term = value;
	return NULL;
}

static struct error *parse_event(struct terms *terms, const char *unit,
				 const struct event_request *request)
{
	AUTO_FREE char *copy = xstrdup(request->text);
	char *modifiers = copy;

	strsep(&modifiers, "/");

	char *list = strsep(&modifiers, "/");

	if (list && !modifiers)
		return error_usage("%s: write the event as %s/TERMS/", request->text, unit);
	if (modifiers && *modifiers && strcmp(modifiers, "u") != 0)
		return error_usage("%s: the %s unit traces user code only, and stands alone",
				   request->text, unit);
	if (request->filter)
		return error_usage("--filter: the %s unit has no address filters", unit);
	for (char *term; (term = strsep(&list, ","));) {
		if (*term)
			TRY(parse_term(terms, unit, term));
	}
	return NULL;
}

static struct error *check_options(const struct record_options *options, const char *unit)
{
	const char *option = options->call_graph.has_chains ? "-g" :
			     options->period		    ? "-c" :
			     options->kcore		    ? "--kcore" :
			     options->switch_events	    ? "--switch-events" :
							      NULL;

	return option ? error_usage("%s does not apply to the %s unit", option, unit) : NULL;
}

static struct error *check_target(const struct record_plan *plan, const struct unit_ops *ops)
{
	const struct record_target *target = &plan->options.target;

	if (plan->workload && record_target_is_workload(target))
		return NULL;
	if (!ops->accept_targets)
		return error_usage("the %s unit only traces a command that it starts, "
				   "not -p, -t, -a or -C",
				   ops->name);
	if (!target->pids.ids.count || target->tids.ids.count || target->cpus.ids.count)
		return error_usage("the %s unit traces a command, or whole processes with -p; "
				   "not -t, -a or -C",
				   ops->name);
	return NULL;
}

static struct error *check_stands_alone(const struct record_options *options, const char *unit)
{
	const char *text = options->events.items[0].text;
	const char *last_slash = strrchr(text, '/');

	if (options->events.count == 1 && starts_with(text, unit) &&
	    !strchr(last_slash ?: text, ','))
		return NULL;
	return error_hint(error_usage("other events would measure the trace unit, so they cannot "
				      "go with %s//",
				      unit),
			  "--counters can count them, the unit's work included");
}

/* As a shell does, this takes a file of no known format for a shell script. */
static struct error *find_program(struct program *program, const char *verb,
				  const struct workload *workload)
{
	struct error *error = program_init(program, verb, workload->path, workload->argv);

	if (!error || error->errnum != ENOEXEC || !program->is_text)
		return error;

	CLEANUP(words_deinit) struct words argv = { 0 };

	error_destroy(error);
	program_deinit(program);
	words_append_all(&argv, (char *[]){ SHELL, workload->path, NULL });
	words_append_all(&argv, workload->argv + 1);
	return program_init(program, verb, SHELL, words_terminated(&argv));
}

/* An id may be that of any thread of its process. */
static struct error *take_targets(struct unit *unit)
{
	CLEANUP(target_deinit) struct target target = { .plan = unit->plan };
	bool grew;

	TRY(target_find_threads(&target, &grew));
	array_for_each(thread, &target.threads) {
		if (!id_list_contains(&unit->targets, thread->pid))
			array_push(&unit->targets.ids, thread->pid);
	}
	if (!unit->targets.ids.count)
		return error_create("the process has exited");
	unit->settings.isa = unit->program.isa = GUEST_X86_64;
	return unit->ops->accept_targets(unit);
}

static struct error *take_program(struct unit *unit)
{
	if (!record_target_is_workload(&unit->plan->options.target))
		return take_targets(unit);
	TRY(find_program(&unit->program, unit->ops->verb, unit->plan->workload));
	unit->settings.isa = unit->program.isa;
	return unit->ops->accept_program(unit);
}

struct error *software_probe(const struct unit_ops *ops, struct record_plan *plan)
{
	bool has_targets = !record_target_is_workload(&plan->options.target);

	TRY(check_target(plan, ops));
	/* A service must not be slowed down by surprise, where sampling would do. */
	if (has_targets && !plan->options.snapshot && !plan->options.aux_sample)
		return error_hint(error_create("a running process is only attached to on request"),
				  "-e %s// traces it exactly, and slows it down", ops->name);

	struct unit *unit = unit_create(plan, ops);
	struct error *error = take_program(unit);

	unit->source.ops->destroy(&unit->source);
	return error || !ops->probe || has_targets ? error : ops->probe();
}

static int find_trigger(const struct record_plan *plan, enum trigger_kind kind)
{
	for (size_t i = 0; i < plan->options.triggers.count; i++) {
		if (plan->options.triggers.items[i].kind == kind)
			return i;
	}
	return -1;
}

static struct error *configure(struct unit *unit, const struct event_request *request)
{
	struct unit_settings *settings = &unit->settings;
	struct terms terms = { 0 };

	TRY(parse_event(&terms, unit->ops->name, request));
	TRY(check_options(&unit->plan->options, unit->ops->name));
	TRY(take_program(unit));
	settings->step_size = unit->ops->step_size;
	settings->crash_trigger = find_trigger(unit->plan, TRIGGER_CRASH);
	settings->times_calls = find_trigger(unit->plan, TRIGGER_DURATION) >= 0;
	settings->precise = terms.precise || settings->crash_trigger >= 0;
	settings->stamp_calls = terms.cyc;
	settings->compress_returns = !terms.noretcomp && settings->isa == GUEST_X86_64;
	settings->inherit = !unit->plan->options.target.no_inherit;
	return NULL;
}

struct error *software_create(const struct unit_ops *ops, struct record_plan *plan,
			      struct event_source **source, struct itrace_record **format)
{
	TRY(check_target(plan, ops));
	TRY(check_stands_alone(&plan->options, ops->name));

	const struct event_request *request = &plan->options.events.items[0];
	struct unit *unit = unit_create(plan, ops);
	struct error *error = configure(unit, request);

	if (error) {
		unit->source.ops->destroy(&unit->source);
		return error;
	}
	plan->unit = ops->kind;
	plan->machine = guest_isa_name(unit->program.isa);
	*source = &unit->source;
	*format = software_format_create(unit, request->text);
	return NULL;
}
