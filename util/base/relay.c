#include "util/base/relay.h"

#include <pthread.h>

#include "util/base/file.h"
#include "util/base/memory.h"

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
		/* An owner that waits for room sleeps on until there is plenty. */
		if (relay->filled - ++relay->written == SLOTS / 2)
			pthread_cond_broadcast(&relay->changed);
	}
	pthread_mutex_unlock(&relay->lock);
	return NULL;
}

struct relay *relay_create(int fd, size_t buffer_size)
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

int relay_destroy(struct relay *relay)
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

int relay_swap(struct relay *relay, char **buffer, size_t size)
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
