/*
 * A producer can only wake a futex, and the recorder sleeps in poll(). The doorbell is a thread
 * that waits on the futex and signals an eventfd.
 */
#pragma once

#include <pthread.h>

#include "util/base/error.h"

/* A zeroed one is stopped. */
struct doorbell {
	uint32_t *bell;
	int fd; /* readable once a producer has rung */
	bool stopping;
	pthread_t thread;
};

MUST_CHECK struct error *doorbell_start(struct doorbell *doorbell, uint32_t *bell);
void doorbell_stop(struct doorbell *doorbell);
/* Call it before serving the producers, so that no later wake-up is lost. */
void doorbell_clear(struct doorbell *doorbell);
