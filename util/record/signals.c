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

	sigaddset(&set, SIGUSR1);
	sigaddset(&set, SIGUSR2);
	sigaddset(&set, SIGWINCH);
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

/* The number of a signal, with or without SIG and in either case, or 0. */
static int signal_by_name(const char *word)
{
	const char *name = strncasecmp(word, "SIG", 3) ? word : word + 3;

	for (int signal = 1; signal <= SIGRTMAX; signal++) {
		struct short_text number;

		snprintf(number.text, sizeof(number.text), "%d", signal);
		if (!strcmp(word, number.text) || !strcasecmp(name, signal_name(signal).text + 3))
			return signal;
	}
	return 0;
}

static bool can_be_forwarded(int signal)
{
	/* These cannot be caught, or the kernel sends them for what the recorder itself does. */
	static const int own[] = { SIGKILL, SIGSTOP, SIGCHLD, SIGPIPE, SIGXFSZ, SIGSEGV,
				   SIGBUS,  SIGILL,  SIGFPE,  SIGTRAP, SIGSYS };

	for (size_t i = 0; i < ARRAY_SIZE(own); i++) {
		if (signal == own[i])
			return false;
	}
	return signal <= SIGSYS || signal >= SIGRTMIN;
}

struct error *signals_parse_forwarded(const char *list, sigset_t *forwarded)
{
	static const char separators[] = ", \t\r\n";
	AUTO_FREE char *copy = xstrdup(list);
	char *rest, *word = strtok_r(copy, separators, &rest);

	if (!word)
		return error_usage("--forward-signals needs a list such as HUP,QUIT");
	for (; word; word = strtok_r(NULL, separators, &rest)) {
		int signal = signal_by_name(word);

		if (!signal)
			return error_usage(
				"--forward-signals: '%s' is not a signal; 'kill -l' lists them",
				word);
		if (!can_be_forwarded(signal))
			return error_usage("--forward-signals: %s cannot be passed on",
					   signal_name(signal).text);
		sigaddset(forwarded, signal);
	}
	return NULL;
}

struct error *signals_init(struct signals *signals, const sigset_t *forwarded)
{
	sigset_t all = read_signals(), stop = stop_signals();

	signals->forwarded = *forwarded;
	sigaddset(&signals->forwarded, SIGUSR1);
	sigaddset(&signals->forwarded, SIGWINCH);
	sigemptyset(&signals->passed_on);
	for (int signal = 1; signal <= SIGRTMAX; signal++) {
		if (sigismember(forwarded, signal) == 1) {
			sigaddset(&all, signal);
			sigdelset(&stop, signal);
		}
	}
	sigprocmask(SIG_BLOCK, forwarded, NULL);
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
struct received_signals signals_read(struct signals *signals, const struct workload *workload)
{
	struct signalfd_siginfo pending[NSIG];
	struct received_signals received = { 0 };
	ssize_t size = read(signals->fd, pending, sizeof(pending));

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*pending); i++) {
		int signal = pending[i].ssi_signo;
		bool from_terminal = pending[i].ssi_code == SI_KERNEL && signal != SIGHUP;

		received.user |= signal == SIGUSR2;
		if (sigismember(&signals->forwarded, signal)) {
			sigaddset(&signals->passed_on, signal);
			if (workload)
				workload_pass_on(workload, signal, from_terminal);
		} else if (signal != SIGUSR2 && signal != SIGCHLD) {
			received.stop = signal;
			received.from_terminal = from_terminal;
		}
	}
	return received;
}
