#include "util/record/history.h"

#include <errno.h>
#include <signal.h>

#include "util/base/cursor.h"
#include "util/base/hashmap.h"
#include "util/perfdata/note.h"

void history_deinit(struct history *history)
{
	array_for_each(entry, &history->entries)
		free(entry->record);
	array_deinit(&history->entries);
}

static bool find_code_owner(struct cursor body, struct history_entry *entry)
{
	struct note note;

	if (!note_parse(body.next, cursor_left(&body), &note) || note.kind != NOTE_CODE)
		return false;
	entry->task = note.code.pid;
	return true;
}

/* Returns false for a record that only matters to the file that it is in. */
static bool find_owner(const struct perf_event_header *record, struct history_entry *entry)
{
	const struct cursor whole = cursor_over(record + 1, record->size - sizeof(*record));
	struct cursor body = whole;
	pid_t pid = cursor_u32(&body), second = cursor_u32(&body), third = cursor_u32(&body);

	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		entry->task = pid;
		return true;
	case PERF_RECORD_COMM: /* pid, tid */
		entry->task = second;
		return true;
	case PERF_RECORD_FORK: /* pid, parent's pid, tid */
	case PERF_RECORD_EXIT:
		entry->task = third;
		entry->parent = record->type == PERF_RECORD_FORK ? second : 0;
		return true;
	case NOTE_RECORD_TYPE:
		return find_code_owner(whole, entry);
	default:
		return record->type == PERF_RECORD_KSYMBOL ||
		       record->type == PERF_RECORD_TEXT_POKE ||
		       record->type == PERF_RECORD_AUX_OUTPUT_HW_ID;
	}
}

void history_add(struct history *history, const struct perf_event_header *record)
{
	struct history_entry entry = { 0 };

	if (!find_owner(record, &entry))
		return;
	entry.record = xmemdup(record, record->size);
	array_push(&history->entries, entry);
}

static bool is_gone(pid_t task)
{
	return task > 0 && kill(task, 0) && errno == ESRCH;
}

/* Adds the parents of all that stay, and theirs. Rings are read in turn, so order is no help. */
static void find_needed_parents(const struct history *history, struct hashmap *parents)
{
	size_t known;

	do {
		known = parents->count;
		array_for_each(entry, &history->entries) {
			if (entry->parent &&
			    (!entry->expired || hashmap_find(parents, &entry->task)))
				hashmap_insert(parents, &entry->parent);
		}
	} while (parents->count > known);
}

void history_prune(struct history *history)
{
	CLEANUP(hashmap_deinit) struct hashmap parents;
	size_t kept = 0;

	hashmap_init(&parents, sizeof(pid_t), sizeof(pid_t));
	find_needed_parents(history, &parents);
	array_for_each(entry, &history->entries) {
		if (entry->expired && !hashmap_find(&parents, &entry->task)) {
			free(entry->record);
			continue;
		}
		entry->expired = is_gone(entry->task);
		history->entries.items[kept++] = *entry;
	}
	history->entries.count = kept;
}

/* Bytes for each CPU: some thousand switches at most, and some dozen after a trim. */
#define MAX_SIZE (256 * KIB)
#define TRIMMED_SIZE (2 * KIB)

void switches_init(struct switches *switches)
{
	hashmap_init(&switches->cpus, sizeof(int64_t), sizeof(struct cpu_switches));
}

void switches_deinit(struct switches *switches)
{
	hashmap_for_each(struct cpu_switches, entry, &switches->cpus)
		buffer_deinit(&entry->records);
	hashmap_deinit(&switches->cpus);
}

static void keep_newest(struct buffer *records, size_t size)
{
	size_t dropped = 0;

	while (records->size - dropped > size)
		dropped += ((const struct perf_event_header *)(records->bytes + dropped))->size;
	if (dropped)
		buffer_consume(records, dropped);
}

void switches_add(struct switches *switches, int cpu, const struct perf_event_header *record)
{
	if (record->type != PERF_RECORD_SWITCH && record->type != PERF_RECORD_SWITCH_CPU_WIDE &&
	    record->type != PERF_RECORD_ITRACE_START)
		return;

	struct cpu_switches *entry = hashmap_insert(&switches->cpus, &(int64_t){ cpu });

	buffer_append(&entry->records, record, record->size);
	if (entry->records.size > MAX_SIZE)
		keep_newest(&entry->records, MAX_SIZE / 2);
}

void switches_trim(struct switches *switches, int cpu)
{
	struct cpu_switches *entry = hashmap_find(&switches->cpus, &(int64_t){ cpu });

	if (entry)
		keep_newest(&entry->records, TRIMMED_SIZE);
}
