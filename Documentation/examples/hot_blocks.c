/*
 * Prints the ten hottest blocks of a recording, and how many calls it has.
 *
 *	cc hot_blocks.c $(pkg-config --cflags --libs libitrace) -o hot_blocks
 *	./hot_blocks perf.data
 */
#include <inttypes.h>
#include <itrace/itrace.h>
#include <stdio.h>

static struct itrace_error *print_blocks(struct itrace_recording *recording)
{
	const struct itrace_summary *summary;
	struct itrace_error *error = itrace_count(recording, &summary);
	const struct itrace_block *block;

	if (error)
		return error;
	printf("%" PRIu64 " instructions%s\n", summary->instructions,
	       summary->exact ? "" : ", with gaps");
	for (uint64_t rank = 0; rank < 10 && (block = itrace_block_at(recording, rank)); rank++) {
		struct itrace_location where = { .size = sizeof(where) };

		itrace_resolve(block->place, &where);
		printf("%12" PRIu64 "  %s+%" PRIu64 "  %s:%" PRIu64 "  %s\n", block->instructions,
		       where.symbol ? where.symbol : "?", where.symbol_offset,
		       where.file ? where.file : "?", where.line, where.dso);
	}
	return NULL;
}

static struct itrace_error *print_calls(struct itrace_recording *recording)
{
	const struct itrace_event *event;
	struct itrace_error *error;
	uint64_t calls = 0;

	while (!(error = itrace_next_event(recording, &event)) && event)
		calls += event->type == ITRACE_RUN && event->branch == ITRACE_BRANCH_CALL;
	if (!error)
		printf("%" PRIu64 " calls\n", calls);
	return error;
}

int main(int argc, char **argv)
{
	struct itrace_recording *recording;
	struct itrace_error *error =
		itrace_open(argc > 1 ? argv[1] : "perf.data", NULL, &recording);

	if (!error)
		error = print_blocks(recording);
	if (!error)
		error = print_calls(recording);
	itrace_close(recording);
	if (!error)
		return 0;
	fprintf(stderr, "%s\n", itrace_error_message(error));
	itrace_error_free(error);
	return 1;
}
