/*
 * The limits on what a session keeps in memory. Each lies above what real files bring, but a small
 * compressed file can claim any number. Documentation/limits.md lists them.
 */
#pragma once

#include "util/base/common.h"

#define SESSION_MAX_QUEUES (UINT64_C(1) << 18)
#define SESSION_MAX_CHUNKS (UINT64_C(1) << 24) /* that wait to be queued */
#define SESSION_MAX_THREADS (UINT64_C(1) << 20)
#define SESSION_MAX_MAPPINGS (UINT64_C(1) << 22)
#define SESSION_MAX_PROBES (UINT64_C(1) << 12)
#define SESSION_MAX_COUNTERS (UINT64_C(1) << 16) /* totals, by event and CPU */
#define SESSION_MAX_LOSS_REASONS 64

/* Of a PT snapshot that is compared with the one before or after it. */
#define SESSION_MAX_SNAPSHOT_SIZE GIB
