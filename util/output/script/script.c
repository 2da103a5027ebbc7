#include "util/output/script/script.h"

#include "util/output/script/printers.h"
#include "util/output/script/synthesis.h"
#include "util/output/script/text_parts.h"
#include "util/session/sample_chain.h"

struct script {
	struct session *session;
	const struct script_options *options;
	struct trace_facts facts;
	struct tracepoints *tracepoints;
	struct printer *printer;
	struct line_filter *filter; /* or NULL */
	bool header_is_due;
	struct synthesiser synthesiser;
	struct code_view view;	   /* of the recorded sample that is being printed */
	struct line_stacks stacks; /* of a recorded sample */
	struct sample_chain chain;
};

static struct printer *create_printer(struct script *script, struct output *output)
{
	const struct script_options *options = script->options;
	struct print_context context = { output, options, script->session, &script->facts,
					 script->tracepoints };
	struct printer *printer;

	if (options->format != SCRIPT_TEXT)
		printer = structured_printer_create(&context);
	else if (options->last && !options->fields.of[CLASS_HARDWARE].is_changed)
		printer = last_text_printer_create(&context);
	else
		printer = text_printer_create(&context);
	return options->last ?
		       last_printer_create(printer, options->last, &script->synthesiser.histories,
					   script->session) :
		       printer;
}

static struct mapped_address find_place(const struct code_view *view, uint64_t address)
{
	return (struct mapped_address){ address, code_view_find(view, address) };
}

static const char *find_kernel_function(void *context, uint64_t *address)
{
	const struct script *script = context;
	struct location location = place_locate(find_place(&script->view, *address));

	if (location.symbol)
		*address -= location.offset;
	return location.symbol;
}

static void find_stacks(struct line_stacks *stacks, const struct code_view *view,
			struct cursor callchain, struct cursor branches)
{
	stacks->callchain.count = stacks->branches.count = 0;
	while (cursor_left(&callchain)) {
		uint64_t address = cursor_u64(&callchain);

		if (address < (uint64_t)PERF_CONTEXT_MAX)
			array_push(&stacks->callchain, find_place(view, address));
	}
	for (struct perfdata_branch branch; perfdata_next_branch(&branches, &branch);)
		array_push(&stacks->branches,
			   (struct line_branch){ find_place(view, branch.from),
						 find_place(view, branch.to), branch });
}

static void take_sample(struct script *script, const struct perfdata_record *record)
{
	struct machine *machine = script->session->machine;
	struct code_view view = machine_view(machine, record->pid, record->time ?: UINT64_MAX);
	struct line line = {
		.kind = LINE_SAMPLE,
		.cpu = record->cpu,
		.time = record->time,
		.period = record->sample.period,
		.from = find_place(&view, record->sample.ip),
		.to = find_place(&view, record->sample.address),
		.stacks = &script->stacks,
		.record = record,
	};

	if (record->tid != -1)
		line.thread =
			machine_thread(machine, record->tid, record->time) ?:
				machine_add_thread(machine, record->pid, record->tid, record->time);
	script->stacks.has_callchain = record->event->attr.sample_type & PERF_SAMPLE_CALLCHAIN &&
				       !script->options->hide_callchains;
	find_stacks(&script->stacks, &view,
		    sample_chain_read(&script->chain, script->session, &view, record),
		    record->sample.branches);
	script->stacks.callchain.count = min_u64(script->stacks.callchain.count,
						 script->options->filter.max_stack ?: UINT64_MAX);
	script->view = view;
	print_line(script->printer, &line);
}

static bool is_shown(const struct script_options *options, uint32_t type)
{
	static const unsigned int shown_by[] = {
		[PERF_RECORD_MMAP] = SHOW_MMAP,
		[PERF_RECORD_MMAP2] = SHOW_MMAP,
		[PERF_RECORD_COMM] = SHOW_TASK,
		[PERF_RECORD_FORK] = SHOW_TASK,
		[PERF_RECORD_EXIT] = SHOW_TASK,
		[PERF_RECORD_SWITCH] = SHOW_SWITCH,
		[PERF_RECORD_SWITCH_CPU_WIDE] = SHOW_SWITCH,
		[PERF_RECORD_LOST] = SHOW_LOST,
		[PERF_RECORD_TEXT_POKE] = SHOW_TEXT_POKE,
		[PERF_RECORD_KSYMBOL] = SHOW_TEXT_POKE | SHOW_BPF,
		[PERF_RECORD_BPF_EVENT] = SHOW_BPF,
		[PERF_RECORD_CGROUP] = SHOW_CGROUP,
		[PERF_RECORD_NAMESPACES] = SHOW_NAMESPACE,
		[PERFDATA_RECORD_FINISHED_ROUND] = SHOW_ROUND,
	};

	return type < ARRAY_SIZE(shown_by) && options->shown & shown_by[type];
}

static bool is_selected(const struct session *session, const struct perfdata_record *record)
{
	const struct selection *selection = &session->options->selection;
	uint64_t until;

	return selection_has_task(selection, record->pid, record->tid, record->cpu) &&
	       selection_has_time(selection, session->recording.span, record->time, &until);
}

static bool every_event_has_time(const struct perfdata_metadata *metadata)
{
	array_for_each(event, &metadata->events) {
		if (!((*event)->attr.sample_type & PERF_SAMPLE_TIME))
			return false;
	}
	return true;
}

static void take_facts(struct script *script)
{
	const struct session *session = script->session;

	if (!session->source)
		return;
	script->synthesiser.format = session->source->format;
	script->facts = session->source->facts;
	if (session->reader)
		script->facts.has_time &= every_event_has_time(perfdata_metadata(session->reader));
}

static void take_record(struct script *script, const struct perfdata_record *record)
{
	if (record->type == PERFDATA_RECORD_AUXTRACE_INFO)
		take_facts(script);
	else if (record->type == PERF_RECORD_SAMPLE && is_selected(script->session, record))
		take_sample(script, record);
	else if (is_shown(script->options, record->type) && is_selected(script->session, record))
		script->printer->ops->record(script->printer, record);
}

/* A pipe's header comes as records, so --header waits for the first record of another kind. */
static bool describes_recording(const struct stream_item *item)
{
	return item && item->record && item->record->type >= PERFDATA_RECORD_FIRST_USER &&
	       item->record->type != PERFDATA_RECORD_FINISHED_ROUND;
}

static struct error *print_stream(struct script *script, struct flow_stream *stream,
				  struct output *output)
{
	while (!output->errnum) {
		const struct stream_item *item;

		TRY(stream_next(stream, &item));
		if (unlikely(script->header_is_due) && !describes_recording(item)) {
			text_header(output, script->session);
			script->header_is_due = false;
			if (script->options->header == HEADER_ONLY)
				break;
		}
		if (!item)
			break;
		if (item->record)
			take_record(script, item->record);
		else
			synthesiser_take(&script->synthesiser, item);
	}
	return NULL;
}

static void script_init(struct script *script, struct session *session,
			const struct script_options *options, struct output *output)
{
	*script = (struct script){ .session = session,
				   .options = options,
				   .header_is_due = options->header != HEADER_NONE };
	if (session->reader) {
		perfdata_tie(session->reader, output);
		script->tracepoints =
			tracepoints_create(perfdata_metadata(session->reader),
					   &(struct kernel_names){ find_kernel_function, script });
	}
	script->printer = create_printer(script, output);
	if (call_filter_is_set(&options->filter) || options->call_at) {
		script->filter =
			line_filter_create(script->printer, options,
					   machine_images(session->machine), &session->recording);
		script->printer = line_filter_printer(script->filter);
	}
	synthesiser_init(&script->synthesiser, options, &script->facts, &script->session->recording,
			 script->printer);
	script->synthesiser.filter = script->filter;
	take_facts(script);
}

static void script_deinit(struct script *script)
{
	script->printer->ops->finish(script->printer);
	synthesiser_deinit(&script->synthesiser);
	array_deinit(&script->stacks.callchain);
	array_deinit(&script->stacks.branches);
	sample_chain_deinit(&script->chain);
	tracepoints_destroy(script->tracepoints);
	if (script->session->reader)
		perfdata_tie(script->session->reader, NULL);
}

struct error *script_print(struct session *session, const struct script_options *options,
			   struct output *output, struct script_totals *totals)
{
	CLEANUP(script_deinit) struct script script;
	struct flow_stream *stream;

	script_init(&script, session, options, output);

	struct stream_options wanted = {
		.detail = synthesiser_detail(&script.synthesiser),
		.records = true,
		.without_trace = !options->itrace.wanted || options->header == HEADER_ONLY,
		.times = options->itrace.wanted & SYNTH_INSTRUCTIONS ?
				 TIMES_OF_PERF_BY_INSTRUCTION :
				 TIMES_OF_PERF,
		.timeless = options->itrace.wanted & SYNTH_TIMELESS,
	};

	TRY(stream_open(session, &wanted, &stream));

	struct error *error = print_stream(&script, stream, output);

	stream_close(stream);
	if (script.filter && !error && !output->errnum && options->header != HEADER_ONLY)
		line_filter_warn(script.filter, session->options->notifier);
	memcpy(totals->gaps, script.synthesiser.gaps, sizeof(totals->gaps));
	totals->gaps[GAP_LOST] += session->recording.lost_gaps;
	return error;
}
