#include "util/analysis/summary.h"

struct summary summary_of(const struct session *session, const struct counts *counts)
{
	struct summary summary = {
		.source = session->source ? session->source->name : NULL,
		.has_flow = session->source && !session->source->without_flow,
		.recording = &session->recording,
		.counts = counts,
		.images = machine_images(session->machine),
		.selection = &session->options->selection,
	};

	table_for_each(const struct thread_count, thread, &counts->threads)
		summary.instructions += thread->instructions;
	return summary;
}

struct summary summary_of_samples(const struct session *session, const struct counts *empty,
				  const struct samples *samples)
{
	return (struct summary){
		.source = samples->event,
		.recording = &session->recording,
		.counts = empty,
		.images = machine_images(session->machine),
		.selection = &session->options->selection,
		.samples = samples,
	};
}

enum recording_mode summary_mode(const struct summary *summary)
{
	return summary->samples ? RECORDING_SAMPLE : summary->recording->mode;
}

const char *summary_unit_name(const struct summary *summary)
{
	return summary->samples ? NULL : note_unit_name(summary->recording->unit);
}

uint64_t summary_weight(const struct summary *summary)
{
	return summary->samples ? summary->samples->ranked : summary->instructions;
}

/* A snapshot or an excerpt may well start between two sync points. A full trace does not. */
static bool summary_skipped_trace(const struct summary *summary)
{
	const struct recording *recording = summary->recording;

	return summary->counts->skipped_bytes && recording->mode == RECORDING_FULL &&
	       !(recording->is_excerpt && summary->instructions);
}

bool summary_has_gaps(const struct summary *summary)
{
	const struct recording *recording = summary->recording;

	/* A lost record may have been a mapping, a switch, or the only sign of lost trace. */
	return counts_gap_count(summary->counts) || recording->incomplete ||
	       recording->lost_records || summary->missing_shards ||
	       summary_skipped_trace(summary) || (summary->samples && recording->lost_samples);
}

bool summary_is_exact(const struct summary *summary)
{
	return summary->has_flow && summary->recording->mode != RECORDING_SAMPLE &&
	       !summary_has_gaps(summary);
}

static int missing_compare(const void *left, const void *right, void *images)
{
	const struct missing_code *a = left;
	const struct missing_code *b = right;

	if (a->gaps != b->gaps)
		return compare_u64(b->gaps, a->gaps);
	if (a->image == NO_IMAGE || b->image == NO_IMAGE)
		return compare_u64(a->image, b->image);
	return image_compare(image_set_at(images, a->image), image_set_at(images, b->image));
}

static int thread_compare(const void *left, const void *right, UNUSED void *images)
{
	const struct thread_key *a = left;
	const struct thread_key *b = right;

	if (a->snapshot != b->snapshot)
		return compare_u64(a->snapshot, b->snapshot);
	return a->tid != b->tid ? compare_u64(a->tid, b->tid) : compare_u64(a->pid, b->pid);
}

static void *sorted_entries(const struct summary *summary, const struct table *table,
			    int (*compare)(const void *, const void *, void *), size_t *count)
{
	void *entries = xmemdup(table->entries, table->count * table->entry_size);

	qsort_r(entries, table->count, table->entry_size, compare, summary->images);
	*count = table->count;
	return entries;
}

struct missing_code *summary_missing_images(const struct summary *summary, size_t *count)
{
	return sorted_entries(summary, &summary->counts->missing, missing_compare, count);
}

struct thread_count *summary_threads(const struct summary *summary, size_t *count)
{
	return sorted_entries(summary, &summary->counts->threads, thread_compare, count);
}
