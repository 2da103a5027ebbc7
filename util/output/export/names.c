#include "util/output/export/names.h"

#include "util/base/escape.h"
#include "util/base/memory.h"

#define MAX_INLINE_DEPTH 64
#define MAX_NAME_SIZE (8 * KIB)

struct source_line export_symbol_line(struct image *image, const struct symbol *symbol)
{
	struct source_frame frames[MAX_INLINE_DEPTH];
	struct source_line source = { 0 };

	if (!symbol || !image_line(image, symbol->start, &source))
		return source;

	size_t count = image_frames(image, symbol->start, frames, ARRAY_SIZE(frames));

	return count && frames[count - 1].source.file ? frames[count - 1].source : source;
}

char *export_plain(const char *name, char separator, char replacement)
{
	AUTO_FREE char *cut = xstrndup(name, strnlen(name, MAX_NAME_SIZE));
	CLEANUP(output_close_memory) struct output escaped;

	output_open_memory(&escaped);
	escape_text(&escaped, cut);

	char *plain = xstrdup(output_text(&escaped));

	for (char *next = plain; *next; next++) {
		if (*next == separator)
			*next = replacement;
	}
	return plain;
}
