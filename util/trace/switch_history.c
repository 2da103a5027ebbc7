#include "util/trace/switch_history.h"

#include "util/base/bisect.h"

/* A thread has a CPU from ->since until the next turn's. */
struct turn {
	uint64_t since;
	int32_t tid;
	uint32_t residency;
};

struct cpu_turns {
	int32_t cpu;
	uint64_t vacant_since; /* when the last turn's thread left, or 0 */
	bool is_shared;
	ARRAY(struct turn) turns;
};

struct last_residency {
	int32_t tid;
	int32_t cpu;
	uint32_t index; /* plus one */
};

void switch_history_init(struct switch_history *switches)
{
	*switches = (struct switch_history){ 0 };
	hashmap_init(&switches->cpus, sizeof(int32_t), sizeof(struct cpu_turns));
	hashmap_init(&switches->last_residencies, sizeof(int32_t), sizeof(struct last_residency));
}

void switch_history_deinit(struct switch_history *switches)
{
	hashmap_for_each(struct cpu_turns, cpu, &switches->cpus)
		array_deinit(&cpu->turns);
	hashmap_deinit(&switches->cpus);
	hashmap_deinit(&switches->last_residencies);
	array_deinit(&switches->residencies);
}

static uint32_t switch_history_extend_residency(struct switch_history *switches, int32_t cpu,
						int32_t tid, uint64_t since)
{
	/* Every CPU has an idle task of its own, and all have the id 0. */
	struct last_residency *last =
		hashmap_insert(&switches->last_residencies, &(int32_t){ tid ? tid : -1 - cpu });

	if (!last->index || last->cpu != cpu) {
		array_push(&switches->residencies, (struct cpu_residency){ .from = since });
		last->cpu = cpu;
		last->index = switches->residencies.count;
	}
	switches->residencies.items[last->index - 1].until = UINT64_MAX;
	return last->index - 1;
}

static void switch_history_arrive(struct switch_history *switches, struct cpu_turns *cpu,
				  int32_t tid, uint64_t time)
{
	uint64_t since = cpu->vacant_since ? cpu->vacant_since : time;

	cpu->vacant_since = 0;
	if (!cpu->turns.count) {
		array_push(&cpu->turns, (struct turn){ 0, tid,
						       switch_history_extend_residency(
							       switches, cpu->cpu, tid, since) });
		return;
	}

	struct turn last = *array_last(&cpu->turns);

	switches->residencies.items[last.residency].until = since;

	struct turn turn = { since, tid,
			     switch_history_extend_residency(switches, cpu->cpu, tid, since) };

	cpu->is_shared |= last.tid != tid;
	if (last.residency != turn.residency)
		array_push(&cpu->turns, turn);
}

void switch_history_take(struct switch_history *switches, const struct perfdata_record *record)
{
	bool is_switch =
		record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;

	if ((!is_switch && record->type != PERF_RECORD_ITRACE_START) || record->cpu < 0)
		return;

	struct cpu_turns *cpu = hashmap_insert(&switches->cpus, &record->cpu);
	bool leaves = is_switch && record->context_switch.out;

	switches->has_switches |= is_switch;
	if (record->tid >= 0 && (!leaves || !cpu->turns.count))
		switch_history_arrive(switches, cpu, record->tid, record->time);
	if (leaves && record->context_switch.other_tid >= 0)
		switch_history_arrive(switches, cpu, record->context_switch.other_tid,
				      record->time);
	else if (leaves)
		cpu->vacant_since = record->time;
}

bool switch_history_find(const struct switch_history *switches, int32_t cpu, uint64_t time,
			 struct cpu_occupant *found)
{
	const struct cpu_turns *entry = hashmap_find(&switches->cpus, &cpu);

	if (!entry || !entry->turns.count)
		return false;

	const struct turn *turns = entry->turns.items;
	size_t next = 1 + bisect(i, entry->turns.count - 1, turns[i + 1].since <= time);

	*found = (struct cpu_occupant){
		.tid = turns[next - 1].tid,
		.residency = switches->residencies.items[turns[next - 1].residency],
		.until = next < entry->turns.count ? turns[next].since : UINT64_MAX,
	};
	return true;
}

bool switch_history_is_shared(const struct switch_history *switches, int32_t cpu)
{
	const struct cpu_turns *entry = hashmap_find(&switches->cpus, &cpu);

	return entry && entry->is_shared;
}
