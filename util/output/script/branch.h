/* How perf describes the branch in a flow event: its flags, and where it leads from and to. */
#pragma once

#include "util/output/script/line.h"

static inline struct place place_at(uint64_t address, const struct region *region)
{
	return (struct place){ address == FLOW_NO_ADDRESS ? 0 : address, region };
}

unsigned int far_branch_flags(enum instruction_trait trait);

/* Those of the last instruction of a run, whether it branched or not. */
static inline unsigned int run_flags(const struct flow_event *run)
{
	/* A table, since the processor could not foresee which case of a switch comes next. */
	static const uint8_t flags_of_kind[UINT8_MAX + 1] = {
		[BRANCH_CONDITIONAL] = FLAG_BRANCH | FLAG_CONDITIONAL,
		[BRANCH_JUMP] = FLAG_BRANCH,
		[BRANCH_INDIRECT_JUMP] = FLAG_BRANCH,
		[BRANCH_CALL] = FLAG_BRANCH | FLAG_CALL,
		[BRANCH_INDIRECT_CALL] = FLAG_BRANCH | FLAG_CALL,
		[BRANCH_RETURN] = FLAG_BRANCH | FLAG_RETURN,
	};

	if (unlikely(run->kind == BRANCH_FAR))
		return far_branch_flags(run->trait);
	/* perf takes Arm's indirect jumps for returns. */
	if (!isa_is_x86(run->mode) && run->kind == BRANCH_INDIRECT_JUMP)
		return FLAG_BRANCH | FLAG_RETURN;
	return flags_of_kind[run->kind];
}

/* Makes @line that of the last instruction of @run. */
static inline void describe_run_end(struct line *line, const struct flow_event *run)
{
	line->size = run->size;
	line->flags |= run_flags(run);
	if (run->flags & FLOW_ENDS_TRACE)
		line->flags |= FLAG_BRANCH | FLAG_END;
	if (run->flags & (FLOW_TAKEN | FLOW_ENDS_TRACE))
		line->to = place_at(run->to, run->to_region);
}

/* Makes @line that of the interrupt @event, which came after @previous. */
void describe_interrupt(struct line *line, const struct flow_event *event,
			const struct flow_event *previous, bool is_arm);
