#include "util/output/style.h"

#include "util/base/escape.h"
#include "util/base/memory.h"

size_t output_fitted(struct output *output, const char *text, size_t width,
		     const struct text_style *style)
{
	if (escape_text_width(text) <= width)
		return escape_text(output, text);

	const char *mark = style_ellipsis(style);
	size_t room = width - escape_text_width(mark);
	size_t length = strlen(text);
	const char *tail = text + length - min_u64(length, room - room / 2);

	while (continues_character(*tail) || escape_text_width(tail) > room - room / 2)
		tail++;
	room -= escape_text_width(tail);

	size_t end = min_u64(room, tail - text);
	AUTO_FREE char *head = xstrndup(text, end);

	while (end && (continues_character(text[end]) || escape_text_width(head) > room))
		head[--end] = '\0';

	size_t written = escape_text(output, head);

	written += escape_text(output, mark);
	return written + escape_text(output, tail);
}

const char *short_path(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}
