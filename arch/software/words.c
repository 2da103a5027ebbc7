#include "arch/software/words.h"

#include "util/base/memory.h"

void words_insert(struct words *words, size_t index, char *word)
{
	array_push(&words->list, word);

	char **place = words->list.items + index;

	memmove(place + 1, place, (words->list.count - 1 - index) * sizeof(*place));
	*place = word;
}

void words_append(struct words *words, char *word)
{
	array_push(&words->list, word);
}

void words_append_all(struct words *words, char *const *list)
{
	for (; *list; list++)
		words_append(words, xstrdup(*list));
}

char **words_terminated(struct words *words)
{
	array_reserve(&words->list, 1);
	words->list.items[words->list.count] = NULL;
	return words->list.items;
}

void words_deinit(struct words *words)
{
	array_for_each(word, &words->list)
		free(*word);
	array_deinit(&words->list);
}
