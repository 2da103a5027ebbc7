/* The flow decoder for Intel PT. */
#pragma once

#include "util/flow/decoder.h"
#include "util/pt/clock.h"

struct pt_config {
	struct decoder_config base;
	struct pt_clock_config clock;
	bool has_flow;		/* false for branch=0 and notnt: only notices are decoded */
	bool overflow_cuts_cyc; /* erratum SKD007 */
};

/* For a trace of unknown origin: it has flow, and no time. */
void pt_config_init(struct pt_config *config, bool compresses_returns);
/* Turns on what the errata of a CPU call for. @cpuid is as in perf.data: "GenuineIntel,6,85,4". */
void pt_config_set_cpu(struct pt_config *config, const char *cpuid);
