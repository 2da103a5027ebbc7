/* itrace top: a collector thread decodes what the recorder leaves, and the main loop shows it. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "cmd/common/input.h"
#include "cmd/top/display.h"
#include "cmd/top/feed.h"
#include "cmd/top/options.h"
#include "util/analysis/ranking.h"
#include "util/base/file.h"

/*
 * The main loop of 'itrace top'. It waits in one place, for signals, keys, the command's output,
 * the collector's news and room on the screen, so none of them can hold up another.
 */

/* The collector decodes the feed's pieces on a thread of its own, whatever the display does. */
struct collector {
	const struct feed *feed;
	enum weight_kind weight;
	int news_fd; /* readable when there is something to take */
	int stop_fd;
	pthread_t thread;
	bool is_running;

	pthread_mutex_t lock; /* for the rest */
	struct ranking gathered;
	struct error *error;
};

#define LOOK_INTERVAL_MS 40

/* As when the target slept through the period. */
static bool is_empty(const struct input *input)
{
	const struct session *session = input->session;

	return profile_is_empty(&input->profile) ||
	       (session && session->loaded && !session->recording.samples &&
		!session->recording.trace_bytes);
}

static struct error *rank_piece(const struct collector *collector, struct ranking *ranking)
{
	CLEANUP(input_deinit) struct input input;

	input_init(&input);
	input.options.path = collector->feed->piece;
	input.options.search.build_id_dir = collector->feed->cache;
	input.options.notifier = &(const struct notifier){ 0 };
	input.count.threads = 1;
	input.quiet = true;
	input.weight = collector->weight;

	struct error *error = input_load(&input);

	if (!error)
		ranking_fill(ranking, &input.profile);
	else if (!is_empty(&input))
		return error;
	error_destroy(error);
	return NULL;
}

static void collector_gather(struct collector *collector)
{
	CLEANUP(ranking_deinit) struct ranking piece;

	ranking_init(&piece);

	struct error *error = rank_piece(collector, &piece);

	pthread_mutex_lock(&collector->lock);
	ranking_merge(&collector->gathered, &piece);
	collector->error = error_first(collector->error, error);
	pthread_mutex_unlock(&collector->lock);
	eventfd_write(collector->news_fd, 1);
}

static void *collector_run(void *argument)
{
	struct collector *collector = argument;
	struct pollfd stop = { .fd = collector->stop_fd, .events = POLLIN };

	do {
		poll(&stop, 1, LOOK_INTERVAL_MS);
		while (feed_take_piece(collector->feed))
			collector_gather(collector);
	} while (!stop.revents);
	return NULL;
}

/* It needs its deinit even if this fails. */
static struct error *collector_init(struct collector *collector, const struct feed *feed,
				    enum weight_kind weight)
{
	*collector = (struct collector){
		.feed = feed,
		.weight = weight,
		.news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};

	int problem = collector->news_fd < 0 || collector->stop_fd < 0 ? errno : 0;

	ranking_init(&collector->gathered);
	if (!problem)
		problem = pthread_create(&collector->thread, NULL, collector_run, collector);
	collector->is_running = !problem;
	return problem ? error_errno(problem, "cannot start a thread") : NULL;
}

/* Decodes the pieces that are left, and ends the thread. */
static void collector_finish(struct collector *collector)
{
	if (!collector->is_running)
		return;
	eventfd_write(collector->stop_fd, 1);
	pthread_join(collector->thread, NULL);
	collector->is_running = false;
}

static void collector_deinit(struct collector *collector)
{
	collector_finish(collector);
	file_close(&collector->news_fd);
	file_close(&collector->stop_fd);
	ranking_deinit(&collector->gathered);
	error_destroy(collector->error);
}

/* Moves what was gathered since the last call to @news, or gives what went wrong. */
static struct error *collector_take(struct collector *collector, struct ranking *news)
{
	eventfd_read(collector->news_fd, &(eventfd_t){ 0 });
	pthread_mutex_lock(&collector->lock);

	struct error *error = collector->error;

	collector->error = NULL;
	ranking_merge(news, &collector->gathered);
	pthread_mutex_unlock(&collector->lock);
	return error;
}

/* How long a command that was told to end is waited for. */
#define PATIENCE_NS (3 * NS_PER_SECOND)
#define LONGEST_WAIT_MS 250

enum wait_source {
	SIGNALS,
	SCREEN,
	OUTPUT,
	NEWS,
	WAIT_SOURCES
};

struct top_loop {
	struct display display;
	struct feed feed;
	struct collector collector;
	struct error *error; /* the first */
	int signal_fd;
	uint64_t give_up_at; /* 0 until the recorder has been told to end */
	bool has_quit, was_signalled;
};

static sigset_t awaited_signals(void)
{
	static const int optional[] = { SIGHUP, SIGQUIT, SIGTSTP };
	static const int always[] = { SIGINT, SIGTERM, SIGCHLD, SIGWINCH, SIGCONT };
	struct sigaction action;
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(always); i++)
		sigaddset(&set, always[i]);
	for (size_t i = 0; i < ARRAY_SIZE(optional); i++) {
		if (!sigaction(optional[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&set, optional[i]);
	}
	return set;
}

static struct error *loop_open_signals(struct top_loop *loop, sigset_t *original_mask)
{
	sigset_t set = awaited_signals();

	/* While it is ignored, which can be inherited, the recorder leaves no exit status. */
	signal(SIGCHLD, SIG_DFL);
	loop->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGTTOU);
	sigprocmask(SIG_BLOCK, &set, original_mask);
	return loop->signal_fd < 0 ? error_errno(errno, "cannot receive signals") : NULL;
}

/* @signal is for the recorder; 0 if the terminal has sent it one. */
static void loop_end(struct top_loop *loop, int signal)
{
	screen_give_back(&loop->display.screen);
	feed_signal(&loop->feed, signal);
	if (!loop->give_up_at)
		loop->give_up_at = monotonic_ns() + PATIENCE_NS;
}

static void loop_quit(struct top_loop *loop)
{
	if (loop->give_up_at)
		return;
	loop->has_quit = true;
	loop_end(loop, SIGTERM);
}

static void loop_check(struct top_loop *loop, struct error *error)
{
	loop->error = error_first(loop->error, error);
	if (error)
		loop_quit(loop);
}

static void loop_take_screen(struct top_loop *loop)
{
	if (loop->give_up_at || !screen_is_full(&loop->display.screen))
		return;
	screen_take(&loop->display.screen);
	loop->display.is_stale = true;
}

static void loop_obey_signal(struct top_loop *loop, const struct signalfd_siginfo *info)
{
	int signal = (int)info->ssi_signo;

	switch (signal) {
	case SIGCHLD:
		loop_check(loop, feed_poll(&loop->feed));
		break;
	case SIGWINCH:
		loop->display.is_stale |= screen_is_full(&loop->display.screen);
		break;
	case SIGTSTP:
		screen_suspend(&loop->display.screen);
		break;
	case SIGCONT:
		loop_take_screen(loop);
		break;
	default:
		loop->was_signalled = true;
		loop_end(loop, info->ssi_code == SI_KERNEL && signal != SIGHUP ? 0 : signal);
	}
}

static void loop_obey_keys(struct top_loop *loop)
{
	for (int key; (key = screen_read_key(&loop->display.screen));) {
		if (key < 0 || key == 'q')
			loop_quit(loop);
		else
			display_obey(&loop->display, key);
	}
}

static void loop_wait(const struct top_loop *loop, struct pollfd sources[WAIT_SOURCES])
{
	const struct screen *screen = &loop->display.screen;
	short events = (screen->is_taken ? POLLIN : 0) | (screen->pending.size ? POLLOUT : 0);

	sources[SIGNALS] = (struct pollfd){ loop->signal_fd, POLLIN, 0 };
	sources[SCREEN] = (struct pollfd){ events ? screen->fd : -1, events, 0 };
	sources[OUTPUT] = (struct pollfd){ loop->display.transcript.read_fd, POLLIN, 0 };
	sources[NEWS] = (struct pollfd){ loop->collector.news_fd, POLLIN, 0 };
	poll(sources, WAIT_SOURCES, LONGEST_WAIT_MS);
}

static void loop_turn(struct top_loop *loop)
{
	struct display *display = &loop->display;
	struct pollfd sources[WAIT_SOURCES];
	struct signalfd_siginfo info;

	if (!display->screen.is_taken)
		loop_take_screen(loop);
	if (!loop->give_up_at)
		display_refresh(display);
	else
		screen_flush(&display->screen, 0);
	if (display->screen.errnum)
		loop_quit(loop);

	loop_wait(loop, sources);
	if (sources[SIGNALS].revents && read(loop->signal_fd, &info, sizeof(info)) > 0)
		loop_obey_signal(loop, &info);
	else if (display->screen.is_taken && (sources[SCREEN].revents & ~POLLOUT))
		loop_obey_keys(loop);
	if (sources[OUTPUT].revents)
		transcript_read(&display->transcript);
	if (sources[NEWS].revents) {
		loop_check(loop, collector_take(&loop->collector, &display->news));
		display_advance(display);
	}
	if (loop->give_up_at && monotonic_ns() >= loop->give_up_at) {
		feed_signal(&loop->feed, SIGTERM);
		loop->give_up_at += PATIENCE_NS;
	}
}

static void loop_follow_feed(struct top_loop *loop, enum weight_kind weight)
{
	loop_check(loop, collector_init(&loop->collector, &loop->feed, weight));
	while (loop->feed.pid)
		loop_turn(loop);
	screen_give_back(&loop->display.screen);
	collector_finish(&loop->collector);
	loop_check(loop, collector_take(&loop->collector, &loop->display.news));
	collector_deinit(&loop->collector);
}

static struct error *loop_record(struct top_loop *loop, const struct top_options *options,
				 sigset_t *signal_mask)
{
	struct transcript *transcript = &loop->display.transcript;

	TRY(loop_open_signals(loop, signal_mask));
	if (screen_is_full(&loop->display.screen))
		TRY(transcript_open(transcript));

	struct error *error = feed_init(&loop->feed, options, transcript->write_fd, signal_mask);

	if (!error)
		loop_follow_feed(loop, options->weight);
	feed_deinit(&loop->feed);
	return error ?: loop->error;
}

/* *@status is the recorder's exit status, or 0 if the user quit. */
static struct error *top_loop_run(const struct top_options *options, int *status)
{
	struct top_loop loop = { .signal_fd = -1 };
	sigset_t signal_mask;

	display_init(&loop.display, options);

	struct error *error = loop_record(&loop, options, &signal_mask);

	/* Nothing is left to clean up. The last words may wait for a reader, so let signals in. */
	sigaddset(&signal_mask, SIGPIPE);
	sigprocmask(SIG_SETMASK, &signal_mask, NULL);
	if (!loop.was_signalled || !screen_is_blocked(&loop.display.screen))
		error = error_first(error, display_conclude(&loop.display));
	display_deinit(&loop.display);
	file_close(&loop.signal_fd);
	*status = loop.has_quit ? STATUS_DONE : loop.feed.status;
	return error;
}

static int top_run(int argc, char **argv)
{
	CLEANUP(top_options_deinit) struct top_options options;
	struct error *error = top_options_init(&options, &top_command, argc, argv);
	int status = STATUS_DONE;

	if (!error)
		error = top_loop_run(&options, &status);
	return error ? command_finish(error) : status;
}

const struct command top_command = {
	.name = "top",
	.summary = "watch the hottest code of a command or a process, live",
	.help =
		(const char *const[]){
			"usage: itrace top [OPTIONS] [--] COMMAND [ARGUMENTS]\n"
			"       itrace top [OPTIONS] -p PID | -t TID | -a | -C CPUS [-- COMMAND]\n\n"
			"Lists the hottest code as it runs. It is an estimate, from periodic snapshots of\n"
			"a trace or else from samples. Without a terminal it prints plain frames.\n\n"
			"Options:\n"
			"      --by VIEW          function, block or dso (default: function)\n"
			"      --weight WEIGHT    instructions, samples, or period for the events they stand for\n"
			"  -d, --delay TIME       between refreshes, in seconds or with a unit (default: 1)\n"
			"  -n, --rows N           rows to show; 0 is all (default: what fits, or 20)\n"
			"      --stdio            plain frames on a terminal too\n"
			"\nAs for 'itrace record':\n"
			"  -p, --pid LIST, -t, --tid LIST, -C, --cpu LIST, -a, --all-cpus\n"
			"  -e, --event EVENT      default: trace hardware, else a software unit for a\n"
			"                         command, else cpu-clock\n"
			"  -F, --freq N           snapshots or samples a second\n"
			"      --sysroot DIR      the libraries of a program for another architecture\n"
			"\nKeys:\n"
			"  f, b, d, Tab           functions, blocks, images, the next of them\n"
			"  s                      sort by the recent share, or by the overall one\n"
			"  p, Space               pause the display; collection goes on\n"
			"  r                      reset the counts\n"
			"  q                      quit, and end the command\n"
			"\nExamples:\n"
			"  itrace top -- ./server\n"
			"  itrace top -p 1234\n"
			"  itrace top --by block -d 5 -p 1234 -- sleep 60 >frames.txt\n",
			NULL,
		},
	.run = top_run,
};
