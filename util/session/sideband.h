/*
 * Side-band is what a recording says beside the trace: threads, mappings, changes to the kernel's
 * text, saved code. This feeds it to a machine, together with the jitdump files that it names.
 */
#pragma once

#include "util/perfdata/record.h"
#include "util/space/machine.h"

struct sideband;

/* All three must outlive it. @notifier may be NULL. */
struct sideband *sideband_create(struct machine *machine, const struct perfdata_metadata *metadata,
				 const struct notifier *notifier);
void sideband_destroy(struct sideband *sideband);

/* Give it every record, of any type, in time order. */
void sideband_take(struct sideband *sideband, const struct perfdata_record *record);
/*
 * Saved code and JIT code wait until a later record shows that their time has come. This applies
 * what there is up to @time. Call it before trace up to then is decoded: at the end, UINT64_MAX.
 */
void sideband_advance(struct sideband *sideband, uint64_t time);

/* How many mappings of code it has taken. */
uint64_t sideband_mapping_count(const struct sideband *sideband);
