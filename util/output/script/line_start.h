/* The start of a line, which says who and when, is mostly that of the line before. */
#pragma once

#include "util/base/output.h"
#include "util/output/script/line.h"

#define NANOSECOND_DIGITS 9
#define MICROSECOND_DIGITS 6

/* A zeroed one has no text. */
struct line_start {
	const void *shape; /* all else that the text depends on; NULL if there is none */
	const struct thread *thread;
	const char *comm;
	uint64_t time, period;
	int32_t cpu;
	struct buffer text;
	/* The writer may say where the digits of the time's fraction of a second are. */
	size_t fraction_at, fraction_digits;
};

/* Whether ->text can be made right for @line by no more than changing the fraction; does that. */
bool line_start_retime(struct line_start *start, const struct line *line);

static inline bool line_start_serves(struct line_start *start, const void *shape,
				     const struct line *line)
{
	return start->shape == shape && start->thread == line->thread && start->cpu == line->cpu &&
	       start->period == line->period &&
	       (start->time == line->time || line_start_retime(start, line));
}

/* Keeps what has been written to @scratch for @line. Returns false if that was too long for it. */
bool line_start_keep(struct line_start *start, const void *shape, const struct line *line,
		     const struct output *scratch);

static inline void line_start_print(const struct line_start *start, struct output *output)
{
	if (start->text.size)
		output_bytes(output, start->text.bytes, start->text.size);
}

/* Writes the first @count of the nine digits of the nanoseconds in @time. */
void write_fraction(char *digits, size_t count, uint64_t time);
