#include "util/base/shell.h"

#include <string.h>

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%"

void append_shell_word(struct buffer *text, const char *word)
{
	if (*word && !word[strspn(word, PLAIN_CHARACTERS)]) {
		buffer_printf(text, "%s", word);
		return;
	}
	buffer_printf(text, "'");
	for (; *word; word++)
		buffer_printf(text, *word == '\'' ? "%c\\''" : "%c", *word);
	buffer_printf(text, "'");
}
