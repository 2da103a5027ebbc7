/*
 * idle_snapshot RINGS
 *
 * Takes the first snapshot of so many Intel PT rings of 64 MiB that have no trace, and prints for
 * how many nanoseconds tracing would be off. The kernel's own time to stop and start is not in it.
 */
#include <inttypes.h>
#include <sys/mman.h>

#include "arch/x86/intel_pt.h"
#include "tests/oracle/tool.h"
#include "util/base/units.h"
#include "util/record/ring_reader.h"

#define RING_SIZE (64 * MIB)
#define SYNC_PERIOD (16 * KIB)

static struct error *find_snapshot(UNUSED struct itrace_record *format, struct ring *ring,
				   uint64_t *head, uint64_t *old)
{
	pt_find_snapshot(ring, SYNC_PERIOD, head, old);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: idle_snapshot RINGS");

	size_t count = strtoul(argv[1], NULL, 10);
	AUTO_FREE struct ring *rings = xcalloc(count, sizeof(*rings));
	struct perf_event_mmap_page control = { 0 };
	struct event_source source = { .ops = &(struct event_source_ops){ 0 } };
	struct ring_reader reader = { .source = &source,
				      .format = &(struct itrace_record){ .find_snapshot =
										 find_snapshot },
				      .consumer = &(struct ring_consumer){ 0 } };
	uint64_t bytes;

	/* Shared, so that each page that is read costs a fault, as one of the kernel's rings does.
	 */
	for (struct ring *ring = rings; ring < rings + count; ring++) {
		*ring = (struct ring){ .control = &control,
				       .aux = mmap(NULL, RING_SIZE, PROT_READ,
						   MAP_SHARED | MAP_ANONYMOUS, -1, 0),
				       .aux_size = RING_SIZE };
		if (ring->aux == MAP_FAILED)
			err(1, "cannot map a ring");
		array_push(&source.rings, ring);
	}

	uint64_t began = monotonic_ns();

	must(ring_reader_snapshot(
		&reader, &(struct snapshot_order){ .ring_size = RING_SIZE, .skip_if_empty = true },
		&bytes));
	printf("%" PRIu64 "\n", monotonic_ns() - began);
	ring_reader_deinit(&reader);
	array_deinit(&source.rings);
	return 0;
}
