/* A producer can only ring a futex, and the recorder waits in poll(). A thread joins the two. */
#pragma once

#include <pthread.h>

#include "util/base/error.h"

/* A zeroed one is stopped. */
struct doorbell {
	uint32_t *bell;
	int fd; /* readable after a ring */
	bool stopping;
	pthread_t thread;
};

MUST_CHECK struct error *doorbell_start(struct doorbell *doorbell, uint32_t *bell);
void doorbell_stop(struct doorbell *doorbell);
/* Call it before looking at what the rings so far were for. */
void doorbell_clear(struct doorbell *doorbell);
