/*
 * opencsd_flow INPUT [STEP]
 *
 * Prints itrace's own ordered flow events of a CoreSight input as the OpenCSD oracle prints its
 * elements, one queue after the other. The decoder is given STEP bytes at a time.
 */
#include <inttypes.h>
#include <stdio.h>

#include "tests/oracle/tool.h"
#include "util/etm/config.h"
#include "util/session/cursor.h"

/* Runs that something other than a branch has cut are joined again. */
struct printer {
	unsigned int id;
	uint64_t start, end, instructions;
};

static void print_range(struct printer *printer, bool executed)
{
	if (printer->instructions)
		printf("%u range %" PRIx64 " %" PRIx64 " %" PRIu64 " %c\n", printer->id,
		       printer->start, printer->end, printer->instructions, executed ? 'E' : 'N');
	printer->instructions = 0;
}

static void take_run(struct printer *printer, const struct flow_event *run)
{
	if (run->start != printer->end)
		print_range(printer, true);
	if (!printer->instructions)
		printer->start = run->start;
	printer->end = run->from + run->size;
	printer->instructions += run->instructions;
	if (run->kind != BRANCH_NONE)
		print_range(printer, run->flags & FLOW_TAKEN || run->kind == BRANCH_WAYPOINT);
}

static void take_event(struct printer *printer, const struct flow_event *event)
{
	if (event->type == FLOW_RUN) {
		take_run(printer, event);
		return;
	}
	print_range(printer, true);
	if (event->type == FLOW_INTERRUPT && event->flags & (FLOW_EXCEPTION | FLOW_ABORT))
		printf("%u %s\n", printer->id, event->flags & FLOW_ABORT ? "abort" : "exception");
	else if (event->type == FLOW_GAP)
		printf("%u gap %s\n", printer->id, gap_kind_name(gap_kind_of(event->gap)));
}

static void print_queue(struct session *session, const struct trace_queue *queue, size_t step)
{
	const struct etm_config *config =
		container_of(queue->config, const struct etm_config, decoder);
	struct printer printer = { .id = config->unit.trace_id };
	struct flow_cache *cache = flow_cache_create(&queue->config->rules, FLOW_BRANCHES, NULL);
	struct trace_cursor cursor;

	trace_cursor_init(&cursor, session, queue, cache, 0, UINT64_MAX);
	while (trace_cursor_is_ready(&cursor)) {
		must(trace_cursor_advance(&cursor, step));
		array_for_each(event, &cursor.walker.events)
			take_event(&printer, event);
		cursor.walker.events.count = 0;
	}
	print_range(&printer, true);
	trace_cursor_deinit(&cursor);
	flow_cache_destroy(cache);
}

int main(int argc, char **argv)
{
	struct session_options options = { .path = argv[1] };
	struct session *session;
	uint64_t step = 64 * KIB;

	if (argc != 2 && argc != 3)
		errx(2, "usage: opencsd_flow INPUT [STEP]");
	if (argc == 3)
		must(parse_number("STEP", argv[2], 1, MIB, &step));
	must(session_open(&options, &session));
	must(session_load(session));
	array_for_each(queue, &session->host.queues)
		print_queue(session, *queue, step);
	session_close(session);
	return 0;
}
