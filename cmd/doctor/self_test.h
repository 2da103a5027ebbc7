/* itrace doctor --test: records a known routine on each trace unit, in each mode, and checks it. */
#pragma once

#include "util/base/error.h"

/* Prints the table. A wrong count is an error, and its recording is kept. */
MUST_CHECK struct error *self_test_run(void);
