/*
 * One CPU's way into an AUX ring. A run is what is written between opening and closing; the perf
 * core announces each with a PERF_RECORD_AUX.
 */
#pragma once

#include <linux/perf_event.h>

struct ring {
	void **pages;
	unsigned long size;
	bool overwrite;
};

struct output {
	struct perf_output_handle handle;
	/* Null while no run is open. */
	struct ring *ring;
	unsigned long written;
	/* Bytes of trace before the next sync point is due. */
	long until_sync;
};

/* The packets of one spelled number. Only with uprobes are they longer than this. */
#define LONGEST_PLAIN_CALL 80UL
struct packets {
	u8 bytes[2 * LONGEST_PLAIN_CALL];
	unsigned int size;
};

/* Appends the low `size` bytes of a value. */
static inline void packets_put(struct packets *packets, u64 value, unsigned int size)
{
	memcpy(packets->bytes + packets->size, &value, size);
	packets->size += size;
}

void *ring_create(struct perf_event *event, void **pages, int page_count, bool overwrite);
void ring_destroy(void *ring);

bool output_open(struct output *output, struct perf_event *event);
void output_close(struct output *output, u64 flags);

unsigned long output_position(const struct output *output);
unsigned long output_room(const struct output *output);
/* Whether a patient program should wait before `size` more bytes are written. */
bool output_is_crowded(const struct output *output, unsigned long size);

void output_put(struct output *output, u8 byte);
void output_write(struct output *output, const struct packets *packets);
