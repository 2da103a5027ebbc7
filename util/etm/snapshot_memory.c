#include "util/etm/snapshot_memory.h"

#include <inttypes.h>

#include "util/base/table.h"

struct dump_list {
	ARRAY(const struct etm_dump *) dumps;
};

struct dump_key {
	uint64_t path_hash, address, offset, size;
};

static void list_distinct_dumps(const struct etm_snapshot *snapshot, struct dump_list *list)
{
	CLEANUP(table_deinit) struct table seen;

	table_init(&seen, sizeof(struct dump_key), sizeof(struct dump_key));
	array_for_each(core, &snapshot->cores) {
		array_for_each(dump, &core->dumps) {
			struct dump_key key = { hash_string(dump->path), dump->address,
						dump->offset, dump->size };

			if (!table_find(&seen, &key))
				array_push(&list->dumps, dump);
			table_insert(&seen, &key);
		}
	}
}

static const struct region *region_at(struct machine *machine, uint64_t address)
{
	struct code_view view = machine_view(machine, KERNEL_PID, 0);

	return code_view_find(&view, address);
}

/* Both hold @address. */
static bool regions_differ(const struct region *a, const struct region *b, uint64_t address)
{
	const uint8_t *a_bytes, *b_bytes;
	size_t size = min_u64(region_code(a, address, &a_bytes), region_code(b, address, &b_bytes));

	return size && memcmp(a_bytes, b_bytes, size) != 0;
}

/* Of two that overlap, one starts in the other. */
static void report_conflict(const struct region *a, const struct region *b,
			    const struct notifier *notifier)
{
	uint64_t address = max_u64(a->start, b->start);

	if (address < min_u64(a->end, b->end) && regions_differ(a, b, address))
		notify(notifier,
		       "%s and %s have different code from %#" PRIx64 " on: using the first",
		       a->image->path, b->image->path, address);
}

struct error *etm_add_dumps(struct machine *machine, const struct etm_snapshot *snapshot,
			    const struct notifier *notifier)
{
	struct dump_list list = {};
	ARRAY(const struct region *) placed = {};

	list_distinct_dumps(snapshot, &list);
	if (list.dumps.count > ETM_DUMP_LIMIT) {
		array_deinit(&list.dumps);
		return error_create("the snapshot has more than %d memory dumps", ETM_DUMP_LIMIT);
	}
	/* The machine lets a later one replace an earlier one. */
	while (list.dumps.count) {
		const struct etm_dump *dump = list.dumps.items[--list.dumps.count];
		struct error *error = machine_add_dump(machine, dump->path, dump->offset,
						       dump->size, dump->address);
		const struct region *region = error ? NULL : region_at(machine, dump->address);

		if (error)
			notify(notifier, "%s", error->message);
		error_destroy(error);
		if (!region)
			continue;
		array_for_each(later, &placed)
			report_conflict(region, *later, notifier);
		array_push(&placed, region);
	}
	array_deinit(&placed);
	array_deinit(&list.dumps);
	return NULL;
}
