/*
 * drain ring|plain SIZE FILE
 *
 * Writes SIZE bytes of a trace ring to a file, a watermark at a time: through the recorder's ring
 * reader and perf.data writer, or with nothing but write(). The producer takes no time at all.
 */
#include <fcntl.h>

#include "tests/oracle/tool.h"
#include "util/base/file.h"
#include "util/base/units.h"
#include "util/perfdata/writer.h"
#include "util/record/ring_reader.h"

/* The recorder's defaults. */
#define RING_SIZE (4 * MIB)
#define WATERMARK (RING_SIZE / 4)

struct file_consumer {
	struct ring_consumer consumer;
	struct perfdata_writer *writer;
};

static void write_trace(struct ring_consumer *consumer,
			const struct perfdata_auxtrace_record *place, const struct iovec pieces[2])
{
	perfdata_write_trace(container_of(consumer, struct file_consumer, consumer)->writer, *place,
			     pieces);
}

static void drain_ring(const uint8_t *trace, uint64_t size, int fd, const char *path)
{
	struct perfdata_destination destination = { .fd = fd, .name = path, .cancel_fd = -1 };
	struct file_consumer file = {
		.consumer = { .trace = write_trace },
		.writer = perfdata_writer_create(
			&destination, &(struct perfdata_description){ .compression_level = 0 }),
	};
	struct perf_event_mmap_page control = { 0 };
	struct ring ring = { .control = &control, .aux = trace, .aux_size = RING_SIZE };
	struct event_source source = { .ops = &(struct event_source_ops){ 0 } };
	struct itrace_record format = { 0 };
	struct ring_reader reader = { .source = &source,
				      .format = &format,
				      .consumer = &file.consumer };

	array_push(&source.rings, &ring);
	while (control.aux_head < size) {
		control.aux_head += WATERMARK;
		must(ring_reader_read_all(&reader));
		must(perfdata_writer_flush(file.writer));
	}
	must(perfdata_writer_finish(file.writer));
	perfdata_writer_destroy(file.writer);
	ring_reader_deinit(&reader);
	array_deinit(&source.rings);
}

static void write_plainly(const uint8_t *trace, uint64_t size, int fd, const char *path)
{
	for (uint64_t written = 0; written < size; written += WATERMARK)
		must(file_write_all(fd, path, trace + written % RING_SIZE, WATERMARK));
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: drain ring|plain SIZE FILE");

	AUTO_FREE uint8_t *trace = memset(xmalloc(RING_SIZE), 0x55, RING_SIZE);
	AUTO_CLOSE int fd = open(argv[3], O_WRONLY | O_CREAT | O_TRUNC, 0600);
	uint64_t size;

	if (fd < 0)
		err(1, "%s", argv[3]);
	must(parse_size("SIZE", argv[2], &size));
	(strcmp(argv[1], "ring") ? write_plainly : drain_ring)(trace, size, fd, argv[3]);
	return 0;
}
