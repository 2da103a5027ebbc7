/* The text of --last: for each thread its last branches, and then its call stack. */
#include "util/base/escape.h"
#include "util/output/location.h"
#include "util/output/script/text_parts.h"

#define MAX_INLINED_FRAMES 32

struct story_printer {
	struct printer printer;
	struct print_context context;
	bool in_thread;
	bool has_printed;
};

static void print_source(struct output *output, const struct source_line *source)
{
	if (!source->file)
		return;
	output_string(output, " at ");
	escape_text(output, basename(source->file));
	output_printf(output, ":%u", source->line);
}

/* "main+0x1c at crash.c:12", or as much as is known. */
static void print_place(struct output *output, struct place place)
{
	struct location location = place_locate(place);
	struct source_line source = place_source(place);

	location.address = place.address;
	location_write(output, &location);
	if (source.file) {
		print_source(output, &source);
		return;
	}
	output_string(output, " (");
	escape_text(output, place.region ? basename(place_dso(place)) : "no code is mapped there");
	output_char(output, ')');
}

static void print_heading(struct story_printer *self, const struct line *line)
{
	struct output *output = self->context.output;
	const struct thread *thread = line->thread;

	if (self->has_printed)
		output_char(output, '\n');
	self->has_printed = self->in_thread = true;
	if (!thread) {
		output_string(output, "unknown thread: last branches, oldest first\n");
		return;
	}
	output_printf(output, "thread %d (", thread->tid);
	escape_text(output, thread_comm(thread, UINT64_MAX));
	output_printf(output, ", process %d)", thread->pid);
	array_for_each(snapshot, &self->context.session->recording.snapshots) {
		if (snapshot->tid == thread->tid && snapshot->reason &&
		    snapshot == array_last(&self->context.session->recording.snapshots)) {
			output_string(output, ", ");
			escape_text(output, snapshot->reason);
		}
	}
	output_string(output, ": last branches, oldest first\n");
}

static void print_branch(struct output *output, const struct line *line)
{
	output_printf(output, "%-15s ", line_flags_text(line->flags).text);
	if (!(line->flags & FLAG_BEGIN))
		print_place(output, line->from);
	if (line->to.address || !(line->flags & FLAG_END)) {
		output_string(output, line->flags & FLAG_BEGIN ? "=> " : " => ");
		print_place(output, line->to);
	}
}

static void print_gap(struct output *output, const struct line *line)
{
	output_printf(output, "%-15s %s", "gap", gap_kind_name(gap_kind_of(line->cause)));
	if (line->from.address) {
		output_string(output, " at ");
		print_place(output, line->from);
	}
}

static void print_frame(struct output *output, const struct line *line)
{
	struct source_frame frames[MAX_INLINED_FRAMES];
	struct place place = line->from;
	size_t count = place.region ? image_frames(place.region->image,
						   region_offset(place.region, place.address),
						   frames, ARRAY_SIZE(frames)) :
				      0;

	if (!line->depth)
		output_string(output, "call stack at the end, as far as the trace shows it\n");
	output_printf(output, "  #%-3u ", line->depth);
	if (count < 2) {
		print_place(output, place);
		return;
	}
	for (size_t i = 0; i + 1 < count; i++) {
		escape_text(output, frames[i].function ?: "[unknown]");
		print_source(output, &frames[i].source);
		output_string(output, ", inlined in\n       ");
	}
	text_symbol(output, place, true);
	print_source(output, &frames[count - 1].source);
}

static void story_line(struct printer *printer, const struct line *line)
{
	struct story_printer *self = container_of(printer, struct story_printer, printer);
	struct output *output = self->context.output;

	if (line->kind == LINE_FRAME) {
		self->in_thread = false;
		print_frame(output, line);
		output_char(output, '\n');
		return;
	}
	if (!self->in_thread)
		print_heading(self, line);
	output_string(output, "  ");
	if (line->time) {
		text_time(output, line->time, self->context.options->nanoseconds);
		output_string(output, "  ");
	}
	if (line->kind == LINE_GAP)
		print_gap(output, line);
	else
		print_branch(output, line);
	output_char(output, '\n');
}

static void story_finish(struct printer *printer)
{
	free(container_of(printer, struct story_printer, printer));
}

struct printer *story_printer_create(const struct print_context *context)
{
	static const struct printer_ops ops = { .line = story_line, .finish = story_finish };
	struct story_printer *self = xmalloc(sizeof(*self));

	*self = (struct story_printer){ .printer.ops = &ops, .context = *context };
	return &self->printer;
}
