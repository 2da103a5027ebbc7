/*
 * Code that is in no file, as the recorder has it.
 *
 * When code that has run is rewritten, its whole page is a new version. When code is only added to
 * a page, just the room around it is, so that its neighbours keep their identity and their counts.
 */
#pragma once

#include "arch/software/protocol.h"
#include "util/base/hashmap.h"

/* Callbacks that send a mapping, or the bytes of code, to the recorder. */
struct announcer {
	void (*mapping)(struct announcer *announcer, const struct mapping_message *mapping,
			const char *path);
	/* At most a page. */
	void (*code)(struct announcer *announcer, uint64_t address, const void *bytes, size_t size);
};

struct saved_code {
	struct hashmap pages;
};

void saved_code_init(struct saved_code *saved);
/* Whether any code was saved in the pages of this block. */
bool saved_code_covers(const struct saved_code *saved, uint64_t start, uint64_t end);
/* Notes that a decoder has these @bytes for a page, of which nothing is saved yet. */
void saved_code_assume_page(struct saved_code *saved, uint64_t address, const void *bytes);
/* The block's pages can be read at their addresses plus @base. */
void saved_code_add_block(struct saved_code *saved, uintptr_t base, uint64_t start, uint64_t end,
			  struct announcer *announcer);
void saved_code_forget(struct saved_code *saved, uint64_t start, uint64_t end);
