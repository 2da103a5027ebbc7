/* The command line of 'itrace top'. */
#pragma once

#include "cmd/common/command.h"
#include "util/base/array.h"

struct top_options {
	ARRAY(char *) recording; /* the options that are for 'itrace record' */
	char **command;		 /* NULL if there is none */
	int view;		 /* enum ranking_view */
	int weight;		 /* enum weight_kind */
	uint64_t period_ns;
	uint64_t rows; /* 0 until it is given */
	bool plain;
};

/* It needs its deinit even if this fails. */
MUST_CHECK struct error *top_options_init(struct top_options *options,
					  const struct command *command, int argc, char **argv);
void top_options_deinit(struct top_options *options);
