/* What a perf.data record holds, as named values. */
#pragma once

#include "util/output/fields.h"
#include "util/perfdata/record.h"

/* Writes the time, CPU and thread where the record has them, and then the fields of its type. */
void record_write_fields(struct fields *fields, const struct perfdata_record *record);
