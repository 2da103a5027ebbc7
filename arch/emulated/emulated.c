#include "arch/emulated/emulated.h"

#include <errno.h>

#include "arch/emulated/format.h"
#include "arch/emulated/qemu.h"
#include "arch/emulated/source.h"

#define SHELL "/bin/sh"

struct terms {
	bool precise, cyc, noretcomp;
};

static struct error *parse_term(struct terms *terms, char *text)
{
	const char *name = strsep(&text, "=");
	bool *term = !strcmp(name, "precise")	? &terms->precise :
		     !strcmp(name, "cyc")	? &terms->cyc :
		     !strcmp(name, "noretcomp") ? &terms->noretcomp :
						  NULL;
	uint64_t value = 1;

	if (!term)
		return error_hint(error_usage("the emulated unit has no term '%s'", name),
				  "its terms are precise, cyc and noretcomp");
	if (text)
		TRY(parse_number(name, text, 0, 1, &value));
	*term = value;
	return NULL;
}

static struct error *parse_event(struct terms *terms, const struct event_request *request)
{
	AUTO_FREE char *copy = xstrdup(request->text);
	char *modifiers = copy;

	strsep(&modifiers, "/");

	char *list = strsep(&modifiers, "/");

	if (list && !modifiers)
		return error_usage("%s: write the event as emulated/TERMS/", request->text);
	if (modifiers && *modifiers && strcmp(modifiers, "u") != 0)
		return error_usage("%s: the emulated unit traces user code only, and stands alone",
				   request->text);
	if (request->filter)
		return error_usage("--filter: the emulated unit has no address filters");
	for (char *term; (term = strsep(&list, ","));) {
		if (*term)
			TRY(parse_term(terms, term));
	}
	return NULL;
}

static struct error *check_options(const struct record_options *options)
{
	const char *option = options->call_graph    ? "-g" :
			     options->period	    ? "-c" :
			     options->kcore	    ? "--kcore" :
			     options->switch_events ? "--switch-events" :
						      NULL;

	return option ? error_usage("%s does not apply to the emulated unit", option) : NULL;
}

/* As a shell does, this takes a file of no known format for a shell script. */
static struct error *find_program(struct program *program, const struct workload *workload)
{
	struct error *error = program_init(program, workload->path, workload->argv);

	if (!error || error->errnum != ENOEXEC || !program->is_text)
		return error;

	CLEANUP(words_deinit) struct words argv = { 0 };

	error_destroy(error);
	program_deinit(program);
	words_append_all(&argv, (char *[]){ SHELL, workload->path, NULL });
	words_append_all(&argv, workload->argv + 1);
	return program_init(program, SHELL, words_terminated(&argv));
}

static struct error *find_emulator(struct emulator *emulator, struct program *program,
				   const struct record_plan *plan)
{
	const char *sysroot = plan->options.sysroot;

	TRY(find_program(program, plan->workload));
	emulator->isa = program->isa;
	if (sysroot && !realpath(sysroot, emulator->sysroot))
		return error_errno(errno, "--sysroot %s", sysroot);
	if (!program_finds_loader(program, emulator->sysroot))
		return error_hint(
			error_create("cannot run %s: its dynamic linker %s is missing",
				     program->path, program->loader),
			"name the root of its libraries, as in --sysroot /usr/%s-linux-gnu",
			guest_isa_name(program->isa));
	return qemu_find(emulator);
}

struct error *emulated_check(const char *machine, char **qemu)
{
	struct emulator emulator = { .isa = guest_isa_named(machine) };

	TRY(qemu_find(&emulator));
	*qemu = xstrdup(emulator.qemu);
	return NULL;
}

struct error *emulated_probe(const struct record_plan *plan)
{
	CLEANUP(program_deinit) struct program program = { 0 };
	struct emulator emulator = { 0 };

	return find_emulator(&emulator, &program, plan);
}

static int find_crash_trigger(const struct record_plan *plan)
{
	for (size_t i = 0; i < plan->options.triggers.count; i++) {
		if (plan->options.triggers.items[i].kind == TRIGGER_CRASH)
			return i;
	}
	return -1;
}

static struct error *configure(struct unit *unit, const struct event_request *request)
{
	struct unit_settings *settings = &unit->settings;
	struct terms terms = { 0 };

	TRY(parse_event(&terms, request));
	TRY(check_options(&unit->plan->options));
	TRY(find_emulator(&settings->emulator, &unit->program, unit->plan));
	settings->crash_trigger = find_crash_trigger(unit->plan);
	settings->precise = terms.precise || settings->crash_trigger >= 0;
	settings->stamp_calls = terms.cyc;
	settings->compress_returns = !terms.noretcomp && settings->emulator.isa == GUEST_X86_64;
	settings->inherit = !unit->plan->options.target.no_inherit;
	return NULL;
}

struct error *emulated_create(struct record_plan *plan, struct event_source **source,
			      struct itrace_record **format)
{
	const struct event_request *request = &plan->options.events.items[0];
	struct unit *unit = unit_create(plan);
	struct error *error = configure(unit, request);

	if (error) {
		unit->source.ops->destroy(&unit->source);
		return error;
	}
	plan->emulated = true;
	plan->machine = guest_isa_name(unit->program.isa);
	*source = &unit->source;
	*format = emulated_format_create(unit, request->text);
	return NULL;
}
