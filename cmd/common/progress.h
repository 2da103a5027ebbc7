/* A progress bar on stderr. It shows only on a terminal, once the work has taken a while. */
#pragma once

#include "util/base/common.h"

struct progress {
	const char *label;
	uint64_t next_time; /* of drawing; UINT64_MAX if it never does */
	bool is_shown;
};

void progress_init(struct progress *progress, const char *label);
/* Wipes the bar. */
void progress_deinit(struct progress *progress);
/* @context is the progress; @done and @total are bytes. */
void progress_update(void *context, uint64_t done, uint64_t total);
/* The same for amounts that are not bytes. */
void progress_update_share(void *context, uint64_t done, uint64_t total);
