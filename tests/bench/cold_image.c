/*
 * cold_image PROGRAM CACHE OUTPUT MILLISECONDS
 *
 * Runs the recorder on a producer that maps PROGRAM, and then traces at a fixed rate without ever
 * waiting for room. Prints the bytes that were lost, and the longest time between two reads in ns.
 */
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "tests/oracle/tool.h"
#include "util/base/file.h"
#include "util/record/recorder.h"
#include "util/record/side_band.h"
#include "util/record/signals.h"

/* The recorder's defaults. */
#define RING_SIZE (4 * MIB)
#define WATERMARK (RING_SIZE / 4)
/* 100 MB/s. */
#define NS_PER_BYTE 10
#define STEP_US 500

struct producer {
	struct event_source source;
	struct record_plan *plan;
	const char *program;
	uint64_t duration_ns;
	struct perf_event_mmap_page control;
	struct ring ring;
	pthread_t thread;
	int wake_fd;
	bool is_done;
	uint64_t lost, last_read, longest_pause;
};

static struct producer *producer_of(struct event_source *source)
{
	return container_of(source, struct producer, source);
}

static void *produce(void *argument)
{
	struct producer *producer = argument;
	uint64_t began = monotonic_ns(), head = 0;

	for (uint64_t elapsed = 0; elapsed < producer->duration_ns; usleep(STEP_US)) {
		uint64_t tail = __atomic_load_n(&producer->control.aux_tail, __ATOMIC_ACQUIRE);
		/* A producer that was kept from running has traced nothing meanwhile. */
		uint64_t step = min_u64(monotonic_ns() - began - elapsed, 4 * STEP_US * NS_PER_US);
		uint64_t wanted = step / NS_PER_BYTE;
		uint64_t size = min_u64(wanted, RING_SIZE - (head - tail));

		elapsed = monotonic_ns() - began;
		producer->lost += wanted - size;
		head += size;
		__atomic_store_n(&producer->control.aux_head, head, __ATOMIC_RELEASE);
		if (head / WATERMARK != (head - size) / WATERMARK)
			eventfd_write(producer->wake_fd, 1);
	}
	__atomic_store_n(&producer->is_done, true, __ATOMIC_RELEASE);
	return NULL;
}

static struct error *do_nothing(UNUSED struct event_source *source)
{
	return NULL;
}

static struct error *start(struct event_source *source)
{
	struct producer *producer = producer_of(source);

	producer->last_read = monotonic_ns();
	if (pthread_create(&producer->thread, NULL, produce, producer))
		errx(1, "cannot start a thread");
	side_band_mapping(&(struct side_band){ source->sink, producer->plan->events.items[0] },
			  (struct side_band_stamp){ getpid(), getpid(), 1, 0 },
			  &(struct code_mapping){ .start = GIB,
						  .end = 2 * GIB,
						  .protection = PROT_EXEC,
						  .path = producer->program });
	return NULL;
}

static struct error *wait_for_trace(struct event_source *source, UNUSED int wake_fd, int timeout_ms)
{
	struct producer *producer = producer_of(source);
	eventfd_t wakeups;

	producer->longest_pause =
		max_u64(producer->longest_pause, monotonic_ns() - producer->last_read);
	if (poll(&(struct pollfd){ producer->wake_fd, POLLIN, 0 }, 1, timeout_ms) > 0)
		eventfd_read(producer->wake_fd, &wakeups);
	producer->last_read = monotonic_ns();
	source->ended = __atomic_load_n(&producer->is_done, __ATOMIC_ACQUIRE);
	return NULL;
}

static void record(struct producer *producer, const char *output)
{
	static const struct event_source_ops ops = {
		.open = do_nothing, .map = do_nothing, .start = start, .wait = wait_for_trace
	};
	struct recorder_settings settings = { .output = output,
					      .progress = producer->plan->notifier };
	struct recorder_result result;
	struct recorder *recorder;
	struct itrace_record format = { 0 };

	producer->source.ops = &ops;
	array_push(&producer->source.rings, &producer->ring);
	must(recorder_create(producer->plan, &settings, &recorder));
	must(recorder_prepare(recorder, &producer->source, &format));
	must(recorder_run(recorder, &result));
	pthread_join(producer->thread, NULL);
	recorder_destroy(recorder);
	array_deinit(&producer->source.rings);
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: cold_image PROGRAM CACHE OUTPUT MILLISECONDS");

	AUTO_FREE uint8_t *trace = memset(xmalloc(RING_SIZE), 0x55, RING_SIZE);
	CLEANUP(record_plan_deinit)
	struct record_plan plan = { .root = "",
				    .notifier = &(struct notifier){ 0 },
				    .build_id_cache = argv[2],
				    .mode = RECORD_FULL };
	struct producer producer = {
		.plan = &plan,
		.program = argv[1],
		.duration_ns = strtoull(argv[4], NULL, 10) * NS_PER_MS,
		.ring = { .control = &producer.control, .aux = trace, .aux_size = RING_SIZE },
		.wake_fd = eventfd(0, 0),
	};
	struct record_event *event = record_plan_add_event(&plan, EVENT_TRACE, "trace");
	sigset_t signals;

	signals_block(&signals);
	array_push(&event->ids, (struct event_id){ .id = 1 });
	record(&producer, argv[3]);
	printf("%" PRIu64 " %" PRIu64 "\n", producer.lost, producer.longest_pause);
	return 0;
}
