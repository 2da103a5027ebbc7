/* Keeps the end of each thread's trace, for --last. */
#include "util/output/script/printers.h"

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
	const struct history *history = history_of(self->histories, last->thread);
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
