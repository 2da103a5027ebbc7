#include <linux/sizes.h>

#include "cs_sinks.h"

#define FRAME_BYTES 16
#define FRAME_FLAGS (FRAME_BYTES - 1)
#define NULL_TRACE_ID 0
#define BARRIER_WORD 0x7fffffff
#define LONGEST_WRITE (2 * LONGEST_PLAIN_CALL)

#define TRBE_ALIGNMENT 64
#define PACKET_IGNORE 0x70

static struct {
	u8 bytes[SZ_4M];
	/* The driver's buffer has the ring's size, but at least 1 MiB. */
	unsigned long size;
	/* Rings of CPUs share a buffer. That of a thread has its own, and the first one is used. */
	const struct ring *first;
	unsigned long written;
	unsigned int users;
	pid_t owner;
} etr;
static DEFINE_RAW_SPINLOCK(etr_lock);

/* In overwrite mode the head of a CoreSight ring keeps growing. */
static void close_run(struct output *output, u64 flags)
{
	if (output->ring->overwrite)
		output->handle.head = output_position(output);
	output_close(output, flags);
}

static bool etr_start(struct output *output, struct perf_event *event)
{
	const struct task_struct *recorder = (event->parent ?: event)->owner;
	pid_t owner = recorder ? recorder->tgid : 0;

	if (!output_open(output, event))
		return false;
	raw_spin_lock(&etr_lock);
	if (!etr.users) {
		etr.owner = owner;
		etr.size = clamp_val(output->ring->size, SZ_1M, sizeof(etr.bytes));
		etr.first = output->ring;
		etr.written = 0;
	}
	bool is_ours = etr.owner == owner;
	etr.users += is_ours;
	raw_spin_unlock(&etr_lock);
	if (!is_ours)
		close_run(output, PERF_AUX_FLAG_TRUNCATED);
	return is_ours;
}

static int etr_make_room(struct output *output, bool patient)
{
	unsigned long size = READ_ONCE(etr.written) + LONGEST_WRITE;

	return patient && output_is_crowded(output, size) ? -EAGAIN : 1;
}

/* An even byte of a frame holds an id or data, and its low bit says which. */
static void frame_set_id(u8 *frame, unsigned int position, u8 trace_id)
{
	frame[position] = trace_id << 1 | 1;
}

static void frame_set_data(u8 *frame, unsigned int position, u8 byte)
{
	if (position % 2 == 0) {
		frame[FRAME_FLAGS] |= (byte & 1) << position / 2;
		byte &= ~1;
	}
	frame[position] = byte;
}

/* Fills a frame from `position` on, and gives what is left of it to the null source. */
static unsigned int frame_fill(u8 *frame, unsigned int position, const u8 *bytes, unsigned int size)
{
	unsigned int count = min(size, FRAME_FLAGS - position), end = position + count;

	for (unsigned int i = 0; i < count; i++)
		frame_set_data(frame, position + i, bytes[i]);
	if (end < FRAME_FLAGS)
		frame_set_id(frame, round_down(end, 2), NULL_TRACE_ID);
	if (end < FRAME_FLAGS && end % 2) {
		/* The id has displaced the last byte. Its flag delays it until after that byte. */
		frame[end] = bytes[count - 1];
		frame[FRAME_FLAGS] |= BIT(end / 2);
	}
	return count;
}

static void etr_write(struct output *output, u8 trace_id, const struct packets *packets)
{
	raw_spin_lock(&etr_lock);
	for (unsigned int done = 0; done < packets->size; etr.written += FRAME_BYTES) {
		u8 *frame = memset(etr.bytes + etr.written % etr.size, 0, FRAME_BYTES);
		unsigned int position = 0;

		if (!done)
			frame_set_id(frame, position++, trace_id);
		done += frame_fill(frame, position, packets->bytes + done, packets->size - done);
	}
	raw_spin_unlock(&etr_lock);
}

/* Returns whether older trace was lost. A barrier then replaces the first frame. */
static bool etr_copy_out(struct output *output)
{
	unsigned long room = round_down(output_room(output), FRAME_BYTES);
	unsigned long start = etr.written - min3(etr.written, etr.size, room);

	if (start)
		memset32((u32 *)(etr.bytes + start % etr.size), BARRIER_WORD, FRAME_BYTES / 4);
	for (unsigned long i = start; i < etr.written; i++)
		output_put(output, etr.bytes[i % etr.size]);
	return start;
}

static void etr_stop(struct output *output)
{
	raw_spin_lock(&etr_lock);
	bool has_other_buffer = output->handle.event->cpu == -1 && output->ring != etr.first;
	bool lost = !--etr.users && (has_other_buffer || etr_copy_out(output));
	raw_spin_unlock(&etr_lock);
	close_run(output, lost && !output->ring->overwrite ? PERF_AUX_FLAG_TRUNCATED : 0);
}

const struct sink etr_sink = { etr_start, etr_make_room, etr_write, etr_stop };

/* The first of: half the ring or the wake-up mark, the ring's end, the reader's page. */
static unsigned long trbe_limit(const struct output *output)
{
	const struct perf_output_handle *handle = &output->handle;

	if (output->ring->overwrite)
		return round_up(handle->head + 1, output->ring->size / 2);
	return min3(round_up(handle->wakeup, PAGE_SIZE),
		    round_up(handle->head + 1, output->ring->size),
		    round_down(handle->head + handle->size, PAGE_SIZE));
}

static void trbe_pad(struct output *output, unsigned long end)
{
	while (output_position(output) < end)
		output_put(output, PACKET_IGNORE);
}

static bool trbe_start(struct output *output, struct perf_event *event)
{
	if (!output_open(output, event))
		return false;
	output->until_sync = 0;
	perf_aux_output_flag(&output->handle, PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW);

	/* No AUX record covers the padding that aligns a run. */
	unsigned long gap = -output->handle.head % TRBE_ALIGNMENT;
	if (!output->ring->overwrite && gap <= output_room(output)) {
		trbe_pad(output, output->handle.head + gap);
		output->written = 0;
		perf_aux_output_skip(&output->handle, gap);
	}
	if (trbe_limit(output) <= output->handle.head)
		close_run(output, PERF_AUX_FLAG_TRUNCATED);
	return output->ring;
}

static bool trbe_restart(struct output *output, u64 flags)
{
	struct perf_event *event = output->handle.event;

	close_run(output, flags);
	return trbe_start(output, event);
}

static int trbe_make_room(struct output *output, bool patient)
{
	if (patient && output_is_crowded(output, LONGEST_PLAIN_CALL))
		return trbe_restart(output, 0) ? -EAGAIN : 0;
	while (output_position(output) + LONGEST_PLAIN_CALL > trbe_limit(output)) {
		trbe_pad(output, trbe_limit(output));
		if (!trbe_restart(output, PERF_AUX_FLAG_COLLISION))
			return 0;
	}
	return 1;
}

static void trbe_write(struct output *output, u8 trace_id, const struct packets *packets)
{
	output_write(output, packets);
}

static void trbe_stop(struct output *output)
{
	close_run(output, 0);
}

const struct sink trbe_sink = { trbe_start, trbe_make_room, trbe_write, trbe_stop };
