#include "arch/software/doorbell.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "arch/software/protocol.h"

/* Only matters if the program writes over the bell just as it is rung. */
#define LONGEST_SLEEP_NS (900 * NS_PER_MS)

static void *relay(void *argument)
{
	struct doorbell *doorbell = argument;

	for (uint32_t heard = 0;;) {
		uint32_t rings = shared_load(*doorbell->bell);

		if (shared_load(doorbell->stopping))
			return NULL;
		if (rings != heard)
			eventfd_write(doorbell->fd, 1);
		heard = rings;
		futex_wait(doorbell->bell, rings, LONGEST_SLEEP_NS);
	}
}

struct error *doorbell_start(struct doorbell *doorbell, uint32_t *bell)
{
	*doorbell = (struct doorbell){ .bell = bell, .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };

	int errnum =
		doorbell->fd < 0 ? errno : pthread_create(&doorbell->thread, NULL, relay, doorbell);

	if (!errnum)
		return NULL;
	if (doorbell->fd >= 0)
		close(doorbell->fd);
	doorbell->bell = NULL;
	return error_errno(errnum, "cannot wait for the traced program");
}

void doorbell_stop(struct doorbell *doorbell)
{
	if (!doorbell->bell)
		return;
	shared_store(doorbell->stopping, true);
	futex_advance(doorbell->bell);
	pthread_join(doorbell->thread, NULL);
	close(doorbell->fd);
	doorbell->bell = NULL;
}

void doorbell_clear(struct doorbell *doorbell)
{
	eventfd_t count;

	eventfd_read(doorbell->fd, &count);
}
