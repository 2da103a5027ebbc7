#include "cmd/record/options.h"

#include <limits.h>
#include <unistd.h>

#include "util/image/build_id_cache.h"
#include "util/record/signals.h"

#define DEFAULT_TRIGGER_INTERVAL_NS (100 * NS_PER_MS)
#define MAX_COMPRESSION_LEVEL 22
#define MAX_RING_SIZE (64 * GIB)

enum {
	OPTION_FILTER = 256,
	OPTION_CALL_GRAPH,
	OPTION_SWITCH_EVENTS,
	OPTION_COUNTERS,
	OPTION_SYSROOT,
	OPTION_PER_THREAD,
	OPTION_AUX_SAMPLE,
	OPTION_SNAPSHOT_ON,
	OPTION_MAX_SNAPSHOTS,
	OPTION_SNAPSHOT_INTERVAL,
	OPTION_CONTROL,
	OPTION_FORWARD_SIGNALS,
	OPTION_SWITCH_OUTPUT,
	OPTION_SWITCH_MAX_FILES,
	OPTION_MAX_SIZE,
	OPTION_KCORE,
	OPTION_BUILDID_DIR,
};

static const struct notifier silent_notifier;

static const struct option event_names[] = {
	{ "event", required_argument, NULL, 'e' },
	{ "filter", required_argument, NULL, OPTION_FILTER },
	{ "freq", required_argument, NULL, 'F' },
	{ "count", required_argument, NULL, 'c' },
	{ "call-graph", required_argument, NULL, OPTION_CALL_GRAPH },
	{ "switch-events", no_argument, NULL, OPTION_SWITCH_EVENTS },
	{ "counters", required_argument, NULL, OPTION_COUNTERS },
	{ "sysroot", required_argument, NULL, OPTION_SYSROOT },
	{ 0 },
};

static struct error *take_filter(struct record_options *options, const char *filter)
{
	if (!options->events.count)
		return error_usage("--filter must follow the -e that it is for");
	if (array_last(&options->events)->filter)
		return error_usage("--filter: an event takes one; join several with commas");
	array_last(&options->events)->filter = filter;
	return NULL;
}

static struct error *take_event_option(void *context, int option, const char *argument)
{
	struct record_options *options = context;

	switch (option) {
	case 'e':
		array_push(&options->events, (struct event_request){ .text = argument });
		break;
	case OPTION_FILTER:
		return take_filter(options, argument);
	case 'F':
		return parse_number("-F", argument, 1, NS_PER_SECOND, &options->frequency);
	case 'c':
		return parse_number("-c", argument, 1, INT64_MAX, &options->period);
	case OPTION_CALL_GRAPH:
		return chain_mode_parse("--call-graph", argument, &options->call_graph);
	case 'g':
		options->call_graph.has_chains = true;
		break;
	case OPTION_SWITCH_EVENTS:
		options->switch_events = true;
		break;
	case OPTION_COUNTERS:
		options->counters = argument;
		break;
	case OPTION_SYSROOT:
		options->sysroot = argument;
		break;
	}
	return NULL;
}

static const struct option target_names[] = {
	{ "pid", required_argument, NULL, 'p' },
	{ "tid", required_argument, NULL, 't' },
	{ "all-cpus", no_argument, NULL, 'a' },
	{ "cpu", required_argument, NULL, 'C' },
	{ "per-thread", no_argument, NULL, OPTION_PER_THREAD },
	{ "no-inherit", no_argument, NULL, 'i' },
	{ 0 },
};

static struct error *take_target_option(void *context, int option, const char *argument)
{
	struct record_target *target = context;

	switch (option) {
	case 'p':
		return parse_id_list("-p", argument, &target->pids);
	case 't':
		return parse_id_list("-t", argument, &target->tids);
	case 'C':
		return parse_id_list("-C", argument, &target->cpus);
	case 'a':
		target->all_cpus = true;
		break;
	case OPTION_PER_THREAD:
		target->per_thread = true;
		break;
	case 'i':
		target->no_inherit = true;
		break;
	}
	return NULL;
}

static const struct option mode_names[] = {
	{ "snapshot", optional_argument, NULL, 'S' },
	{ "aux-sample", optional_argument, NULL, OPTION_AUX_SAMPLE },
	{ "mmap-pages", required_argument, NULL, 'm' },
	{ "snapshot-on", required_argument, NULL, OPTION_SNAPSHOT_ON },
	{ "max-snapshots", required_argument, NULL, OPTION_MAX_SNAPSHOTS },
	{ "snapshot-interval", required_argument, NULL, OPTION_SNAPSHOT_INTERVAL },
	{ "control", required_argument, NULL, OPTION_CONTROL },
	{ "forward-signals", required_argument, NULL, OPTION_FORWARD_SIGNALS },
	{ "delay", required_argument, NULL, 'D' },
	{ 0 },
};

static bool has_unit(const char *text)
{
	return *text && !strchr("0123456789", text[strlen(text) - 1]);
}

static struct error *parse_positive_size(const char *what, const char *text, uint64_t *bytes)
{
	TRY(parse_size(what, text, bytes));
	return *bytes ? NULL : error_usage("%s: the size cannot be 0", what);
}

/* Pages, or bytes if it has a unit. As in perf, it is rounded up to a power of two of pages. */
static struct error *parse_ring_size(const char *text, uint64_t *bytes)
{
	uint64_t page = getpagesize();
	uint64_t unit = has_unit(text) ? 1 : page;

	TRY(parse_positive_size("-m", text, bytes));
	if (*bytes > MAX_RING_SIZE / unit)
		return error_usage("-m: '%s' is over the limit of %s", text,
				   format_size(MAX_RING_SIZE).text);
	*bytes = round_up_to_power_of_two(max_u64(*bytes * unit, page));
	return NULL;
}

static struct error *take_ring_sizes(struct record_options *options, const char *text)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *aux = copy;
	const char *data = strsep(&aux, ",");

	if (*data || !aux)
		TRY(parse_ring_size(data, &options->data_size));
	return aux ? parse_ring_size(aux, &options->aux_size) : NULL;
}

static struct error *take_trigger(struct record_options *options, const char *text)
{
	struct trigger trigger;

	TRY(trigger_parse(&trigger, text));
	array_push(&options->triggers, trigger);
	return NULL;
}

/* Milliseconds, as in perf, or a duration with its unit. */
static struct error *take_delay(struct recorder_settings *settings, const char *text)
{
	uint64_t milliseconds;

	if (has_unit(text))
		return parse_duration("-D", text, &settings->delay_ns);
	settings->delay_ns = DELAY_FOR_EVER;
	if (!strcmp(text, "-1"))
		return NULL;
	TRY(parse_number("-D", text, 0, INT_MAX, &milliseconds));
	settings->delay_ns = milliseconds * NS_PER_MS;
	return NULL;
}

static struct error *take_mode_option(void *context, int option, const char *argument)
{
	struct record_arguments *arguments = context;
	struct record_options *options = &arguments->plan.options;
	struct recorder_settings *settings = &arguments->settings;

	switch (option) {
	case 'S':
		options->snapshot = argument ?: "";
		break;
	case OPTION_AUX_SAMPLE:
		options->aux_sample = true;
		if (argument)
			return parse_positive_size("--aux-sample", argument,
						   &options->aux_sample_size);
		break;
	case 'm':
		return take_ring_sizes(options, argument);
	case OPTION_SNAPSHOT_ON:
		return take_trigger(options, argument);
	case OPTION_MAX_SNAPSHOTS:
		return parse_number("--max-snapshots", argument, 1, INT64_MAX,
				    &settings->max_snapshots);
	case OPTION_SNAPSHOT_INTERVAL:
		settings->trigger_interval_ns = 0;
		if (strcmp(argument, "0") != 0)
			return parse_duration("--snapshot-interval", argument,
					      &settings->trigger_interval_ns);
		break;
	case OPTION_CONTROL:
		settings->control = argument;
		break;
	case OPTION_FORWARD_SIGNALS:
		return signals_parse_forwarded(argument, &settings->forwarded_signals);
	case 'D':
		return take_delay(settings, argument);
	}
	return NULL;
}

static const struct option output_names[] = {
	{ "output", required_argument, NULL, 'o' },
	{ "compression-level", optional_argument, NULL, 'z' },
	{ "switch-output", optional_argument, NULL, OPTION_SWITCH_OUTPUT },
	{ "switch-max-files", required_argument, NULL, OPTION_SWITCH_MAX_FILES },
	{ "max-size", required_argument, NULL, OPTION_MAX_SIZE },
	{ "kcore", no_argument, NULL, OPTION_KCORE },
	{ "buildid-dir", required_argument, NULL, OPTION_BUILDID_DIR },
	{ "no-buildid-cache", no_argument, NULL, 'N' },
	{ "quiet", no_argument, NULL, 'q' },
	{ 0 },
};

/* As in perf, the case of the unit decides: 10M is a size and 10m a time. */
static struct error *take_switch_output(struct recorder_settings *settings, const char *text)
{
	const char *what = "--switch-output";

	if (!text || !strcmp(text, "signal")) {
		settings->switch_on_signal = true;
		return NULL;
	}
	if (!has_unit(text) || !strchr("0123456789", *text))
		return error_usage("%s: '%s' is not 'signal', a size as 10M or a time as 30s", what,
				   text);
	if (!strchr("smhd", text[strlen(text) - 1]))
		return parse_positive_size(what, text, &settings->switch_size);
	TRY(parse_duration(what, text, &settings->switch_ns));
	return settings->switch_ns ? NULL : error_usage("%s: the time cannot be 0", what);
}

static struct error *take_output_option(void *context, int option, const char *argument)
{
	struct record_arguments *arguments = context;
	struct recorder_settings *settings = &arguments->settings;
	uint64_t level;

	switch (option) {
	case 'o':
		settings->output = argument;
		break;
	case 'z':
		TRY(parse_number("-z", argument ?: "1", 0, MAX_COMPRESSION_LEVEL, &level));
		settings->compression_level = level;
		break;
	case OPTION_SWITCH_OUTPUT:
		return take_switch_output(settings, argument);
	case OPTION_SWITCH_MAX_FILES:
		return parse_number("--switch-max-files", argument, 1, INT_MAX,
				    &settings->switch_max_files);
	case OPTION_MAX_SIZE:
		return parse_size("--max-size", argument, &settings->max_size);
	case OPTION_KCORE:
		arguments->plan.options.kcore = true;
		break;
	case OPTION_BUILDID_DIR:
		arguments->plan.build_id_cache = argument;
		break;
	case 'N':
		arguments->no_cache = true;
		break;
	case 'q':
		settings->progress = &silent_notifier;
		break;
	}
	return NULL;
}

static struct error *check_target(const struct record_target *target, char *const *command)
{
	bool has_tasks = target->pids.ids.count || target->tids.ids.count;
	bool has_cpus = target->all_cpus || target->cpus.ids.count;

	if (!command && record_target_is_workload(target))
		return error_usage(
			"nothing to record: give a command after --, or -p, -t, -a or -C");
	if (has_tasks && command && **command && !command[0][strspn(*command, "0123456789")])
		return error_hint(error_usage("%s looks like an id, not a command", *command),
				  "separate ids with commas, as in -p $(pgrep -d, nginx)");
	if (has_tasks && has_cpus)
		return error_usage("-p and -t cannot go with -a or -C");
	if (target->per_thread && has_cpus)
		return error_usage("--per-thread cannot go with -a or -C");
	return NULL;
}

static struct error *check_combinations(const struct record_options *options,
					const struct recorder_settings *settings)
{
	if (options->snapshot && options->aux_sample)
		return error_usage("-S and --aux-sample exclude each other");
	if (options->frequency && options->period)
		return error_usage("-F and -c exclude each other");
	if (options->triggers.count && !options->snapshot)
		return error_usage("--snapshot-on needs -S");
	if (settings->max_snapshots && !options->snapshot && !options->aux_sample)
		return error_usage("--max-snapshots needs -S");
	if (settings->switch_max_files && !settings_switch_output(settings))
		return error_usage("--switch-max-files needs --switch-output");
	if (options->kcore && settings_switch_output(settings))
		return error_usage("--kcore and --switch-output exclude each other");
	return NULL;
}

static void complete(struct record_arguments *arguments)
{
	struct record_plan *plan = &arguments->plan;
	struct recorder_settings *settings = &arguments->settings;

	plan->data_size = plan->options.data_size;
	plan->aux_size = plan->options.aux_size;
	plan->options.start_disabled = settings->delay_ns;
	if (arguments->no_cache)
		plan->build_id_cache = NULL;
	else if (!plan->build_id_cache)
		plan->build_id_cache = arguments->default_cache = build_id_cache_default();
}

/* "itrace", and then the words from "record" on. */
static char **copy_command_line(int argc, char **argv)
{
	char **words = xcalloc(argc + 2, sizeof(*words));

	words[0] = "itrace";
	memcpy(words + 1, argv, argc * sizeof(*words));
	return words;
}

struct error *record_arguments_init(struct record_arguments *arguments,
				    const struct command *command, int argc, char **argv)
{
	struct record_options *options = &arguments->plan.options;
	const struct option_set sets[] = {
		{ "+e:F:c:g", event_names, take_event_option, options },
		{ "p:t:aC:i", target_names, take_target_option, &options->target },
		{ "S::m:D:", mode_names, take_mode_option, arguments },
		{ "o:z::Nq", output_names, take_output_option, arguments },
	};

	*arguments = (struct record_arguments){
		.plan = { .notifier = &stderr_notifier, .root = "" },
		.settings = { .command_line = copy_command_line(argc, argv),
			      .output = "perf.data",
			      .trigger_interval_ns = DEFAULT_TRIGGER_INTERVAL_NS,
			      .progress = &stderr_notifier },
	};
	TRY(command_parse(command, argc, argv, sets, ARRAY_SIZE(sets)));
	arguments->command = optind < argc ? argv + optind : NULL;
	TRY(check_target(&options->target, arguments->command));
	if (!arguments->command && !sigisemptyset(&arguments->settings.forwarded_signals))
		return error_usage("--forward-signals needs a command to pass them on to");
	TRY(check_combinations(options, &arguments->settings));
	complete(arguments);
	return NULL;
}

void record_arguments_deinit(struct record_arguments *arguments)
{
	record_plan_deinit(&arguments->plan);
	free((void *)arguments->settings.command_line);
	free(arguments->default_cache);
}

const char *const record_help[] = {
	"usage: itrace record [OPTIONS] [-- COMMAND [ARGUMENTS]]\n"
	"\n"
	"Records the instructions that a command, a process or a CPU runs, into perf.data.\n"
	"Without -e it takes the trace hardware; else, for a command, the native unit, or\n"
	"the emulated one; else cpu-clock sampling. It exits with the command's status.\n",

	"\nEvents:\n"
	"  -e, --event EVENT        intel_pt/TERMS/uk, cs_etm/TERMS/uk, native/TERMS/,\n"
	"                           emulated/TERMS/, cpu-clock, another PMU event, or\n"
	"                           SYSTEM:TRACEPOINT\n"
	"      --filter FILTER      for the -e before it, as 'filter main @ ./program'\n"
	"  -F, --freq N             samples, or periodic snapshots, a second\n"
	"  -c, --count N            one sample every N events\n"
	"  -g                       call chains in samples, by frame pointer\n"
	"      --call-graph MODE    fp, or dwarf[,SIZE]: save the stack, to be unwound\n"
	"      --switch-events      record context switches\n"
	"      --counters EVENT,... also count these, in all and between snapshots\n"
	"      --sysroot DIR        where an emulated program's loader and libraries are\n",

	"\nTarget, if not the command:\n"
	"  -p, --pid PID,...        running processes\n"
	"  -t, --tid TID,...        running threads\n"
	"  -a, --all-cpus           every CPU\n"
	"  -C, --cpu CPU,...        these CPUs, as 0,2-3\n"
	"      --per-thread         one buffer per thread, not per CPU\n"
	"  -i, --no-inherit         do not follow new threads and processes\n",

	"\nMode, if not a full trace:\n"
	"  -S[e][SIZE]              keep only the latest trace, and save it on SIGUSR2;\n"
	"                           with e, also at the end (long form: --snapshot=...)\n"
	"      --snapshot-on WHAT   also save it on: crash, SYMBOL[@FILE], SYMBOL>DURATION\n"
	"                           or SYSTEM:TRACEPOINT; may be repeated\n"
	"      --max-snapshots N    ignore requests after the first N snapshots\n"
	"      --snapshot-interval DURATION\n"
	"                           ignore triggers this soon after a snapshot (100ms)\n"
	"      --aux-sample[=SIZE]  short pieces of trace at intervals\n"
	"  -m, --mmap-pages DATA[,AUX]\n"
	"                           buffer sizes, in pages or with K, M or G\n"
	"  -D, --delay MS           enable the events this late; -1 waits for --control\n"
	"      --control fifo:CTL[,ACK] | fd:CTL[,ACK]\n"
	"                           obey enable, disable, snapshot, stop, ping and evlist\n"
	"      --forward-signals LIST\n"
	"                           pass these on to the command and record on, as HUP,QUIT\n",

	"\nOutput:\n"
	"  -o, --output FILE        instead of perf.data; - is standard output\n"
	"  -z[N]                    compress all but the trace with zstd, at level 1 to 22\n"
	"      --switch-output[=signal|SIZE|TIME]\n"
	"                           go on in a new file on SIGUSR2, or as after 100M or 30s\n"
	"      --switch-max-files N keep only the newest N of those files\n"
	"      --max-size SIZE      stop when the recording has this size\n"
	"      --kcore              make FILE a directory, with a copy of the kernel's code\n"
	"      --buildid-dir DIR    save the traced images here instead of in ~/.debug\n"
	"  -N, --no-buildid-cache   do not save them\n"
	"  -q, --quiet              print only warnings and errors\n",

	"\nExamples:\n"
	"  itrace record -- gzip -k big.txt                    trace all of a command\n"
	"  itrace record -S -- ./server &                      keep its latest trace,\n"
	"  kill -USR2 $!                                       and save that now\n"
	"  itrace record -S --snapshot-on crash -- ./server    save what led to a crash\n"
	"  itrace record -S --snapshot-on 'serve>5ms' -- ./server\n"
	"                                                      catch a slow call\n"
	"  itrace record -e cpu-clock -g -p 1234 -- sleep 10   sample a running process\n",
	NULL,
};
