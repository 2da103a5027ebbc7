#include "util/output/script/line_start.h"

void write_fraction(char *digits, size_t count, uint64_t time)
{
	uint32_t rest = time % NS_PER_SECOND;

	for (size_t place = NANOSECOND_DIGITS; place--; rest /= 10) {
		if (place < count)
			digits[place] = '0' + rest % 10;
	}
}

bool line_start_retime(struct line_start *start, const struct line *line)
{
	if (!start->fraction_digits || line->time / NS_PER_SECOND != start->time / NS_PER_SECOND ||
	    line_comm(line) != start->comm)
		return false;
	start->time = line->time;
	write_fraction((char *)start->text.bytes + start->fraction_at, start->fraction_digits,
		       line->time);
	return true;
}

bool line_start_keep(struct line_start *start, const void *shape, const struct line *line,
		     const struct output *scratch)
{
	start->shape = scratch->errnum ? NULL : shape;
	start->thread = line->thread;
	start->comm = line_comm(line);
	start->time = line->time;
	start->period = line->period;
	start->cpu = line->cpu;
	start->text.size = 0;
	if (start->shape)
		buffer_append(&start->text, scratch->buffer, scratch->used);
	return start->shape;
}
