#include "arch/software/qemu/plugin/cycles.h"

/* A path of this many blocks without a packet is taken for a cycle. A mistake only costs time. */
#define LONGEST_SILENT_PATH 1024

struct silent_block {
	uint64_t start;
	uint64_t next; /* 0 once the code at ->start has a packet */
};

void cycles_init(struct guest_process *process)
{
	hashmap_init(&process->silent_blocks, sizeof(uint64_t), sizeof(struct silent_block));
}

static bool leads_into_cycle(const struct hashmap *blocks, uint64_t address)
{
	for (int length = 0; length < LONGEST_SILENT_PATH; length++) {
		const struct silent_block *block = hashmap_find(blocks, &address);

		if (!block || !block->next)
			return false;
		address = block->next;
	}
	return true;
}

enum block_kind cycles_classify(struct guest_process *process, uint64_t block,
				const struct instruction *last)
{
	enum block_kind kind = flow_classify(process->guest.isa, last, block_end(block));
	bool is_silent =
		process->guest.isa == GUEST_X86_64 && (kind == BLOCK_PLAIN || kind == BLOCK_CALL);
	uint64_t start = block_start(block);
	struct silent_block *known = is_silent ? hashmap_insert(&process->silent_blocks, &start) :
						 hashmap_find(&process->silent_blocks, &start);

	if (!known)
		return kind;
	if (!is_silent)
		known->next = 0;
	else if (last->kind == BRANCH_JUMP || last->kind == BRANCH_CALL)
		known->next = last->target;
	else
		known->next =
			last->length ? block_end(block) : block_last(block); /* it crosses a page */
	if (!leads_into_cycle(&process->silent_blocks, start))
		return kind;
	return kind == BLOCK_CALL ? BLOCK_TURN_CALL : BLOCK_TURN;
}
