#include "arch/software/producer/link.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "util/base/units.h"

/* How long to sleep before looking whether the recorder still lives. */
#define TIMEOUT_NS (50 * NS_PER_MS)
#define MAX_ATTEMPTS 100

static void *attach(int id, size_t size, void *place, int flags)
{
	struct shmid_ds status;

	if (shmctl(id, IPC_STAT, &status))
		return NULL;

	void *memory = status.shm_segsz == size ? shmat(id, place, flags) : (void *)-1;

	return memory == (void *)-1 ? NULL : memory;
}

void link_open(struct link *link, int settings_id)
{
	const struct unit_settings *settings =
		attach(settings_id, sizeof(*settings), NULL, SHM_RDONLY);

	if (settings && settings->magic == SHARED_MAGIC) {
		link->settings = *settings;
		link->control = attach(settings->control_id, sizeof(*link->control), NULL, 0);
	}
	if (settings)
		shmdt(settings);
	link->broken = !link->control;
}

bool link_is_closed(struct link *link)
{
	return shared_load(link->broken) || shared_load(link->control->state) == UNIT_CLOSED;
}

static void check_recorder(struct link *link)
{
	struct shmid_ds status;

	if (shmctl(link->settings.settings_id, IPC_STAT, &status))
		shared_store(link->broken, true);
}

/* Sleeps for a while, unless *@word is no longer @value. */
static void await_change(struct link *link, uint32_t *word, uint32_t value)
{
	futex_wait(word, value, TIMEOUT_NS);
	if (shared_load(*word) == value)
		check_recorder(link);
}

void link_ring_bell(struct link *link)
{
	if (!shared_load(link->broken))
		futex_advance(&link->control->bell);
}

static bool is_served(struct link *link, struct shared_thread *shared)
{
	return !link_is_closed(link) && shared_load(shared->magic) == SHARED_MAGIC;
}

bool link_is_tracing(struct link *link, struct shared_thread *shared)
{
	return is_served(link, shared) && shared_load(link->control->state) == UNIT_TRACING;
}

bool link_await_tracing(struct link *link, struct shared_thread *shared, uint64_t *waited_ns)
{
	while (is_served(link, shared)) {
		uint32_t state = shared_load(link->control->state);

		if (state != UNIT_HELD)
			return state == UNIT_TRACING;

		uint64_t start = monotonic_ns();

		await_change(link, &link->control->state, UNIT_HELD);
		*waited_ns += monotonic_ns() - start;
	}
	return false;
}

/* Segments belong to the recorder's user, until it is told of another. */
static bool gain_access(struct link *link, int id)
{
	struct shmid_ds status;

	for (int attempt = 0; shmctl(id, IPC_STAT, &status); attempt++) {
		if (errno != EACCES || link_is_closed(link) || attempt == MAX_ATTEMPTS)
			return false;
		shared_store(link->control->user, geteuid());
		link_ring_bell(link);
		await_change(link, &link->control->user, geteuid());
	}
	return true;
}

bool link_is_alive(struct link *link)
{
	check_recorder(link);
	return !link_is_closed(link);
}

bool link_can_be_inherited(struct link *link)
{
	return link_is_alive(link) && gain_access(link, link->settings.control_id);
}

static int take_offer(struct link *link)
{
	uint32_t *offer = &link->control->offer;

	while (!link_is_closed(link)) {
		int id = __atomic_exchange_n(offer, OFFER_TAKEN, __ATOMIC_SEQ_CST);

		link_ring_bell(link);
		if (id != OFFER_TAKEN)
			return id;
		await_change(link, offer, OFFER_TAKEN);
	}
	return OFFER_FAILED;
}

static struct shared_thread *attach_segment(struct link *link, int id, void *place)
{
	size_t size = shared_thread_size(&link->settings);
	struct shared_thread *shared =
		gain_access(link, id) ? attach(id, size, place, place ? SHM_REMAP : 0) : NULL;

	if (shared && (shared->magic != SHARED_MAGIC || shared->tid)) {
		shmdt(shared);
		return NULL;
	}
	if (shared) {
		madvise(shared, size, MADV_DONTFORK);
		shared->pid = getpid();
		shared_store(shared->tid, gettid());
	}
	return shared;
}

struct shared_thread *link_claim_segment(struct link *link, void *place)
{
	/* The recorder takes back a segment whose taker is slow to attach it. */
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		int id = take_offer(link);

		if (id == OFFER_FAILED)
			break;

		struct shared_thread *shared = attach_segment(link, id, place);

		if (shared)
			return shared;
	}
	if (!link_is_closed(link))
		__atomic_add_fetch(&link->control->untraced_threads, 1, __ATOMIC_SEQ_CST);
	return NULL;
}

bool link_send(struct link *link, struct shared_thread *shared)
{
	shared_store(shared->posted, true);
	while (is_served(link, shared)) {
		uint32_t answers = shared_load(shared->answers);

		if (!shared_load(shared->posted))
			return true;
		link_ring_bell(link);
		await_change(link, &shared->answers, answers);
	}
	return false;
}

bool link_await_tail(struct link *link, struct shared_thread *shared, uint64_t position)
{
	while (is_served(link, shared)) {
		uint32_t answers = shared_load(shared->answers);

		if (shared_load(shared->tail) >= position)
			return true;
		link_ring_bell(link);
		await_change(link, &shared->answers, answers);
	}
	return false;
}
