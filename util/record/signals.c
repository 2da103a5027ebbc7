#include "util/record/signals.h"

#include <errno.h>
#include <stdio.h>
#include <sys/signalfd.h>

#include "util/base/file.h"

static void add_unless_ignored(sigset_t *set, int signal)
{
	struct sigaction action;

	if (!sigaction(signal, NULL, &action) && action.sa_handler != SIG_IGN)
		sigaddset(set, signal);
}

static sigset_t stop_signals(void)
{
	sigset_t set;

	sigemptyset(&set);
	/* A script's background job starts with SIGINT ignored, and is still stopped by it. */
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	add_unless_ignored(&set, SIGHUP);
	add_unless_ignored(&set, SIGQUIT);
	return set;
}

static sigset_t read_signals(void)
{
	sigset_t set = stop_signals();

	sigaddset(&set, SIGUSR2);
	sigaddset(&set, SIGCHLD);
	return set;
}

void signals_block(sigset_t *original_mask)
{
	sigset_t set = read_signals();

	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &set, original_mask);
}

struct error *signals_init(struct signals *signals)
{
	sigset_t all = read_signals(), stop = stop_signals();

	signals->fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	signals->stop_fd = signalfd(-1, &stop, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals->fd < 0 || signals->stop_fd < 0)
		return error_errno(errno, "cannot receive signals");
	return NULL;
}

void signals_deinit(struct signals *signals)
{
	file_close(&signals->fd);
	file_close(&signals->stop_fd);
}

/* One read, with room for each signal once, so that a flood cannot hold the recorder here. */
struct signal_news signals_read(const struct signals *signals)
{
	struct signalfd_siginfo pending[16];
	struct signal_news news = { 0 };
	ssize_t size = read(signals->fd, pending, sizeof(pending));

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*pending); i++) {
		if (pending[i].ssi_signo == SIGUSR2) {
			news.user = true;
		} else if (pending[i].ssi_signo != SIGCHLD) {
			news.stop = pending[i].ssi_signo;
			news.from_terminal =
				pending[i].ssi_code == SI_KERNEL && news.stop != SIGHUP;
		}
	}
	return news;
}

struct short_text signal_name(int signal)
{
	const char *abbreviation = sigabbrev_np(signal);
	struct short_text name;

	if (abbreviation)
		snprintf(name.text, sizeof(name.text), "SIG%s", abbreviation);
	else
		snprintf(name.text, sizeof(name.text), "signal %d", signal);
	return name;
}
