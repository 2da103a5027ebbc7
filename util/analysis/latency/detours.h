/* The second pass: how the paths of the slowest calls differ from the typical one. */
#pragma once

#include "util/analysis/latency/latency.h"

/* Completes ->slowest, and sets ->resolution. */
MUST_CHECK struct error *latency_find_detours(struct latency *latency, struct session *session);
