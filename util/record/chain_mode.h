/* How samples get their call chains: by frame pointer, or from a saved stack that is unwound. */
#pragma once

#include <linux/perf_event.h>

#include "util/base/error.h"

struct chain_mode {
	bool has_chains;
	uint32_t stack_size; /* the bytes of user stack in each sample; 0 for the frame pointer */
};

/* "fp", "dwarf" or "dwarf,SIZE". An error is about @what. */
MUST_CHECK struct error *chain_mode_parse(const char *what, const char *text,
					  struct chain_mode *mode);
/* "SIZE" alone, which stands for "dwarf,SIZE". */
MUST_CHECK struct error *chain_mode_parse_size(const char *what, const char *text,
					       struct chain_mode *mode);
void chain_mode_apply(struct chain_mode mode, struct perf_event_attr *attr);
