/*
 * The feed is 'itrace record', run as a child. Each period it finishes one small file, a piece,
 * in a private directory, and it drops the oldest pieces that nobody took. So it never waits for
 * its reader, and since each piece decodes by itself, the reader keeps nothing between them.
 */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "cmd/top/options.h"
#include "util/base/error.h"

/*
 * A private temporary directory that does not outlive its users. If this process is killed, a
 * small one of its own, the sweeper, removes the directory.
 */
struct scratch {
	char *path;
	pid_t sweeper; /* or 0 */
};

/* A zeroed one needs neither of these. */
MUST_CHECK struct error *scratch_init(struct scratch *scratch);
void scratch_deinit(struct scratch *scratch);

/* Starts the sweeper, which also waits for the child @writer. Call it before any thread starts. */
void scratch_guard(struct scratch *scratch, pid_t writer);

struct feed {
	struct scratch directory;
	char *cache; /* of images by build id */
	char *piece; /* where feed_take_piece() puts one */
	pid_t pid;   /* 0 unless it runs */
	int status;  /* its exit status */
};

/*
 * @output_fd takes what the recorder and the command would write to the terminal, which the command
 * then cannot read either. With -1, all their output goes to stderr. It needs its deinit even if
 * this fails.
 */
MUST_CHECK struct error *feed_init(struct feed *feed, const struct top_options *options,
				   int output_fd, const sigset_t *signal_mask);
/* Removes the directory. The recorder must have ended. */
void feed_deinit(struct feed *feed);

/* The recorder passes @signal on to the command. At a second one it stops waiting for it. */
void feed_signal(const struct feed *feed, int signal);
/* Notices the recorder's end. It is an error if that was killed. */
MUST_CHECK struct error *feed_poll(struct feed *feed);

/* Moves the oldest finished piece to ->piece, if there is one. Any one thread may call it. */
bool feed_take_piece(const struct feed *feed);
