#include "util/library/library.h"

static const enum itrace_event_type event_types[] = {
	[FLOW_RUN] = ITRACE_RUN, [FLOW_BEGIN] = ITRACE_BEGIN, [FLOW_INTERRUPT] = ITRACE_INTERRUPT,
	[FLOW_CUT] = ITRACE_END, [FLOW_GAP] = ITRACE_GAP,
};

static enum itrace_branch export_branch(enum branch_kind kind)
{
	switch (kind) {
	case BRANCH_CONDITIONAL:
		return ITRACE_BRANCH_CONDITIONAL;
	case BRANCH_JUMP:
	case BRANCH_INDIRECT_JUMP:
		return ITRACE_BRANCH_JUMP;
	case BRANCH_CALL:
	case BRANCH_INDIRECT_CALL:
		return ITRACE_BRANCH_CALL;
	case BRANCH_RETURN:
		return ITRACE_BRANCH_RETURN;
	case BRANCH_FAR:
		return ITRACE_BRANCH_FAR;
	default:
		return ITRACE_BRANCH_NONE;
	}
}

static struct itrace_event export_event(const struct flow_event *flow)
{
	struct itrace_event event = {
		.type = event_types[flow->type],
		.pid = flow->thread ? flow->thread->pid : -1,
		.tid = flow->thread ? flow->thread->tid : -1,
		.time = flow->time,
		.from = flow->from,
		.to = flow->to,
		.from_place = export_place(flow->region, flow->from),
		.to_place = export_place(flow->to_region, flow->to),
	};

	if (flow->type == FLOW_GAP)
		event.gap = (enum itrace_gap)gap_kind_of(flow->gap);
	if (flow->type == FLOW_RUN) {
		event.branch = export_branch(flow->kind);
		event.taken = flow->flags & FLOW_TAKEN;
		event.start = flow->start;
		event.instructions = flow->instructions;
	}
	return event;
}

static struct error *refill(struct itrace_recording *recording)
{
	static const struct stream_options options = { .detail = FLOW_BRANCHES };
	const struct stream_item *item;

	if (!recording->stream)
		TRY(stream_open(recording->session, &options, &recording->stream));
	TRY(stream_next(recording->stream, &item));
	recording->stream_has_ended = !item;
	recording->pending = item ? item->events : NULL;
	recording->pending_count = item ? item->count : 0;
	return NULL;
}

struct itrace_error *itrace_next_event(struct itrace_recording *recording,
				       const struct itrace_event **event)
{
	*event = NULL;
	while (!*event && !recording->stream_has_ended) {
		if (!recording->pending_count) {
			struct error *error = refill(recording);

			if (error)
				return export_error(error);
			continue;
		}

		const struct flow_event *flow = recording->pending++;

		recording->pending_count--;
		if (flow->type < ARRAY_SIZE(event_types)) {
			recording->event = export_event(flow);
			*event = &recording->event;
		}
	}
	return NULL;
}
