/* Choosing code by name, as --dsos and --symbols do. A list has commas, and NULL admits all. */
#pragma once

#include "util/image/image.h"

#define UNKNOWN_NAME "[unknown]"

/* By its path or its file name. */
bool names_admit_image(const char *list, const char *path);
/* By its raw or its demangled name. @symbol may be NULL. */
bool names_admit_symbol(const char *list, const struct symbol *symbol);
