/*
 * Encodes the execution of a recording again as hardware would have, when perf traces user code
 * with MTC and CYC packets on two CPUs: with interrupts, migrations, and a PSB every 2 to 16 KB.
 *
 * It writes cpu0.pt and cpu1.pt, prints "section ADDRESS SIZE OFFSET PATH" for the code, and then
 * the time slices as tests/oracle/generator does. Threads run one after the other.
 */
#pragma once

#include "tests/oracle/libipt/recording.h"

void reencode(const struct recording *recording);
/* The same, as if address filters kept the C library out of the trace. */
void reencode_filtered(const struct recording *recording);
/* As reencode(), with long TNT packets and deferred TIPs, and without CYC. */
void reencode_long(const struct recording *recording);
