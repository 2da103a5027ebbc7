#include "util/base/output.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "util/base/common.h"
#include "util/base/file.h"
#include "util/base/memory.h"

/* A thread that writes full buffers to a descriptor, while their owner fills the next ones. */

#define SLOTS 16

struct relay_slot {
	char *buffer;
	size_t size;
};

struct relay {
	int fd;
	size_t buffer_size;
	pthread_t thread;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct relay_slot slots[SLOTS];
	uint64_t filled, written; /* the slots from ->written up to ->filled are the thread's */
	bool closing;
	int errnum;
};

static int write_slot(int fd, const struct relay_slot *slot)
{
	struct error *error = file_write_all(fd, "the output", slot->buffer, slot->size);
	int errnum = error ? error->errnum : 0;

	error_destroy(error);
	return errnum;
}

static void *relay_run(void *argument)
{
	struct relay *relay = argument;

	pthread_mutex_lock(&relay->lock);
	while (relay->written < relay->filled || !relay->closing) {
		if (relay->written == relay->filled) {
			pthread_cond_wait(&relay->changed, &relay->lock);
			continue;
		}
		pthread_mutex_unlock(&relay->lock);

		int errnum = relay->errnum ?:
				     write_slot(relay->fd, &relay->slots[relay->written % SLOTS]);

		pthread_mutex_lock(&relay->lock);
		relay->errnum = errnum;
		/* To save context switches, the owner is woken once half the slots are free. */
		if (relay->filled - ++relay->written == SLOTS / 2)
			pthread_cond_broadcast(&relay->changed);
	}
	pthread_mutex_unlock(&relay->lock);
	return NULL;
}

/* NULL if no thread can be had. */
static struct relay *relay_create(int fd, size_t buffer_size)
{
	struct relay *relay = xmalloc(sizeof(*relay));

	*relay = (struct relay){ .fd = fd,
				 .buffer_size = buffer_size,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER };
	if (!pthread_create(&relay->thread, NULL, relay_run, relay))
		return relay;
	free(relay);
	return NULL;
}

/* Waits until all is written. Returns the errno of the first failure, or 0. */
static int relay_destroy(struct relay *relay)
{
	pthread_mutex_lock(&relay->lock);
	relay->closing = true;
	pthread_cond_broadcast(&relay->changed);
	pthread_mutex_unlock(&relay->lock);
	pthread_join(relay->thread, NULL);

	int errnum = relay->errnum;

	for (int i = 0; i < SLOTS; i++)
		free(relay->slots[i].buffer);
	free(relay);
	return errnum;
}

/*
 * Takes *@buffer, which is from malloc() and holds @size bytes, and replaces it by an empty one.
 * Returns the errno of the first failure so far, or 0.
 */
static int relay_swap(struct relay *relay, char **buffer, size_t size)
{
	pthread_mutex_lock(&relay->lock);
	while (relay->filled - relay->written == SLOTS)
		pthread_cond_wait(&relay->changed, &relay->lock);

	struct relay_slot *slot = &relay->slots[relay->filled++ % SLOTS];
	char *empty = slot->buffer ?: xmalloc(relay->buffer_size);
	int errnum = relay->errnum;

	*slot = (struct relay_slot){ *buffer, size };
	*buffer = empty;
	pthread_mutex_unlock(&relay->lock);
	pthread_cond_broadcast(&relay->changed);
	return errnum;
}

#define MAX_DIGITS 20
#define FIRST_MEMORY_SIZE 256
/* Handing a buffer to the thread may cost a wake-up, so it had better be large. */
#define RELAYED_BUFFER_SIZE (256 * KIB)

void output_open(struct output *output, int fd, const char *name)
{
	*output = (struct output){ .buffer = xmalloc(OUTPUT_BUFFER_SIZE),
				   .capacity = OUTPUT_BUFFER_SIZE,
				   .fd = fd,
				   .name = name };
}

static void output_resize(struct output *output, size_t capacity)
{
	output->buffer = xreallocarray(output->buffer, capacity, 1);
	output->capacity = capacity;
}

void output_use_thread(struct output *output)
{
	output_resize(output, RELAYED_BUFFER_SIZE);
	output->relay = relay_create(output->fd, output->capacity);
}

struct error *output_close(struct output *output)
{
	output_flush(output);
	if (output->relay)
		output->errnum = relay_destroy(output->relay);
	output->relay = NULL;
	free(output->buffer);
	output->buffer = NULL;
	/* EPIPE is no failure: a reader such as head has seen enough. */
	return output->errnum == EPIPE ? NULL : output_error(output);
}

struct error *output_error(const struct output *output)
{
	return output->errnum ? error_errno(output->errnum, "cannot write %s", output->name) : NULL;
}

void output_flush(struct output *output)
{
	size_t size = output->used;

	output->used = 0;
	if (output->errnum || !size)
		return;
	if (output->relay) {
		output->errnum = relay_swap(output->relay, &output->buffer, size);
		return;
	}

	struct error *error = file_write_all(output->fd, output->name, output->buffer, size);

	output->errnum = error ? error->errnum : 0;
	error_destroy(error);
}

void output_open_memory(struct output *output)
{
	*output = (struct output){ .fd = -1 };
	output_resize(output, FIRST_MEMORY_SIZE);
}

void output_close_memory(struct output *output)
{
	free(output->buffer);
	output->buffer = NULL;
}

char *output_text(struct output *output)
{
	output_char(output, '\0');
	output->used--;
	return output->buffer;
}

/* Returns how many of @size bytes now fit, which is at least one. */
static size_t output_make_room(struct output *output, size_t size)
{
	if (output->used == output->capacity && output->name)
		output_flush(output);
	else if (output->used == output->capacity)
		output_resize(output, 2 * output->capacity);
	return min_u64(size, output->capacity - output->used);
}

void output_bytes_slowly(struct output *output, const void *bytes, size_t size)
{
	for (const char *next = bytes, *end = next + size; next < end;) {
		size_t part = output_make_room(output, end - next);

		memcpy(output->buffer + output->used, next, part);
		output->used += part;
		next += part;
	}
}

void output_printf(struct output *output, const char *format, ...)
{
	size_t room = output->capacity - output->used;
	va_list arguments;

	va_start(arguments, format);
	size_t length = vsnprintf(output->buffer + output->used, room, format, arguments);
	va_end(arguments);
	if (length < room) {
		output->used += length;
		return;
	}

	AUTO_FREE char *text = xmalloc(length + 1);

	va_start(arguments, format);
	vsnprintf(text, length + 1, format, arguments);
	va_end(arguments);
	output_bytes(output, text, length);
}

void output_repeat(struct output *output, char character, size_t count)
{
	while (count) {
		size_t part = output_make_room(output, count);

		memset(output->buffer + output->used, character, part);
		output->used += part;
		count -= part;
	}
}

static inline void output_number(struct output *output, uint64_t value, unsigned int base,
				 unsigned int width)
{
	char digits[MAX_DIGITS];
	unsigned int count = 0;

	do {
		digits[MAX_DIGITS - ++count] = "0123456789abcdef"[value % base];
		value /= base;
	} while (value);
	if (width > count)
		output_repeat(output, ' ', width - count);
	output_bytes(output, digits + MAX_DIGITS - count, count);
}

void output_decimal(struct output *output, uint64_t value, unsigned int width)
{
	output_number(output, value, 10, width);
}

void output_hex(struct output *output, uint64_t value, unsigned int width)
{
	output_number(output, value, 16, width);
}
