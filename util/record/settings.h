/* The options that the recorder serves by itself. Sources and formats see only the plan. */
#pragma once

#include <signal.h>

#include "util/base/error.h"

#define DELAY_FOR_EVER UINT64_MAX

/* A limit of 0 is none. */
struct recorder_settings {
	char *const *command_line; /* of itrace, for the header */
	const char *output;
	int compression_level;
	uint64_t max_size;

	const char *control; /* or NULL */
	uint64_t delay_ns;   /* until the events are enabled */

	sigset_t forwarded_signals;

	/* --switch-output */
	bool switch_on_signal;
	uint64_t switch_size;
	uint64_t switch_ns;
	uint64_t switch_max_files;

	uint64_t max_snapshots;
	uint64_t trigger_interval_ns; /* the least time from a snapshot to a trigger's next one */

	/* Hears of progress, as of each snapshot. Warnings go to the plan's notifier. */
	const struct notifier *progress;
};

static inline bool settings_switch_output(const struct recorder_settings *settings)
{
	return settings->switch_on_signal || settings->switch_size || settings->switch_ns;
}
