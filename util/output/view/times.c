/* The columns of time and cycles. Text leaves out the waits where no row has any. */
#include "util/output/view/rows.h"

static struct cell time_cell(const struct view *view, uint64_t time)
{
	return view->has_time ? cell_number(time) : (struct cell){ 0 };
}

static struct cell cycles_cell(const struct view *view, struct cost cost)
{
	return view->has_cycles ? cell_number(cost.elapsed.parts[ELAPSED_CYCLES]) :
				  (struct cell){ 0 };
}

static struct cell get_time(const struct view *view, const struct row *row)
{
	return time_cell(view, elapsed_time(row->cost.elapsed));
}

static struct cell get_system_call(const struct view *view, const struct row *row)
{
	return time_cell(view, row->cost.elapsed.parts[ELAPSED_SYSTEM_CALL]);
}

static struct cell get_off_cpu(const struct view *view, const struct row *row)
{
	return time_cell(view, row->cost.elapsed.parts[ELAPSED_OFF_CPU]);
}

static struct cell get_cycles(const struct view *view, const struct row *row)
{
	return cycles_cell(view, row->cost);
}

static struct cell get_ipc(const struct view *view, const struct row *row)
{
	return cell_ratio((double)row->cost.count,
			  view->has_cycles ? row->cost.elapsed.parts[ELAPSED_CYCLES] : 0);
}

static struct cell get_inclusive_time(const struct view *view, const struct row *row)
{
	return time_cell(view, elapsed_time(row_inclusive(row).elapsed));
}

static struct cell get_inclusive_system_call(const struct view *view, const struct row *row)
{
	return time_cell(view, row_inclusive(row).elapsed.parts[ELAPSED_SYSTEM_CALL]);
}

static struct cell get_inclusive_off_cpu(const struct view *view, const struct row *row)
{
	return time_cell(view, row_inclusive(row).elapsed.parts[ELAPSED_OFF_CPU]);
}

static struct cell get_inclusive_cycles(const struct view *view, const struct row *row)
{
	return cycles_cell(view, row_inclusive(row));
}

static struct cell get_duration(const struct view *view, const struct row *row)
{
	return cell_real((double)row_weight(view, row));
}

static struct cell get_inclusive_duration(const struct view *view, const struct row *row)
{
	return cell_real((double)row_rank(view, row));
}

/* It is a part of what the rows are ranked by. */
static struct cell wait_cell(const struct view *view, const struct row *row, enum elapsed_part part)
{
	uint64_t time =
		(view->options.children ? row_inclusive(row) : row->cost).elapsed.parts[part];

	return time ? cell_real((double)time) : (struct cell){ 0 };
}

static struct cell get_system_call_duration(const struct view *view, const struct row *row)
{
	return wait_cell(view, row, ELAPSED_SYSTEM_CALL);
}

static struct cell get_off_cpu_duration(const struct view *view, const struct row *row)
{
	return wait_cell(view, row, ELAPSED_OFF_CPU);
}

const struct view_column inclusive_time_column = { { NULL, "Inclusive", COLUMN_DURATION, 0 },
						   get_inclusive_duration,
						   USE_TIME | USE_CHILDREN };
const struct view_column time_column = { { NULL, "Time", COLUMN_DURATION, 0 },
					 get_duration,
					 USE_TIME | USE_SELF };
const struct view_column self_time_column = { { NULL, "Self", COLUMN_DURATION, 0 },
					      get_duration,
					      USE_TIME | USE_CHILDREN };
const struct view_column system_call_column = { { NULL, "In syscalls", COLUMN_DURATION, 0 },
						get_system_call_duration,
						USE_TIME };
const struct view_column off_cpu_time_column = { { NULL, "Off CPU", COLUMN_DURATION, 0 },
						 get_off_cpu_duration,
						 USE_TIME };
const struct view_column cycles_column = { { "cycles", "Cycles", COLUMN_COUNT, 0 },
					   get_cycles,
					   USE_CYCLES };
const struct view_column cycles_key = { { "cycles", NULL, COLUMN_COUNT, 0 }, get_cycles, USE_TIME };
const struct view_column ipc_column = { { "ipc", "IPC", COLUMN_RATE, 3 }, get_ipc, USE_TIMED };
const struct view_column time_key = { { "time_ns", NULL, COLUMN_COUNT, 0 }, get_time, USE_TIMED };
const struct view_column system_call_key = { { "system_call_ns", NULL, COLUMN_COUNT, 0 },
					     get_system_call,
					     USE_TIMED };
const struct view_column off_cpu_key = { { "off_cpu_ns", NULL, COLUMN_COUNT, 0 },
					 get_off_cpu,
					 USE_TIMED };
const struct view_column inclusive_time_key = { { "inclusive_time_ns", NULL, COLUMN_COUNT, 0 },
						get_inclusive_time,
						USE_TIMED | USE_CHILDREN };
const struct view_column inclusive_system_call_key = { { "inclusive_system_call_ns", NULL,
							 COLUMN_COUNT, 0 },
						       get_inclusive_system_call,
						       USE_TIMED | USE_CHILDREN };
const struct view_column inclusive_off_cpu_key = { { "inclusive_off_cpu_ns", NULL, COLUMN_COUNT,
						     0 },
						   get_inclusive_off_cpu,
						   USE_TIMED | USE_CHILDREN };
const struct view_column inclusive_cycles_key = { { "inclusive_cycles", NULL, COLUMN_COUNT, 0 },
						  get_inclusive_cycles,
						  USE_TIMED | USE_CHILDREN };
