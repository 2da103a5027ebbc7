/* One listing as text, in the parts from which annotate and the terminal browser lay it out. */
#pragma once

#include "util/output/annotate/listing.h"

enum listing_line_kind {
	LISTING_SOURCE, /* the source line or the inlined calls that lead up to the instruction */
	LISTING_INSTRUCTION,
	LISTING_TARGET, /* one of the places that the instruction went to */
};

struct listing_line {
	uint32_t instruction;
	uint16_t kind; /* enum listing_line_kind */
	uint16_t edge; /* of a target, else 0 */
};

struct listing_lines {
	ARRAY(struct listing_line) list;
};

struct listing_printer {
	struct output *output;
	const struct listing *listing;
	struct sources *sources;
	const struct text_style *style;
	bool hides_source;
	struct listing_lines *lines; /* if not NULL, it gets what each line of the code is */
	int weight_width;	     /* 0 unless the weights are another column than the counts */
	int count_width, address_width;
};

void listing_printer_init(struct listing_printer *printer, struct output *output,
			  const struct listing *listing, struct sources *sources,
			  const struct text_style *style);

/* The routine, its image under the name @path, and its weight. Returns the number of lines. */
size_t listing_print_heading(const struct listing_printer *printer, const char *path);
/* One line. */
void listing_print_titles(const struct listing_printer *printer);
void listing_print_code(const struct listing_printer *printer);
