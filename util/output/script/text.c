/* Lines as perf script prints them, to the column. */
#include <stdio.h>

#include "util/base/escape.h"
#include "util/output/script/line_cache.h"
#include "util/output/script/printers.h"
#include "util/output/script/text_parts.h"
#include "util/perfdata/metadata.h"

/*
 * Which fields each event prints, and under what name. As in perf, a field that nobody asked for
 * is left out if the first event of the same class does not record it.
 */
struct line_layout {
	uint32_t fields;   /* enum script_field */
	char *label;	   /* "  NAME: ", as wide as the longest */
	bool is_branch;	   /* laid out as "from => to" */
	bool shows_target; /* of a branch */
	bool has_callchain;
	bool addr_is_place; /* the sample's address may have a symbol */
};

struct layouts {
	const struct print_context *context;
	struct line_layout synthesised[LINE_SAMPLE];
	ARRAY(struct line_layout) recorded; /* by the event's index */
	bool is_settled;
};

#define PLACE_FIELDS (FIELD_IP | FIELD_SYM | FIELD_SYMOFF | FIELD_DSO)
#define MAX_LABEL_WIDTH 1024

static void forget(struct layouts *layouts)
{
	for (size_t kind = 0; kind < ARRAY_SIZE(layouts->synthesised); kind++)
		free(layouts->synthesised[kind].label);
	array_for_each(layout, &layouts->recorded)
		free(layout->label);
	layouts->recorded.count = 0;
}

static void layouts_deinit(struct layouts *layouts)
{
	forget(layouts);
	array_deinit(&layouts->recorded);
}

static const struct perfdata_metadata *metadata_of(const struct layouts *layouts)
{
	static const struct perfdata_metadata none;
	const struct perfdata_reader *reader = layouts->context->session->reader;

	return reader ? perfdata_metadata(reader) : &none;
}

static enum event_class class_of(const struct perf_event_attr *attr)
{
	switch (attr->type) {
	case PERF_TYPE_HARDWARE:
		return CLASS_HARDWARE;
	case PERF_TYPE_SOFTWARE:
		return CLASS_SOFTWARE;
	case PERF_TYPE_TRACEPOINT:
		return CLASS_TRACEPOINT;
	case PERF_TYPE_RAW:
		return CLASS_RAW;
	case PERF_TYPE_BREAKPOINT:
		return CLASS_BREAKPOINT;
	default:
		return CLASS_OTHER;
	}
}

static uint32_t missing_fields(const struct perf_event_attr *attr)
{
	uint64_t type = attr->sample_type;

	return (type & PERF_SAMPLE_TID ? 0 : FIELD_PID | FIELD_TID) |
	       (type & PERF_SAMPLE_TIME ? 0 : FIELD_TIME) |
	       (type & PERF_SAMPLE_CPU ? 0 : FIELD_CPU) | (type & PERF_SAMPLE_IP ? 0 : FIELD_IP) |
	       (type & PERF_SAMPLE_ADDR ? 0 : FIELD_ADDR);
}

/* @first has the first recorded event of each class. */
static uint32_t fields_for(const struct layouts *layouts, enum event_class class,
			   const struct perf_event_attr *const *first,
			   const struct perf_event_attr *attr)
{
	const struct field_choice *choice = &layouts->context->options->fields.of[class];
	uint32_t fields = choice->fields & ~(missing_fields(first[class] ?: attr) & ~choice->asked);

	if (class == CLASS_TRACEPOINT && !choice->is_changed &&
	    attr->sample_type & PERF_SAMPLE_CALLCHAIN &&
	    !layouts->context->options->hide_callchains)
		fields |= PLACE_FIELDS;
	return fields;
}

/* Takes over @name, which becomes the label. */
static struct line_layout layout_for(const struct layouts *layouts, enum event_class class,
				     const struct perf_event_attr *const *first,
				     const struct perf_event_attr *attr, char *name)
{
	const struct script_options *options = layouts->context->options;
	struct line_layout layout = { .fields = fields_for(layouts, class, first, attr),
				      .label = name };
	bool is_fault = attr->type == PERF_TYPE_SOFTWARE &&
			(attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
			 attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
			 attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);

	layout.is_branch = attr->type == PERF_TYPE_HARDWARE &&
			   attr->config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS && !attr->freq &&
			   attr->sample_period == 1;
	layout.shows_target = layout.fields & FIELD_ADDR || (attr->sample_type & PERF_SAMPLE_ADDR &&
							     !options->fields.of[class].is_changed);
	layout.has_callchain =
		attr->sample_type & PERF_SAMPLE_CALLCHAIN && !options->hide_callchains;
	layout.addr_is_place = layout.is_branch || is_fault;
	return layout;
}

/* The attr that perf gives the event which it makes up for @kind. */
static struct perf_event_attr synthesised_attr(const struct print_context *context,
					       enum line_kind kind)
{
	const struct trace_source *source = context->session->source;
	const struct itrace_options *itrace = &context->options->itrace;
	struct perf_event_attr attr = { .exclude_guest = true };

	if (source && source->event)
		attr = source->event->attr;
	attr.type = PERF_TYPE_HARDWARE;
	attr.config = kind == LINE_BRANCH ? PERF_COUNT_HW_BRANCH_INSTRUCTIONS :
					    PERF_COUNT_HW_INSTRUCTIONS;
	attr.freq = attr.precise_ip = 0;
	attr.sample_period = 1;
	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID;
	if (context->facts->has_time && !(itrace->wanted & SYNTH_TIMELESS))
		attr.sample_type |= PERF_SAMPLE_TIME;
	if (context->facts->has_cpu)
		attr.sample_type |= PERF_SAMPLE_CPU;
	if (kind == LINE_BRANCH)
		attr.sample_type |= PERF_SAMPLE_ADDR;
	else if (itrace->callchain_size)
		attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	return attr;
}

static char *synthesised_name(enum line_kind kind, const struct perf_event_attr *attr)
{
	if (kind == LINE_BRANCH || kind == LINE_INSTRUCTION)
		return perfdata_name_attr(attr);
	return xstrdup(kind == LINE_TRANSACTION ? "transactions" : line_kind_name(kind));
}

static bool is_synthesised(const struct print_context *context, enum line_kind kind)
{
	static const unsigned int wanted_by[] = {
		[LINE_BRANCH] = SYNTH_BRANCHES,
		[LINE_INSTRUCTION] = SYNTH_INSTRUCTIONS,
		[LINE_TRANSACTION] = SYNTH_TRANSACTIONS,
		[LINE_PTWRITE] = SYNTH_PTWRITES,
	};

	if (!context->session->source ||
	    (!context->session->source->format->prints_notices && kind > LINE_INSTRUCTION))
		return false;
	return context->options->itrace.wanted &
	       (kind < ARRAY_SIZE(wanted_by) ? wanted_by[kind] : SYNTH_POWER);
}

static void align_label(struct line_layout *layout, size_t width)
{
	AUTO_FREE char *name = layout->label;
	size_t length = escape_text_width(name);

	layout->label = xasprintf("%*s%s: ", width > length ? (int)(width - length) : 0, "", name);
}

static void align_labels(struct layouts *layouts)
{
	size_t width = 0;

	array_for_each(layout, &layouts->recorded)
		width = max_u64(width, escape_text_width(layout->label));
	for (int kind = 0; kind < LINE_SAMPLE; kind++) {
		if (is_synthesised(layouts->context, kind))
			width = max_u64(width, strlen(layouts->synthesised[kind].label));
	}
	width = min_u64(width, MAX_LABEL_WIDTH);
	array_for_each(layout, &layouts->recorded)
		align_label(layout, width);
	for (int kind = 0; kind < LINE_SAMPLE; kind++)
		align_label(&layouts->synthesised[kind], width);
}

/* Called at the first line, when a pipe has told of its events. */
static void layouts_settle(struct layouts *layouts)
{
	const struct perf_event_attr *first[EVENT_CLASSES] = { 0 };

	forget(layouts);
	array_for_each(event, &metadata_of(layouts)->events) {
		const struct perf_event_attr *attr = &(*event)->attr;
		enum event_class class = class_of(attr);

		first[class] = first[class] ?: attr;
		array_push(&layouts->recorded,
			   layout_for(layouts, class, first, attr, xstrdup((*event)->name)));
	}
	for (int kind = 0; kind < LINE_SAMPLE; kind++) {
		struct perf_event_attr attr = synthesised_attr(layouts->context, kind);

		layouts->synthesised[kind] =
			layout_for(layouts, kind < LINE_PTWRITE ? CLASS_HARDWARE : CLASS_SYNTH,
				   first, &attr, synthesised_name(kind, &attr));
	}
	align_labels(layouts);
	layouts->is_settled = true;
}

static const struct line_layout *layout_of_event(struct layouts *layouts,
						 const struct perfdata_event *event)
{
	if (event->index >= layouts->recorded.count)
		layouts_settle(layouts);
	return &layouts->recorded.items[event->index];
}

static inline const struct line_layout *layout_of_line(struct layouts *layouts,
						       const struct line *line)
{
	if (line->kind == LINE_SAMPLE)
		return layout_of_event(layouts, line->record->event);
	if (unlikely(!layouts->is_settled))
		layouts_settle(layouts);
	return &layouts->synthesised[line->kind];
}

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
	struct line_cache lines;
	struct line_disassemblers disassemblers;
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

static void print_task(struct output *output, const struct line_layout *layout, const char *comm,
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

static void write_head(void *context, struct output *output, const struct line *line)
{
	struct text_printer *self = context;
	const struct line_layout *layout = layout_of_line(&self->layouts, line);
	const struct thread *thread = line->thread;

	print_task(output, layout, line_comm(line), thread ? thread->pid : -1,
		   thread ? thread->tid : -1);
	if (layout->fields & FIELD_CPU)
		print_cpu(output, line->cpu);
	if (layout->fields & FIELD_TIME) {
		size_t digits = text_time(output, line->time, self->context.options->nanoseconds);

		line_head_mark_fraction(&self->lines.head, digits);
		output_string(output, ": ");
	}
	if (layout->fields & FIELD_PERIOD) {
		output_decimal(output, line->period, PERIOD_WIDTH);
		output_char(output, ' ');
	}
	if (layout->fields & FIELD_EVENT)
		escape_text(output, layout->label);
}

static void print_flags(struct text_printer *self, struct output *output, unsigned int flags)
{
	char *text = self->flags[flags];

	if (unlikely(!*text)) {
		struct flags_text words = line_flags_text(flags);
		bool marks = words.is_name && flags & FLAG_IN_TRANSACTION;

		snprintf(text, FLAGS_WIDTH + 1, "  %-18.18s%3s ", words.text, marks ? "(x)" : "");
	}
	output_bytes(output, text, FLAGS_WIDTH);
}

static void print_place(struct text_printer *self, struct output *output,
			struct mapped_address place, uint32_t style)
{
	text_cache_print_place(&self->places, output, place, style, text_place);
}

static void print_callchain(struct text_printer *self, struct output *output,
			    const struct line *line, uint32_t fields)
{
	output_char(output, '\n');
	array_for_each(place, &line->stacks->callchain) {
		output_char(output, '\t');
		print_place(self, output, *place, (fields & PLACE_STYLES) | STYLE_IN_CALLCHAIN);
		if (fields & FIELD_SRCLINE)
			print_place(self, output, *place, FIELD_SRCLINE);
		output_char(output, '\n');
	}
}

/* Returns whether the source line is still to be printed. */
static bool print_ip(struct text_printer *self, struct output *output,
		     const struct line_layout *layout, const struct line *line)
{
	if (!(layout->fields & FIELD_IP))
		return false;
	if (layout->has_callchain && line->stacks && line->stacks->has_callchain) {
		print_callchain(self, output, line, layout->fields);
		return false;
	}
	output_char(output, ' ');
	print_place(self, output, line->from, layout->fields & PLACE_STYLES);
	return layout->fields & FIELD_SRCLINE;
}

static void print_calling_dso(struct text_printer *self, struct output *output,
			      struct mapped_address place)
{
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
	struct mapped_address place = enters ? line->to : line->from;
	size_t indent = line->depth * INDENT_PER_CALL;

	if (!place.address || !(enters || line->flags & (FLAG_RETURN | FLAG_END)))
		return 0;

	const struct symbol *symbol =
		place.region ? image_named_symbol_at(place.region->image, place_offset(place)) :
			       NULL;

	output_repeat(output, ' ', indent);
	if (symbol)
		return indent + escape_text(output, symbol_name(symbol));
	output_hex(output, place.address, ADDRESS_WIDTH);
	return indent + ADDRESS_WIDTH;
}

/* The column moves in big steps and is slow to shrink, so that what follows it stays aligned. */
static void print_indented_call(struct text_printer *self, struct output *output,
				const struct line *line, uint32_t fields)
{
	const size_t step = 32, margin = 4, slack = 52;

	if (fields & FIELD_DSO && !(fields & (FIELD_IP | FIELD_ADDR)))
		print_calling_dso(self, output, line->from);

	size_t width = print_function(output, line);

	if (width > self->call_column || (width && width + slack < self->call_column))
		self->call_column = align_up(width + margin, step);
	output_repeat(output, ' ', self->call_column - width);
}

static void print_branch(struct text_printer *self, struct output *output,
			 const struct line_layout *layout, const struct line *line)
{
	if (layout->fields & FIELD_CALLINDENT)
		print_indented_call(self, output, line, layout->fields);

	bool source_is_due = print_ip(self, output, layout, line);

	if (layout->shows_target) {
		output_string(output, " => ");
		print_place(self, output, line->to, layout->fields & PLACE_STYLES);
	}
	if (source_is_due)
		print_place(self, output, line->from, FIELD_SRCLINE);
}

static void print_sample(struct text_printer *self, struct output *output,
			 const struct line_layout *layout, const struct line *line)
{
	uint32_t fields = layout->fields;

	if (fields & FIELD_TRACE && line->record &&
	    line->record->event->attr.type == PERF_TYPE_TRACEPOINT)
		escape_text(output, tracepoints_describe(self->context.tracepoints, line->record) ?:
					    "[cannot be printed]");
	if (fields & FIELD_SYNTH && line->kind >= LINE_PTWRITE)
		text_payload(output, line, self->context.facts);
	if (fields & FIELD_ADDR)
		print_place(self, output, line->to,
			    layout->addr_is_place ? fields & PLACE_STYLES : 0);
	if (print_ip(self, output, layout, line))
		print_place(self, output, line->from, FIELD_SRCLINE);
	if (fields & FIELD_BRSTACK && line->stacks)
		text_branch_stack(output, line->stacks, fields);
}

static void print_disassembly(struct text_printer *self, struct output *output,
			      const struct line *line)
{
	CLEANUP(buffer_deinit) struct buffer text = { 0 };

	if (!line_disassemble(line, &self->disassemblers, &text))
		return;
	output_string(output, "\t\t");
	escape_text(output, buffer_string(&text));
}

static void write_tail(void *context, struct output *output, const struct line *line)
{
	struct text_printer *self = context;
	const struct line_layout *layout = layout_of_line(&self->layouts, line);

	if (layout->fields & FIELD_FLAGS)
		print_flags(self, output, line->flags);
	if (layout->is_branch)
		print_branch(self, output, layout, line);
	else
		print_sample(self, output, layout, line);
	if (layout->fields & (FIELD_INSN | FIELD_INSNLEN))
		text_instruction(output, line, layout->fields);
	if (layout->fields & FIELD_DISASM)
		print_disassembly(self, output, line);
	output_char(output, '\n');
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
	struct output *output = self->context.output;

	if (unlikely(line->kind > LINE_SAMPLE)) {
		if (line->kind == LINE_GAP)
			print_gap(self, line);
		return;
	}

	const struct line_layout *layout = layout_of_line(&self->layouts, line);

	if (!layout->fields)
		return;
	line_cache_print_head(&self->lines, output, layout, line, write_head, self);
	line_cache_print_tail(&self->lines, output, layout->fields, line, write_tail, self);
}

static void text_side_band(struct printer *printer, const struct perfdata_record *record)
{
	struct text_printer *self = container_of(printer, struct text_printer, printer);
	struct output *output = self->context.output;

	if (record->event) {
		const struct line_layout *layout = layout_of_event(&self->layouts, record->event);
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

	line_disassemblers_deinit(&self->disassemblers);
	line_cache_deinit(&self->lines);
	text_cache_deinit(&self->places);
	layouts_deinit(&self->layouts);
	free(self);
}

struct printer *text_printer_create(const struct print_context *context)
{
	static const struct printer_ops ops = { .line = text_line,
						.record = text_side_band,
						.finish = text_finish };
	struct text_printer *self = xcalloc(1, sizeof(*self));

	self->printer.ops = &ops;
	self->context = *context;
	self->layouts.context = &self->context;
	text_cache_init(&self->places);
	line_cache_init(&self->lines);
	return &self->printer;
}
