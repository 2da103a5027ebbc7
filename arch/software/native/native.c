#include "arch/software/native/native.h"

#include <errno.h>

#include "arch/software/messages.h"
#include "arch/software/native/attach.h"
#include "arch/software/native/mappings.h"
#include "arch/software/native/states.h"
#include "arch/software/native/stop.h"

#define BOOT_POLL_MS 10
#define BOOT_TIMEOUT_NS (2 * NS_PER_SECOND)

/* A thread that is seized for the time of its exec, or of its process's core dump. */
struct tracee {
	pid_t pid, tid;
	char *program; /* what it executes, or NULL */
};

struct native {
	struct injector injector;
	ARRAY(struct tracee) tracees;
	size_t attached, booted; /* counts of targets */
	struct query_cache queries;
	struct states states;
};

static pid_t command_of(const struct unit *unit)
{
	return unit->plan->workload ? unit->plan->workload->pid : 0;
}

struct error *native_check(struct buffer *found)
{
	TRY(injector_check_processor());
	TRY(injector_check_ptrace());
	buffer_printf(found, "x86-64 programs, on this processor");
	return NULL;
}

static struct error *accept_options(struct unit *unit)
{
	if (unit->plan->options.sysroot)
		return error_hint(error_usage("--sysroot does not apply to the native unit"),
				  "use -e emulated//");
	unit->settings.logs_branches = true;
	return injector_check_processor();
}

static struct error *accept_program(struct unit *unit)
{
	const struct program *program = &unit->program;

	if (program->isa != GUEST_X86_64)
		return error_hint(error_create("cannot translate %s: it is not an x86-64 program",
					       program->path),
				  "use -e emulated//");
	return accept_options(unit);
}

static struct error *accept_targets(struct unit *unit)
{
	TRY(accept_options(unit));
	array_for_each(pid, &unit->targets.ids)
		TRY(error_wrap(attach_check(*pid), "cannot attach to process %d", *pid));
	return NULL;
}

static struct error *prepare(struct unit *unit)
{
	struct native *native = unit->state_of_ops;

	return injector_init(&native->injector, &unit->settings);
}

static void report_untraced(struct unit *unit, const char *program, struct error *error)
{
	AUTO_FREE char *reason = xasprintf("cannot translate %s: %s; it runs without trace",
					   program, error->message);

	unit_report_loss(unit, NULL, reason);
	error_destroy(error);
}

static struct error *seize(struct native *native, pid_t pid, pid_t tid, const char *program)
{
	TRY(tracee_seize(tid));
	array_push(&native->tracees,
		   (struct tracee){ pid, tid, program ? xstrdup(program) : NULL });
	return NULL;
}

static void forget_tracee(struct native *native, struct tracee *tracee)
{
	free(tracee->program);
	*tracee = native->tracees.items[--native->tracees.count];
}

/* Returns whether the recorder is done with it. */
static bool serve_tracee(struct unit *unit, const struct tracee *tracee, bool waits)
{
	struct native *native = unit->state_of_ops;
	enum tracee_status status = tracee_poll(tracee->tid, command_of(unit), waits);

	/* A thread that executes takes over its process's id. */
	pid_t tid = tracee->tid;

	if (status == TRACEE_GONE && tid != tracee->pid && tracee->program) {
		tid = tracee->pid;
		status = tracee_poll(tid, command_of(unit), waits);
	}
	if (status == TRACEE_EXECUTED) {
		struct error *error = injector_take_over(&native->injector, tid);

		if (error)
			report_untraced(unit, tracee->program, error);
		/* If it was killed before its release, its end is still to be collected. */
		return !tracee_is_held(tid);
	}
	return status == TRACEE_GONE;
}

static bool has_live_threads(const struct unit *unit)
{
	array_for_each(channel, &unit->channels) {
		if ((*channel)->state == CHANNEL_LIVE)
			return true;
	}
	array_for_each(pid, &unit->targets.ids) {
		if (process_find_live_thread(*pid))
			return true;
	}
	return false;
}

/* A tracee's stop raises SIGCHLD, which ends the recorder's wait. */
static void serve(struct unit *unit)
{
	struct native *native = unit->state_of_ops;

	for (size_t i = native->tracees.count; i-- > 0;) {
		if (serve_tracee(unit, &native->tracees.items[i], false))
			forget_tracee(native, &native->tracees.items[i]);
	}
	states_save(&native->states, unit);
	unit->source.ended = native->attached && !native->tracees.count && !has_live_threads(unit);
}

/* The process is paused until its messages are answered, so this serves them at once. */
static struct error *attach(struct unit *unit, pid_t pid)
{
	struct native *native = unit->state_of_ops;

	unit_admit_user(unit, proc_effective_user(pid));
	query_cache_init(&native->queries, unit, pid, process_find_live_thread(pid));
	TRY(attach_process(&native->injector, pid));
	native->attached++;
	for (uint64_t deadline = monotonic_ns() + BOOT_TIMEOUT_NS;
	     native->booted < native->attached && monotonic_ns() < deadline;)
		messages_await(unit, BOOT_POLL_MS);
	query_cache_deinit(&native->queries);
	return NULL;
}

static void see_held_threads(struct unit *unit)
{
	struct native *native = unit->state_of_ops;

	states_copy(&native->states, unit);
}

/* A launch is an attach at the exec. */
static struct error *launch(struct unit *unit)
{
	struct workload *workload = unit->plan->workload;
	struct tracee command = { workload->pid, workload->pid, unit->program.path };

	TRY(injector_seize_child(workload->pid));
	workload_open_gate(workload);
	while (!serve_tracee(unit, &command, true))
		continue;
	return NULL;
}

static struct error *start(struct unit *unit)
{
	array_for_each(pid, &unit->targets.ids)
		TRY(error_wrap(attach(unit, *pid), "cannot attach to process %d", *pid));
	return unit->targets.ids.count ? NULL : launch(unit);
}

static void release(struct native *native, pid_t tid, pid_t command)
{
	array_for_each(tracee, &native->tracees) {
		if (tracee->tid == tid) {
			tracee_release(tid, command);
			forget_tracee(native, tracee);
			return;
		}
	}
}

/* The threads stay stopped until the signal kills them. */
static void show_program_state(struct unit *unit, const struct channel *dying)
{
	array_for_each(each, &unit->channels) {
		const struct channel *channel = *each;

		if (channel == dying || channel->state != CHANNEL_LIVE ||
		    channel->pid != dying->pid)
			continue;

		struct error *error =
			seize(unit->state_of_ops, channel->pid, channel->ring.tid, NULL);

		if (!error)
			tracee_show_program_state(channel->ring.tid);
		error_destroy(error);
	}
}

static void take_message(struct unit *unit, struct channel *channel, struct message *message)
{
	struct native *native = unit->state_of_ops;
	struct error *error;

	switch (message->type) {
	case MESSAGE_QUERY_CODE:
		mappings_query(unit, channel, message);
		break;
	case MESSAGE_LIST_CODE:
		mappings_list(&native->queries, channel, message);
		break;
	case MESSAGE_READ_FILE:
		mappings_read_file(unit, channel, message);
		break;
	case MESSAGE_EXEC_AHEAD:
		error = seize(native, channel->pid, channel->ring.tid, message->text);
		if (error && error->errnum != ESRCH)
			report_untraced(unit, message->text, error);
		else
			error_destroy(error);
		break;
	case MESSAGE_EXEC_FAILED:
		release(native, channel->ring.tid, command_of(unit));
		break;
	case MESSAGE_DEATH:
		states_save_dying(&native->states, unit, channel, &message->death);
		break;
	case MESSAGE_CORE_DUMP:
		show_program_state(unit, channel);
		break;
	case MESSAGE_BOOTED:
		native->booted++;
		break;
	}
}

static void detach(struct unit *unit, pid_t pid, struct id_list *done)
{
	struct native *native = unit->state_of_ops;

	if (!pid || id_list_contains(done, pid))
		return;
	array_push(&done->ids, pid);

	struct error *error = detach_process(&native->injector, pid);

	if (error && id_list_contains(&unit->targets, pid))
		notify(unit->plan->notifier,
		       "cannot detach from process %d: %s; it goes back to its own code by itself",
		       pid, error->message);
	error_destroy(error);
}

/* The program may outlive the recording, so no thread may stay under ptrace. */
static void stop(struct unit *unit)
{
	struct native *native = unit->state_of_ops;
	CLEANUP(id_list_deinit) struct id_list done = { 0 };

	while (native->tracees.count)
		release(native, native->tracees.items->tid, command_of(unit));
	for (size_t i = 0; i < native->attached; i++)
		detach(unit, unit->targets.ids.items[i], &done);
	array_for_each(channel, &unit->channels)
		detach(unit, (*channel)->pid, &done);
	/* A process that could not be detached from notices this, and leaves by itself. */
	segment_deinit(&unit->settings_segment);
}

static void deinit(struct unit *unit)
{
	struct native *native = unit->state_of_ops;

	array_deinit(&native->tracees);
	query_cache_deinit(&native->queries);
	states_deinit(&native->states);
	injector_deinit(&native->injector);
}

const struct unit_ops native_unit = {
	.name = "native",
	.verb = "translate",
	.kind = NOTE_UNIT_NATIVE,
	.step_size = MOST_STEP_SIZE,
	.state_size = sizeof(struct native),
	.accept_program = accept_program,
	.accept_targets = accept_targets,
	.probe = injector_check_ptrace,
	.prepare = prepare,
	.start = start,
	.stop = stop,
	.serve = serve,
	.see_held_threads = see_held_threads,
	.take_message = take_message,
	.deinit = deinit,
};
