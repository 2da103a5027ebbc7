#include "util/profile/profile.h"

#include "util/profile/stored.h"

const char *const weight_names[WEIGHT_KINDS] = { "instructions", "samples", "period", "time",
						 "cycles" };

void profile_init(struct profile *profile)
{
	*profile = (struct profile){ 0 };
	counts_init(&profile->counts);
	contexts_init(&profile->contexts);
	hashmap_init(&profile->stub_indices, sizeof(struct image_identity),
		     sizeof(struct stub_index));
	recording_init(&profile->summed);
	function_table_init(&profile->functions);
	call_sums_init(&profile->call_sums);
	calls_init(&profile->calls);
}

void profile_deinit(struct profile *profile)
{
	calls_deinit(&profile->calls);
	call_sums_deinit(&profile->call_sums);
	call_digests_deinit(&profile->digests);
	function_table_deinit(&profile->functions);
	array_deinit(&profile->edges);
	array_deinit(&profile->weights);
	array_deinit(&profile->elapsed);
	array_deinit(&profile->joined_waits.list);
	array_deinit(&profile->sizes);
	array_deinit(&profile->blocks);
	free(profile->image_ranks);
	if (!profile->session)
		image_set_destroy(profile->images);
	recording_deinit(&profile->summed);
	hashmap_deinit(&profile->stub_indices);
	array_for_each(stub, &profile->stubs)
		image_stub_deinit(stub);
	array_deinit(&profile->stubs);
	array_for_each(origin, &profile->origins)
		origin_deinit(origin);
	array_deinit(&profile->origins);
	hashmap_deinit(&profile->contexts);
	counts_deinit(&profile->counts);
}

void profile_forget_calls(struct profile *profile)
{
	unsigned int wanted = profile->calls.wanted;

	calls_deinit(&profile->calls);
	calls_init(&profile->calls);
	profile->calls.wanted = wanted;
}

void profile_reweigh(struct profile *profile, enum weight_kind weight_kind)
{
	profile->weight_kind = weight_kind;
	if (!profile->is_sampled)
		return;
	array_for_each(block, &profile->blocks)
		profile->weights.items[block->first] = profile_weigh(profile, block->cost);
}

enum recording_mode profile_mode(const struct profile *profile)
{
	return profile->is_sampled ? RECORDING_SAMPLE : profile->recording->mode;
}

const char *profile_unit_name(const struct profile *profile)
{
	return profile->is_sampled ? NULL : note_unit_name(profile->recording->unit);
}

const char *profile_weight_noun(const struct profile *profile)
{
	static const char *const nouns[WEIGHT_KINDS] = { "instruction", "sample", "event",
							 "nanosecond", "cycle" };

	return nouns[profile->weight_kind];
}

uint64_t profile_off_cpu(const struct profile *profile)
{
	uint64_t sum = 0;

	hashmap_for_each(const struct thread_count, thread, &profile->counts.threads)
		sum += thread->off_cpu;
	return sum;
}

/* Without the modifiers that perf adds by itself, as in "cycles:ppp" and "cycles:pppH". */
static size_t event_name_length(const char *name)
{
	size_t length = strlen(name);
	const char *modifiers = strrchr(name, ':');

	if (!modifiers || modifiers[1 + strspn(modifiers + 1, "ukpPH")])
		return length;
	while (strchr("pPH", name[length - 1]))
		length--;
	return length - (name[length - 1] == ':');
}

bool profiles_share_event(const struct profile *a, const struct profile *b)
{
	if (!a->is_sampled || !b->is_sampled)
		return false;

	size_t length = event_name_length(a->source);

	return length == event_name_length(b->source) && !strncmp(a->source, b->source, length);
}

/* A snapshot or an excerpt may well start between two sync points. A full trace does not. */
static bool profile_skipped_trace(const struct profile *profile)
{
	const struct recording *recording = profile->recording;

	return profile->counts.skipped_bytes && recording->mode == RECORDING_FULL &&
	       !(recording->is_excerpt && profile->total.count);
}

bool profile_has_gaps(const struct profile *profile)
{
	const struct recording *recording = profile->recording;

	/* A lost record may have been a mapping, a switch, or the only sign of lost trace. */
	return counts_gap_count(&profile->counts) || profile->counts.uncounted_loops.count ||
	       recording->losses.count || recording->incomplete || recording->lost_records ||
	       profile->missing_shards || profile_skipped_trace(profile) ||
	       (profile->is_sampled && recording->lost_samples);
}

bool profile_is_empty(const struct profile *profile)
{
	return profile->has_flow && !profile->total.count && !profile_has_gaps(profile) &&
	       !(profile->selection && selection_is_partial(profile->selection));
}

bool profile_is_exact(const struct profile *profile)
{
	return profile->has_flow && profile->recording->mode != RECORDING_SAMPLE &&
	       !profile_has_gaps(profile) && !profile_is_empty(profile);
}

static int thread_compare(const void *left, const void *right, UNUSED void *images)
{
	const struct thread_key *a = left;
	const struct thread_key *b = right;

	if (a->snapshot != b->snapshot)
		return compare_u64(a->snapshot, b->snapshot);
	return a->tid != b->tid ? compare_u64(a->tid, b->tid) : compare_u64(a->pid, b->pid);
}

static void *sorted_entries(const struct profile *profile, const struct hashmap *table,
			    int (*compare)(const void *, const void *, void *), size_t *count)
{
	void *entries = xmemdup(table->entries, table->count * table->entry_size);

	qsort_r(entries, table->count, table->entry_size, compare, profile->images);
	*count = table->count;
	return entries;
}

struct thread_count *profile_threads(const struct profile *profile, size_t *count)
{
	return sorted_entries(profile, &profile->counts.threads, thread_compare, count);
}
