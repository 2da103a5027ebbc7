/* Written code that arrives out of order waits here for its time. A zeroed queue is empty. */
#pragma once

#include "util/base/array.h"
#include "util/image/machine.h"

struct code_queue {
	ARRAY(struct queued_code *) heap;
	uint64_t pushed;
};

void code_queue_deinit(struct code_queue *queue);
/* Copies the bytes and the name. The origin must outlive the queue. */
void code_queue_push(struct code_queue *queue, const struct written_code *code, uint64_t time);
/* Writes the code from up to @time into @machine, oldest first. */
void code_queue_release(struct code_queue *queue, struct machine *machine, uint64_t time);
