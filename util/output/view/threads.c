/* By thread. */
#include "util/output/view/rows.h"

static int thread_compare(const void *left, const void *right)
{
	const struct thread_key *a = left;
	const struct thread_key *b = right;

	return a->pid != b->pid ? compare_u64(a->pid, b->pid) : compare_u64(a->tid, b->tid);
}

/* A thread that is in several snapshots has one row, and the name that it had in the last. */
static void add_threads(struct view *view)
{
	size_t count;
	AUTO_FREE struct thread_count *parts = profile_threads(view->profile, &count);
	CLEANUP(hashmap_deinit) struct hashmap threads;

	hashmap_init(&threads, sizeof(struct thread_key), sizeof(struct thread_count));
	for (size_t i = 0; i < count; i++) {
		struct thread_count *sum = hashmap_insert(
			&threads, &(struct thread_key){ parts[i].key.pid, parts[i].key.tid, 0 });

		memcpy(sum->name, parts[i].name, sizeof(sum->name));
		cost_add(&sum->cost, parts[i].cost);
		sum->off_cpu += parts[i].off_cpu;
	}

	struct thread_count *sorted =
		view_keep(view, xmemdup(threads.entries, threads.count * sizeof(*sorted)));

	qsort(sorted, threads.count, sizeof(*sorted), thread_compare);
	for (size_t i = 0; i < threads.count; i++) {
		if (sorted[i].cost.count || sorted[i].off_cpu ||
		    profile_weigh(view->profile, sorted[i].cost))
			view_add(view, (struct row){ .cost = sorted[i].cost, .item = &sorted[i] });
	}
}

static const struct thread_count *row_thread(const struct row *row)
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
	if (!view->profile->sampling.has_switches)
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
