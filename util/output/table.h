/*
 * A report table has typed columns, so it can be written in each format without knowing what it is
 * about. Its cells are made on demand, so a row that is not shown costs nothing.
 */
#pragma once

#include "util/base/buffer.h"
#include "util/image/image.h"
#include "util/output/fields.h"
#include "util/output/style.h"

#define REPORT_TABLE_MAX_COLUMNS 36

/* The comments give the member of the cell, and how it looks as text. */
enum column_type {
	COLUMN_TEXT,	 /* ->text */
	COLUMN_PATH,	 /* ->text: its last part */
	COLUMN_COUNT,	 /* ->number: 1,234 */
	COLUMN_NUMBER,	 /* ->number: 1234 */
	COLUMN_CHANGE,	 /* ->change: +1,234 */
	COLUMN_ADDRESS,	 /* ->number: 0x4d2; in JSON a string */
	COLUMN_REAL,	 /* ->real: 12.3 */
	COLUMN_RATE,	 /* ->real: 1.23 */
	COLUMN_PERCENT,	 /* ->real: 12.34% */
	COLUMN_DURATION, /* ->real, in nanoseconds: 1.23 ms */
	COLUMN_FRAMES,	 /* ->frames, ->number of them; in JSON a list of objects */
	COLUMN_FLAG,	 /* ->number: yes, or nothing; in JSON and CSV true or false */
	/* The rest have no key. */
	COLUMN_BAR,    /* ->real, from 0 to 1 */
	COLUMN_PLACE,  /* ->text and ->number: name+0x4d2, or 0x4d2 if the name is NULL */
	COLUMN_SOURCE, /* ->text and ->number: file.c:1234 */
	COLUMN_NESTED, /* ->text, indented by ->number levels */
};

struct column {
	const char *key;   /* in JSON and CSV; NULL leaves it out of those */
	const char *title; /* in text; NULL leaves it out of that */
	enum column_type type;
	/* If text does not fit, the column with the highest rank goes first. 0 always stays. */
	unsigned int spare_rank;
};

/* A zeroed cell is unknown: null in JSON, and empty in CSV. */
struct cell {
	bool is_known;
	union {
		const char *text;
		const struct source_frame *frames;
	};
	union {
		uint64_t number;
		int64_t change;
		double real;
	};
};

struct report_table {
	struct column columns[REPORT_TABLE_MAX_COLUMNS];
	size_t column_count, row_count;
	/* It may be asked twice. What the cell points to must last until the next call. */
	struct cell (*cell)(const struct report_table *table, size_t row, size_t column);
	void *context;
};

/* A line of titles, and a line for each row. A column of only unknown cells is left out. */
void report_table_write_text(struct output *output, const struct report_table *table,
			     const struct text_style *style);

/* Some rows of a longer table. Its columns never narrow, so that they keep still as it scrolls. */
struct table_window {
	size_t widths[2][REPORT_TABLE_MAX_COLUMNS]; /* so far: of whole names, and of folded ones */
	bool is_measured;
	size_t hidden_depth; /* levels of a tree that each of the rows has, and that take no room */
	size_t marked;	     /* a column that is never left out, and whose title stands out */
};

/* As report_table_write_text(). @table has the rows that are in the @window now. */
void report_table_write_window(struct output *output, const struct report_table *table,
			       const struct text_style *style, struct table_window *window);
/* Whether a name or an id that text shows of @row has @text in it, in any letter case. */
bool report_table_row_has(const struct report_table *table, size_t row, const char *text,
			  struct buffer *scratch);

/* The member "rows": a list of objects, one on a line. */
void report_table_write_json(struct fields *fields, const struct report_table *table);
/* A line of keys, and a line for each row. */
void report_table_write_csv(struct output *output, const struct report_table *table);

/* @type is one that may have a key. */
void fields_cell(struct fields *fields, const char *key, enum column_type type,
		 const struct cell *cell);

static inline bool column_is_text(enum column_type type)
{
	return type == COLUMN_TEXT || type == COLUMN_PATH;
}

static inline bool column_is_real(enum column_type type)
{
	return type == COLUMN_REAL || type == COLUMN_RATE || type == COLUMN_PERCENT ||
	       type == COLUMN_DURATION;
}

/* Unknown if @text is NULL. */
static inline struct cell cell_text(const char *text)
{
	return (struct cell){ .is_known = text, .text = text };
}

static inline struct cell cell_number(uint64_t number)
{
	return (struct cell){ .is_known = true, .number = number };
}

static inline struct cell cell_real(double real)
{
	return (struct cell){ .is_known = true, .real = real };
}

/* Unknown if @divisor is 0. */
static inline struct cell cell_ratio(double dividend, uint64_t divisor)
{
	return divisor ? cell_real(dividend / (double)divisor) : (struct cell){ 0 };
}
