/* The flow decoder for Intel PT. */
#pragma once

#include "util/flow/decoder.h"
#include "util/pt/clock.h"
#include "util/pt/errata.h"

struct pt_config {
	struct decoder_config base;
	struct pt_clock_config clock;
	bool has_flow;	     /* false for branch=0 and notnt: only notices are decoded */
	unsigned int errata; /* enum pt_erratum */
};

/* For a trace of unknown origin: it has flow, and no time. */
void pt_config_init(struct pt_config *config, bool compresses_returns);
