/* Lines as perf script prints them, to the column. */
#include <stdio.h>

#include "util/base/escape.h"
#include "util/output/script/layout.h"
#include "util/output/script/line_start.h"
#include "util/output/script/text_cache.h"
#include "util/output/script/text_parts.h"

#define COMM_WIDTH 16
#define ID_WIDTH 5
#define PERIOD_WIDTH 10
#define FLAGS_WIDTH 24
#define PADDED_DSO_WIDTH 50
#define INDENT_PER_CALL 4
#define PLACE_STYLES (FIELD_SYM | FIELD_SYMOFF | FIELD_DSO)

struct text_printer {
	struct printer printer;
	struct print_context context;
	struct layouts layouts;
	struct text_cache places;
	struct line_start start;
	char flags[FLAG_COMBINATIONS][FLAGS_WIDTH + 1]; /* each is made at its first use */
	size_t call_column;				/* the width of the indented calls */
};

static void print_id(struct output *output, int32_t id, bool left)
{
	size_t length = 1 + (id < 0);

	for (int32_t rest = id / 10; rest; rest /= 10)
		length++;
	if (!left && length < ID_WIDTH)
		output_repeat(output, ' ', ID_WIDTH - length);
	if (id < 0)
		output_char(output, '-');
	output_decimal(output, llabs(id), 0);
	if (left && length < ID_WIDTH)
		output_repeat(output, ' ', ID_WIDTH - length);
}

static void print_task(struct output *output, const struct layout *layout, const char *comm,
		       int32_t pid, int32_t tid)
{
	uint32_t fields = layout->fields;

	if (fields & FIELD_COMM) {
		size_t width = escape_text_width(comm);

		if (width < COMM_WIDTH && !(layout->has_callchain && fields & FIELD_IP))
			output_repeat(output, ' ', COMM_WIDTH - width);
		escape_text(output, comm);
		output_char(output, ' ');
	}
	if (fields & FIELD_PID) {
		print_id(output, pid, false);
		output_char(output, fields & FIELD_TID ? '/' : ' ');
	}
	if (fields & FIELD_TID) {
		print_id(output, tid, fields & FIELD_PID);
		output_char(output, ' ');
	}
}

static void print_cpu(struct output *output, int32_t cpu)
{
	if (cpu < 0) {
		output_printf(output, "[%03d] ", cpu);
		return;
	}
	output_char(output, '[');
	output_repeat(output, '0', (cpu < 100) + (cpu < 10));
	output_decimal(output, cpu, 0);
	output_string(output, "] ");
}

static void write_start(struct text_printer *self, struct output *output,
			const struct layout *layout, const struct line *line)
{
	const struct thread *thread = line->thread;
	struct line_start *start = &self->start;

	print_task(output, layout, line_comm(line), thread ? thread->pid : -1,
		   thread ? thread->tid : -1);
	if (layout->fields & FIELD_CPU)
		print_cpu(output, line->cpu);
	start->fraction_digits = 0;
	if (layout->fields & FIELD_TIME) {
		start->fraction_digits =
			text_time(output, line->time, self->context.options->nanoseconds);
		start->fraction_at = output->used - start->fraction_digits;
		output_string(output, ": ");
	}
	if (layout->fields & FIELD_PERIOD) {
		output_decimal(output, line->period, PERIOD_WIDTH);
		output_char(output, ' ');
	}
	if (layout->fields & FIELD_EVENT)
		escape_text(output, layout->label);
}

static inline void print_start(struct text_printer *self, const struct layout *layout,
			       const struct line *line)
{
	if (!line_start_serves(&self->start, layout, line)) {
		struct output *scratch = text_cache_scratch(&self->places);

		write_start(self, scratch, layout, line);
		if (!line_start_keep(&self->start, layout, line, scratch))
			write_start(self, self->context.output, layout, line);
	}
	line_start_print(&self->start, self->context.output);
}

static inline void print_flags(struct text_printer *self, unsigned int flags)
{
	char *text = self->flags[flags];

	if (unlikely(!*text)) {
		struct flags_text words = line_flags_text(flags);
		bool marks = words.is_name && flags & FLAG_IN_TRANSACTION;

		snprintf(text, FLAGS_WIDTH + 1, "  %-18.18s%3s ", words.text, marks ? "(x)" : "");
	}
	output_bytes(self->context.output, text, FLAGS_WIDTH);
}

static inline void print_place(struct text_printer *self, struct place place, uint32_t style)
{
	text_cache_print(&self->places, self->context.output, place, style);
}

static void print_callchain(struct text_printer *self, const struct line *line, uint32_t fields)
{
	struct output *output = self->context.output;

	output_char(output, '\n');
	array_for_each(place, &line->stacks->callchain) {
		output_char(output, '\t');
		print_place(self, *place, (fields & PLACE_STYLES) | STYLE_IN_CALLCHAIN);
		if (fields & FIELD_SRCLINE)
			print_place(self, *place, FIELD_SRCLINE);
		output_char(output, '\n');
	}
}

/* Returns whether the source line is still to be printed. */
static inline bool print_ip(struct text_printer *self, const struct layout *layout,
			    const struct line *line)
{
	if (!(layout->fields & FIELD_IP))
		return false;
	if (layout->has_callchain && line->stacks && line->stacks->has_callchain) {
		print_callchain(self, line, layout->fields);
		return false;
	}
	output_char(self->context.output, ' ');
	print_place(self, line->from, layout->fields & PLACE_STYLES);
	return layout->fields & FIELD_SRCLINE;
}

static void print_calling_dso(struct text_printer *self, struct place place)
{
	struct output *output = self->context.output;
	const char *dso = place_dso(place);
	char cut[PADDED_DSO_WIDTH] = { 0 };

	if (self->context.options->pad_dso)
		dso = memcpy(cut, dso, strnlen(dso, sizeof(cut) - 1));
	output_char(output, '(');

	size_t width = escape_text(output, dso);

	if (dso == cut && width < PADDED_DSO_WIDTH)
		output_repeat(output, ' ', PADDED_DSO_WIDTH - width);
	output_string(output, ")\t");
}

/* Prints the function that a branch enters or leaves, and returns the width of that. */
static size_t print_function(struct output *output, const struct line *line)
{
	bool enters = line->flags & (FLAG_CALL | FLAG_BEGIN);
	struct place place = enters ? line->to : line->from;
	size_t indent = line->depth * INDENT_PER_CALL;
	uint64_t offset;

	if (!place.address || !(enters || line->flags & (FLAG_RETURN | FLAG_END)))
		return 0;

	const struct symbol *symbol = place_symbol(place, &offset);

	output_repeat(output, ' ', indent);
	if (symbol)
		return indent + escape_text(output, symbol_name(symbol));
	output_hex(output, place.address, ADDRESS_WIDTH);
	return indent + ADDRESS_WIDTH;
}

/* The column moves in big steps and is slow to shrink, so that what follows it stays aligned. */
static void print_indented_call(struct text_printer *self, const struct line *line, uint32_t fields)
{
	const size_t step = 32, margin = 4, slack = 52;

	if (fields & FIELD_DSO && !(fields & (FIELD_IP | FIELD_ADDR)))
		print_calling_dso(self, line->from);

	size_t width = print_function(self->context.output, line);

	if (width > self->call_column || (width && width + slack < self->call_column))
		self->call_column = align_up(width + margin, step);
	output_repeat(self->context.output, ' ', self->call_column - width);
}

static inline void print_branch(struct text_printer *self, const struct layout *layout,
				const struct line *line)
{
	if (layout->fields & FIELD_CALLINDENT)
		print_indented_call(self, line, layout->fields);

	bool source_is_due = print_ip(self, layout, line);

	if (layout->shows_target) {
		output_string(self->context.output, " => ");
		print_place(self, line->to, layout->fields & PLACE_STYLES);
	}
	if (source_is_due)
		print_place(self, line->from, FIELD_SRCLINE);
}

static void print_sample(struct text_printer *self, const struct layout *layout,
			 const struct line *line)
{
	struct output *output = self->context.output;
	uint32_t fields = layout->fields;

	if (fields & FIELD_TRACE && line->record &&
	    line->record->event->attr.type == PERF_TYPE_TRACEPOINT)
		escape_text(output, tracepoints_describe(self->context.tracepoints, line->record) ?:
					    "[cannot be printed]");
	if (fields & FIELD_SYNTH && line->kind >= LINE_PTWRITE)
		text_payload(output, line, self->context.facts);
	if (fields & FIELD_ADDR)
		print_place(self, line->to, layout->addr_is_place ? fields & PLACE_STYLES : 0);
	if (print_ip(self, layout, line))
		print_place(self, line->from, FIELD_SRCLINE);
	if (fields & FIELD_BRSTACK && line->stacks)
		text_branch_stack(output, line->stacks, fields);
}

static void print_gap(struct text_printer *self, const struct line *line)
{
	const struct itrace_options *options = &self->context.options->itrace;

	if (options->wanted & SYNTH_ERRORS &&
	    !(line->cause == CAUSE_OVERFLOW && options->hide_overflows) &&
	    !(line->cause == CAUSE_LOST && options->hide_losses))
		text_gap(self->context.output, line);
}

static void text_line(struct printer *printer, const struct line *line)
{
	struct text_printer *self = container_of(printer, struct text_printer, printer);

	if (unlikely(line->kind > LINE_SAMPLE)) {
		if (line->kind == LINE_GAP)
			print_gap(self, line);
		return;
	}

	const struct layout *layout = layout_of_line(&self->layouts, line);

	if (!layout->fields)
		return;
	print_start(self, layout, line);
	if (layout->fields & FIELD_FLAGS)
		print_flags(self, line->flags);
	if (layout->is_branch)
		print_branch(self, layout, line);
	else
		print_sample(self, layout, line);
	if (layout->fields & (FIELD_INSN | FIELD_INSNLEN))
		text_instruction(self->context.output, line, layout->fields);
	output_char(self->context.output, '\n');
}

static void text_side_band(struct printer *printer, const struct perfdata_record *record)
{
	struct text_printer *self = container_of(printer, struct text_printer, printer);
	struct output *output = self->context.output;

	if (record->event) {
		const struct layout *layout = layout_of_event(&self->layouts, record->event);
		struct line about = {
			.thread = machine_thread(self->context.session->machine, record->tid,
						 record->time),
			.time = record->time ?: 1,
		};

		print_task(output, layout,
			   about.thread || record->tid ? line_comm(&about) : "swapper",
			   record->running_pid, record->running_tid);
		if (layout->fields & FIELD_CPU)
			print_cpu(output, record->cpu);
		if (layout->fields & FIELD_TIME) {
			text_time(output, record->time, self->context.options->nanoseconds);
			output_string(output, ": ");
		}
	}
	text_record(output, record);
}

static void text_finish(struct printer *printer)
{
	struct text_printer *self = container_of(printer, struct text_printer, printer);

	buffer_deinit(&self->start.text);
	text_cache_deinit(&self->places);
	layouts_deinit(&self->layouts);
	free(self);
}

struct printer *text_printer_create(const struct print_context *context)
{
	static const struct printer_ops ops = { text_line, text_side_band, text_finish };
	struct text_printer *self = xcalloc(1, sizeof(*self));

	self->printer.ops = &ops;
	self->context = *context;
	self->layouts.context = &self->context;
	text_cache_init(&self->places, text_place);
	return &self->printer;
}
