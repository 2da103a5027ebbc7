/*
 * The time slices in which threads run on a CPU. They are printed, in hexadecimal numbers, for
 * tests/scenario/support/hardware.py, which makes a perf.data of them:
 *
 *   in CPU THREAD TSC
 *   out TSC OFFSET      the CPU's trace has come to this byte
 */
#pragma once

#include "tests/oracle/hardware/unit.h"

#define FIRST_TSC UINT64_C(0x123456789ab)

/* The driver turns the unit on for each slice, unless it is @always_on, to trace a whole CPU. */
void slice_begin(struct unit *unit, size_t cpu, size_t thread, uint64_t tsc, bool always_on);
/* Returns the TSC at which the next slice may begin. */
uint64_t slice_end(const struct unit *unit);
/* To cpuN.pt. */
void slice_save_trace(const struct unit *unit, size_t cpu);
