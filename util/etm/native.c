#include "util/etm/native.h"

#include "util/etm/packet.h"
#include "util/etm/scan.h"

void etm_native_init(struct etm_native *native, const struct etm_config *config,
		     struct walker *walker)
{
	*native = (struct etm_native){ .config = config, .walker = walker };
	etm_parser_init(&native->parser, &config->unit);
}

/* Reports an exception that is held back, now that it is known whether tracing goes on. */
static void leave_for_handler(struct etm_native *native, bool is_traced)
{
	if (native->state != ETM_INTERRUPTED)
		return;
	is_traced &= native->address != FLOW_NO_ADDRESS;
	walker_interrupt(native->walker, native->address,
			 native->exception_flags | (is_traced ? 0 : FLOW_ENDS_TRACE));
	native->state = is_traced ? ETM_FOLLOWING : ETM_AWAITING_ADDRESS;
}

static void stop_following(struct etm_native *native)
{
	leave_for_handler(native, false);
	etm_tell_trace_off(native->walker);
	native->address = FLOW_NO_ADDRESS;
	if (native->state > ETM_AWAITING_ADDRESS)
		native->state = ETM_AWAITING_ADDRESS;
}

static void report_gap(struct etm_native *native, enum gap_cause cause, enum etm_native_state state)
{
	leave_for_handler(native, true);
	walker_gap(native->walker, cause);
	native->address = FLOW_NO_ADDRESS;
	native->state = state;
}

static void take_trace_info(struct etm_native *native, uint64_t flags)
{
	native->history_is_fresh = true;
	native->was_off = false;
	walker_sync(native->walker);
	walker_set_transaction(native->walker, flags & ETM_INFO_FLAG_IN_TRANSACTION);
	if (native->state == ETM_AWAITING_INFO) {
		native->state = ETM_AWAITING_CONTEXT;
		native->address = FLOW_NO_ADDRESS;
	}
}

static void run_to_exception(struct etm_native *native, uint64_t address)
{
	struct walker *walker = native->walker;

	if (native->address_is_target)
		walker_add_target(walker, address);
	/* If the walker is still lost in missing code, so is what ran up to this address. */
	if (walker_address(walker) == FLOW_NO_ADDRESS && walker->missed_calls)
		walker_gap(walker, CAUSE_NO_CODE);
	if (!walker_run_to(walker, address))
		walker_begin(walker, address);
	native->state = ETM_INTERRUPTED;
	native->address = FLOW_NO_ADDRESS;
}

static void take_address(struct etm_native *native, uint64_t address)
{
	native->history_is_fresh = false;
	native->address = address;
	if (native->state == ETM_FOLLOWING) {
		walker_add_target(native->walker, address);
	} else if (native->state == ETM_AWAITING_ADDRESS) {
		(native->was_off ? walker_enable : walker_begin)(native->walker, address);
		native->was_off = false;
		native->state = ETM_FOLLOWING;
	} else if (native->state == ETM_AWAITING_RETURN_ADDRESS) {
		run_to_exception(native, address);
	}
}

static void take_context(struct etm_native *native, const struct etm_context *context)
{
	etm_tell_context(native->config, native->walker, context);
	if (native->state != ETM_AWAITING_CONTEXT)
		return;
	walker_set_mode(native->walker, ISA_A64);
	native->state = ETM_AWAITING_ADDRESS;
	if (native->address != FLOW_NO_ADDRESS)
		take_address(native, native->address);
}

/* Something ran. Returns whether the walker can follow it. */
static bool prepare_to_run(struct etm_native *native)
{
	leave_for_handler(native, true);
	native->address = FLOW_NO_ADDRESS;
	if (native->state == ETM_AWAITING_RETURN_ADDRESS)
		report_gap(native, CAUSE_BAD_PACKET, ETM_SEEKING_ASYNC);
	return native->state == ETM_FOLLOWING;
}

static void take_exception(struct etm_native *native, const struct etm_packet *packet)
{
	bool following = prepare_to_run(native);

	/* With no position, the exception's address must still not pass for the next one. */
	if (following || native->state == ETM_AWAITING_ADDRESS) {
		native->state = ETM_AWAITING_RETURN_ADDRESS;
		native->address_is_target = packet->address_is_target;
		native->exception_flags = etm_exception_flags(&native->config->unit, packet->value);
	}
}

/* After a gap, it tells where the walker is again. */
static void take_source_address(struct walker *walker, uint64_t address)
{
	if (walker_address(walker) == FLOW_NO_ADDRESS)
		walker_begin(walker, address);
	walker_take_branch_at(walker, address);
}

static void take_transaction(struct etm_native *native, enum etm_packet_type type)
{
	if (type == ETM_PACKET_TRANSACTION_FAILURE && prepare_to_run(native))
		walker_interrupt(native->walker, FLOW_NO_ADDRESS, FLOW_ABORT);
	walker_set_transaction(native->walker, type == ETM_PACKET_TRANSACTION_START);
}

static void take_timestamp(struct etm_native *native, uint64_t time)
{
	if (!time)
		return;
	if (native->known && native->state == ETM_INTERRUPTED)
		native->held_time = time;
	else if (native->walker->timer)
		walker_stamp_time(native->walker, time);
	walker_set_time(native->walker, time);
}

static void take_flow_packet(struct etm_native *native, const struct etm_packet *packet)
{
	switch (packet->type) {
	case ETM_PACKET_ATOMS:
		if (prepare_to_run(native))
			walker_add_outcomes(native->walker, packet->atoms.outcomes,
					    packet->atoms.count);
		break;
	case ETM_PACKET_SOURCE_ADDRESS:
		if (prepare_to_run(native))
			take_source_address(native->walker, packet->address);
		break;
	case ETM_PACKET_ADDRESS:
	case ETM_PACKET_CONTEXT:
		if (packet->has_context)
			take_context(native, &packet->context);
		if (packet->has_address)
			take_address(native, packet->address);
		break;
	case ETM_PACKET_EXCEPTION:
		take_exception(native, packet);
		break;
	case ETM_PACKET_TRACE_ON:
		stop_following(native);
		walker_restart(native->walker);
		native->was_off = true;
		break;
	case ETM_PACKET_DISCARD:
	case ETM_PACKET_RESET:
		stop_following(native);
		break;
	case ETM_PACKET_TRANSACTION_START:
	case ETM_PACKET_TRANSACTION_COMMIT:
	case ETM_PACKET_TRANSACTION_FAILURE:
		take_transaction(native, packet->type);
		break;
	case ETM_PACKET_TIMESTAMP:
		take_timestamp(native, etm_time_of(native->config, packet->value));
		break;
	case ETM_PACKET_CYCLE_COUNT:
		if (native->walker->timer && packet->has_cycles &&
		    !(native->known && native->starts_at_sync))
			walker_stamp_cycles(native->walker, packet->cycles);
		break;
	default:
		break;
	}
}

static void take_packet(struct etm_native *native, const struct etm_packet *packet)
{
	/* The packets that an overflow drops change the history, so only a Trace Info mends it. */
	if (packet->type == ETM_PACKET_OVERFLOW)
		report_gap(native, CAUSE_OVERFLOW,
			   native->history_is_fresh ? ETM_AWAITING_CONTEXT : ETM_AWAITING_INFO);
	else if (packet->type == ETM_PACKET_BAD || packet->type == ETM_PACKET_SPECULATION)
		report_gap(native, CAUSE_BAD_PACKET, ETM_SEEKING_ASYNC);
	else if (packet->type == ETM_PACKET_TRACE_INFO)
		take_trace_info(native, packet->value);
	else if (native->state != ETM_AWAITING_INFO)
		take_flow_packet(native, packet);
}

/* Takes a packet, and closes the timer's meters wherever a unit may end. */
static void take_timed_packet(struct etm_native *native, const struct etm_packet *packet)
{
	if (packet->type == ETM_PACKET_TRACE_INFO) {
		native->known = KNOWS_HISTORY | (native->config->clock.multiplier ? 0 : KNOWS_TIME);
		native->starts_at_sync = native->state == ETM_AWAITING_INFO;
	} else if (native->known && !etm_learn(native->config, packet, &native->known)) {
		native->known = 0;
	}
	take_packet(native, packet);
	if (native->held_time && (native->state != ETM_INTERRUPTED || native->known == KNOWS_ALL)) {
		walker_stamp_time(native->walker, native->held_time);
		native->held_time = 0;
	}
	if (native->known == KNOWS_ALL) {
		walker_sync_timer(native->walker);
		native->known = 0;
	}
}

static bool is_foreign(const struct etm_packet *packet)
{
	return packet->thumb || (packet->has_context && !packet->context.aarch64) ||
	       packet->type == ETM_PACKET_Q;
}

/* TRBE fills what it cannot use with Ignore packets, and a ring starts out as zeros. */
static size_t padding_size(const uint8_t *bytes, size_t size)
{
	size_t padding = 0;

	while (padding < size && (!bytes[padding] || bytes[padding] == ETM_HEADER_IGNORE))
		padding++;
	return padding;
}

static const uint8_t *seek_async(struct etm_native *native, const uint8_t *next, const uint8_t *end)
{
	size_t skipped = etm_find_async(next, end - next);

	if (!native->ever_synced)
		native->skipped_bytes += skipped - padding_size(next, skipped);
	if (end - next >= (ptrdiff_t)(skipped + ETM_ASYNC_SIZE)) {
		native->state = ETM_AWAITING_INFO;
		native->history_is_fresh = false;
		native->ever_synced = true;
	}
	return next + skipped;
}

size_t etm_native_decode(struct etm_native *native, const uint8_t *bytes, size_t size)
{
	const uint8_t *next = bytes, *end = bytes + size;
	struct etm_packet packet;

	native->last_async = NULL;
	for (;; next += packet.size) {
		if (native->state == ETM_SEEKING_ASYNC)
			next = seek_async(native, next, end);
		else if (native->state == ETM_FOLLOWING && !native->history_is_fresh &&
			 !native->known)
			next += etm_scan(native->walker, &native->parser.history, next, end - next);
		if (native->state == ETM_SEEKING_ASYNC ||
		    !etm_parse(&native->parser, next, end - next, &packet))
			break;
		native->gave_up = native->state != ETM_AWAITING_INFO && is_foreign(&packet);
		if (native->gave_up)
			break;
		if (packet.type == ETM_PACKET_ASYNC)
			native->last_async = next;
		if (native->walker->timer)
			take_timed_packet(native, &packet);
		else
			take_packet(native, &packet);
	}
	return next - bytes;
}

void etm_native_finish(struct etm_native *native)
{
	leave_for_handler(native, true);
	native->state = ETM_SEEKING_ASYNC;
	native->gave_up = false;
}
