/* Annotated code in each format. */
#pragma once

#include "util/output/annotate/listing.h"
#include "util/output/annotate/sources.h"
#include "util/output/style.h"

struct annotation {
	const struct profile *profile;
	ARRAY(struct listing) listings;
	struct sources sources;
	struct text_style style;
};

void annotation_write_text(struct output *output, struct annotation *annotation);
void annotation_write_json(struct output *output, struct annotation *annotation);
void annotation_write_csv(struct output *output, struct annotation *annotation);
/* The control-flow graph, for Graphviz. */
void annotation_write_dot(struct output *output, struct annotation *annotation);

/* Whether the source line is known at @instruction, and is not that of the one before it. */
static inline bool listing_starts_line(const struct listing *listing,
				       const struct listed_instruction *instruction)
{
	return instruction->source.file &&
	       (instruction == listing->instructions.items ||
		!source_line_equals(&instruction->source, &instruction[-1].source));
}
