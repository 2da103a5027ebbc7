#include "cmd/common/counted.h"

#include "cmd/common/progress.h"

#define STACKS_LABEL "following calls"

void counted_init(struct counted *counted, struct input *input)
{
	*counted = (struct counted){ .input = input };
	function_table_init(&counted->functions);
	count_result_init(&counted->result);
	samples_init(&counted->samples);
}

void counted_deinit(struct counted *counted)
{
	call_graph_deinit(&counted->calls);
	profile_deinit(&counted->profile);
	samples_deinit(&counted->samples);
	count_result_deinit(&counted->result);
	function_table_deinit(&counted->functions);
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

struct error *counted_load(struct counted *counted, const char *event)
{
	struct input *input = counted->input;
	const struct tally *tally = &counted->result.tally;

	TRY(input_open(input));
	TRY(samples_load(&counted->samples, input->session, event));
	if (counted->samples.event) {
		counted->summary = summary_of_samples(input->session, tally, &counted->samples);
	} else {
		TRY(expect_trace(input->session));
		TRY(input_count(input, &counted->result));
		counted->summary = summary_of(input->session, tally);
	}
	profile_init(&counted->profile, tally, counted->summary.images);
	counted->summary.coverage = profile_coverage(&counted->profile);
	return NULL;
}

static struct error *counted_find_calls(struct counted *counted)
{
	const struct summary *summary = &counted->summary;
	CLEANUP(progress_deinit) struct progress progress;
	const struct progress_listener listener = { progress_update_share, &progress,
						    summary->instructions };

	progress_init(&progress, STACKS_LABEL);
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
	if (!summary->samples)
		return call_tree_from_trace(tree, counted->input->session, &counted->functions,
					    &listener);
	call_tree_from_samples(tree, summary->samples, summary->images, &counted->functions);
	return NULL;
}
