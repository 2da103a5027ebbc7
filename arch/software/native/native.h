/*
 * The native trace unit: the command runs on the real CPU, under a translator that the recorder
 * injects at each exec. That is runtime/, which writes Intel PT. Only x86-64 has it.
 */
#pragma once

#include "arch/software/unit.h"

extern const struct unit_ops native_unit;

/* For doctor. */
MUST_CHECK struct error *native_check(struct buffer *found);
