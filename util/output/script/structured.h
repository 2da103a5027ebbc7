/* What JSON Lines and CSV share. Documentation/itrace-script.md has their schema, which is stable.
 */
#pragma once

#include "util/base/units.h"
#include "util/output/fields.h"
#include "util/output/script/line_cache.h"
#include "util/output/script/printers.h"

#define SCHEMA_VERSION 1

enum place_style {
	STYLE_TARGET = 1 << 0, /* the keys start with to_ */
	STYLE_SOURCE = 1 << 1, /* with file and line */
};

struct structured_printer {
	struct printer printer;
	struct print_context context;
	struct text_cache places;
	struct line_cache lines;
	struct output details; /* the last cell of a CSV row, before it is escaped */
	uint32_t asked;	       /* the fields that -F names, for any class */
	uint32_t style;	       /* STYLE_SOURCE, or 0 */
	struct flags_text kinds[FLAG_COMBINATIONS]; /* each is made at its first use */
};

/* All that is known about a place. */
struct place_facts {
	const char *symbol, *dso;
	uint64_t offset;
	struct source_line source;
};

struct printer *structured_create(const struct print_context *context,
				  const struct printer_ops *ops);
void structured_finish(struct printer *printer);

static inline struct structured_printer *structured_of(struct printer *printer)
{
	return container_of(printer, struct structured_printer, printer);
}

static inline void structured_print(struct structured_printer *self, const struct line *line,
				    line_writer *write_head, line_writer *write_tail)
{
	const void *shape =
		line->record ? (const void *)line->record->event : line_kind_name(line->kind);
	struct output *output = self->context.output;

	line_cache_print_head(&self->lines, output, shape, line, write_head, self);
	line_cache_print_tail(&self->lines, output, self->asked, line, write_tail, self);
}

/* The time of @line has just been written into its head, in nanoseconds. */
void structured_mark_time(struct structured_printer *self, const struct line *line);
/* The branch alone, without what happens to the trace there; or NULL. */
const char *structured_kind(struct structured_printer *self, const struct line *line);
bool structured_has_depth(const struct structured_printer *self, const struct line *line);
/* What only some lines have: more keys in JSON, and the last column in CSV. */
void structured_write_details(struct structured_printer *self, struct fields *fields,
			      const struct line *line);

bool line_has_period(const struct line *line);
struct place_facts place_facts_of(struct place place, uint32_t style);
/* "mmap", "comm", "switch" and so on. */
struct short_text record_type_name(const struct perfdata_record *record);
