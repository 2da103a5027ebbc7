/* The event source that runs the workload under QEMU. */
#pragma once

#include "arch/emulated/unit.h"

/* Its settings and its program are still to be filled in. Its source's destroy() frees it. */
struct unit *unit_create(struct record_plan *plan);
