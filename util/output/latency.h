/* What 'itrace latency' prints after the summary. */
#pragma once

#include "util/analysis/latency.h"
#include "util/output/location.h"

/* @unit is an enum note_unit. */
void latency_write_text(struct output *output, const struct latency *latency, uint64_t unit);
/* The last members of a JSON object. */
void latency_write_json(struct fields *fields, const struct latency *latency);
