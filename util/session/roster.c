#include "util/session/roster.h"

#include "util/base/bisect.h"

/* A thread has a CPU from ->since until the next turn's. */
struct turn {
	uint64_t since;
	int32_t tid;
	uint32_t stay;
};

struct cpu_turns {
	int32_t cpu;
	uint64_t vacant_since; /* when the last turn's thread left, or 0 */
	bool is_shared;
	ARRAY(struct turn) turns;
};

struct last_stay {
	int32_t tid;
	int32_t cpu;
	uint32_t index; /* plus one */
};

void roster_init(struct roster *roster)
{
	*roster = (struct roster){ 0 };
	table_init(&roster->cpus, sizeof(int32_t), sizeof(struct cpu_turns));
	table_init(&roster->last_stays, sizeof(int32_t), sizeof(struct last_stay));
}

void roster_deinit(struct roster *roster)
{
	table_for_each(struct cpu_turns, cpu, &roster->cpus)
		array_deinit(&cpu->turns);
	table_deinit(&roster->cpus);
	table_deinit(&roster->last_stays);
	array_deinit(&roster->stays);
}

static uint32_t roster_extend_stay(struct roster *roster, int32_t cpu, int32_t tid, uint64_t since)
{
	/* Every CPU has an idle task of its own, and all have the id 0. */
	struct last_stay *last =
		table_insert(&roster->last_stays, &(int32_t){ tid ? tid : -1 - cpu });

	if (!last->index || last->cpu != cpu) {
		array_push(&roster->stays, (struct stay){ .from = since });
		last->cpu = cpu;
		last->index = roster->stays.count;
	}
	roster->stays.items[last->index - 1].until = UINT64_MAX;
	return last->index - 1;
}

static void roster_arrive(struct roster *roster, struct cpu_turns *cpu, int32_t tid, uint64_t time)
{
	uint64_t since = cpu->vacant_since ? cpu->vacant_since : time;

	cpu->vacant_since = 0;
	if (!cpu->turns.count) {
		array_push(
			&cpu->turns,
			(struct turn){ 0, tid, roster_extend_stay(roster, cpu->cpu, tid, since) });
		return;
	}

	struct turn last = *array_last(&cpu->turns);

	roster->stays.items[last.stay].until = since;

	struct turn turn = { since, tid, roster_extend_stay(roster, cpu->cpu, tid, since) };

	cpu->is_shared |= last.tid != tid;
	if (last.stay != turn.stay)
		array_push(&cpu->turns, turn);
}

void roster_take(struct roster *roster, const struct perfdata_record *record)
{
	bool is_switch =
		record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;

	if ((!is_switch && record->type != PERF_RECORD_ITRACE_START) || record->cpu < 0)
		return;

	struct cpu_turns *cpu = table_insert(&roster->cpus, &record->cpu);
	bool leaves = is_switch && record->context_switch.out;

	roster->has_switches |= is_switch;
	if (record->tid >= 0 && (!leaves || !cpu->turns.count))
		roster_arrive(roster, cpu, record->tid, record->time);
	if (leaves && record->context_switch.other_tid >= 0)
		roster_arrive(roster, cpu, record->context_switch.other_tid, record->time);
	else if (leaves)
		cpu->vacant_since = record->time;
}

bool roster_find(const struct roster *roster, int32_t cpu, uint64_t time,
		 struct roster_entry *found)
{
	const struct cpu_turns *entry = table_find(&roster->cpus, &cpu);

	if (!entry || !entry->turns.count)
		return false;

	const struct turn *turns = entry->turns.items;
	size_t next = 1 + bisect(i, entry->turns.count - 1, turns[i + 1].since <= time);

	*found = (struct roster_entry){
		.tid = turns[next - 1].tid,
		.stay = roster->stays.items[turns[next - 1].stay],
		.until = next < entry->turns.count ? turns[next].since : UINT64_MAX,
	};
	return true;
}

bool roster_is_shared(const struct roster *roster, int32_t cpu)
{
	const struct cpu_turns *entry = table_find(&roster->cpus, &cpu);

	return entry && entry->is_shared;
}
