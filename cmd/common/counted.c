#include "cmd/common/counted.h"

#include "cmd/common/progress.h"

#define STACKS_LABEL "following calls"

void counted_init(struct counted *counted, struct input *input)
{
	*counted = (struct counted){ .input = input };
	function_table_init(&counted->functions);
	count_result_init(&counted->result);
	stored_profile_init(&counted->stored);
	samples_init(&counted->samples);
}

void counted_deinit(struct counted *counted)
{
	call_graph_deinit(&counted->calls);
	profile_deinit(&counted->profile);
	samples_deinit(&counted->samples);
	count_result_deinit(&counted->result);
	function_table_deinit(&counted->functions);
	stored_profile_deinit(&counted->stored);
}

static struct error *expect_trace(const struct session *session)
{
	const struct recording *recording = &session->recording;
	const char *name =
		session->reader ? perfdata_name(session->reader) : session->options->path;

	if (!session->source)
		return error_create("%s has neither an instruction trace nor samples", name);
	if (recording->mode != RECORDING_SNAPSHOT || recording->snapshots.count ||
	    recording->trace_bytes)
		return NULL;
	return error_hint(
		error_create("%s was recorded with -S, but holds no snapshot", name),
		"send the recorder SIGUSR2 while it runs, or record with -Se to take one at the end");
}

static struct error *counted_decode(struct counted *counted, const char *event)
{
	struct input *input = counted->input;
	const struct counts *counts = &counted->result.counts;

	TRY(input_open(input));
	TRY(samples_load(&counted->samples, input->session, event));
	if (counted->samples.event) {
		counted->summary = summary_of_samples(input->session, counts, &counted->samples);
		if (input->count.shard_count)
			return error_create("--shard needs an instruction trace, not samples");
		return NULL;
	}
	TRY(expect_trace(input->session));
	TRY(input_count(input, &counted->result));
	counted->summary = summary_of(input->session, counts);
	counted->summary.missing_shards = max_u64(input->count.shard_count, 1) - 1;
	return NULL;
}

static bool input_is_stored(const struct input *input)
{
	return !input->options.raw_pt && stored_profile_is_at(input->options.path);
}

static struct error *counted_read_stored(struct counted *counted, const char *event)
{
	const struct input *input = counted->input;

	if (event || input->count.shard_count || selection_is_partial(&input->options.selection))
		return error_hint(error_usage("%s is a profile, of which no part can be selected",
					      input->options.path),
				  "select from the recording when you export the profile");
	TRY(stored_profile_read(&counted->stored, input->options.path));
	stored_profile_warn(&counted->stored, input->options.notifier);
	return NULL;
}

struct error *counted_load(struct counted *counted, const char *event)
{
	const struct session_options *options = &counted->input->options;

	if (input_is_stored(counted->input)) {
		TRY(counted_read_stored(counted, event));
		TRY(stored_profile_find_images(&counted->stored, &options->search,
					       options->notifier));
		counted->summary = stored_profile_close(&counted->stored);
	} else {
		TRY(counted_decode(counted, event));
		count_result_close(&counted->result);
	}
	profile_init(&counted->profile, counted->summary.counts, counted->summary.images);
	counted->summary.coverage = profile_coverage(&counted->profile);
	return NULL;
}

struct error *counted_store(struct counted *counted)
{
	struct input *input = counted->input;

	if (input_is_stored(input))
		return counted_read_stored(counted, NULL);
	TRY(counted_decode(counted, NULL));
	if (counted->summary.samples)
		return error_create("a profile needs an instruction trace, and %s has samples",
				    input->options.path);
	return stored_profile_capture(&counted->stored, input->session, &input->count,
				      &counted->result);
}

bool counted_has_stacks(const struct counted *counted)
{
	return counted->input->session && !counted->summary.missing_shards;
}

struct error *counted_expect_stacks(const struct counted *counted, const char *what)
{
	if (counted_has_stacks(counted))
		return NULL;
	return error_hint(error_create("%s needs call stacks, which a %s does not have", what,
				       counted->input->session ? "shard" : "stored profile"),
			  "give it the whole recording");
}

static struct error *counted_find_calls(struct counted *counted)
{
	const struct summary *summary = &counted->summary;
	CLEANUP(progress_deinit) struct progress progress;
	const struct progress_listener listener = { progress_update_share, &progress,
						    summary->instructions };

	progress_init(&progress, STACKS_LABEL);
	TRY(counted_expect_stacks(counted, "this view"));
	counted->has_calls = true;
	if (!summary->samples)
		return call_graph_from_trace(&counted->calls, counted->input->session,
					     &counted->functions, &listener);
	call_graph_from_samples(&counted->calls, summary->samples, summary->images,
				&counted->functions);
	return NULL;
}

struct error *counted_view(struct counted *counted, const struct view_options *options,
			   struct view **view)
{
	const struct view_source source = { &counted->summary, &counted->profile,
					    &counted->functions, &counted->calls };

	if (view_needs_calls(options) && !counted->has_calls)
		TRY(counted_find_calls(counted));
	return view_create(&source, options, view);
}

struct error *counted_call_tree(struct counted *counted, struct call_tree *tree)
{
	const struct summary *summary = &counted->summary;
	CLEANUP(progress_deinit) struct progress progress;
	const struct progress_listener listener = { progress_update_share, &progress,
						    summary->instructions };

	progress_init(&progress, STACKS_LABEL);
	TRY(counted_expect_stacks(counted, "a call tree"));
	if (!summary->samples)
		return call_tree_from_trace(tree, counted->input->session, &counted->functions,
					    &listener);
	call_tree_from_samples(tree, summary->samples, summary->images, &counted->functions);
	return NULL;
}
