#include <unistd.h>

#include "cmd/common/destination.h"
#include "cmd/common/input.h"
#include "cmd/report/browse.h"
#include "cmd/report/page.h"
#include "util/analysis/lookup.h"
#include "util/output/summary.h"

#define DEFAULT_TEXT_ROWS 20
#define DEFAULT_HTML_ROWS 1000
#define DEFAULT_TREE_ROWS 50

enum report_format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_CSV,
	FORMAT_HTML,
};

enum {
	OPTION_FORMAT = FIRST_OWN_OPTION,
	OPTION_BY,
	OPTION_CHILDREN,
	OPTION_NO_CHILDREN,
	OPTION_INLINE,
	OPTION_NO_INLINE,
	OPTION_PERCENT_LIMIT,
	OPTION_SHORT_NAMES,
	OPTION_STDIO,
	OPTION_ITRACE,
	OPTION_TUI,
};

struct report_options {
	struct view_options view;
	bool has_view, has_row_limit, has_percent_limit;
	bool short_names, inlined, browses;
	int format;
};

static struct error *report_take_view(struct report_options *options, const char *name)
{
	int kind;

	TRY(command_choose("--by", name, view_names, VIEW_KINDS, &kind));
	options->view.kind = kind;
	options->has_view = true;
	return NULL;
}

static struct error *report_take_option(void *context, int option, const char *argument)
{
	static const char *const formats[] = { "text", "json", "csv", "html" };
	struct report_options *options = context;
	struct view_options *view = &options->view;

	switch (option) {
	case OPTION_FORMAT:
		return command_choose("--format", argument, formats, ARRAY_SIZE(formats),
				      &options->format);
	case OPTION_SHORT_NAMES:
		options->short_names = true;
		return NULL;
	case OPTION_ITRACE:
		return error_hint(
			error_usage("report has no --itrace: it counts every instruction"),
			"perf's --itrace=i1i is --by function here, and --itrace=g is -g");
	case OPTION_STDIO:
	case OPTION_TUI:
		options->browses = option == OPTION_TUI;
		return NULL;
	case OPTION_INLINE:
	case OPTION_NO_INLINE:
		options->inlined = option == OPTION_INLINE;
		return NULL;
	case OPTION_BY:
		return report_take_view(options, argument);
	case 'g':
		return report_take_view(options, view_names[VIEW_TREE]);
	case OPTION_PERCENT_LIMIT:
		options->has_percent_limit = true;
		return parse_percent("--percent-limit", argument, &view->percent_limit);
	case 'n':
		options->has_row_limit = true;
		return parse_number("-n", argument, 0, UINT64_MAX, &view->row_limit);
	case 's':
		view->sort = argument;
		return NULL;
	case 'd':
		view->dsos = argument;
		return NULL;
	case 'S':
		view->symbols = argument;
		return NULL;
	default:
		view->children = option == OPTION_CHILDREN;
		return NULL;
	}
}

static void report_write_text(struct output *output, const struct profile *profile,
			      const struct view *view, const struct report_options *options)
{
	struct text_style style = terminal_style(STDOUT_FILENO);

	style.short_names = options->short_names;
	summary_write_text(output, profile, &style);
	output_char(output, '\n');
	if (view_table(view)->row_count)
		report_table_write_text(output, view_table(view), &style);
	else if (options->view.dsos || options->view.symbols)
		output_string(output, "No rows. A name must match whole; * matches anything.\n");
	else
		output_string(output, "No rows.\n");
}

static struct error *report_write(const struct profile *profile, const struct view *view,
				  const struct report_options *options)
{
	struct output output;

	standard_output_open(&output);
	if (options->format == FORMAT_TEXT) {
		report_write_text(&output, profile, view, options);
	} else if (options->format == FORMAT_CSV) {
		report_table_write_csv(&output, view_table(view));
	} else {
		struct fields fields = fields_document(&output, FIELDS_SPACED_JSON);

		summary_write_json(&fields, profile, view_names[options->view.kind]);
		report_table_write_json(&fields, view_table(view));
		fields_finish(&fields);
	}
	return output_close(&output);
}

/* CSV has no header that could say so. */
static void report_warn(const struct profile *profile)
{
	if (profile_has_gaps(profile))
		notify(&stderr_notifier, "the recording has gaps; the text report lists them");
	else if (!profile_is_exact(profile))
		notify(&stderr_notifier, "these are samples, so shares are estimates");
}

/* The keys by which perf's --sort groups rows, the finest first, and the view that does so here. */
static const struct {
	const char *key;
	enum view_kind kind;
	bool also_orders; /* it is a key of the default views too */
} perf_groupings[] = {
	{ "srcline", VIEW_LINE, false },   { "sym", VIEW_FUNCTION, true },
	{ "symbol", VIEW_FUNCTION, true }, { "dso", VIEW_DSO, true },
	{ "comm", VIEW_THREAD, false },	   { "pid", VIEW_THREAD, false },
	{ "tid", VIEW_THREAD, false },	   { "overhead", VIEW_FUNCTION, false },
};

/* Without --by, a --sort that only perf could mean picks the view. */
static void report_take_grouping(struct report_options *options)
{
	AUTO_FREE char *list = xstrdup(options->view.sort);
	size_t finest = ARRAY_SIZE(perf_groupings);
	bool is_order = true, has_threads = false;

	for (char *rest = list, *key; (key = strsep(&rest, ","));) {
		size_t i = 0;

		key += strspn(key, " ");
		while (i < ARRAY_SIZE(perf_groupings) &&
		       strcasecmp(key, perf_groupings[i].key) != 0)
			i++;
		if (i == ARRAY_SIZE(perf_groupings))
			return;
		finest = min_u64(finest, i);
		is_order &= perf_groupings[i].also_orders;
		has_threads |= perf_groupings[i].kind == VIEW_THREAD;
	}
	if (finest == ARRAY_SIZE(perf_groupings))
		return;
	if (is_order) {
		if (options->format == FORMAT_TEXT && !options->view.children && !options->inlined)
			notify(&stderr_notifier,
			       "--sort only orders the rows; perf's --sort %s is --by %s here",
			       options->view.sort, view_names[perf_groupings[finest].kind]);
		return;
	}
	options->view.kind = perf_groupings[finest].kind;
	options->has_view = true;
	notify(&stderr_notifier, "perf's --sort %s is --by %s here%s", options->view.sort,
	       view_names[options->view.kind],
	       has_threads && options->view.kind != VIEW_THREAD ?
		       ", over all threads; --pid and --tid select some" :
		       "");
	options->view.sort = NULL;
}

static void report_take_defaults(struct report_options *options)
{
	if (!options->has_view && options->view.sort)
		report_take_grouping(options);
	if (!options->has_view && (options->view.children || options->inlined))
		options->view.kind = VIEW_FUNCTION;
	/* The page's tree is its flame graph. */
	if (options->view.kind == VIEW_TREE && options->format == FORMAT_HTML) {
		options->view.kind = VIEW_FUNCTION;
		options->view.children = true;
	}
	if (!options->has_row_limit && options->format == FORMAT_TEXT && !options->browses) {
		if (options->view.kind != VIEW_TREE)
			options->view.row_limit = DEFAULT_TEXT_ROWS;
		else if (!options->has_percent_limit)
			options->view.row_limit = DEFAULT_TREE_ROWS;
	}
	if (!options->has_row_limit && options->format == FORMAT_HTML)
		options->view.row_limit = DEFAULT_HTML_ROWS;
}

/* @screen is for the browser, or NULL. */
static struct error *report(struct input *input, struct report_options *options,
			    struct screen *screen)
{
	AUTO_FREE char *filter =
		chosen_rows(options->view.dsos, options->view.symbols, options->view.percent_limit);
	struct profile *profile = &input->profile;
	bool is_html = options->format == FORMAT_HTML;
	struct view *view;

	report_take_defaults(options);
	TRY(view_check_options(&options->view));
	if (screen)
		TRY(browse_prepare(screen, input));
	profile->calls.wanted = view_call_forms(&options->view) | (is_html ? CALLS_TREE : 0);
	input->count.is_timed = is_html;
	TRY(input_load(input));
	profile->filter = filter;
	profile->shows_inlined =
		options->inlined ||
		symbols_name_inlined(options->view.symbols, profile, options->view.dsos);
	if (!options->has_view && profile->is_sampled)
		options->view.kind = VIEW_FUNCTION;
	if (profile->sampling.lacks_user_chains && (view_call_forms(&options->view) || is_html))
		notify(&stderr_notifier, "the call chains have no callers in user space; "
					 "record with -g or --call-graph dwarf, not with lbr");
	if (screen)
		return browse_input(screen, input, &options->view);
	if (is_html)
		return report_html(input, &options->view);
	if (view_call_forms(&options->view))
		TRY(input_find_calls(input, view_call_forms(&options->view), "this view"));
	TRY(view_create(profile, &options->view, &view));
	if (options->format == FORMAT_CSV)
		report_warn(profile);

	struct error *error = report_write(profile, view, options);

	view_destroy(view);
	return error;
}

static struct error *report_browse(struct input *input, struct report_options *options)
{
	if (options->format != FORMAT_TEXT)
		return error_usage("--tui does not go with --format");

	CLEANUP(screen_deinit) struct screen screen;

	screen_init(&screen);
	return report(input, options, &screen);
}

static struct error *report_input(struct input *input, int argc, char **argv)
{
	static const struct option names[] = {
		{ "by", required_argument, NULL, OPTION_BY },
		{ "call-graph", no_argument, NULL, 'g' },
		{ "children", no_argument, NULL, OPTION_CHILDREN },
		{ "no-children", no_argument, NULL, OPTION_NO_CHILDREN },
		{ "inline", no_argument, NULL, OPTION_INLINE },
		{ "no-inline", no_argument, NULL, OPTION_NO_INLINE },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		/* What perf needs to print text, which is the default here. */
		{ "stdio", no_argument, NULL, OPTION_STDIO },
		{ "tui", no_argument, NULL, OPTION_TUI },
		{ "itrace", optional_argument, NULL, OPTION_ITRACE },
		{ "short-names", no_argument, NULL, OPTION_SHORT_NAMES },
		{ "rows", required_argument, NULL, 'n' },
		{ "sort", required_argument, NULL, 's' },
		{ "dsos", required_argument, NULL, 'd' },
		{ "symbols", required_argument, NULL, 'S' },
		{ "percent-limit", required_argument, NULL, OPTION_PERCENT_LIMIT },
		{ 0 },
	};
	struct report_options options = { 0 };
	const struct option_set sets[] = {
		{ "gn:s:d:S:", names, report_take_option, &options },
		event_option_set(input),
		input_option_set(input),
		shard_option_set(input),
	};

	TRY(command_parse(&report_command, argc, argv, sets, ARRAY_SIZE(sets)));
	if (options.view.kind == VIEW_TREE && optind < argc && access(argv[optind], F_OK))
		return error_hint(error_usage("-g takes no argument, such as '%s'", argv[optind]),
				  "--percent-limit cuts the tree, and --by caller lists callers");
	TRY(input_expect_no_operands(argc, argv));
	return options.browses ? report_browse(input, &options) : report(input, &options, NULL);
}

static int report_run(int argc, char **argv)
{
	return input_run(report_input, argc, argv);
}

const struct command report_command = {
	.name = "report",
	.summary = "show where the instructions or the time went",
	.help =
		(const char *const[]){
			"usage: itrace report [OPTIONS]\n\n"
			"Ranks what a recording ran: exactly from a trace, as an estimate from samples.\n\n"
			"Options:\n"
			"      --by VIEW          block, function, caller, dso, thread, line, edge, loop or\n"
			"                         tree (default: block for a trace, function for samples)\n"
			"  -g, --call-graph       --by tree: the calls, top down; -S gives its root\n"
			"      --children         by function or caller: add the callees, and rank by that\n"
			"      --inline           by function, caller or tree: inlined functions have rows\n"
			"  -n, --rows N           rows to show; 0 is all (default: 20 as text, 1000 as\n"
			"                         html, else all)\n"
			"      --format FORMAT    text, json, csv, or html for one page with every view\n"
			"      --tui              browse every view and the code in the terminal\n"
			"      --short-names      as text, shorten long C++ and Rust names, also in a pipe\n"
			"  -s, --sort KEYS        order by these JSON keys, each with an optional :asc or :desc\n"
			"  -d, --dsos LIST        only these images; * matches anything\n"
			"  -S, --symbols LIST     only these functions\n"
			"      --percent-limit P  only rows with at least this share\n",
			event_help,
			shard_help,
			input_help,
			"\nExamples:\n"
			"  itrace report\n"
			"  itrace report --tui\n"
			"  itrace report --by function --children\n"
			"  itrace report -g -S main --percent-limit 2\n"
			"  itrace report -g --weight time\n"
			"  itrace report --by caller --symbols malloc --sort calls\n"
			"  itrace report --by loop --dsos gzip --percent-limit 1\n"
			"  itrace report --format html >report.html\n"
			"  itrace report -i other.data --format json -n 100\n",
			NULL,
		},
	.run = report_run,
};
