/*
 * show_image FILE symbols | table | named NAME... | line ADDRESS... | frames ADDRESS...
 *
 * Prints what util/image finds in a file, one tab-separated row a line.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/image/image_set.h"

#define MOST_FRAMES 64

static void print_symbol(struct image *image, const struct symbol *symbol)
{
	printf("%" PRIx64 "\t%" PRIu64 "\t%s\t%s\n", image_address(image, symbol->start),
	       symbol->size, symbol->raw_name, symbol_name(symbol));
}

static void print_range(void *image, const struct line_range *range)
{
	printf("%" PRIx64 "\t%" PRIx64 "\t%s:%u\n", image_address(image, range->start),
	       image_address(image, range->end - 1) + 1, range->source.file, range->source.line);
}

static void print_source(struct image *image, const char *address, bool with_frames)
{
	struct source_frame frames[MOST_FRAMES] = { 0 };
	uint64_t offset;
	size_t count = 0;

	if (image_offset(image, strtoull(address, NULL, 16), &offset))
		count = with_frames ? image_frames(image, offset, frames, MOST_FRAMES) :
				      image_line(image, offset, &frames->source);
	for (size_t i = 0; i < count; i++)
		printf("%s\t%s\t%s:%u\n", address, frames[i].function ?: "??",
		       frames[i].source.file ?: "??", frames[i].source.line);
}

static void answer(struct image *image, const char *question, const char *operand)
{
	if (strcmp(question, "named") != 0) {
		print_source(image, operand, !strcmp(question, "frames"));
		return;
	}
	for (const struct symbol *symbol = NULL;
	     (symbol = image_symbol_named(image, operand, symbol));)
		print_symbol(image, symbol);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;

	struct image_set *set = image_set_create(NULL);
	struct image *image = image_set_file(set, argv[1], NULL);
	const struct symbol *symbols;

	if (!strcmp(argv[2], "symbols")) {
		for (size_t i = 0; i < image_symbols(image, &symbols); i++)
			print_symbol(image, &symbols[i]);
	} else if (!strcmp(argv[2], "table")) {
		image_for_each_line(image, print_range, image);
	}
	for (int i = 3; i < argc; i++)
		answer(image, argv[2], argv[i]);
	image_set_destroy(set);
	return 0;
}
