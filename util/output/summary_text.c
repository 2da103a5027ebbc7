/* A report's header, as text. */
#include <inttypes.h>

#include "util/analysis/nameless.h"
#include "util/base/escape.h"
#include "util/output/location.h"
#include "util/output/state.h"
#include "util/output/summary.h"
#include "util/profile/missing.h"

#define LABEL_WIDTH 10
#define MAX_LISTED 8
#define DEFAULT_WIDTH 100
#define LEAST_WIDTH 40

struct header {
	struct output *output;
	const struct profile *profile;
	const struct text_style *style;
};

static void header_label(const struct header *header, const char *label)
{
	output_style(header->output, header->style->color, STYLE_DIM);
	output_printf(header->output, "%-*s", LABEL_WIDTH, label);
	output_style(header->output, header->style->color, STYLE_PLAIN);
}

static void header_count(const struct header *header, uint64_t count, const char *noun)
{
	output_printf(header->output, "%s %s%s", format_count(count).text, noun, plural(count));
}

/* On one line, however long it is and whatever script it holds. */
static void header_command(const struct header *header)
{
	if (!header->profile->recording->command)
		return;

	AUTO_FREE char *command = xstrdup(header->profile->recording->command);
	size_t width = max_u64(header->style->width ?: DEFAULT_WIDTH, LEAST_WIDTH);

	for (char *next = command; (next = strpbrk(next, "\n\t"));)
		*next = ' ';
	header_label(header, "Command");
	output_fitted(header->output, command, width - LABEL_WIDTH, header->style);
	output_char(header->output, '\n');
}

static void header_status(const struct header *header)
{
	const struct recording *recording = header->profile->recording;
	AUTO_FREE char *fate = command_fate(recording);

	/* Snapshots are not meant to reach to the end. */
	if (recording->fate == NOTE_FATE_RUNNING ? recording->mode != RECORDING_FULL :
						   !recording->exit_status)
		return;
	header_label(header, "Status");
	output_style(header->output, header->style->color, STYLE_YELLOW);
	output_printf(header->output, "the command %s", fate);
	output_style(header->output, header->style->color, STYLE_PLAIN);
	output_char(header->output, '\n');
}

static void header_choice(const struct header *header, const char *label, const char *options,
			  const char *effect)
{
	if (!options)
		return;
	header_label(header, label);
	escape_text(header->output, options);
	output_printf(header->output, "; %s\n", effect);
}

static void header_source(const struct header *header)
{
	const struct recording *recording = header->profile->recording;
	struct output *output = header->output;

	header_label(header, "Recorded");
	escape_text(output, header->profile->source);
	if (recording_unit_label(recording))
		output_printf(output, " (%s)", recording_unit_label(recording));
	output_printf(output, ", %s mode: %s of trace", recording_mode_name(recording->mode),
		      format_size(recording->trace_bytes).text);
	if (recording->mode != RECORDING_FULL) {
		output_string(output, " in ");
		if (recording->aux_samples)
			header_count(header, recording->aux_samples, "sample");
		else
			header_count(header, recording->snapshots.count, "snapshot");
	}
	if (recording->duplicate_bytes)
		output_printf(output, "; %s of overlap counted once",
			      format_size(recording->duplicate_bytes).text);
	output_char(output, '\n');
}

static void header_gaps(const struct header *header)
{
	const struct counts *counts = &header->profile->counts;
	const char *separator = " (";

	header_count(header, counts_gap_count(counts), "gap");
	for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++) {
		if (!counts->gaps[kind])
			continue;
		output_printf(header->output, "%s%s %s", separator,
			      format_count(counts->gaps[kind]).text, gap_kind_name(kind));
		separator = ", ";
	}
	output_char(header->output, ')');
}

static void header_verdict(const struct header *header)
{
	const struct profile *profile = header->profile;
	struct output *output = header->output;
	bool exact = profile_is_exact(profile);

	header_label(header, "Counted");
	header_count(header, profile_instructions(profile), "instruction");
	output_string(output, ": ");
	output_style(output, header->style->color, exact ? STYLE_GREEN : STYLE_YELLOW);
	if (exact)
		output_string(output, "exact, no gaps");
	else if (!profile->has_flow)
		output_string(output, "the trace was recorded without branches");
	else if (!profile_has_gaps(profile))
		output_string(output, "samples of the run, so shares are estimates");
	else
		output_string(output,
			      counts_gap_count(&profile->counts) ? "not exact, " : "not exact");
	if (counts_gap_count(&profile->counts))
		header_gaps(header);
	output_style(output, header->style->color, STYLE_PLAIN);
	output_char(output, '\n');
}

static void header_coverage(const struct header *header)
{
	const struct coverage *coverage = &header->profile->coverage;

	if (!coverage->blocks)
		return;
	header_label(header, "Blocks");
	output_printf(header->output, "%s distinct", format_count(coverage->blocks).text);
	for (size_t i = 0; i < COVERAGE_LEVELS; i++) {
		uint64_t blocks = coverage->levels[i].blocks;

		output_printf(header->output, "%s %s cover%s %u%%", i ? "," : ";",
			      format_count(blocks).text, blocks == 1 ? "s" : "",
			      coverage->levels[i].percent);
	}
	if (weight_is_timed(header->profile->weight_kind))
		output_string(header->output, " of the instructions");
	output_char(header->output, '\n');
}

static void header_samples(const struct header *header)
{
	const struct profile *profile = header->profile;
	struct output *output = header->output;

	header_label(header, "Sampled");
	escape_text(output, profile->source);
	output_string(output, ": ");
	header_count(header, profile->total.count + profile->sampling.asleep, "sample");
	output_printf(output, ", %s asleep; ", format_count(profile->sampling.asleep).text);
	output_style(output, header->style->color, STYLE_YELLOW);
	output_string(output, "an estimate, not exact counts");
	output_style(output, header->style->color, STYLE_PLAIN);
	output_char(output, '\n');
	if (profile->weight_kind == WEIGHT_PERIOD) {
		header_label(header, "Events");
		output_printf(output, "%s; each sample weighs as much as its period\n",
			      format_count(profile->total.period).text);
	} else if (profile_periods_differ(profile)) {
		header_label(header, "Events");
		output_printf(output, "%s; samples differ in period, so see also --weight period\n",
			      format_count(profile->total.period).text);
	}
	if (profile->sampling.has_switches) {
		header_label(header, "Off CPU");
		output_printf(output, "%s, over all threads\n",
			      format_duration((double)profile_off_cpu(profile)).text);
	}
	if (header->profile->recording->lost_samples) {
		header_label(header, "Note");
		header_count(header, header->profile->recording->lost_samples, "sample");
		output_string(output, " lost\n");
	}
}

static void header_warn(const struct header *header, bool applies, const char *text)
{
	if (!applies)
		return;
	header_label(header, "Note");
	output_printf(header->output, "%s\n", text);
}

static void header_more(const struct header *header, size_t count)
{
	if (count <= MAX_LISTED)
		return;
	header_label(header, "");
	output_printf(header->output, "and %zu more; --format json lists all\n",
		      count - MAX_LISTED);
}

static void header_uncounted_loops(const struct header *header)
{
	size_t count = header->profile->counts.uncounted_loops.count;
	AUTO_FREE struct uncounted_loop *loops = summary_sorted_loops(header->profile);

	for (size_t i = 0; i < min_u64(count, MAX_LISTED); i++) {
		struct location location = summary_loop_location(header->profile, loops[i]);

		header_label(header, "Note");
		output_string(header->output, "the turns of the loop at ");
		location_write(header->output, &location);
		output_printf(header->output,
			      " are not counted: it has only direct branches,\n"
			      "%*swhich leave no trace; record with -e native// to count them\n",
			      LABEL_WIDTH + 2, "");
	}
	header_more(header, count);
}

/* Returns how many of the lost gaps it has explained. */
static uint64_t header_reasons(const struct header *header)
{
	CLEANUP(recording_deinit) struct recording explained;
	uint64_t gaps = 0;

	summary_explain_losses(header->profile, &explained);
	array_for_each(loss, &explained.losses) {
		gaps += loss->gaps;
		if (loss - explained.losses.items >= MAX_LISTED)
			continue;
		header_label(header, "Note");
		escape_text(header->output, loss->reason);
		if (loss->gaps > 1)
			output_printf(header->output, " (%s gaps)", format_count(loss->gaps).text);
		output_char(header->output, '\n');
	}
	header_more(header, explained.losses.count);
	return gaps;
}

static void header_losses(const struct header *header)
{
	const struct recording *recording = header->profile->recording;
	const struct counts *counts = &header->profile->counts;

	header_warn(header, recording->incomplete, "the recording is unfinished or cut short");
	header_warn(
		header, counts->gaps[GAP_OVERFLOW],
		"the trace unit overflowed; address filters or fewer timing packets lower its rate");
	header_uncounted_loops(header);
	header_warn(header,
		    counts->gaps[GAP_LOST] > header_reasons(header) && !recording->incomplete,
		    "trace was lost before it was saved; record with a larger ring, as -m,64M");
	if (header->profile->missing_shards) {
		header_label(header, "Note");
		header_count(header, header->profile->missing_shards, "shard");
		output_string(header->output, " of the trace not counted\n");
	}
	if (recording->lost_records) {
		header_label(header, "Note");
		header_count(header, recording->lost_records,
			     header->profile->is_sampled ? "record" : "side-band record");
		output_string(header->output, " lost; record with a larger data ring, as -m 8M\n");
	}
	if (counts->skipped_bytes && recording->mode == RECORDING_FULL) {
		header_label(header, "Note");
		output_printf(header->output,
			      "%s of trace before the first sync point is not decoded\n",
			      format_size(counts->skipped_bytes).text);
	}
}

static void header_missing_ranges(const struct header *header, const struct missing_image *missing)
{
	for (size_t i = 0; i < missing->range_count; i++) {
		const struct missing_range *range = &missing->ranges[i];

		output_printf(header->output, "%*s", LABEL_WIDTH + 2, "");
		header_count(header, range->gaps, "gap");
		output_printf(header->output, " at %#" PRIx64, range->first);
		if (range->last != range->first)
			output_printf(header->output, "-%#" PRIx64, range->last);
		output_char(header->output, '\n');
	}
}

static void header_missing_image(const struct header *header, const struct missing_image *missing)
{
	struct output *output = header->output;

	header_count(header, missing->gaps, "gap");
	if (missing->image == NO_IMAGE) {
		output_string(output, " at addresses where the recording maps nothing\n");
		header_missing_ranges(header, missing);
		if (missing->range_count)
			output_printf(output, "%*s" UNMAPPED_HINT "\n", LABEL_WIDTH + 2, "");
		return;
	}

	struct image *image = image_set_at(header->profile->images, missing->image);
	const struct error *problem = image_problem(image);

	output_string(output, " in ");
	escape_text(output, image->path);
	output_string(output, ": ");
	escape_text(output, problem ? problem->message : "it has no code at those addresses");
	output_char(output, '\n');
	header_missing_ranges(header, missing);
	if (problem && problem->hint) {
		output_printf(output, "%*s", LABEL_WIDTH + 2, "");
		escape_text(output, problem->hint);
		output_char(output, '\n');
	}
}

static void header_missing_images(const struct header *header)
{
	size_t count;
	AUTO_FREE struct missing_image *missing = profile_missing_images(header->profile, &count);

	for (size_t i = 0; i < count; i++) {
		header_label(header, i ? "" : "No code");
		if (i == MAX_LISTED) {
			output_printf(header->output, "and %zu more; --format json lists all\n",
				      count - i);
			return;
		}
		header_missing_image(header, &missing[i]);
	}
}

static void header_unknown_threads(const struct header *header, const struct thread_count *threads,
				   size_t count)
{
	for (size_t i = 0, listed = 0; i < count && listed < MAX_LISTED; i++) {
		if (threads[i].key.pid >= 0 || threads[i].key.tid <= 0)
			continue;
		header_label(header, "Note");
		output_printf(header->output,
			      "the trace names thread %d, which no record describes\n",
			      threads[i].key.tid);
		listed++;
	}
}

static void header_history(const struct header *header, const struct snapshot_facts *snapshot,
			   const struct thread_count *thread)
{
	struct output *output = header->output;

	output_printf(output, "%*s", LABEL_WIDTH + 2, "");
	escape_text(output, thread->name);
	output_printf(output, " %d: ", thread->key.tid);
	header_count(header, thread->cost.count, "instruction");
	if (thread->first_time)
		output_printf(output, ", reaching back %s",
			      format_duration((double)(max_u64(snapshot->time, thread->last_time) -
						       thread->first_time))
				      .text);
	output_char(output, '\n');
}

static void header_snapshots(const struct header *header, const struct thread_count *threads,
			     size_t thread_count)
{
	const struct recording *recording = header->profile->recording;
	struct output *output = header->output;
	size_t count = recording->mode == RECORDING_SNAPSHOT ? recording->snapshots.count : 0;

	for (size_t i = 0; i < min_u64(count, MAX_LISTED); i++) {
		const struct snapshot_facts *snapshot = &recording->snapshots.items[i];

		header_label(header, "Snapshot");
		output_printf(output, "%u: %s", snapshot->number,
			      format_size(snapshot->bytes).text);
		if (snapshot->time)
			output_printf(output, " at %.6f s", (double)snapshot->time / NS_PER_SECOND);
		output_string(output, snapshot->reason ? ", on " : "");
		escape_text(output, snapshot->reason ? snapshot->reason : "");
		output_char(output, '\n');
		for (size_t t = 0, listed = 0; t < thread_count && listed < MAX_LISTED; t++) {
			if (threads[t].key.snapshot == snapshot->number &&
			    threads[t].key.tid >= 0) {
				header_history(header, snapshot, &threads[t]);
				listed++;
			}
		}
	}
	header_more(header, count);
}

static void header_state(const struct header *header, const struct thread_state *state,
			 bool is_first)
{
	const struct session *session = header->profile->session;
	const struct thread *thread = machine_thread(session->machine, state->tid, state->time);
	struct text_style style = *header->style;
	struct output *output = header->output;

	style.width = max_u64(style.width ?: DEFAULT_WIDTH, LEAST_WIDTH);
	header_label(header, is_first ? "State" : "");
	escape_text(output, thread ? thread_comm(thread, state->time) : "thread");
	output_printf(output, " %d ", state->tid);
	state_write_activity(output, session, state);
	output_char(output, '\n');
	state_write_stack(output, session, state, &style, LABEL_WIDTH + 2);
}

/* Of the last snapshot. Threads that took a fatal signal come first. */
static void header_states(const struct header *header)
{
	const struct session *session = header->profile->session;

	if (!session)
		return;

	uint32_t snapshot = state_last_snapshot(session);
	size_t count = 0;

	for (int has_signal = 1; has_signal >= 0; has_signal--) {
		array_for_each(state, &session->recording.states) {
			if (state->snapshot == snapshot && !!state->signal == has_signal &&
			    state_is_selected(session, state) && count++ < MAX_LISTED)
				header_state(header, state, count == 1);
		}
	}
	if (count > MAX_LISTED) {
		header_label(header, "");
		output_printf(header->output, "and %zu more; 'itrace script --last 10' shows all\n",
			      count - MAX_LISTED);
	}
}

struct event_total {
	uint64_t name_hash;
	struct counter_total sum;
};

/* One line for each event, with its sum over the CPUs. */
static void header_counters(const struct header *header)
{
	CLEANUP(hashmap_deinit) struct hashmap events;

	hashmap_init(&events, sizeof(uint64_t), sizeof(struct event_total));
	array_for_each(counter, &header->profile->recording->counters) {
		struct event_total *event =
			hashmap_insert(&events, &(uint64_t){ hash_string(counter->event) });

		event->sum.event = counter->event;
		event->sum.value += counter->value;
		event->sum.scaled |= counter->scaled;
	}
	hashmap_for_each(const struct event_total, event, &events) {
		header_label(header, "Counter");
		escape_text(header->output, event->sum.event);
		output_printf(header->output, ": %s%s\n", format_count(event->sum.value).text,
			      event->sum.scaled ? " (scaled for multiplexing)" : "");
	}
}

/* Breaks @text, which may be NULL, at the terminal's width. */
static void header_paragraph(const struct header *header, const char *label, const char *text)
{
	if (!text)
		return;
	header_label(header, label);

	AUTO_FREE char *words = xstrdup(text);
	size_t width = header->style->width ?: SIZE_MAX, used = LABEL_WIDTH;

	for (char *rest = words, *word; (word = strsep(&rest, " "));) {
		if (word != words && used + 1 + escape_text_width(word) > width) {
			output_printf(header->output, "\n%*s", LABEL_WIDTH, "");
			used = LABEL_WIDTH;
		} else if (word != words) {
			used += escape_text(header->output, " ");
		}
		used += escape_text(header->output, word);
	}
	output_char(header->output, '\n');
}

static void header_nameless(const struct header *header)
{
	AUTO_FREE char *advice = nameless_advice(header->profile);

	header_paragraph(header, "Names", advice);
}

static void header_times(const struct header *header)
{
	enum weight_kind kind = header->profile->weight_kind;

	if (!weight_is_timed(kind))
		return;

	CLEANUP(time_remarks_deinit) struct time_remarks remarks;

	time_remarks_init(&remarks, header->profile);
	header_paragraph(header, kind == WEIGHT_TIME ? "Time" : "Cycles", remarks.total);
	header_paragraph(header, "Clock", remarks.resolution);
	header_paragraph(header, "", remarks.distortion);
}

static void header_stacks(const struct header *header)
{
	static const char *const faults[STACK_FAULTS] = {
		[STACK_RESTARTED] = "restarted in mid-stack",
		[STACK_SHORTENED] = "shortened",
		[STACK_GUESSED] = "guessed after a jump out of a call",
		[STACK_UNKNOWN] = "with unknown callers after a stack switch",
	};
	const struct sampling *sampling = &header->profile->sampling;
	const char *lead = "not exact: ";

	if (!header->profile->calls.forms || profile_has_exact_stacks(header->profile))
		return;
	header_label(header, "Stacks");
	for (enum stack_fault fault = 0; fault < STACK_FAULTS; fault++) {
		uint64_t count = profile_stack_faults(header->profile, fault);

		if (!count)
			continue;
		output_printf(header->output, "%s%s %s", lead, format_count(count).text,
			      faults[fault]);
		lead = ", ";
	}
	if (sampling->follows_frame_pointers)
		output_printf(header->output,
			      "%sby frame pointers, which can skip callers; try --call-graph dwarf",
			      lead);
	else if (header->profile->is_sampled &&
		 (!sampling->has_chains || sampling->lacks_user_chains))
		output_printf(header->output, "%sno callers were recorded%s", lead,
			      sampling->has_chains ? " in user space" : "");
	output_char(header->output, '\n');
}

void summary_write_text(struct output *output, const struct profile *profile,
			const struct text_style *style)
{
	const struct header header = { output, profile, style };
	size_t thread_count;
	AUTO_FREE struct thread_count *threads = profile_threads(profile, &thread_count);
	AUTO_FREE char *part = chosen_part(profile->selection);

	header_command(&header);
	header_status(&header);
	if (profile->is_sampled) {
		header_samples(&header);
		header_stacks(&header);
	} else {
		header_source(&header);
		header_snapshots(&header, threads, thread_count);
		header_states(&header);
		header_verdict(&header);
		header_times(&header);
		header_stacks(&header);
		header_coverage(&header);
	}
	header_choice(&header, "Selected", part, "the rest is not counted");
	header_choice(&header, "Rows", profile->filter, "shares are of all that is counted");
	header_counters(&header);
	header_losses(&header);
	if (!profile->is_sampled)
		header_unknown_threads(&header, threads, thread_count);
	header_missing_images(&header);
	header_nameless(&header);
}
