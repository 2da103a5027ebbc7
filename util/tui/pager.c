#include "util/tui/pager.h"

#include "util/base/escape.h"

#define SHIFT_STEP 16
#define MAX_SHIFT 1024
/* A head may take up to one in so many of the lines of a screen. */
#define HEAD_SHARE 3

/* A page moves the lines under the cursor, as far as there are any. */
static void scroll_turn_page(struct scroll *scroll, bool backwards)
{
	size_t page = max_u64(scroll->height, 1);

	if (backwards) {
		scroll->cursor -= min_u64(scroll->cursor, page);
		scroll->top -= min_u64(scroll->top, page);
	} else {
		scroll->cursor += page;
		scroll->top += page;
	}
}

bool scroll_obey(struct scroll *scroll, int key)
{
	switch (key) {
	case PRESS_UP:
	case 'k':
		scroll->cursor -= scroll->cursor > 0;
		break;
	case PRESS_DOWN:
	case 'j':
		scroll->cursor++;
		break;
	case PRESS_PAGE_UP:
	case PRESS_PAGE_DOWN:
	case ' ':
		scroll_turn_page(scroll, key == PRESS_PAGE_UP);
		break;
	case PRESS_HOME:
	case 'g':
		scroll->cursor = 0;
		break;
	case PRESS_END:
	case 'G':
		scroll->cursor = SIZE_MAX;
		break;
	default:
		return false;
	}
	scroll->cursor = min_u64(scroll->cursor, max_u64(scroll->count, 1) - 1);
	return true;
}

void scroll_jump(struct scroll *scroll, size_t line)
{
	scroll->cursor = line;
	scroll->centres = line < scroll->top || line >= scroll->top + scroll->height;
}

size_t scroll_settle(struct scroll *scroll, size_t height)
{
	scroll->height = height;
	scroll->cursor = min_u64(scroll->cursor, max_u64(scroll->count, 1) - 1);
	if (scroll->centres)
		scroll->top = scroll->cursor < height * 2 / 3 ? 0 : scroll->cursor - height / 2;
	scroll->centres = false;
	if (scroll->cursor >= scroll->top + height)
		scroll->top = scroll->cursor + 1 - height;
	scroll->top = min_u64(scroll->top, scroll->cursor);
	scroll->top = min_u64(scroll->top, scroll->count - min_u64(scroll->count, height));
	return min_u64(scroll->count, scroll->top + height);
}

void pager_init(struct pager *pager, const char *text, size_t head_lines)
{
	*pager = (struct pager){ .text = xstrdup(text) };
	for (char *rest = pager->text; rest && *rest;) {
		char *line = strsep(&rest, "\n");

		if (pager->head.count < head_lines)
			array_push(&pager->head, line);
		else
			array_push(&pager->lines, line);
	}
	pager->scroll.count = pager->lines.count;
}

void pager_deinit(struct pager *pager)
{
	free(pager->text);
	array_deinit(&pager->head);
	array_deinit(&pager->lines);
	*pager = (struct pager){ 0 };
}

bool pager_obey(struct pager *pager, int key)
{
	if (key == '<')
		pager->shift -= min_u64(pager->shift, SHIFT_STEP);
	else if (key == '>')
		pager->shift = min_u64(pager->shift + SHIFT_STEP, MAX_SHIFT);
	else
		return scroll_obey(&pager->scroll, key);
	return true;
}

/* Sets @plain to @line without its styles, and returns it. */
static const char *line_strip(struct buffer *plain, const char *line)
{
	plain->size = 0;
	while (*line) {
		size_t style = style_size(line);
		size_t size = style ?: 1 + strcspn(line + 1, "\033");

		if (!style)
			buffer_append(plain, line, size);
		line += size;
	}
	return buffer_string(plain);
}

bool pager_find(struct pager *pager, const char *text, bool backwards)
{
	CLEANUP(buffer_deinit) struct buffer plain = { 0 };
	size_t count = pager->lines.count;

	for (size_t step = 1; step <= count; step++) {
		size_t line = (pager->scroll.cursor + (backwards ? count - step : step)) % count;

		if (strcasestr(line_strip(&plain, pager->lines.items[line]), text)) {
			scroll_jump(&pager->scroll, line);
			return true;
		}
	}
	return false;
}

static void write_shifted(struct output *output, const char *line, size_t shift)
{
	while (*line && (shift || continues_character(*line))) {
		size_t style = style_size(line);

		output_bytes(output, line, style);
		shift -= !style && !continues_character(*line);
		line += style ?: 1;
	}
	output_string(output, line);
	output_char(output, '\n');
}

void pager_write(struct output *output, struct pager *pager, size_t height,
		 const char *(*margin)(const void *context, size_t line), const void *context)
{
	size_t head = min_u64(pager->head.count, height / HEAD_SHARE);
	size_t end = scroll_settle(&pager->scroll, height - head);

	for (size_t i = 0; i < head; i++)
		write_shifted(output, pager->head.items[i], pager->shift);
	for (size_t i = pager->scroll.top; i < end; i++) {
		output_string(output, i == pager->scroll.cursor ? LINE_CURSOR : "");
		output_string(output, margin ? margin(context, i) : "");
		write_shifted(output, pager->lines.items[i], pager->shift);
	}
}

size_t output_wrapped(struct output *output, const char *style, const char *text, size_t width)
{
	AUTO_FREE char *words = xstrdup(text);
	size_t lines = 0, used = 0;
	bool starts_line = true;

	for (char *rest = words, *word; (word = strsep(&rest, " \n"));) {
		starts_line |= word != words && text[word - words - 1] == '\n';
		if (!*word)
			continue;
		if (starts_line || used + 1 + escape_text_width(word) > width) {
			output_printf(output, "%s%s", lines++ ? "\n" : "", style);
			used = 0;
			starts_line = false;
		}
		used += escape_text(output, used ? " " : "");
		used += escape_text(output, word);
	}
	output_string(output, lines ? "\n" : "");
	return lines;
}
