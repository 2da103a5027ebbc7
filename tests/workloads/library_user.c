/* Uses the parts of libitrace that its example does not: library_user RECORDING SYMFS */
#include <inttypes.h>
#include <itrace/itrace.h>
#include <stdio.h>
#include <stdlib.h>

/* The library has a function of this name too, which must not clash with it. */
void xmalloc(void);
void xmalloc(void)
{
	abort();
}

static void print_warning(void *context, const char *message)
{
	printf("%s %s\n", (const char *)context, message);
}

static void print_event(struct itrace_recording *recording, const struct itrace_event *event)
{
	bool begins = event->type == ITRACE_BEGIN;
	struct itrace_place place = begins ? event->to_place : event->from_place;
	struct itrace_place found =
		itrace_find(recording, event->pid, event->time, begins ? event->to : event->from);
	/* As a caller does whose header is older. */
	struct itrace_location where = { .size = offsetof(struct itrace_location, file),
					 .file = "" };

	itrace_resolve(place, &where);
	if (found.image != place.image || found.offset != place.offset || !where.file)
		abort();
	printf("event %d gap %d tid %d time %" PRIu64 " instructions %" PRIu64 " %s+%" PRIu64 "\n",
	       event->type, event->gap, event->tid, event->time, event->instructions,
	       where.symbol ? where.symbol : "?", where.symbol_offset);
}

int main(int argc, char **argv)
{
	/* As a caller does whose header is newer. */
	struct {
		struct itrace_options known;
		uint64_t later;
	} options = { { .size = sizeof(options), .warn = print_warning, .context = "warning" }, 1 };
	struct itrace_recording *recording;
	const struct itrace_event *event;
	struct itrace_error *error =
		argc == 3 ? itrace_open(argv[1], &options.known, &recording) : NULL;

	if (!error)
		return 2;
	printf("%s\n", itrace_error_message(error));
	itrace_error_free(error);

	options.later = 0;
	options.known.symfs = argv[2];
	if (itrace_open(argv[1], &options.known, &recording))
		return 1;
	while (!itrace_next_event(recording, &event) && event)
		print_event(recording, event);
	itrace_close(recording);
	return 0;
}
