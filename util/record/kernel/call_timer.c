#include "util/record/kernel/call_timer.h"

#define MAX_CLOSED_ENTRIES 4096

struct entry {
	struct call call;
	uint64_t time;
	bool open;
};

void call_timer_init(struct call_timer *timer)
{
	hashmap_init(&timer->calls, sizeof(struct call), sizeof(struct entry));
	timer->open = 0;
}

void call_timer_deinit(struct call_timer *timer)
{
	hashmap_deinit(&timer->calls);
	timer->open = 0;
}

/* A hashmap cannot remove entries, and each new thread adds some, so it is rebuilt at times. */
static void drop_closed_entries(struct call_timer *timer)
{
	struct hashmap old = timer->calls;

	hashmap_init(&timer->calls, old.key_size, old.entry_size);
	hashmap_for_each(struct entry, entry, &old) {
		if (entry->open)
			*(struct entry *)hashmap_insert(&timer->calls, &entry->call) = *entry;
	}
	hashmap_deinit(&old);
}

void call_timer_enter(struct call_timer *timer, struct call call, uint64_t time)
{
	if (timer->calls.count > 2 * timer->open + MAX_CLOSED_ENTRIES)
		drop_closed_entries(timer);

	struct entry *entry = hashmap_insert(&timer->calls, &call);

	timer->open += !entry->open;
	entry->time = time;
	entry->open = true;
}

bool call_timer_return(struct call_timer *timer, struct call call, uint64_t time,
		       uint64_t *duration)
{
	struct entry *entry = hashmap_find(&timer->calls, &call);

	if (!entry || !entry->open)
		return false;
	entry->open = false;
	timer->open--;
	*duration = time - min_u64(time, entry->time);
	return true;
}
