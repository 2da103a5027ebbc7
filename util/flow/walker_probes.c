/*
 * Following a program through Linux's uprobes, as if they were not there.
 *
 * A uprobe replaces an instruction by a breakpoint, so the trace shows an interruption before it.
 * The kernel then emulates the instruction, or has the thread run a copy in the page [uprobes], and
 * lets it go on after it. A return probe has the function return to a trampoline in that page.
 *
 * The page is in no file. The walker takes it for part of the kernel, and waits until the thread
 * has left it. Where the thread then goes on just after a probe, the walker goes on at the probe.
 */
#include "util/flow/walker_parts.h"

/* The page begins with the trampoline. The copies come after this much. */
#define X86_TRAMPOLINE_SIZE 128

static bool is_kernel_address(uint64_t address)
{
	return (int64_t)address < 0;
}

void walker_note_stop(struct walker *walker)
{
	const struct node *node = walker_node(walker);

	if (!is_kernel_address(node->address) && !region_is_uprobes(node->region))
		walker->stop = (struct walker_stop){ walker->context.thread, node->address };
}

static uint64_t walker_known_stop(const struct walker *walker)
{
	return walker->stop.address && walker->stop.thread == walker->context.thread ?
		       walker->stop.address :
		       FLOW_NO_ADDRESS;
}

void walker_start_detour(struct walker *walker, const struct node *node)
{
	walker->is_in_trampoline = node->address - node->region->start < X86_TRAMPOLINE_SIZE;
	walker->state = WALKER_IN_UPROBES;
	walker->node = 0;
}

/* The trampoline ends in a return, which pops the trace unit's stack like any other. */
static void walker_leave_trampoline(struct walker *walker)
{
	struct flow_queue *queue = &walker->queue;
	uint32_t next;

	if (flow_queue_outcomes_left(queue)) {
		queue->next_outcome++;
		next = return_stack_pop(&walker->returns);
	} else {
		next = walker_next_target(walker);
		if (!is_kernel_address(walker->cache->graph.nodes[next].address))
			return_stack_pop(&walker->returns);
	}
	if (next)
		walker_resume_at(walker, next);
	else
		walker_fail(walker, CAUSE_MISMATCH);
}

void walker_end_detour(struct walker *walker)
{
	uint64_t probe = walker_known_stop(walker);

	walker->stop.address = 0;
	/* AArch64 emulates every branch, so an address here only says where the thread is. */
	if (walker->cache->graph.rules.every_branch_has_outcome)
		walker->state = WALKER_LOST;
	else if (walker->is_in_trampoline)
		walker_leave_trampoline(walker);
	else if (probe !=
		 FLOW_NO_ADDRESS) /* the copy is a branch, and the original does the same */
		walker_resume_at(walker, walker_find(walker, probe, walker->mode));
	else
		walker_fail(walker, CAUSE_NO_CODE);
}

/* The nearest probe at or before @address, and its instruction. */
static uint64_t walker_find_probe(const struct walker *walker, uint64_t address,
				  struct instruction *instruction)
{
	const struct region *region = code_view_find(&walker->context.view, address);
	uint64_t probe = region ? walker->scope->find_probe(walker->scope, region, address) :
				  FLOW_NO_ADDRESS;
	const uint8_t *code;
	size_t size = probe == FLOW_NO_ADDRESS ? 0 : region_code(region, probe, &code);

	return size && isa_decode(walker->mode, code, size, probe, instruction) == ISA_DECODED ?
		       probe :
		       FLOW_NO_ADDRESS;
}

/*
 * Whether the kernel may have taken this branch for the thread. On x86 it takes only
 * direct ones.
 */
static bool is_emulated_to(const struct instruction *branch, enum isa_mode mode, uint64_t address)
{
	if (branch->kind == BRANCH_CONDITIONAL || branch->kind == BRANCH_JUMP ||
	    branch->kind == BRANCH_CALL)
		return branch->target == address;
	return !isa_is_x86(mode) && branch->kind >= BRANCH_INDIRECT_JUMP &&
	       branch->kind <= BRANCH_RETURN;
}

/*
 * The thread may have stopped on another CPU, or before a sync point. Then to go on just after a
 * probe is the only sign, and a far likelier one of the probe than of an interrupt at that place.
 */
uint64_t walker_find_displaced(struct walker *walker, uint64_t address)
{
	uint64_t stop = walker_known_stop(walker);
	struct instruction instruction;

	if (is_kernel_address(address) ||
	    (walker->stop.address &&
	     region_is_uprobes(code_view_find(&walker->context.view, address))))
		return FLOW_NO_ADDRESS;
	walker->stop.address = 0;
	if (!walker->scope->find_probe || stop == address)
		return FLOW_NO_ADDRESS;
	if (stop != FLOW_NO_ADDRESS && walker_find_probe(walker, stop, &instruction) == stop &&
	    is_emulated_to(&instruction, walker->mode, address))
		return stop;

	uint64_t probe = walker_find_probe(walker, address - 1, &instruction);

	return probe != FLOW_NO_ADDRESS && probe + instruction.length == address &&
			       instruction.kind <= BRANCH_CONDITIONAL ?
		       probe :
		       FLOW_NO_ADDRESS;
}

void walker_pass_displaced(struct walker *walker, uint64_t address)
{
	const struct node *node = walker->state == WALKER_ACTIVE ? walker_enter(walker) : NULL;

	if (!node || node->length > 1 || node->kind == BRANCH_NONE)
		return;
	/* The trace unit has not seen the branch, so its return stack is as it was. */
	return_stack_trim(&walker->returns);

	uint32_t depth = walker->returns.depth;

	if (node->kind >= BRANCH_INDIRECT_JUMP)
		walker_jump(walker, address, FLOW_IMPLIED);
	else
		walker_pass(walker, address == node_successor(node, true), FLOW_IMPLIED);
	walker->returns.depth = depth;
}
