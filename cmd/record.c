#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/backend.h"
#include "cmd/record/options.h"
#include "util/base/escape.h"
#include "util/record/output_file.h"
#include "util/record/recorder.h"
#include "util/record/signals.h"

/* Otherwise the recording could get descriptor 2, and messages would be written into it. */
static void reserve_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
	}
}

static void print_summary(const struct record_arguments *arguments,
			  const struct recorder_result *result)
{
	enum record_mode mode = arguments->plan.mode;
	CLEANUP(buffer_deinit) struct buffer content = { 0 };

	if (result->snapshots)
		buffer_printf(&content, ", %s snapshot%s", format_count(result->snapshots).text,
			      plural(result->snapshots));
	if (result->samples || mode == RECORD_SAMPLES || mode == RECORD_AUX_SAMPLES)
		buffer_printf(&content, ", %s sample%s", format_count(result->samples).text,
			      plural(result->samples));
	notify(arguments->settings.progress, "wrote %s (%s%s)", result->name,
	       format_size(result->size).text, buffer_string(&content));
	if (mode == RECORD_SNAPSHOT && !result->snapshots)
		notify(&stderr_notifier,
		       "no snapshot was taken, so there is no trace\n"
		       "send SIGUSR2 while it records, or use -Se or --snapshot-on");
	if (mode == RECORD_FULL && !result->trace_size)
		notify(&stderr_notifier, "no trace was recorded");
}

static bool is_fault(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
	       signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

static void print_crash_hint(const struct record_plan *plan, const struct recorder_result *result)
{
	const struct workload *workload = record_plan_traced_workload(plan);
	int signal = workload ? workload_fatal_signal(workload) : 0;
	CLEANUP(buffer_deinit) struct buffer advice = { 0 };

	if (!is_fault(signal) && !result->caught_crash)
		return;
	if ((result->holds_the_end || result->caught_crash) && !result->is_stream) {
		buffer_printf(&advice, "; to see what led there:\nitrace script --last 20 -i ");
		append_shell_word(&advice, result->name);
	} else if (plan->mode == RECORD_SNAPSHOT && !result->holds_the_end) {
		buffer_printf(&advice, "; --snapshot-on crash would save what led there");
	}
	if (signal)
		notify(&stderr_notifier, "%s died of %s%s", workload->argv[0],
		       signal_name(signal).text, buffer_string(&advice));
	else
		notify(&stderr_notifier, "a process crashed%s", buffer_string(&advice));
}

static struct error *record(struct record_arguments *arguments, struct recorder *recorder)
{
	CLEANUP(backend_deinit) struct backend backend;
	struct recorder_result result;

	TRY(backend_init(&backend, &arguments->plan));
	TRY(recorder_prepare(recorder, backend.source, backend.format));
	if (backend.choice)
		notify(arguments->settings.progress, "%s", backend.choice);
	TRY(recorder_run(recorder, &result));
	print_summary(arguments, &result);
	print_crash_hint(&arguments->plan, &result);
	return NULL;
}

static int workload_status(const struct workload *workload)
{
	int signal = workload_fatal_signal(workload);

	return signal ? STATUS_SIGNAL_BASE + signal : WEXITSTATUS(workload->wait_status);
}

static int record_and_wait(struct record_arguments *arguments)
{
	const struct workload *workload = arguments->plan.workload;
	struct recorder *recorder;
	struct error *error = recorder_create(&arguments->plan, &arguments->settings, &recorder);

	if (error)
		return command_finish(error);

	int status = command_finish(record(arguments, recorder));
	int signal = recorder_wait_for_workload(recorder);

	if (!status && signal)
		status = STATUS_SIGNAL_BASE + signal;
	else if (!status && workload)
		status = workload_status(workload);
	recorder_destroy(recorder);
	return status;
}

static int run_record(int argc, char **argv)
{
	sigset_t signal_mask;

	signals_block(&signal_mask);
	reserve_standard_descriptors();

	CLEANUP(record_arguments_deinit) struct record_arguments arguments;
	CLEANUP(workload_deinit) struct workload workload = { 0 };
	struct error *error = record_arguments_init(&arguments, &record_command, argc, argv);

	if (!error && arguments.command) {
		error = workload_init(&workload, arguments.command, &signal_mask);
		workload.stdout_to_stderr = output_path_is_stdout(arguments.settings.output);
		arguments.plan.workload = &workload;
	}
	return error ? command_finish(error) : record_and_wait(&arguments);
}

const struct command record_command = {
	.name = "record",
	.summary = "trace a command, a process or a CPU into perf.data",
	.help = record_help,
	.run = run_record,
};
