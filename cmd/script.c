#include "util/output/script/script.h"

#include "cmd/common/call_filter.h"
#include "cmd/common/destination.h"
#include "cmd/common/input.h"

/* Each --show-*-events has the value OPTION_SHOW plus its enum shown_records. */
enum {
	OPTION_ITRACE = FIRST_OWN_OPTION,
	OPTION_NO_ITRACE,
	OPTION_NANOSECONDS,
	OPTION_INSTRUCTION_TRACE,
	OPTION_CALL_TRACE,
	OPTION_CALL_RETURN_TRACE,
	OPTION_FORMAT,
	OPTION_LAST,
	OPTION_CALL_AT,
	OPTION_XED,
	OPTION_HEADER,
	OPTION_HEADER_ONLY,
	OPTION_SHOW,
};

static struct error *take_shorthand(struct script_options *options, const char *itrace,
				    const char *fields)
{
	options->nanoseconds = true;
	TRY(itrace_options_parse(&options->itrace, itrace));
	return field_choices_parse(&options->fields, fields);
}

static struct error *take_instruction_trace(struct script_options *options, const char *form)
{
	static const char *const forms[] = { "raw", "disasm" };
	int disassembles = 0;

	if (form)
		TRY(command_choose("--insn-trace", form, forms, ARRAY_SIZE(forms), &disassembles));
	return take_shorthand(options, "i0nse",
			      disassembles ? "+disasm,-event,-period" : "+insn,-event,-period");
}

static struct error *take_format(struct script_options *options, const char *text)
{
	static const char *const formats[] = {
		[SCRIPT_TEXT] = "text", [SCRIPT_JSONL] = "jsonl", [SCRIPT_CSV] = "csv"
	};
	int choice;

	TRY(command_choose("--format", text, formats, ARRAY_SIZE(formats), &choice));
	options->format = choice;
	return NULL;
}

static struct error *take_option(void *context, int option, const char *argument)
{
	struct script_options *options = context;

	switch (option) {
	case OPTION_ITRACE:
		return itrace_options_parse(&options->itrace, argument);
	case OPTION_NO_ITRACE:
		options->itrace = (struct itrace_options){ .period = 1 };
		return NULL;
	case 'F':
		return field_choices_parse(&options->fields, argument);
	case 'G':
		options->hide_callchains = true;
		return NULL;
	case OPTION_NANOSECONDS:
		options->nanoseconds = true;
		return NULL;
	case OPTION_INSTRUCTION_TRACE:
		return take_instruction_trace(options, argument);
	case OPTION_CALL_TRACE:
		options->pad_dso = true;
		return take_shorthand(options, "cewp", "-ip,-addr,-event,-period,+callindent");
	case OPTION_CALL_RETURN_TRACE:
		return take_shorthand(options, "crewp",
				      "-ip,-addr,-event,-period,+callindent,+flags");
	case OPTION_CALL_AT:
		return parse_number("--call-at", argument, 1, UINT64_MAX, &options->call_at);
	case OPTION_XED:
		options->disassembles_bytes = true;
		return NULL;
	case OPTION_HEADER:
	case OPTION_HEADER_ONLY:
		options->header = option == OPTION_HEADER ? HEADER_FIRST : HEADER_ONLY;
		return NULL;
	case OPTION_FORMAT:
		return take_format(options, argument);
	case OPTION_LAST:
		return parse_number("--last", argument, 1, SCRIPT_MAX_LAST, &options->last);
	default:
		options->shown |= option - OPTION_SHOW;
		return NULL;
	}
}

static struct option_set script_option_set(struct script_options *options)
{
	static const struct option names[] = {
		{ "itrace", optional_argument, NULL, OPTION_ITRACE },
		{ "no-itrace", no_argument, NULL, OPTION_NO_ITRACE },
		{ "fields", required_argument, NULL, 'F' },
		{ "hide-call-graph", no_argument, NULL, 'G' },
		{ "ns", no_argument, NULL, OPTION_NANOSECONDS },
		{ "insn-trace", optional_argument, NULL, OPTION_INSTRUCTION_TRACE },
		{ "call-trace", no_argument, NULL, OPTION_CALL_TRACE },
		{ "call-ret-trace", no_argument, NULL, OPTION_CALL_RETURN_TRACE },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ "last", required_argument, NULL, OPTION_LAST },
		{ "call-at", required_argument, NULL, OPTION_CALL_AT },
		{ "xed", no_argument, NULL, OPTION_XED },
		{ "header", no_argument, NULL, OPTION_HEADER },
		{ "header-only", no_argument, NULL, OPTION_HEADER_ONLY },
		{ "show-mmap-events", no_argument, NULL, OPTION_SHOW + SHOW_MMAP },
		{ "show-task-events", no_argument, NULL, OPTION_SHOW + SHOW_TASK },
		{ "show-switch-events", no_argument, NULL, OPTION_SHOW + SHOW_SWITCH },
		{ "show-lost-events", no_argument, NULL, OPTION_SHOW + SHOW_LOST },
		{ "show-text-poke-events", no_argument, NULL, OPTION_SHOW + SHOW_TEXT_POKE },
		{ "show-bpf-events", no_argument, NULL, OPTION_SHOW + SHOW_BPF },
		{ "show-cgroup-events", no_argument, NULL, OPTION_SHOW + SHOW_CGROUP },
		{ "show-namespace-events", no_argument, NULL, OPTION_SHOW + SHOW_NAMESPACE },
		{ "show-round-events", no_argument, NULL, OPTION_SHOW + SHOW_ROUND },
		{ 0 },
	};

	return (struct option_set){ "F:G", names, take_option, options };
}

static struct error *read_options(int argc, char **argv, struct script_options *options,
				  struct input *input)
{
	struct option_set sets[] = { script_option_set(options),
				     call_filter_option_set(&options->filter),
				     input_option_set(input) };

	field_choices_init(&options->fields);
	TRY(command_parse(&script_command, argc, argv, sets, ARRAY_SIZE(sets)));
	if (options->disassembles_bytes && script_prints_field(options, FIELD_INSN))
		TRY(field_choices_parse(&options->fields, "-insn,+disasm"));
	if (options->header && options->format != SCRIPT_TEXT)
		return error_hint(error_usage("--header goes only with --format text"),
				  "'itrace report --format json' describes the recording");
	if (!options->itrace.period)
		TRY(itrace_options_parse(&options->itrace, options->last ? "b" : NULL));
	if (options->last && !(options->itrace.wanted & SYNTH_BRANCHES))
		return error_usage("--last shows branches, so --itrace needs b, c or r");
	return input_expect_no_operands(argc, argv);
}

/* Returns whether anything is missing from the lines. */
static bool report_gaps(const struct session *session, const struct script_totals *totals)
{
	CLEANUP(buffer_deinit) struct buffer kinds = { 0 };
	uint64_t count = 0;

	for (int kind = 0; kind < GAP_KINDS; kind++) {
		if (totals->gaps[kind])
			buffer_printf(&kinds, "%s%s %s", count ? ", " : "",
				      format_count(totals->gaps[kind]).text, gap_kind_name(kind));
		count += totals->gaps[kind];
	}
	if (count)
		notify(&stderr_notifier,
		       "the trace has %s gap%s (%s)\n"
		       "--itrace with e shows where they are, and 'itrace report' what to do",
		       format_count(count).text, plural(count), buffer_string(&kinds));
	return count || session->recording.incomplete;
}

static bool is_empty(const struct session *session)
{
	return session->source && !session->recording.trace_bytes && !session->recording.samples;
}

static struct error *script_input(struct input *input, int argc, char **argv)
{
	struct script_options options = { 0 };
	struct script_totals totals;
	struct output output;

	TRY(read_options(argc, argv, &options, input));
	TRY(input_open(input));
	standard_output_open(&output);
	if (input->count.threads > 1)
		output_use_thread(&output);

	struct error *error = script_print(input->session, &options, &output, &totals);

	TRY(error_first(error, output_close(&output)));
	if (options.last && !input->session->source)
		return error_create(
			"--last needs an instruction trace, and the input has only samples");
	/* stackcollapse-perf.pl and its likes print nothing for such lines, and do not say why. */
	if (!options.itrace.callchain_size && input->session->source &&
	    standard_output_feeds("collapse"))
		notify(&stderr_notifier,
		       "these lines of a trace have no call stacks to collapse\n"
		       "for a flame graph, use 'itrace export --to folded', or --itrace=i1000ig128");
	input->has_gaps = report_gaps(input->session, &totals);
	if (!input->has_gaps && options.itrace.wanted && options.header != HEADER_ONLY &&
	    !options.shown && is_empty(input->session))
		return error_create("%s has no instructions: its trace is empty",
				    input->options.path);
	return NULL;
}

static int script_run(int argc, char **argv)
{
	return input_run(script_input, argc, argv);
}

static const char *const help[] = {
	"usage: itrace script [INPUT] [--itrace=LETTERS] [-F FIELDS] [--format FORM] [--last N]\n\n"
	"Prints a trace and its samples in time order, line by line, as perf script does.\n\n"
	"Options:\n"
	"      --itrace=LETTERS   what to make of the trace (default: cxwp)\n"
	"            b branches, c calls, r returns, i[N[i|t|ms|us|ns]] instructions,\n"
	"            x transactions, w ptwrite, p power events, e[-o][-l] decode errors,\n"
	"            g[N] call chains, l[N] last branches, sN skip N lines, Z ignore time\n"
	"      --no-itrace        only the recorded samples\n"
	"  -F, --fields LIST      the fields to print, or +FIELD,-FIELD to change them:\n"
	"            comm pid tid cpu time period event ip addr sym symoff dso flags\n"
	"            callindent insn insnlen disasm srcline brstack synth trace\n"
	"      --ns               times in nanoseconds\n"
	"      --insn-trace[=disasm]  every instruction, with its bytes or disassembled\n"
	"      --xed              disassembly in the place of the bytes\n"
	"      --call-trace       calls, indented by depth\n"
	"      --call-ret-trace   calls and returns, indented by depth\n"
	"      --graph-function LIST  only what happens inside calls of these functions\n"
	"      --call-at N        only the call after a thread's N-th instruction, as latency gives it\n"
	"  -S, --symbols LIST     only lines from these functions; * matches anything\n"
	"  -d, --dsos LIST        only lines from these images\n"
	"      --max-stack N      at most N frames of a call chain, and N levels of indented calls\n"
	"      --header, --header-only  describe the recording first, or only that\n"
	"  -G, --hide-call-graph  leave out call chains\n"
	"      --show-KIND-events mmap, task, switch, lost, text-poke, bpf, cgroup, namespace, round\n"
	"      --format FORM      text (default), jsonl or csv\n"
	"      --last N           each thread's last N branches, and its call stack at the end\n",
	input_help,
	"\nExamples:\n"
	"  itrace script --call-trace | less\n"
	"  itrace script --call-ret-trace --graph-function main --max-stack 2\n"
	"  itrace script --last 20\n"
	"  itrace script --itrace=b -F tid,flags,ip,sym,addr\n"
	"  itrace record -o - -- ls | itrace script -i - --format jsonl | head\n",
	NULL,
};

const struct command script_command = {
	.name = "script",
	.summary = "print branches, instructions and samples in time order",
	.help = help,
	.run = script_run,
};
