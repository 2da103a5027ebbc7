/*
 * The recorder's signals.
 *
 * They are blocked from the start and read from a descriptor. So no handler runs, a signal that
 * comes early or at a busy time simply waits, and no disposition changes that the command would
 * inherit. SIGPIPE and SIGXFSZ are blocked too, which turns them into errors of write().
 */
#pragma once

#include <signal.h>

#include "util/base/error.h"
#include "util/base/units.h"
#include "util/record/workload.h"

struct signals {
	int fd;		    /* readable while any signal is pending */
	int stop_fd;	    /* readable while one that asks to stop is; never read */
	sigset_t forwarded; /* these go on to the command, and do not stop the recording */
	sigset_t passed_on; /* those of them that have come */
};

/* What has come since the last look. */
struct received_signals {
	bool user;	    /* SIGUSR2 */
	int stop;	    /* SIGINT, SIGTERM, SIGHUP or SIGQUIT, or 0 */
	bool from_terminal; /* which sends it to the command as well */
};

/* Call it before anything else. */
void signals_block(sigset_t *original_mask);

/* Adds a list such as "HUP,SIGTERM,10,rtmin+2" to the signals that are @forwarded. */
MUST_CHECK struct error *signals_parse_forwarded(const char *list, sigset_t *forwarded);

/* SIGUSR1 and SIGWINCH are always forwarded. */
MUST_CHECK struct error *signals_init(struct signals *signals, const sigset_t *forwarded);
void signals_deinit(struct signals *signals);

/* Passes those that are forwarded on to the command, if there is a @workload. */
struct received_signals signals_read(struct signals *signals, const struct workload *workload);
