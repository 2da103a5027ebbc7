/* How text should look on the descriptor that it goes to. */
#pragma once

#include "util/output/style.h"

/* Anything but a terminal gets plain ASCII, with nothing cut. */
struct text_style terminal_style(int fd);
/* Whether @fd is a terminal that knows escape sequences. */
bool terminal_is_capable(int fd);
