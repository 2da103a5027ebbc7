/*
 * Input names files, and a fuzzer makes up any name. While it is confined, the product finds no
 * file outside the working directory: the linker sends its calls through confine.c.
 */
#pragma once

#include <stdbool.h>

void confine(bool is_on);
