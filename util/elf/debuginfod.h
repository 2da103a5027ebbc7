/*
 * Downloads from debuginfod servers, only when $DEBUGINFOD_URLS names some. The client library is
 * loaded at that moment: it is optional, and it takes longer to load than a small report takes.
 */
#pragma once

#include "util/elf/binary.h"

/* Each gives NULL if the file cannot be had. */
struct binary *debuginfod_open_executable(const struct build_id *id);
struct binary *debuginfod_open_debug_file(const struct build_id *id);
