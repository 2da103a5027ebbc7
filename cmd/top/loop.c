#include "cmd/top/loop.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>

#include "cmd/top/collector.h"
#include "cmd/top/display.h"
#include "util/base/file.h"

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

struct loop {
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

static struct error *loop_open_signals(struct loop *loop, sigset_t *original_mask)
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
static void loop_end(struct loop *loop, int signal)
{
	screen_give_back(&loop->display.screen);
	feed_signal(&loop->feed, signal);
	if (!loop->give_up_at)
		loop->give_up_at = monotonic_ns() + PATIENCE_NS;
}

static void loop_quit(struct loop *loop)
{
	if (loop->give_up_at)
		return;
	loop->has_quit = true;
	loop_end(loop, SIGTERM);
}

static void loop_check(struct loop *loop, struct error *error)
{
	loop->error = error_first(loop->error, error);
	if (error)
		loop_quit(loop);
}

static void loop_suspend(struct loop *loop)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTSTP);
	screen_give_back(&loop->display.screen);
	raise(SIGTSTP);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
}

static void loop_take_screen(struct loop *loop)
{
	if (loop->give_up_at || !loop->display.screen.is_full)
		return;
	screen_take(&loop->display.screen);
	loop->display.is_stale = true;
}

static void loop_obey_signal(struct loop *loop, const struct signalfd_siginfo *info)
{
	int signal = (int)info->ssi_signo;

	switch (signal) {
	case SIGCHLD:
		loop_check(loop, feed_poll(&loop->feed));
		break;
	case SIGWINCH:
		loop->display.is_stale |= loop->display.screen.is_full;
		break;
	case SIGTSTP:
		loop_suspend(loop);
		break;
	case SIGCONT:
		loop_take_screen(loop);
		break;
	default:
		loop->was_signalled = true;
		loop_end(loop, info->ssi_code == SI_KERNEL && signal != SIGHUP ? 0 : signal);
	}
}

static void loop_obey_key(struct loop *loop)
{
	int key = screen_read_key(&loop->display.screen);

	if (key < 0 || key == 'q')
		loop_quit(loop);
	else
		display_obey(&loop->display, key);
}

static void loop_wait(const struct loop *loop, struct pollfd sources[WAIT_SOURCES])
{
	const struct screen *screen = &loop->display.screen;
	short events = (screen->is_taken ? POLLIN : 0) | (screen->pending.size ? POLLOUT : 0);

	sources[SIGNALS] = (struct pollfd){ loop->signal_fd, POLLIN, 0 };
	sources[SCREEN] = (struct pollfd){ events ? screen->fd : -1, events, 0 };
	sources[OUTPUT] = (struct pollfd){ loop->display.transcript.read_fd, POLLIN, 0 };
	sources[NEWS] = (struct pollfd){ loop->collector.news_fd, POLLIN, 0 };
	poll(sources, WAIT_SOURCES, LONGEST_WAIT_MS);
}

static void loop_turn(struct loop *loop)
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
		loop_obey_key(loop);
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

static void loop_follow_feed(struct loop *loop, enum weight_kind weight)
{
	loop_check(loop, collector_init(&loop->collector, &loop->feed, weight));
	while (loop->feed.pid)
		loop_turn(loop);
	screen_give_back(&loop->display.screen);
	collector_finish(&loop->collector);
	loop_check(loop, collector_take(&loop->collector, &loop->display.news));
	collector_deinit(&loop->collector);
}

static struct error *loop_record(struct loop *loop, const struct top_options *options,
				 sigset_t *signal_mask)
{
	struct transcript *transcript = &loop->display.transcript;

	TRY(loop_open_signals(loop, signal_mask));
	if (loop->display.screen.is_full)
		TRY(transcript_open(transcript));

	struct error *error = feed_init(&loop->feed, options, transcript->write_fd, signal_mask);

	if (!error)
		loop_follow_feed(loop, options->weight);
	feed_deinit(&loop->feed);
	return error ?: loop->error;
}

struct error *top_loop_run(const struct top_options *options, int *status)
{
	struct loop loop = { .signal_fd = -1 };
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
