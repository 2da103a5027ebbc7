/* The collector decodes the feed's pieces on a thread of its own, whatever the display does. */
#pragma once

#include <pthread.h>

#include "cmd/top/feed.h"
#include "util/analysis/ranking.h"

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

/* It needs its deinit even if this fails. */
MUST_CHECK struct error *collector_init(struct collector *collector, const struct feed *feed,
					enum weight_kind weight);
void collector_deinit(struct collector *collector);

/* Decodes the pieces that are left, and ends the thread. */
void collector_finish(struct collector *collector);
/* Moves what was gathered since the last call to @news, or gives what went wrong. */
MUST_CHECK struct error *collector_take(struct collector *collector, struct ranking *news);
