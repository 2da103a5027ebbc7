#include "util/output/export/call_sites.h"

#define COOKIE_SHIFT 32

struct activity_key {
	const struct call_stack *stack;
	const struct function *function;
};

/* How often a function is on a thread's stack. */
struct activity {
	struct activity_key key;
	uint64_t depth;
};

struct collector {
	struct table *sites;
	struct table activities;
};

static bool frame_has_site(const struct frame *frame)
{
	return frame->site != FLOW_NO_ADDRESS && frame->site_region;
}

static void collector_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct collector *collector = context;

	if (!frame_has_site(frame))
		return;

	const struct call_site_key key = { frame->site_region->image,
					   region_offset(frame->site_region, frame->site),
					   frame->function };
	struct call_site *site = table_insert(collector->sites, &key);
	struct activity *activity = table_insert(&collector->activities,
						 &(struct activity_key){ stack, frame->function });

	site->calls++;
	activity->depth++;
	frame->cookie = (uint64_t)table_index(collector->sites, site) << COOKIE_SHIFT |
			table_index(&collector->activities, activity);
}

static void collector_leave(void *context, struct call_stack *stack, struct frame *frame,
			    UNUSED bool is_cut)
{
	struct collector *collector = context;

	if (!frame_has_site(frame))
		return;

	struct call_site *site = table_entry(collector->sites, frame->cookie >> COOKIE_SHIFT);
	struct activity *activity = table_entry(&collector->activities, (uint32_t)frame->cookie);

	if (!--activity->depth)
		site->instructions += stack->instructions - frame->instructions;
}

struct error *call_sites_collect(struct table *sites, struct session *session,
				 struct function_table *functions)
{
	struct collector collector = { .sites = sites };
	const struct call_walk walk = {
		.functions = functions,
		.observer = { collector_enter, collector_leave, &collector },
		.coarse_time = true,
	};

	table_init(sites, sizeof(struct call_site_key), sizeof(struct call_site));
	table_init(&collector.activities, sizeof(struct activity_key), sizeof(struct activity));

	struct error *error = call_walk(session, &walk);

	table_deinit(&collector.activities);
	return error;
}
