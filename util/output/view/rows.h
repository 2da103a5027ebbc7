/*
 * What the views share. A view adds rows in the order of their identity, and names its columns;
 * view.c sorts and cuts the rows, and makes a table of them.
 */
#pragma once

#include "util/analysis/lookup.h"
#include "util/output/location.h"
#include "util/output/view/view.h"

struct row {
	struct cost cost;
	const struct cost *inclusive; /* with --children: with its callees. Else it may be NULL */
	uint64_t cumulative;	      /* up to and with this row, once they are sorted */
	/* Where it is. In a row of a whole function, ->function is set and ->offset is not. */
	struct image *image;
	uint64_t offset;
	const struct function *function;
	const void *item;  /* the view's own */
	bool has_namesake; /* another function that is shown has the same name and image */
};

/* What must all hold for a column to apply. */
enum column_use {
	USE_ALWAYS = 0,
	USE_TRACE = 1 << 0,
	USE_SAMPLES = 1 << 1,
	USE_SELF = 1 << 2, /* without --children */
	USE_CHILDREN = 1 << 3,
	USE_PERIODS = 1 << 4, /* the samples differ in theirs, and are not weighed by it */
	USE_INLINED = 1 << 5, /* inlined functions are shown */
	USE_TIME = 1 << 6,    /* these two are by the weight */
	USE_CYCLES = 1 << 7,
	USE_TIMED = 1 << 8,   /* either of them */
	USE_COUNTED = 1 << 9, /* the weight is no duration */
	USE_UNTIMED = 1 << 10,
};

struct view_column {
	struct column column;
	struct cell (*get)(const struct view *view, const struct row *row);
	unsigned int use; /* enum column_use */
};

struct view_type {
	void (*add_rows)(struct view *view);
	void (*finish_rows)(struct view *view);	  /* once they are sorted and cut; may be NULL */
	const struct view_column *const *columns; /* made by COLUMNS() */
	bool needs_trace;  /* it ranks by counts of branches or instructions, and nothing else */
	bool has_children; /* its rows can have ->inclusive */
};

struct view {
	struct profile *profile;
	struct view_options options;
	const struct view_type *type;
	struct symbol_filter symbols;
	ARRAY(struct row) rows;
	uint64_t whole;		 /* what shares refer to */
	uint64_t heaviest;	 /* what bars refer to */
	ARRAY(uint64_t) weights; /* a heap of those of as many rows as will be shown */
	bool has_time, has_cycles;
	ARRAY(void *) memory; /* that items point into, and that goes with the view */

	const struct view_column *columns[REPORT_TABLE_MAX_COLUMNS];
	struct report_table table;
};

extern const struct view_type block_view, function_view, caller_view, dso_view, thread_view,
	line_view, edge_view, loop_view, tree_view;

/* Whether --dsos and --symbols let @row through. */
bool view_admits(const struct view *view, const struct row *row);
/* Whether --symbols may let a row through for the inlined functions at its offset. */
static inline bool view_filters_inlined(const struct view *view)
{
	return view->options.symbols && view->profile->shows_inlined;
}

/* Adds @row if it is admitted. */
void view_add(struct view *view, struct row row);

static inline bool view_cuts_by_weight(const struct view *view)
{
	return view->options.row_limit && !view->options.sort;
}

/* A view that notes the weight of each row it adds need not add those that will be cut. */
void view_note_weight(struct view *view, uint64_t weight);

static inline bool view_outweighs(const struct view *view, uint64_t weight)
{
	return view->weights.count && view->weights.count == view->options.row_limit &&
	       weight < view->weights.items[0];
}

/* Returns @memory, which the view now owns. */
void *view_keep(struct view *view, void *memory);

static inline uint64_t row_weight(const struct view *view, const struct row *row)
{
	return profile_weigh(view->profile, row->cost);
}

static inline struct cost row_inclusive(const struct row *row)
{
	return *row->inclusive;
}

/* What it is ranked by: its weight, or with --children the inclusive one. */
uint64_t row_rank(const struct view *view, const struct row *row);

/* For text, where no name stays empty. */
struct cell cell_function(const struct function *function);

/* Compilers mix an inlined function's code with its caller's, so it has no entry to count. */
static inline struct cell cell_calls(const struct row *row, uint64_t calls)
{
	return row->function->is_inlined ? (struct cell){ 0 } : cell_number(calls);
}

/* The columns of most views. A key's name says what it is in JSON; the others are for text. */
extern const struct view_column share_column, cumulative_column, bar_column, instructions_column,
	samples_column, instructions_key, children_share_column, children_column, place_column,
	function_column, source_column, line_column, dso_key, image_column, address_key, symbol_key,
	offset_key, file_key, line_key, by_period_column, children_by_period_column, period_key,
	period_share_key, inclusive_period_key, inclusive_period_share_key;
/* Those of rows that are whole functions. */
extern const struct view_column start_key, unknown_calls_key, inlined_key, inlined_column;
/* Those of times.c. */
extern const struct view_column inclusive_time_column, time_column, self_time_column,
	system_call_column, off_cpu_time_column, cycles_column, cycles_key, ipc_column, time_key,
	system_call_key, off_cpu_key, inclusive_time_key, inclusive_system_call_key,
	inclusive_off_cpu_key, inclusive_cycles_key;
extern const struct view_column timed_instructions_column, children_key;

#define TIME_COLUMNS                                                                               \
	&children_key, &inclusive_time_column, &time_column, &system_call_column,                  \
		&off_cpu_time_column, &self_time_column, &cycles_column, &ipc_column, &cycles_key, \
		&time_key, &system_call_key, &off_cpu_key, &inclusive_time_key,                    \
		&inclusive_system_call_key, &inclusive_off_cpu_key, &inclusive_cycles_key
#define WEIGHT_COLUMNS                                                                   \
	TIME_COLUMNS, &timed_instructions_column, &instructions_column, &samples_column, \
		PERIOD_COLUMNS
#define PERIOD_COLUMNS &children_by_period_column, &by_period_column
#define PERIOD_KEYS \
	&period_key, &period_share_key, &inclusive_period_key, &inclusive_period_share_key
#define PLACE_KEYS &dso_key, &address_key, &symbol_key, &offset_key
#define COLUMNS(...) ((const struct view_column *const[]){ __VA_ARGS__, NULL })
