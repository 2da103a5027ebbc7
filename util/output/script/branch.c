#include "util/output/script/branch.h"

#define HARDWARE_INTERRUPT (FLAG_BRANCH | FLAG_CALL | FLAG_ASYNC | FLAG_INTERRUPT)

unsigned int far_branch_flags(enum instruction_trait trait)
{
	switch (trait) {
	case TRAIT_SYSCALL:
		return FLAG_BRANCH | FLAG_CALL | FLAG_SYSTEM;
	case TRAIT_SYSRET:
		return FLAG_BRANCH | FLAG_RETURN | FLAG_SYSTEM;
	case TRAIT_INTERRUPT:
		return FLAG_BRANCH | FLAG_CALL | FLAG_INTERRUPT;
	case TRAIT_INTERRUPT_RETURN:
		return FLAG_BRANCH | FLAG_RETURN | FLAG_INTERRUPT;
	case TRAIT_FAR_CALL:
		return FLAG_BRANCH | FLAG_CALL;
	case TRAIT_FAR_RETURN:
		return FLAG_BRANCH | FLAG_RETURN;
	case TRAIT_VM_ENTRY:
		return FLAG_BRANCH | FLAG_CALL | FLAG_VM_ENTRY;
	default:
		return FLAG_BRANCH;
	}
}

static bool ends_in_system_call(const struct flow_event *run)
{
	const uint8_t *code = NULL;
	size_t size = run->region ? region_code(run->region, run->from, &code) : 0;
	struct instruction last;

	return size && isa_decode(run->mode, code, size, run->from, &last) == ISA_DECODED &&
	       last.trait == TRAIT_SYSCALL;
}

/* On Arm, perf has control leave from the last instruction that ran, not from the next. */
static void describe_arm_interrupt(struct line *line, const struct flow_event *event,
				   const struct flow_event *run)
{
	bool follows_run = run->type == FLOW_RUN && run->instructions && !(run->flags & FLOW_TAKEN);

	if (follows_run) {
		line->from = place_at(run->from, run->region);
		line->size = run->size;
	}
	if (!(event->flags & FLOW_EXCEPTION))
		line->flags = FLAG_BRANCH | (follows_run ? run_flags(run) : 0);
	else if (!(event->flags & FLOW_SYNCHRONOUS))
		line->flags = HARDWARE_INTERRUPT;
	else if (follows_run && ends_in_system_call(run))
		line->flags = far_branch_flags(TRAIT_SYSCALL);
	else
		line->flags = far_branch_flags(TRAIT_INTERRUPT);
}

void describe_interrupt(struct line *line, const struct flow_event *event,
			const struct flow_event *previous, bool is_arm)
{
	line->to = place_at(event->to, event->to_region);
	if (event->flags & FLOW_ABORT)
		line->flags = FLAG_BRANCH | FLAG_ABORT;
	else if (is_arm)
		describe_arm_interrupt(line, event, previous);
	else
		line->flags = line->to.address ? HARDWARE_INTERRUPT : FLAG_BRANCH | FLAG_ASYNC;
	if (event->flags & FLOW_ENDS_TRACE)
		line->flags |= FLAG_END;
}
