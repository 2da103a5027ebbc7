/*
 * text_tools JOB FILE SIZE
 *
 * Work on the first SIZE bytes of a text, for architectures whose gzip, python3 and sqlite3 are
 * not at hand. The jobs have tight loops, an interpreter, and calls through pointers into much
 * code.
 */
#include <err.h>
#include <regex.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WINDOW 32768
#define HASH_SIZE 32768
#define SHORTEST_MATCH 3
#define LONGEST_MATCH 258
#define LONGEST_CHAIN 128

static size_t match_length(const char *one, const char *other)
{
	size_t length = 0;

	while (length < LONGEST_MATCH && other[length] && one[length] == other[length])
		length++;
	return length;
}

/* Finds the matches of LZ77 by hash chains. Returns the number of tokens. */
static size_t compress(char *text)
{
	static size_t newest[HASH_SIZE], older[WINDOW];
	size_t size = strlen(text), tokens = 0;

	for (size_t at = 1, covered = 1; at + SHORTEST_MATCH <= size; at++) {
		size_t hash = (text[at] << 10 ^ text[at + 1] << 5 ^ text[at + 2]) & (HASH_SIZE - 1);
		size_t candidate = older[at % WINDOW] = newest[hash], best = 1;

		newest[hash] = at;
		if (at < covered)
			continue;
		for (int i = 0; candidate && at - candidate < WINDOW && i < LONGEST_CHAIN; i++) {
			size_t length = match_length(text + candidate, text + at);

			if (length >= SHORTEST_MATCH && length > best)
				best = length;
			candidate = older[candidate % WINDOW];
		}
		covered = at + best;
		tokens++;
	}
	return tokens;
}

static size_t match(char *text)
{
	regmatch_t groups[4];
	regex_t pattern;
	size_t total = 0;

	if (regcomp(&pattern, "([aeiou][a-m]+) ([a-z]*(ab|cd|e.)[a-z]*)", REG_EXTENDED))
		errx(1, "bad pattern");
	for (const char *line; (line = strsep(&text, "\n"));) {
		for (; !regexec(&pattern, line, 4, groups, 0); line += groups[0].rm_eo)
			total += groups[2].rm_eo - groups[2].rm_so;
	}
	regfree(&pattern);
	return total;
}

static int compare_keys(const void *one, const void *other)
{
	return strcmp(one, other);
}

/* Returns the number of different keys. */
static size_t make_index(char *text)
{
	void *tree = NULL;
	size_t keys = 0;

	for (const char *word; (word = strsep(&text, " \n"));) {
		char *key;

		if (asprintf(&key, "%s/%zu", word, keys % 7) < 0)
			err(1, "asprintf");
		if (*(char **)tsearch(key, &tree, compare_keys) == key)
			keys++;
		else
			free(key);
	}
	tdestroy(tree, free);
	return keys;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: text_tools compress|match|index FILE SIZE");

	size_t size = strtoul(argv[3], NULL, 0);
	char *text = calloc(size + 1, 1);
	FILE *file = fopen(argv[2], "r");

	if (!text || !file || fread(text, 1, size, file) != size)
		errx(1, "cannot read %s bytes of %s", argv[3], argv[2]);
	fclose(file);
	if (!strcmp(argv[1], "compress"))
		printf("%zu\n", compress(text));
	else if (!strcmp(argv[1], "match"))
		printf("%zu\n", match(text));
	else
		printf("%zu\n", make_index(text));
	free(text);
	return 0;
}
