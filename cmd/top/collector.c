#include "cmd/top/collector.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "cmd/common/input.h"
#include "util/base/file.h"

#define LOOK_INTERVAL_MS 40

/* As when the target slept through the period. */
static bool is_empty(const struct session *session)
{
	return session && session->loaded && !session->recording.samples &&
	       !session->recording.trace_bytes;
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
	else if (!is_empty(input.session))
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

struct error *collector_init(struct collector *collector, const struct feed *feed,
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

void collector_deinit(struct collector *collector)
{
	collector_finish(collector);
	file_close(&collector->news_fd);
	file_close(&collector->stop_fd);
	ranking_deinit(&collector->gathered);
	error_destroy(collector->error);
}

void collector_finish(struct collector *collector)
{
	if (!collector->is_running)
		return;
	eventfd_write(collector->stop_fd, 1);
	pthread_join(collector->thread, NULL);
	collector->is_running = false;
}

struct error *collector_take(struct collector *collector, struct ranking *news)
{
	eventfd_read(collector->news_fd, &(eventfd_t){ 0 });
	pthread_mutex_lock(&collector->lock);

	struct error *error = collector->error;

	collector->error = NULL;
	ranking_merge(news, &collector->gathered);
	pthread_mutex_unlock(&collector->lock);
	return error;
}
