/* By thread. */
#include "util/output/view/rows.h"

struct thread_sums {
	struct thread_key key; /* without a snapshot */
	const char *name;
	uint64_t weight, period, off_cpu;
};

static int thread_compare(const void *left, const void *right)
{
	const struct thread_key *a = left;
	const struct thread_key *b = right;

	return a->pid != b->pid ? compare_u64(a->pid, b->pid) : compare_u64(a->tid, b->tid);
}

/* A thread that is in several snapshots has the name that it had in the last. */
static void sum_traced_threads(struct table *threads, struct view *view)
{
	size_t count;
	const struct thread_count *parts =
		view_keep(view, summary_threads(view->source.summary, &count));

	for (size_t i = 0; i < count; i++) {
		struct thread_sums *sums = table_insert(
			threads, &(struct thread_key){ parts[i].key.pid, parts[i].key.tid, 0 });

		sums->name = parts[i].name;
		sums->weight += parts[i].instructions;
	}
}

static void sum_sampled_threads(struct table *threads, const struct samples *samples)
{
	table_for_each(const struct sampled_thread, thread, &samples->threads)
		*(struct thread_sums *)table_insert(threads, &thread->key) =
			(struct thread_sums){ thread->key, thread->name, thread->samples,
					      thread->period, thread->off_cpu };
}

static void add_threads(struct view *view)
{
	CLEANUP(table_deinit) struct table threads;

	table_init(&threads, sizeof(struct thread_key), sizeof(struct thread_sums));
	if (view->source.summary->samples)
		sum_sampled_threads(&threads, view->source.summary->samples);
	else
		sum_traced_threads(&threads, view);

	struct thread_sums *sorted =
		view_keep(view, xmemdup(threads.entries, threads.count * sizeof(*sorted)));

	qsort(sorted, threads.count, sizeof(*sorted), thread_compare);
	for (size_t i = 0; i < threads.count; i++) {
		if (sorted[i].weight || sorted[i].off_cpu)
			view_add(view, (struct row){ .weight = sorted[i].weight,
						     .period = sorted[i].period,
						     .item = &sorted[i] });
	}
}

static const struct thread_sums *row_thread(const struct row *row)
{
	return row->item;
}

static struct cell cell_id(int32_t id)
{
	return id < 0 ? (struct cell){ 0 } : cell_number(id);
}

static struct cell get_pid(UNUSED const struct view *view, const struct row *row)
{
	return cell_id(row_thread(row)->key.pid);
}

static struct cell get_tid(UNUSED const struct view *view, const struct row *row)
{
	return cell_id(row_thread(row)->key.tid);
}

static struct cell get_name(UNUSED const struct view *view, const struct row *row)
{
	return cell_text(*row_thread(row)->name ? row_thread(row)->name : NULL);
}

static struct cell get_off_cpu(const struct view *view, const struct row *row)
{
	if (!view->source.summary->samples->has_switches)
		return (struct cell){ 0 };
	return cell_real((double)row_thread(row)->off_cpu);
}

static const struct view_column pid_column = { { "pid", "Pid", COLUMN_NUMBER, 0 },
					       get_pid,
					       USE_ALWAYS };
static const struct view_column tid_column = { { "tid", "Tid", COLUMN_NUMBER, 0 },
					       get_tid,
					       USE_ALWAYS };
static const struct view_column name_column = { { "comm", "Name", COLUMN_TEXT, 0 },
						get_name,
						USE_ALWAYS };
static const struct view_column off_cpu_column = { { "off_cpu_ns", "Off CPU", COLUMN_DURATION, 0 },
						   get_off_cpu,
						   USE_SAMPLES };

const struct view_type thread_view = {
	.add_rows = add_threads,
	.columns = COLUMNS(&share_column, &cumulative_column, &bar_column, WEIGHT_COLUMNS,
			   &off_cpu_column, &pid_column, &tid_column, &name_column, PERIOD_KEYS),
};
