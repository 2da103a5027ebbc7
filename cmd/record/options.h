/* The command line of 'itrace record'. */
#pragma once

#include "cmd/common/command.h"
#include "util/record/plan.h"
#include "util/record/settings.h"

struct record_arguments {
	struct record_plan plan;
	struct recorder_settings settings;
	char **command; /* NULL if there is none */

	char *default_cache;
	bool no_cache;
};

extern const char *const record_help[];

/* It needs its deinit even if this fails. */
MUST_CHECK struct error *record_arguments_init(struct record_arguments *arguments,
					       const struct command *command, int argc,
					       char **argv);
void record_arguments_deinit(struct record_arguments *arguments);
