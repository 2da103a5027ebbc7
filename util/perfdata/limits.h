/* The limits on a recording. Each lies above what real files bring. */
#pragma once

#include "util/base/common.h"

#define PERFDATA_MAX_EVENTS 65536
#define PERFDATA_MAX_IDS (UINT64_C(1) << 22) /* of all events together */
#define PERFDATA_MAX_ATTR_SIZE 4096
#define PERFDATA_MAX_BUILD_IDS (UINT64_C(1) << 20)
#define PERFDATA_MAX_ARGUMENTS (UINT64_C(1) << 20)
#define PERFDATA_MAX_FEATURE_SIZE (128 * MIB)
#define PERFDATA_MAX_DIRECTORY_FILES 4096

/* One payload that has to be held in memory. In a seekable file it may have any size. */
#define PERFDATA_MAX_PIPED_PAYLOAD (2 * GIB)
#define PERFDATA_MAX_COMPRESSED_PAYLOAD (64 * MIB)

/* Records that wait for their turn in time order. Past it the oldest one goes at once. */
#define PERFDATA_MAX_QUEUE_SIZE (128 * MIB)
