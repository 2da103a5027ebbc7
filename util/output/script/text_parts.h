/* The parts of perf script's text that need no memory of earlier lines. */
#pragma once

#include "util/output/script/printers.h"

#define ADDRESS_WIDTH 16

/* A style is some of FIELD_SYM, FIELD_SYMOFF and FIELD_DSO, or else FIELD_SRCLINE alone. */
#define STYLE_IN_CALLCHAIN (1U << 31) /* with those: an offset in place of a user address */

/* "ADDRESS SYMBOL+OFFSET (DSO)", or the source line on a line of its own. */
void text_place(struct output *output, struct mapped_address place, uint32_t style);
void text_symbol(struct output *output, struct mapped_address place, bool with_offset);
/* Returns the number of digits after the point. */
size_t text_time(struct output *output, uint64_t time, bool nanoseconds);
/* The payload of a ptwrite or a power event. */
void text_payload(struct output *output, const struct line *line, const struct trace_facts *facts);
void text_branch_stack(struct output *output, const struct line_stacks *stacks, uint32_t fields);
void text_instruction(struct output *output, const struct line *line, uint32_t fields);
void text_gap(struct output *output, const struct line *line);
/* The comments with which perf script --header describes a recording. */
void text_header(struct output *output, const struct session *session);
/* "PERF_RECORD_..." and the rest of the line. */
void text_record(struct output *output, const struct perfdata_record *record);
