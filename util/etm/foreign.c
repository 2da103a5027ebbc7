#include "util/etm/foreign.h"

static void release_stamps(struct etm_foreign *foreign)
{
	if (foreign->walker->timer && foreign->stamped_time)
		walker_stamp_time(foreign->walker, foreign->stamped_time);
	if (foreign->walker->timer && foreign->stamped_cycles)
		walker_stamp_cycles(foreign->walker, foreign->stamped_cycles);
	foreign->stamped_time = foreign->stamped_cycles = 0;
}

/* Reports what is held back, now that it is known where the flow went on, if it did. */
static void go_on_at(struct etm_foreign *foreign, uint64_t address)
{
	if (foreign->holds_range) {
		foreign->range.to = address;
		walker_run_range(foreign->walker, &foreign->range);
		release_stamps(foreign);
	}
	if (foreign->exception_flags)
		walker_interrupt(foreign->walker, address,
				 foreign->exception_flags |
					 (address == FLOW_NO_ADDRESS ? FLOW_ENDS_TRACE : 0));
	foreign->holds_range = false;
	foreign->exception_flags = 0;
}

/* For what the range that is held back must come before, but which does not move the flow. */
static void release_range(struct etm_foreign *foreign)
{
	if (foreign->holds_range)
		go_on_at(foreign, FLOW_NO_ADDRESS);
}

static void take_range(struct etm_foreign *foreign, const struct opencsd_element *element)
{
	go_on_at(foreign, element->start);
	walker_set_mode(foreign->walker, element->mode);
	foreign->holds_range = true;
	foreign->range = (struct flow_range){
		.start = element->start,
		.end = element->end,
		.mode = element->mode,
		.kind = element->last,
		.taken = element->taken && element->last != BRANCH_NONE &&
			 element->last != BRANCH_WAYPOINT,
	};
}

static void stand_at(struct etm_foreign *foreign, uint64_t address)
{
	go_on_at(foreign, address);
	if (address != FLOW_NO_ADDRESS && walker_address(foreign->walker) != address)
		walker_begin(foreign->walker, address);
}

/* OpenCSD finds its own way back, so the walker need not wait for a sync point. */
static void take_gap(struct etm_foreign *foreign, enum gap_cause cause, uint64_t address)
{
	stand_at(foreign, address);
	walker_gap(foreign->walker, cause);
	walker_sync(foreign->walker);
}

static size_t read_code(void *context, uint64_t address, uint8_t *bytes, size_t size)
{
	struct walker *walker = ((struct etm_foreign *)context)->walker;
	const uint8_t *code;

	if (walker->context_is_stale)
		walker_refresh_context(walker);

	const struct region *region = code_view_find(&walker->context.view, address);

	size = region ? min_u64(size, region_code(region, address, &code)) : 0;
	if (size)
		memcpy(bytes, code, size);
	return size;
}

/*
 * A range ends at its first branch. But when an exception returns to before the address that a Q
 * element gave, OpenCSD 1.3 looks for it through all the code that follows.
 */
static bool runs_through_branch(struct etm_foreign *foreign, const struct opencsd_element *range)
{
	uint32_t word;

	if (range->mode != ISA_A64)
		return false;
	for (uint64_t at = range->start; at + sizeof(word) < range->end; at += sizeof(word)) {
		if (read_code(foreign, at, (uint8_t *)&word, sizeof(word)) != sizeof(word))
			return false;

		enum branch_kind kind = isa_decode_a64(word, at).kind;

		if (kind != BRANCH_NONE && kind != BRANCH_WAYPOINT)
			return true;
	}
	return false;
}

static void take_timestamp(struct etm_foreign *foreign, uint64_t time)
{
	if (!time)
		return;
	foreign->stamped_time = time;
	walker_set_time(foreign->walker, time);
}

static void take_element(void *context, const struct opencsd_element *element)
{
	struct etm_foreign *foreign = context;

	if (foreign->replaying && element->type != OPENCSD_CONTEXT)
		return;

	bool follows_rejected = foreign->rejected_range;

	foreign->rejected_range =
		element->type == OPENCSD_RANGE && runs_through_branch(foreign, element);
	switch (element->type) {
	case OPENCSD_RANGE:
		if (foreign->rejected_range)
			take_gap(foreign, CAUSE_BAD_PACKET, element->start);
		else
			take_range(foreign, element);
		break;
	case OPENCSD_EXCEPTION:
		stand_at(foreign, element->start);
		foreign->exception_flags =
			etm_exception_flags(&foreign->config->unit, element->value);
		break;
	case OPENCSD_TRACE_ON:
		go_on_at(foreign, FLOW_NO_ADDRESS);
		etm_tell_trace_off(foreign->walker);
		break;
	case OPENCSD_CONTEXT:
		release_range(foreign);
		etm_tell_context(foreign->config, foreign->walker, &element->context);
		break;
	case OPENCSD_TIMESTAMP:
		take_timestamp(foreign, etm_time_of(foreign->config, element->value));
		break;
	case OPENCSD_CYCLES:
		foreign->stamped_cycles += element->value;
		break;
	case OPENCSD_UNREADABLE:
		if (!follows_rejected)
			take_gap(foreign, CAUSE_NO_CODE, element->start);
		break;
	case OPENCSD_PATHLESS:
		take_gap(foreign, CAUSE_LOST, FLOW_NO_ADDRESS);
		break;
	case OPENCSD_OVERFLOW:
		take_gap(foreign, CAUSE_OVERFLOW, FLOW_NO_ADDRESS);
		break;
	case OPENCSD_BAD_PACKET:
		take_gap(foreign, CAUSE_BAD_PACKET, FLOW_NO_ADDRESS);
		break;
	}
	if (!foreign->holds_range)
		release_stamps(foreign);
}

static struct error *create_opencsd(struct etm_foreign *foreign, const struct etm_unit *unit)
{
	struct opencsd_listener listener = { .context = foreign,
					     .element = take_element,
					     .read_code = read_code };

	return opencsd_create(unit, listener, &foreign->opencsd);
}

struct error *etm_foreign_check(const struct etm_unit *unit)
{
	struct etm_foreign foreign = {};

	TRY(create_opencsd(&foreign, unit));
	etm_foreign_abandon(&foreign);
	return NULL;
}

void etm_foreign_start(struct etm_foreign *foreign, const struct etm_config *config,
		       struct walker *walker)
{
	*foreign = (struct etm_foreign){ .config = config, .walker = walker };
	error_destroy(create_opencsd(foreign, &config->unit));
	if (!foreign->opencsd)
		walker_gap(walker, CAUSE_BAD_PACKET);
	walker_sync(walker);
}

void etm_foreign_replay(struct etm_foreign *foreign, const uint8_t *bytes, size_t size)
{
	foreign->replaying = true;
	etm_foreign_decode(foreign, bytes, size);
	foreign->replaying = false;
}

void etm_foreign_decode(struct etm_foreign *foreign, const uint8_t *bytes, size_t size)
{
	if (foreign->opencsd)
		opencsd_push(foreign->opencsd, bytes, size);
}

void etm_foreign_finish(struct etm_foreign *foreign)
{
	opencsd_destroy(foreign->opencsd);
	foreign->opencsd = NULL;
	go_on_at(foreign, FLOW_NO_ADDRESS);
}

void etm_foreign_abandon(struct etm_foreign *foreign)
{
	foreign->replaying = true;
	opencsd_destroy(foreign->opencsd);
}
