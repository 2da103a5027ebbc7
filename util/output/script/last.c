/* --last: keeps the end of each thread's trace, and prints it with the thread's call stack. */
#include "util/base/escape.h"
#include "util/output/location.h"
#include "util/output/script/printers.h"
#include "util/output/script/text_parts.h"

/* A branch, and the last gap between it and the next one. */
struct step {
	struct line branch;
	struct line gap; /* if its kind is LINE_GAP */
};

struct tail {
	ARRAY(struct step) steps; /* a ring */
	uint64_t count;
};

struct last_printer {
	struct printer printer;
	struct printer *next;
	struct histories *histories;
	uint64_t size;
	ARRAY(struct tail) tails; /* by the thread's index + 1; the first is an unknown thread's */
};

static struct tail *tail_of(struct last_printer *self, const struct thread *thread)
{
	return array_reach(&self->tails, thread ? thread->index + 1 : 0);
}

static void keep_branch(struct last_printer *self, struct tail *tail, const struct line *line)
{
	if (tail->steps.count < self->size)
		array_push(&tail->steps, (struct step){ 0 });

	struct step *step = &tail->steps.items[tail->count++ % self->size];

	step->branch = *line;
	step->gap.kind = LINE_BRANCH;
}

static void last_line(struct printer *printer, const struct line *line)
{
	struct last_printer *self = container_of(printer, struct last_printer, printer);
	struct tail *tail = tail_of(self, line->thread);

	if (line->kind == LINE_BRANCH)
		keep_branch(self, tail, line);
	else if (line->kind == LINE_GAP && tail->count)
		tail->steps.items[(tail->count - 1) % self->size].gap = *line;
}

static void last_record(UNUSED struct printer *printer, UNUSED const struct perfdata_record *record)
{
}

/* The innermost frame is where the thread was last seen, and the others are at their calls. */
static void print_call_stack(struct last_printer *self, const struct line *last)
{
	const struct branch_history *history = history_of(self->histories, last->thread);
	struct line frame = { .kind = LINE_FRAME,
			      .cpu = last->cpu,
			      .thread = last->thread,
			      .time = last->time,
			      .from = history->position };

	print_line(self->next, &frame);
	for (size_t depth = histories_depth(self->histories, last->thread); depth; depth--) {
		frame.from = histories_call(self->histories, last->thread, depth - 1).site;
		frame.depth++;
		print_line(self->next, &frame);
	}
}

static void print_tail(struct last_printer *self, const struct tail *tail)
{
	const struct step *step = NULL;

	for (uint64_t i = tail->count - tail->steps.count; i < tail->count; i++) {
		step = &tail->steps.items[i % self->size];
		print_line(self->next, &step->branch);
		if (step->gap.kind == LINE_GAP)
			print_line(self->next, &step->gap);
	}
	if (step)
		print_call_stack(self, &step->branch);
}

static void last_finish(struct printer *printer)
{
	struct last_printer *self = container_of(printer, struct last_printer, printer);

	array_for_each(tail, &self->tails) {
		print_tail(self, tail);
		array_deinit(&tail->steps);
	}
	self->next->ops->finish(self->next);
	array_deinit(&self->tails);
	free(self);
}

struct printer *last_printer_create(struct printer *next, uint64_t count,
				    struct histories *histories)
{
	static const struct printer_ops ops = { last_line, last_record, last_finish };
	struct last_printer *self = xmalloc(sizeof(*self));

	*self = (struct last_printer){ { &ops }, next, histories, count, { 0 } };
	return &self->printer;
}

/* The text of --last: for each thread its last branches, and then its call stack. */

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
static void print_place(struct output *output, struct mapped_address place)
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
	struct mapped_address place = line->from;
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
