/* Arguments or an environment, as execve() takes them. */
#pragma once

#include "util/base/array.h"

/* It owns its strings. A zeroed one is empty. */
struct words {
	ARRAY(char *) list;
};

/* Both take over @word. */
void words_insert(struct words *words, size_t index, char *word);
void words_append(struct words *words, char *word);
/* Appends copies of a list that ends with NULL. */
void words_append_all(struct words *words, char *const *list);
/* The list, with a NULL after it. */
char **words_terminated(struct words *words);
void words_deinit(struct words *words);
