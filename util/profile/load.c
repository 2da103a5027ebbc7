/* Fills a profile from whatever an input is, and resolves it for the views. */
#include "util/image/build_id_cache.h"
#include "util/profile/stored.h"
#include "util/profile/times.h"

/* Counts the trace, and adds the digests of its calls unless *@is_digested says otherwise. */
static struct error *profile_count(struct profile *profile, struct count_options options,
				   bool is_split, struct counts *counts, bool *is_digested)
{
	struct digesters digesters;

	digesters_init(&digesters, (struct digest_options){ profile->calls.wanted & CALLS_TREE,
							    is_split, profile->is_timed });
	options.is_timed = profile->is_timed;
	options.calls = profile->calls.wanted ? &digesters.listener : NULL;

	struct error *error = session_count(profile->session, &options, counts);

	*is_digested = digesters_finish(&digesters, &profile->digests);
	return error;
}

/* Into the empty @counts. The calls that are wanted take the place of those that it has. */
static struct error *profile_count_again(struct profile *profile,
					 const struct count_options *options, struct counts *counts)
{
	bool is_digested;

	call_digests_deinit(&profile->digests);
	call_sums_deinit(&profile->call_sums);
	call_sums_init(&profile->call_sums);
	TRY(profile_count(profile, *options, true, counts, &is_digested));
	profile->joined_waits.list.count = 0;
	profile_join_waits(profile, counts);
	return NULL;
}

static struct error *profile_count_calls_again(struct profile *profile,
					       const struct count_options *options)
{
	CLEANUP(counts_deinit) struct counts counts;

	counts_init(&counts);
	return profile_count_again(profile, options, &counts);
}

struct error *profile_add_times(struct profile *profile, const struct count_options *options)
{
	CLEANUP(counts_deinit) struct counts counts;

	counts_init(&counts);
	if (profile->is_timed || profile->is_sampled || !profile->session)
		return NULL;
	profile->is_timed = true;
	profile_forget_calls(profile);

	struct error *error = profile_count_again(profile, options, &counts);

	if (error) {
		profile->is_timed = false;
		profile->calls.wanted = 0;
		return error;
	}
	hashmap_for_each(const struct thread_count, thread, &counts.threads)
		counts_add_elapsed(&profile->counts, thread->key, thread->cost.elapsed);
	memcpy(profile->counts.stamps, counts.stamps, sizeof(counts.stamps));
	profile_sum_elapsed(profile);
	profile_time_blocks(profile, &counts);
	return NULL;
}

struct error *profile_from_trace(struct profile *profile, struct session *session,
				 const struct count_options *options)
{
	bool is_digested;

	profile->session = session;
	profile->is_timed = options->is_timed;
	TRY(profile_count(profile, *options, false, &profile->counts, &is_digested));
	profile->source = session->source ? session->source->format->name : NULL;
	profile->has_flow = session->source && !session->source->without_flow;
	profile->recording = &session->recording;
	profile->selection = &session->options->selection;
	profile->missing_shards = max_u64(options->shard_count, 1) - 1;
	profile->images = machine_images(session->machine);
	functions_add_called(&profile->counts, profile->images);
	if (!profile->missing_shards)
		profile_join_waits(profile, &profile->counts);
	hashmap_for_each(const struct thread_count, thread, &profile->counts.threads)
		cost_add(&profile->total, thread->cost);
	return is_digested ? NULL : profile_count_calls_again(profile, options);
}

bool profile_has_every_call(const struct profile *profile)
{
	const struct recording *recording = profile->recording;

	return recording->mode == RECORDING_FULL && recording->command && *recording->command &&
	       !recording->starts_midway && !recording->resumes.count &&
	       !counts_gap_count(&profile->counts) && !selection_is_partial(profile->selection);
}

struct error *profile_sum_calls(struct profile *profile, unsigned int forms,
				const struct count_options *options)
{
	struct calls *calls = &profile->calls;

	if (profile->session && (!calls->wanted || forms & ~calls->wanted & CALLS_TREE)) {
		calls->wanted |= forms;
		TRY(profile_count_calls_again(profile, options));
	}

	CLEANUP(call_digests_deinit) struct call_digests digests = profile->digests;
	struct join_input input = {
		.digests = &digests,
		.recording = profile->recording,
		.session = profile->session,
		.with_chains = !profile->session || calls->wanted & CALLS_TREE,
		.waits = &profile->joined_waits,
		.images = profile->images,
		.functions = &profile->functions,
	};

	profile->digests = (struct call_digests){ 0 };
	if (profile->session) {
		input.is_whole = profile_has_every_call(profile);
		return call_digests_join(&input, &profile->call_sums);
	}
	array_for_each(origin, &profile->origins) {
		input.identity = origin->identity;
		input.recording = &origin->facts;
		input.is_whole = origin->has_every_call;
		if (origin->shard_count > 1)
			TRY(call_digests_join(&input, &profile->call_sums));
	}
	return NULL;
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

static struct error *profile_load_stored(struct profile *profile, const struct profile_input *input)
{
	const struct session_options *options = input->options;

	if (input->event || input->count.shard_count || selection_is_partial(&options->selection))
		return error_hint(error_usage("%s is a profile, of which no part can be selected",
					      options->path),
				  "select from the recording when you export the profile");
	TRY(profile_read(profile, options->path));
	profile_warn_of_origins(profile, options->notifier);
	profile_sum_origins(profile);
	return NULL;
}

struct error *profile_load(struct profile *profile, const struct profile_input *input,
			   struct session **session)
{
	if (!input->options->raw_pt && profile_is_stored_at(input->options->path))
		return profile_load_stored(profile, input);
	TRY(session_open(input->options, session));
	TRY(profile_from_samples(profile, *session, input->event));
	if (profile->is_sampled && input->count.shard_count)
		return error_create("--shard needs an instruction trace, not samples");
	if (profile->is_sampled)
		return NULL;
	TRY(expect_trace(*session));
	return profile_from_trace(profile, *session, &input->count);
}

/* Samples become runs of one instruction, whatever their callers were. */
static void profile_add_sampled_run(struct profile *profile, const struct call_context *context)
{
	struct image *image = profile_image(profile, context->key.image);
	struct run_key key = { context->key.offset, context->key.image, .length = 1 };

	key.mode = image_usual_mode(image);
	key.size = image_instruction_size(image, key.offset) ?: 1;

	struct run_count *run = counts_find_run(&profile->counts, &key, &(uint8_t){ key.size });

	run->count += context->cost.count;
	run->period += context->cost.period;
}

static bool weight_is_sampled(enum weight_kind kind)
{
	return kind == WEIGHT_SAMPLES || kind == WEIGHT_PERIOD;
}

bool profile_can_weigh(const struct profile *profile, enum weight_kind kind)
{
	if (profile->is_sampled != weight_is_sampled(kind))
		return false;
	return !weight_is_timed(kind) || profile_has_meter(profile, weight_meter(kind));
}

struct error *profile_expect_weight(const struct profile *profile, const char *path,
				    enum weight_kind kind)
{
	if (profile->is_sampled != weight_is_sampled(kind))
		return error_create("--weight %s needs %s, and %s has %s", weight_names[kind],
				    profile->is_sampled ? "an instruction trace" : "samples", path,
				    profile->is_sampled ? "samples" : "an instruction trace");
	return weight_is_timed(kind) ? profile_expect_meter(profile, path, weight_meter(kind)) :
				       NULL;
}

/* A trace tells of missing code by its gaps. Samples there would only lose their names. */
static void profile_warn_of_unknown_vdso(const struct profile *profile,
					 const struct notifier *notifier)
{
	array_for_each(block, &profile->blocks) {
		const struct error *problem =
			block->image && !strcmp(block->image->path, VDSO_NAME) ?
				image_problem(block->image) :
				NULL;

		if (problem && problem->hint) {
			notify(notifier, "%s, so its samples have no names\n%s", problem->message,
			       problem->hint);
			return;
		}
	}
}

struct error *profile_resolve(struct profile *profile, const struct session_options *options,
			      enum weight_kind weight_kind)
{
	if (weight_kind == WEIGHT_DEFAULT)
		weight_kind = profile->is_sampled ? WEIGHT_SAMPLES : WEIGHT_INSTRUCTIONS;
	profile_join_waits(profile, &profile->counts);
	profile_sum_elapsed(profile);
	TRY(profile_expect_weight(profile, options->path, weight_kind));
	profile->weight_kind = weight_kind;
	if (!profile->session) {
		TRY(profile_find_images(profile, &options->search, options->notifier));
		functions_add_called(&profile->counts, profile->images);
	}
	counts_close(&profile->counts);
	hashmap_for_each(const struct call_context, context, &profile->contexts) {
		if (context->cost.count)
			profile_add_sampled_run(profile, context);
	}
	profile_find_blocks(profile);
	if (profile->is_timed)
		profile_time_blocks(profile, &profile->counts);
	if (profile->is_sampled && profile->session)
		profile_warn_of_unknown_vdso(profile, options->notifier);
	return NULL;
}
