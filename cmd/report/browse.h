/* report --tui: gives the browser a terminal, and the profiles of an input. */
#pragma once

#include "cmd/common/input.h"
#include "util/tui/browser.h"

/*
 * Before the input is loaded, which may take long: makes @screen full, or says why it cannot be.
 * A recording that comes through a pipe is saved, as each choice of a thread reads it again.
 */
MUST_CHECK struct error *browse_prepare(struct screen *screen, struct input *input);
/* @input is loaded. */
MUST_CHECK struct error *browse_input(struct screen *screen, struct input *input,
				      const struct view_options *options);
