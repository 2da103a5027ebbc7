#include "util/output/script/layout.h"

#include "util/base/escape.h"
#include "util/perfdata/attr.h"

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

void layouts_deinit(struct layouts *layouts)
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
static struct layout layout_for(const struct layouts *layouts, enum event_class class,
				const struct perf_event_attr *const *first,
				const struct perf_event_attr *attr, char *name)
{
	const struct script_options *options = layouts->context->options;
	struct layout layout = { .fields = fields_for(layouts, class, first, attr), .label = name };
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

static void align_label(struct layout *layout, size_t width)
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

void layouts_settle(struct layouts *layouts)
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

const struct layout *layout_of_event(struct layouts *layouts, const struct perfdata_event *event)
{
	if (event->index >= layouts->recorded.count)
		layouts_settle(layouts);
	return &layouts->recorded.items[event->index];
}
