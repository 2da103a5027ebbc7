#include "cmd/doctor/self_test.h"

#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "arch/backend.h"
#include "arch/software/event.h"
#include "cmd/common/command.h"
#include "cmd/doctor/routine.h"
#include "util/base/escape.h"
#include "util/base/file.h"
#include "util/record/kernel/pmu.h"

/* Long enough to go round the ring of a wrapped snapshot, and for many samples. */
#define LONG_RUN_NS (300 * NS_PER_MS)
#define MOST_OPTIONS 2
#define ROW_FORMAT "%-10s%-12s%13s%13s%6s  %s\n"

static const struct mode {
	const char *name;
	const char *options[MOST_OPTIONS + 1];
	enum routine_coverage coverage;
	bool needs_hardware;
} modes[] = {
	{ "full", { NULL }, COVERS_ALL, false },
	{ "per-thread", { "--per-thread" }, COVERS_ALL, true },
	{ "filter", { NULL }, COVERS_CALLEE, true },
	{ "snapshot", { "-Se" }, COVERS_ALL, false },
	{ "wrapped", { "-Se", "-m,128K" }, COVERS_PIECES, false },
	{ "sampled", { "--aux-sample", "-F100" }, COVERS_PIECES, false },
};

struct self_test {
	char *folder;
	char *short_program, *long_program;
	struct output units, rows; /* printed at the end, after what the recorder has had to say */
	size_t runs, failures;
};

static void self_test_deinit(struct self_test *test)
{
	if (test->folder && !test->failures) {
		unlink(test->short_program);
		unlink(test->long_program);
		rmdir(test->folder);
	}
	free(test->folder);
	free(test->short_program);
	free(test->long_program);
	output_close_memory(&test->units);
	output_close_memory(&test->rows);
}

static struct error *self_test_init(struct self_test *test)
{
	AUTO_FREE char *name = xasprintf("%s/itrace-test-XXXXXX", file_temporary_directory());

	*test = (struct self_test){ 0 };
	output_open_memory(&test->units);
	output_open_memory(&test->rows);
	/* Recordings name the program by its real path. */
	test->folder = mkdtemp(name) ? realpath(name, NULL) : NULL;
	if (!test->folder)
		return error_errno(errno, "cannot create a folder in %s",
				   file_temporary_directory());
	test->short_program = xasprintf("%s/short-run", test->folder);
	test->long_program = xasprintf("%s/long-run", test->folder);
	TRY(routine_write(test->short_program, 0));
	return routine_write(test->long_program, LONG_RUN_NS);
}

/* Runs this very program, which says for itself what goes wrong. */
static struct error *run_itrace(char *const *argv)
{
	pid_t pid;
	int status;
	int errnum = posix_spawn(&pid, "/proc/self/exe", NULL, NULL, argv, environ);

	if (errnum)
		return error_errno(errnum, "cannot run itrace record");
	if (waitpid(pid, &status, 0) < 0)
		return error_errno(errno, "cannot wait for itrace record");
	return status ? error_create("itrace record failed") : NULL;
}

static struct error *record(const char *event, const struct mode *mode, const char *program,
			    const char *path)
{
	struct part_facts callee = routine_part(PART_CALLEE);
	AUTO_FREE char *filter = xasprintf("--filter=filter %#" PRIx64 "/%#" PRIx64 " @ %s",
					   callee.offset, callee.size, program);
	const char *const start[] = { "itrace", "record", "-q", "-N", "-o", path, "-e", event };
	ARRAY(const char *) words = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(start); i++)
		array_push(&words, start[i]);
	for (const char *const *option = mode->options; *option; option++)
		array_push(&words, *option);
	if (mode->coverage == COVERS_CALLEE)
		array_push(&words, filter);
	array_push(&words, program);
	array_push(&words, NULL);

	struct error *error = run_itrace((char *const *)words.items);

	array_deinit(&words);
	return error;
}

static void test_mode(struct self_test *test, const struct trace_unit_kind *kind,
		      const struct mode *mode)
{
	const char *program =
		mode->coverage == COVERS_PIECES ? test->long_program : test->short_program;
	AUTO_FREE char *path = xasprintf("%s/%s-%s.data", test->folder, kind->pmu, mode->name);
	struct verdict verdict = { 0 };
	struct error *error = record(kind->default_event, mode, program, path) ?:
				      verdict_reach(path, program, mode->coverage, &verdict);

	if (error)
		output_printf(&test->rows, ROW_FORMAT, kind->pmu, mode->name, "-", "-", "-",
			      error->message);
	else
		output_printf(&test->rows, ROW_FORMAT, kind->pmu, mode->name,
			      format_count(verdict.expected).text,
			      format_count(verdict.counted).text, format_count(verdict.gaps).text,
			      verdict.is_right ? "ok" : "MISMATCH");
	error_destroy(error);
	test->runs++;
	test->failures += !verdict.is_right;
	if (verdict.is_right)
		unlink(path);
}

/* Why the unit cannot record the routine here, or NULL. */
static struct error *probe(const struct self_test *test, const struct trace_unit_kind *kind,
			   struct buffer *found)
{
	CLEANUP(workload_deinit) struct workload workload = { 0 };
	CLEANUP(record_plan_deinit)
	struct record_plan plan = { .root = HOST_ROOT,
				    .notifier = &stderr_notifier,
				    .workload = &workload };
	char *const argv[] = { test->short_program, NULL };
	sigset_t no_signals;

	if (!kind->software)
		return kind->checks[0].run(found);
	sigemptyset(&no_signals);
	TRY(workload_init(&workload, argv, &no_signals));
	buffer_printf(found, "%s", kind->title);
	return software_probe(kind->software, &plan);
}

static bool has_mode(const struct trace_unit_kind *kind, const struct mode *mode)
{
	AUTO_PMU struct pmu *pmu = kind->software ? NULL : pmu_open(HOST_ROOT, kind->pmu);

	if (mode->coverage == COVERS_CALLEE)
		return pmu && sysfs_number(pmu->directory, "nr_addr_filters", 10, 0);
	return pmu || !mode->needs_hardware;
}

static void test_unit(struct self_test *test, const struct trace_unit_kind *kind)
{
	CLEANUP(buffer_deinit) struct buffer found = { 0 };
	struct error *absence = probe(test, kind, &found);

	output_printf(&test->units, "%-10s%s", kind->pmu, absence ? "not tested: " : "");
	escape_text(&test->units, absence ? absence->message : buffer_string(&found));
	output_char(&test->units, '\n');
	for (size_t i = 0; !absence && i < ARRAY_SIZE(modes); i++) {
		if (has_mode(kind, &modes[i]))
			test_mode(test, kind, &modes[i]);
	}
	error_destroy(absence);
}

static struct error *print_table(struct self_test *test)
{
	struct utsname host = { 0 };
	struct output output;

	uname(&host);
	output_open(&output, STDOUT_FILENO, "stdout");
	output_printf(&output,
		      "itrace " ITRACE_VERSION " on Linux %s, %s, %ld CPUs, pages of %s\n%s",
		      host.release, host.machine, sysconf(_SC_NPROCESSORS_ONLN),
		      format_size(getpagesize()).text, output_text(&test->units));
	if (test->runs)
		output_printf(&output, "\n" ROW_FORMAT "%s", "Unit", "Mode", "Expected", "Counted",
			      "Gaps", "Result", output_text(&test->rows));
	return output_close(&output);
}

struct error *self_test_run(void)
{
	CLEANUP(self_test_deinit) struct self_test test;

	TRY(self_test_init(&test));
	for_each_trace_unit_kind(kind)
		test_unit(&test, kind);
	TRY(print_table(&test));
	if (!test.runs)
		return error_hint(error_create("there is no trace unit to test"),
				  "'itrace doctor' says how to get one");
	if (!test.failures)
		return NULL;
	return error_hint(error_create("%zu of %zu tests failed", test.failures, test.runs),
			  "please report the table, with the recordings that are kept in %s",
			  test.folder);
}
