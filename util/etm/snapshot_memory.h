/* The memory dumps of an Arm snapshot directory, as the code of a machine. */
#pragma once

#include "util/etm/snapshot.h"
#include "util/image/machine.h"

/*
 * All cores see all dumps, since tools often list shared memory under one core only. Where two
 * overlap the first holds. @notifier hears if they differ there, and of dumps that are unreadable.
 */
MUST_CHECK struct error *etm_add_dumps(struct machine *machine, const struct etm_snapshot *snapshot,
				       const struct notifier *notifier);
