#include "cmd/top/feed.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "arch/backend.h"
#include "cmd/record/options.h"
#include "util/base/file.h"
#include "util/base/memory.h"
#include "util/record/signals.h"

#define MAX_OPEN_DIRECTORIES 16

struct error *scratch_init(struct scratch *scratch)
{
	const char *parent = file_temporary_directory();
	AUTO_FREE char *path = xasprintf("%s/itrace-top-XXXXXX", parent);

	if (!mkdtemp(path))
		return error_errno(errno, "cannot make a directory in %s", parent);
	*scratch = (struct scratch){ .path = xstrdup(path) };
	return NULL;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
			UNUSED struct FTW *place)
{
	remove(path);
	return 0;
}

static void scratch_remove(const struct scratch *scratch)
{
	nftw(scratch->path, remove_entry, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
}

void scratch_deinit(struct scratch *scratch)
{
	if (scratch->path)
		scratch_remove(scratch);
	if (scratch->sweeper) {
		kill(scratch->sweeper, SIGKILL);
		waitpid(scratch->sweeper, NULL, 0);
	}
	free(scratch->path);
}

static void await_end(int process_fd)
{
	while (poll(&(struct pollfd){ .fd = process_fd, .events = POLLIN }, 1, -1) < 0 &&
	       errno == EINTR)
		continue;
}

/* In a session of its own, it is spared when the whole job is killed. It keeps no pipe open. */
static _Noreturn void scratch_sweep(const struct scratch *scratch, int owner_fd, int writer_fd)
{
	setsid();
	dup2(owner_fd, 0);
	dup2(writer_fd, 1);
	closefrom(2);
	await_end(0);
	await_end(1);
	scratch_remove(scratch);
	_exit(0);
}

/* Linux before 5.3 has no descriptors for processes, and gets no sweeper. */
void scratch_guard(struct scratch *scratch, pid_t writer)
{
	AUTO_CLOSE int owner_fd = (int)syscall(SYS_pidfd_open, getpid(), 0);
	AUTO_CLOSE int writer_fd = (int)syscall(SYS_pidfd_open, writer, 0);
	pid_t pid = owner_fd < 0 || writer_fd < 0 ? -1 : fork();

	if (!pid)
		scratch_sweep(scratch, owner_fd, writer_fd);
	scratch->sweeper = pid > 0 ? pid : 0;
}

#define OUTPUT_NAME "top.data"
#define MAX_WAITING_PIECES "8"

struct command_line {
	ARRAY(char *) words;
};

static void command_line_deinit(struct command_line *line)
{
	array_for_each(word, &line->words)
		free(*word);
	array_deinit(&line->words);
}

/* Adds the user's part, which ends the line. */
static void command_line_finish(struct command_line *line, const struct top_options *options)
{
	array_for_each(word, &options->recording)
		array_push(&line->words, xstrdup(*word));
	array_push(&line->words, xstrdup("--"));
	for (char **word = options->command; word && *word; word++)
		array_push(&line->words, xstrdup(*word));
	array_push(&line->words, NULL);
}

/* It reads the options as the recorder will, and so finds their faults before anything starts. */
static struct error *would_trace(const struct top_options *options, const sigset_t *signal_mask,
				 bool *traces)
{
	CLEANUP(command_line_deinit) struct command_line line = { 0 };
	CLEANUP(record_arguments_deinit) struct record_arguments arguments;
	CLEANUP(workload_deinit) struct workload workload = { 0 };

	array_push(&line.words, xstrdup(record_command.name));
	command_line_finish(&line, options);
	optind = 0;
	TRY(record_arguments_init(&arguments, &record_command, (int)line.words.count - 1,
				  line.words.items));
	if (arguments.command) {
		TRY(workload_init(&workload, arguments.command, signal_mask));
		arguments.plan.workload = &workload;
	}
	*traces = backend_would_trace(&arguments.plan);
	return NULL;
}

static void feed_compose(const struct feed *feed, const struct top_options *options, bool traces,
			 struct command_line *line)
{
	char *const words[] = {
		xstrdup("itrace"),
		xstrdup(record_command.name),
		xstrdup("--quiet"),
		xasprintf("--output=%s/" OUTPUT_NAME, feed->directory.path),
		xasprintf("--buildid-dir=%s", feed->cache),
		xasprintf("--switch-output=%" PRIu64 "ns", options->period_ns),
		xstrdup("--switch-max-files=" MAX_WAITING_PIECES),
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		array_push(&line->words, words[i]);
	if (traces)
		array_push(&line->words, xstrdup("--aux-sample"));
	command_line_finish(line, options);
}

static struct error *feed_make_directory(struct feed *feed)
{
	TRY(scratch_init(&feed->directory));
	feed->cache = xasprintf("%s/cache", feed->directory.path);
	feed->piece = xasprintf("%s/piece", feed->directory.path);
	return file_make_directories(feed->cache, S_IRWXU);
}

static void redirect_streams(int output_fd)
{
	dup2(output_fd < 0 ? STDERR_FILENO : output_fd, STDOUT_FILENO);
	if (output_fd < 0)
		return;
	if (isatty(STDERR_FILENO))
		dup2(output_fd, STDERR_FILENO);
	if (isatty(STDIN_FILENO)) {
		AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY);

		dup2(nothing, STDIN_FILENO);
	}
}

static struct error *feed_start(struct feed *feed, char *const *argv, int output_fd,
				const sigset_t *signal_mask)
{
	AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
	pid_t pid = program ? fork() : -1;

	if (pid < 0)
		return error_errno(errno, "cannot start the recorder");
	if (pid) {
		feed->pid = pid;
		scratch_guard(&feed->directory, pid);
		return NULL;
	}
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	redirect_streams(output_fd);
	sigprocmask(SIG_SETMASK, signal_mask, NULL);
	execv(program, argv);
	_exit(command_finish(error_errno(errno, "cannot run %s", program)));
}

struct error *feed_init(struct feed *feed, const struct top_options *options, int output_fd,
			const sigset_t *signal_mask)
{
	CLEANUP(command_line_deinit) struct command_line line = { 0 };
	bool traces;

	*feed = (struct feed){ 0 };
	TRY(would_trace(options, signal_mask, &traces));
	TRY(feed_make_directory(feed));
	feed_compose(feed, options, traces, &line);
	return feed_start(feed, line.words.items, output_fd, signal_mask);
}

void feed_deinit(struct feed *feed)
{
	scratch_deinit(&feed->directory);
	free(feed->cache);
	free(feed->piece);
}

void feed_signal(const struct feed *feed, int signal)
{
	if (feed->pid)
		kill(feed->pid, signal);
}

struct error *feed_poll(struct feed *feed)
{
	int status;

	if (!feed->pid || waitpid(feed->pid, &status, WNOHANG) <= 0)
		return NULL;
	feed->pid = 0;

	int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

	feed->status = signal ? STATUS_SIGNAL_BASE + signal : WEXITSTATUS(status);
	/* A request to stop kills a recorder that is only just starting. */
	if (!signal || signal == SIGINT || signal == SIGTERM || signal == SIGHUP)
		return NULL;
	return error_create("the recorder died of %s", signal_name(signal).text);
}

static int is_finished_piece(const struct dirent *entry)
{
	return !fnmatch(OUTPUT_NAME ".[0-9]*", entry->d_name, 0);
}

bool feed_take_piece(const struct feed *feed)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(feed->directory.path, &entries, is_finished_piece, alphasort);
	bool taken = false;

	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", feed->directory.path, entries[i]->d_name);

		/* The recorder may have dropped it meanwhile. */
		taken = taken || !rename(path, feed->piece);
		free(entries[i]);
	}
	return taken;
}
