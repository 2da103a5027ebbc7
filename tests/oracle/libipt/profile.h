/*
 * How often each instruction of a recording ran.
 *
 * Both functions print "COUNT OFFSET SIZE IS_BRANCH IS_TARGET PATH" for each instruction. The
 * offset is in the file, and a file that is mapped in several places has lines for each. IS_TARGET
 * is "?" where it is not known.
 */
#pragma once

#include "tests/oracle/libipt/recording.h"

void profile_by_instructions(const struct recording *recording);
/*
 * The fastest way that libipt has. It does not learn the targets. On stderr it tells the CPU time
 * that the process had used when the blocks were counted.
 */
void profile_by_blocks(const struct recording *recording);
