#include "util/profile/times.h"

#include "util/profile/stored.h"

/* The snapshots of merged recordings are numbered on through all of them. */
static struct thread_key profile_thread_of(const struct profile *profile,
					   const struct joined_wait *wait)
{
	struct thread_key key = wait->key;

	if (profile->session || !key.snapshot)
		return key;
	array_for_each(origin, &profile->origins)
		key.snapshot +=
			origin->identity == wait->end.recording ? origin->snapshots_before : 0;
	return key;
}

void profile_join_waits(struct profile *profile, struct counts *counts)
{
	struct joined_waits *joined = &profile->joined_waits;
	size_t known = joined->list.count;

	/* Between two marks, the thread may have run in a shard that is not there. */
	if (profile->missing_shards)
		return;
	waits_join(counts, joined);
	for (size_t i = known; i < joined->list.count; i++) {
		const struct joined_wait *wait = &joined->list.items[i];
		struct elapsed elapsed = { 0 };

		elapsed.parts[wait->part] = wait->length;
		counts_add_elapsed(counts, profile_thread_of(profile, wait), elapsed);
	}
}

void profile_sum_elapsed(struct profile *profile)
{
	profile->total.elapsed = (struct elapsed){ 0 };
	hashmap_for_each(const struct thread_count, thread, &profile->counts.threads)
		elapsed_add(&profile->total.elapsed, thread->cost.elapsed);
}

/* An instruction of the blocks. */
struct block_cursor {
	const struct block *block;
	uint32_t index; /* as in a block */
	uint64_t offset;
};

/* Goes to the instruction of @block at @offset, or else to the last one before that. */
static struct block_cursor block_seek(const struct profile *profile, const struct block *block,
				      uint64_t offset)
{
	struct block_cursor at = { block, block->first, block->offset };

	while (at.index + 1 < block->first + block->length &&
	       at.offset + profile->sizes.items[at.index] <= offset)
		at.offset += profile->sizes.items[at.index++];
	return at;
}

/* A thread may wait at an instruction that it never runs. The one before stands in for it. */
static struct block_cursor profile_seek(const struct profile *profile,
					struct instruction_place place)
{
	const struct image *image = profile_image(profile, place.image);
	size_t count = profile_blocks_up_to(profile, profile_code_space(profile, image, place.mode),
					    place.offset);
	const struct block *block = &profile->blocks.items[count - (count > 0)];
	struct block_cursor at = block_seek(profile, block, place.offset);

	/* A jump over a lock prefix makes a block that lies within the one before it. */
	if (at.offset != place.offset && count > 1 && block[-1].image == image &&
	    block[-1].mode == place.mode) {
		struct block_cursor outer = block_seek(profile, block - 1, place.offset);

		return outer.offset == place.offset ? outer : at;
	}
	return at;
}

static void profile_time_run(struct profile *profile, const struct counts *counts, size_t index)
{
	const struct run_count *run = counts_run_at(counts, index);
	const struct share *share = &counts->shares.items[index];
	struct instruction_place place = { run->key.offset, run->key.image, run->key.mode };
	struct share each, rest;
	struct block_cursor at = { 0 };

	for (size_t meter = 0; meter < METERS; meter++) {
		each.parts[meter] = share->parts[meter] / run->key.length;
		rest.parts[meter] = share->parts[meter] % run->key.length;
	}
	for (unsigned int i = 0; i < run->key.length; i++) {
		if (!i || ++at.index == at.block->first + at.block->length)
			at = profile_seek(profile, place);
		elapsed_add_share(&profile->elapsed.items[at.index], each);
		place.offset += counts_sizes(counts, run)[i];
	}
	elapsed_add_share(&profile->elapsed.items[at.index], rest);
}

void profile_time_blocks(struct profile *profile, const struct counts *counts)
{
	struct share carry = { 0 };

	if (!profile->blocks.count)
		return;
	profile->elapsed.count = profile->elapsed.capacity = profile->sizes.count;
	profile->elapsed.items = xcalloc(profile->sizes.count, sizeof(struct elapsed));
	for (size_t i = 0; i < counts->shares.count; i++)
		profile_time_run(profile, counts, i);
	hashmap_for_each(const struct instruction_wait, wait, &counts->waits)
		elapsed_add(&profile->elapsed.items[profile_seek(profile, wait->place).index],
			    wait->elapsed);
	array_for_each(block, &profile->blocks) {
		for (uint32_t i = block->first; i < block->first + block->length; i++) {
			elapsed_round(&profile->elapsed.items[i], &carry);
			elapsed_add(&block->cost.elapsed, profile->elapsed.items[i]);
		}
	}
}

static uint64_t elapsed_of_meter(struct elapsed elapsed, enum elapsed_part meter)
{
	return meter == ELAPSED_CYCLES ? elapsed.parts[meter] : elapsed_time(elapsed);
}

/* A recording in which nothing ran takes nothing away from a merge. */
static bool origin_has_meter(const struct origin *origin, enum elapsed_part meter)
{
	struct cost sum = { 0 };

	array_for_each(thread, &origin->threads)
		cost_add(&sum, thread->cost);
	return !sum.count || elapsed_of_meter(sum.elapsed, meter);
}

static bool session_may_have_meter(const struct profile *profile, enum elapsed_part meter)
{
	bool is_configured = false, has_times = false;

	array_for_each(queue, &profile->session->host.queues)
		is_configured |= meter == ELAPSED_CYCLES ? (*queue)->config->has_cycles :
							   (*queue)->config->has_time;
	hashmap_for_each(const struct thread_count, thread, &profile->counts.threads)
		has_times |= thread->first_time != 0;
	return is_configured && (meter == ELAPSED_CYCLES || has_times);
}

static bool profile_overflows(const struct profile *profile, enum elapsed_part meter)
{
	return profile->total.elapsed.parts[meter] > FINE_LIMIT;
}

bool profile_has_meter(const struct profile *profile, enum elapsed_part meter)
{
	if (!profile->is_timed)
		return profile->session && session_may_have_meter(profile, meter);
	array_for_each(origin, &profile->origins) {
		if (!origin_has_meter(origin, meter))
			return false;
	}
	return profile->total.count && elapsed_of_meter(profile->total.elapsed, meter) &&
	       !profile_overflows(profile, meter);
}

static const char *meter_advice(const struct profile *profile, enum elapsed_part meter)
{
	const struct trace_format *format = trace_format_named(profile->source ?: "");

	if (meter == ELAPSED_CYCLES && profile->recording->unit != NOTE_UNIT_HARDWARE)
		return "only trace hardware counts cycles; use --weight time";
	if (!format)
		return "rank it by instructions";
	return meter == ELAPSED_CYCLES ? format->cycles_hint : format->time_hint;
}

struct error *profile_expect_meter(const struct profile *profile, const char *path,
				   enum elapsed_part meter)
{
	const char *name = meter == ELAPSED_CYCLES ? "cycles" : "time";
	const char *stamps = meter == ELAPSED_CYCLES ? "cycle counts" : "timestamps";

	if (profile_has_meter(profile, meter))
		return NULL;
	if (!profile->is_timed && !profile->session)
		return error_hint(error_create("--weight %s: %s was stored without time and cycles",
					       name, path),
				  "export it from its recordings again");
	if (!profile->total.count)
		return error_hint(
			error_create("--weight %s: no instruction of %s is counted", name, path),
			"'itrace report' without --weight says why");
	if (profile_overflows(profile, meter))
		return error_hint(error_create("--weight %s: the sum in %s is over the limit of %s",
					       name, path, format_count(FINE_LIMIT).text),
				  "select a part of it, or merge fewer recordings");
	if (profile->selection && selection_is_partial(profile->selection) &&
	    session_may_have_meter(profile, meter))
		return error_hint(
			error_create("--weight %s: what is selected from %s has too few %s", name,
				     path, stamps),
			"select more of it");
	return error_hint(
		error_create("--weight %s needs %s, which %s%s lacks", name, stamps,
			     profile->origins.count > 1 ? "a recording in " : "the trace of ",
			     path),
		"%s", meter_advice(profile, meter));
}
