/*
 * Finds which line program covers which addresses, from .debug_line alone.
 *
 * The usual way there leads through .debug_info. In a compressed debug file, libdw then inflates
 * every section, which for libc takes longer than all the rest of a small report.
 */
#pragma once

#include "util/base/cursor.h"
#include "util/image/spans.h"

/* False if a program is damaged, or older than DWARF 5 and so in need of .debug_info. */
bool line_scan(struct cursor section, struct spans *programs);
