#include "util/elf/frame_rules.h"

#include "util/base/arena.h"
#include "util/base/hashmap.h"

#define SIMPLE_RULE_OPERATIONS 3

struct known_rules {
	uint64_t address;
	const struct frame_rules *rules;
};

struct frame_table {
	Dwarf_CFI *eh_frame; /* or NULL */
	struct hashmap known;
	struct arena memory;
};

struct frame_table *frame_table_create(const struct binary *binary)
{
	struct frame_table *table = xcalloc(1, sizeof(*table));

	table->eh_frame = dwarf_getcfi_elf(binary->elf);
	hashmap_init(&table->known, sizeof(uint64_t), sizeof(struct known_rules));
	return table;
}

void frame_table_destroy(struct frame_table *table)
{
	if (!table)
		return;
	dwarf_cfi_end(table->eh_frame);
	hashmap_deinit(&table->known);
	arena_deinit(&table->memory);
	free(table);
}

static struct frame_expression keep_expression(struct frame_table *table,
					       const Dwarf_Op *operations, size_t count)
{
	size_t size = count * sizeof(*operations);

	return (struct frame_expression){
		memcpy(arena_alloc(&table->memory, size), operations, size), count
	};
}

static const struct frame_rules *keep_rules(struct frame_table *table, Dwarf_Frame *frame)
{
	struct register_rule registers[FRAME_REGISTERS];
	struct frame_rules head = { 0 };
	Dwarf_Op simple[SIMPLE_RULE_OPERATIONS], *operations;
	size_t count;

	head.return_register = dwarf_frame_info(frame, NULL, NULL, &head.is_signal);
	if (head.return_register >= FRAME_REGISTERS ||
	    dwarf_frame_cfa(frame, &operations, &count) || !count)
		return NULL;
	head.frame_address = keep_expression(table, operations, count);
	for (unsigned int number = 0; number < FRAME_REGISTERS; number++) {
		if (dwarf_frame_register(frame, number, simple, &operations, &count))
			return NULL;
		if (count)
			registers[head.count++] =
				(struct register_rule){ number,
							keep_expression(table, operations, count) };
		else if (operations && number == head.return_register)
			head.is_outermost = true;
	}

	size_t size = head.count * sizeof(*registers);
	struct frame_rules *rules = arena_alloc(&table->memory, sizeof(head) + size);

	*rules = head;
	memcpy(rules->registers, registers, size);
	return rules;
}

static const struct frame_rules *find_in(struct frame_table *table, Dwarf_CFI *information,
					 uint64_t address)
{
	struct known_rules *known = hashmap_insert(&table->known, &address);
	AUTO_FREE Dwarf_Frame *frame = NULL;

	if (!known->rules && information && !dwarf_cfi_addrframe(information, address, &frame))
		known->rules = keep_rules(table, frame);
	return known->rules;
}

const struct frame_rules *frame_table_find(struct frame_table *table, uint64_t address)
{
	return find_in(table, table->eh_frame, address);
}

const struct frame_rules *frame_table_find_debug(struct frame_table *table, Dwarf_CFI *section,
						 uint64_t address)
{
	return find_in(table, section, address);
}
