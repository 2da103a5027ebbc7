/*
 * Finds the cycles of blocks that PT has no packet for: those with only direct jumps and calls.
 *
 * Each such silent block is noted, as it is translated, with where it leads. The last block of a
 * cycle to be translated finds all the others, and becomes the one that marks each turn.
 */
#pragma once

#include "arch/software/qemu/plugin/flow.h"

void cycles_init(struct guest_process *process);
/* Notes a block that is being translated, and gives its kind. Needs the process's lock. */
enum block_kind cycles_classify(struct guest_process *process, uint64_t block,
				const struct instruction *last);
