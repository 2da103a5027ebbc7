#include "util/analysis/summary.h"

struct summary summary_of(const struct session *session, const struct tally *tally)
{
	struct summary summary = {
		.source = session->source ? session->source->name : NULL,
		.has_flow = session->source && !session->source->without_flow,
		.recording = &session->recording,
		.tally = tally,
		.images = machine_images(session->machine),
	};

	table_for_each(const struct tally_thread, thread, &tally->threads)
		summary.instructions += thread->instructions;
	return summary;
}

bool summary_has_gaps(const struct summary *summary)
{
	/* A lost record may have been a mapping, a switch, or the only sign of lost trace. */
	return tally_gap_count(summary->tally) || summary->recording->incomplete ||
	       summary->recording->lost_records ||
	       (summary->tally->skipped_bytes && !summary->instructions &&
		summary->recording->mode == RECORDING_FULL);
}

bool summary_is_exact(const struct summary *summary)
{
	return summary->has_flow && summary->recording->mode != RECORDING_SAMPLE &&
	       !summary_has_gaps(summary);
}

static int missing_compare(const void *left, const void *right)
{
	const struct tally_missing *a = left;
	const struct tally_missing *b = right;

	return a->gaps != b->gaps ? compare_u64(b->gaps, a->gaps) : compare_u64(a->image, b->image);
}

static int thread_compare(const void *left, const void *right)
{
	const struct thread_key *a = left;
	const struct thread_key *b = right;

	if (a->snapshot != b->snapshot)
		return compare_u64(a->snapshot, b->snapshot);
	return a->tid != b->tid ? compare_u64(a->tid, b->tid) : compare_u64(a->pid, b->pid);
}

static void *sorted_entries(const struct table *table, int (*compare)(const void *, const void *),
			    size_t *count)
{
	void *entries = xmemdup(table->entries, table->count * table->entry_size);

	qsort(entries, table->count, table->entry_size, compare);
	*count = table->count;
	return entries;
}

struct tally_missing *summary_missing_images(const struct summary *summary, size_t *count)
{
	return sorted_entries(&summary->tally->missing, missing_compare, count);
}

struct tally_thread *summary_threads(const struct summary *summary, size_t *count)
{
	return sorted_entries(&summary->tally->threads, thread_compare, count);
}
