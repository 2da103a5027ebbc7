/* Lines of which a screen shows some, with a cursor among them. */
#pragma once

#include "util/base/array.h"
#include "util/tui/canvas.h"

struct scroll {
	size_t count;
	size_t cursor, top;
	size_t height; /* as it was last shown */
	bool centres;  /* the cursor has jumped, so it is shown with what is around it */
};

/* Returns false if @key is none that moves. */
bool scroll_obey(struct scroll *scroll, int key);
void scroll_jump(struct scroll *scroll, size_t line);
/* Brings the cursor into a window of @height lines. Returns the end of the lines in it. */
size_t scroll_settle(struct scroll *scroll, size_t height);

/* The lines of a text, as canvas.h takes it. A zeroed pager is empty. */
struct pager {
	char *text;
	ARRAY(char *) head; /* they do not scroll */
	ARRAY(char *) lines;
	struct scroll scroll;
	size_t shift; /* characters that are scrolled out on the left */
};

/* The first @head_lines of @text are its head. */
void pager_init(struct pager *pager, const char *text, size_t head_lines);
void pager_deinit(struct pager *pager);

/* As scroll_obey(), and sideways too. */
bool pager_obey(struct pager *pager, int key);
/* Goes to the next line that has @text in any letter case, around the end. False if none has. */
bool pager_find(struct pager *pager, const char *text, bool backwards);
/* @margin gives what stands before a line, and may be NULL. */
void pager_write(struct output *output, struct pager *pager, size_t height,
		 const char *(*margin)(const void *context, size_t line), const void *context);

/* Escapes @text, and breaks it between words. Each line has @style. Returns their number. */
size_t output_wrapped(struct output *output, const char *style, const char *text, size_t width);
