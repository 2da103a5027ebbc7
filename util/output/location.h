/* What every view and export calls a place in the code, a function and a branch. */
#pragma once

#include "util/base/buffer.h"
#include "util/output/table.h"
#include "util/profile/function.h"

/* Appends NAME+0xOFFSET, or 0xADDRESS outside any function. It is not escaped yet. */
void location_format(struct buffer *text, const struct location *location);
/* The same, escaped for text. */
void location_write(struct output *output, const struct location *location);
/* The same as a label, which at the start of a symbol is only its name. */
ALLOCATOR char *location_label(struct location location);
/* For COLUMN_PLACE. */
struct cell cell_location(struct location location);

/* dso, address, symbol and offset. */
void fields_location(struct fields *fields, struct location location);
/* file and line. */
void fields_source(struct fields *fields, struct source_line source);

/* Its symbol's name, or NULL. @function may be NULL. */
const char *function_name(const struct function *function);
/* Where it starts, if that is known. @function may be NULL. */
struct cell cell_function_address(const struct function *function);
/* Its image's path, or NULL. @function may be NULL. */
const char *function_dso(const struct function *function);
/* As symbol_name(), or "[IMAGE]" for the code of an image that is in no function. */
ALLOCATOR char *function_label(const struct function *function);

/* As in JSON. NULL for what is no branch. */
const char *branch_name(enum branch_kind kind);
