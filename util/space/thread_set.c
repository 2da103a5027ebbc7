#include <stdio.h>

#include "util/base/bisect.h"
#include "util/space/machine_state.h"

struct thread_name {
	uint64_t since;
	char *comm;
};

struct thread_history {
	struct thread thread;
	uint64_t since;
	struct thread_history *earlier; /* with the same tid */
	ARRAY(struct thread_name) names;
	char unnamed[sizeof(":-2147483648")];
};

struct tid_entry {
	int32_t tid;
	struct thread_history *newest;
};

static struct thread_history *history_of(const struct thread *thread)
{
	return container_of(thread, struct thread_history, thread);
}

void thread_set_init(struct thread_set *set)
{
	*set = (struct thread_set){ 0 };
	hashmap_init(&set->newest_by_tid, sizeof(int32_t), sizeof(struct tid_entry));
}

void thread_set_deinit(struct thread_set *set)
{
	array_for_each(history, &set->all) {
		array_for_each(name, &(*history)->names)
			free(name->comm);
		array_deinit(&(*history)->names);
		free(*history);
	}
	array_deinit(&set->all);
	hashmap_deinit(&set->newest_by_tid);
}

struct thread *thread_set_at(const struct thread_set *set, size_t index)
{
	return &set->all.items[index]->thread;
}

struct thread *thread_set_find(const struct thread_set *set, int32_t tid, uint64_t time)
{
	const struct tid_entry *entry = hashmap_find(&set->newest_by_tid, &tid);

	if (!entry)
		return NULL;

	struct thread_history *history = entry->newest;

	while (history->earlier && history->since > time)
		history = history->earlier;
	return &history->thread;
}

struct thread *thread_set_start(struct thread_set *set, int32_t pid, int32_t tid, uint64_t time)
{
	struct tid_entry *entry = hashmap_insert(&set->newest_by_tid, &tid);
	struct thread_history *history = xcalloc(1, sizeof(*history));

	history->thread = (struct thread){ .index = set->all.count, .pid = pid, .tid = tid };
	history->since = time;
	history->earlier = entry->newest;
	snprintf(history->unnamed, sizeof(history->unnamed), ":%d", tid);
	entry->newest = history;
	array_push(&set->all, history);
	return &history->thread;
}

void thread_rename(struct thread *thread, const char *comm, uint64_t time)
{
	struct thread_history *history = history_of(thread);

	if (!history->names.count || strcmp(array_last(&history->names)->comm, comm) != 0)
		array_push(&history->names, (struct thread_name){ time, xstrdup(comm) });
}

bool thread_has_name(const struct thread *thread)
{
	return history_of(thread)->names.count;
}

const char *thread_comm(const struct thread *thread, uint64_t time)
{
	const struct thread_history *history = history_of(thread);
	const struct thread_name *names = history->names.items;

	if (!history->names.count)
		return thread->tid ? history->unnamed : "swapper";
	return names[bisect(i, history->names.count - 1, names[i + 1].since <= time)].comm;
}
