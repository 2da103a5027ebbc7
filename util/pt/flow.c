/* What each packet means for the walker. */
#include "util/pt/state.h"

static void pt_publish_time(struct pt_decoder *decoder, uint64_t position)
{
	walker_set_time(decoder->base.walker,
			pt_clock_time(&decoder->clock, &decoder->config->clock));
	decoder->base.walker->ticks = decoder->clock.latest;
	decoder->next_time_position = position + DECODER_COARSE_TIME_BYTES;
	decoder->nears_context_end = false;
}

/* It only peeks at the clock, so that the times of events are the same with a timer. */
static void pt_stamp_time(struct pt_decoder *decoder)
{
	if (decoder->base.walker->timer)
		walker_stamp_time(decoder->base.walker,
				  pt_clock_peek(&decoder->clock, &decoder->config->clock));
}

bool pt_decoder_is_past_context(struct pt_decoder *decoder)
{
	uint64_t end = walker_context_end(decoder->base.walker);

	return end != UINT64_MAX && pt_clock_peek(&decoder->clock, &decoder->config->clock) >= end;
}

static uint64_t pt_take_ip(struct pt_decoder *decoder, const struct pt_packet *packet)
{
	if (packet->detail == PT_IP_SUPPRESSED)
		return FLOW_NO_ADDRESS;
	decoder->last_ip = pt_ip_expand(decoder->last_ip, packet->detail, packet->payload);
	return decoder->last_ip;
}

static void pt_apply_modes(struct pt_decoder *decoder)
{
	struct walker *walker = decoder->base.walker;

	walker_set_mode(walker, decoder->mode);
	if (walker->in_transaction != decoder->in_transaction)
		walker_set_transaction(walker, decoder->in_transaction);
}

static void pt_begin(struct pt_decoder *decoder, uint64_t ip)
{
	pt_apply_modes(decoder);
	if (decoder->config->has_flow && ip != FLOW_NO_ADDRESS)
		walker_begin(decoder->base.walker, ip);
}

/* Brings the walker to the instruction that a FUP names. A lost one goes on from there. */
static void pt_reach(struct pt_decoder *decoder, uint64_t ip)
{
	struct walker *walker = decoder->base.walker;

	if (ip != FLOW_NO_ADDRESS && !walker_run_to(walker, ip) && walker->state == WALKER_LOST)
		pt_begin(decoder, ip);
	walker_doubt_turns(walker);
}

static void pt_report_ratio(struct pt_decoder *decoder)
{
	if (decoder->clock.ratio == decoder->reported_ratio)
		return;
	decoder->reported_ratio = decoder->clock.ratio;
	walker_notice(decoder->base.walker, NOTICE_CORE_BUS_RATIO, FLOW_NO_ADDRESS,
		      decoder->clock.ratio, false);
}

static void pt_take_psb(struct pt_decoder *decoder, uint64_t position)
{
	decoder->expected = EXPECT_PSBEND;
	decoder->last_ip = 0;
	decoder->has_long_tnts = false;
	decoder->psb_ip = FLOW_NO_ADDRESS;
	decoder->psb_position = position;
	decoder->in_transaction = false;
}

static void pt_take_psbend(struct pt_decoder *decoder, uint64_t position)
{
	struct walker *walker = decoder->base.walker;
	uint64_t ip = decoder->psb_ip;

	if (ip == FLOW_NO_ADDRESS && walker_address(walker) != FLOW_NO_ADDRESS)
		walker_cut(walker);
	pt_stamp_time(decoder);
	if (ip != FLOW_NO_ADDRESS)
		walker_run_to(walker, ip);
	walker_doubt_turns(walker);
	/* If that was a gap, the timer has lost the time. */
	pt_stamp_time(decoder);
	if (walker->timer)
		walker_sync_timer(walker);
	if (decoder->base.stop_at_sync) {
		decoder->base.stopped = true;
		return;
	}

	walker_sync(walker);
	pt_publish_time(decoder, position);
	pt_apply_modes(decoder);
	walker_notice(walker, NOTICE_SYNC, ip, decoder->psb_position, ip != FLOW_NO_ADDRESS);
	pt_report_ratio(decoder);
	if (ip == FLOW_NO_ADDRESS)
		walker_leave(walker, FLOW_NO_ADDRESS);
	else if (walker->state != WALKER_ACTIVE)
		pt_begin(decoder, ip);
	walker->doubtful_address = pt_has_erratum(decoder, ERRATUM_BDM70) ? ip : FLOW_NO_ADDRESS;
}

static void pt_take_ptwrite(struct pt_decoder *decoder, uint64_t ip, uint64_t payload)
{
	struct walker *walker = decoder->base.walker;

	pt_reach(decoder, ip);

	uint64_t found = walker_run_through(walker, TRAIT_PTWRITE);

	walker_notice(walker, NOTICE_PTWRITE, ip == FLOW_NO_ADDRESS ? found : ip, payload,
		      ip != FLOW_NO_ADDRESS);
}

static void pt_take_abort_fup(struct pt_decoder *decoder, uint64_t ip)
{
	struct walker *walker = decoder->base.walker;

	/* What ran after the wrong target is not known, but the trace is sound from here on. */
	if (pt_has_erratum(decoder, ERRATUM_BDM64) && walker_address(walker) != FLOW_NO_ADDRESS &&
	    !walker_can_reach(walker, ip)) {
		walker_gap(walker, CAUSE_BAD_PACKET);
		walker_restart(walker);
	}
	pt_reach(decoder, ip);
	decoder->expected = EXPECT_ABORT_TIP;
}

static void pt_take_fup(struct pt_decoder *decoder, enum pt_expectation expected, uint64_t ip)
{
	struct walker *walker = decoder->base.walker;

	switch (expected) {
	case EXPECT_RESUME_FUP:
		pt_begin(decoder, ip);
		walker->doubtful_address =
			pt_has_erratum(decoder, ERRATUM_APL12) ? ip : FLOW_NO_ADDRESS;
		break;
	case EXPECT_STATUS_FUP:
		pt_reach(decoder, ip);
		pt_apply_modes(decoder);
		break;
	case EXPECT_PTWRITE_FUP:
		pt_take_ptwrite(decoder, ip, decoder->notice_payload);
		break;
	case EXPECT_NOTICE_FUP:
	case EXPECT_TRANSACTION_FUP:
		pt_reach(decoder, ip);
		pt_apply_modes(decoder);
		walker_notice(walker, decoder->notice, ip, decoder->notice_payload, true);
		break;
	case EXPECT_ABORT_FUP:
		pt_take_abort_fup(decoder, ip);
		break;
	default:
		pt_reach(decoder, ip);
		decoder->expected = EXPECT_INTERRUPT_TIP;
		break;
	}
}

static bool expects_tip(enum pt_expectation expected)
{
	return expected == EXPECT_INTERRUPT_TIP || expected == EXPECT_ABORT_TIP;
}

static void pt_take_tip(struct pt_decoder *decoder, enum pt_expectation expected, uint64_t ip)
{
	struct walker *walker = decoder->base.walker;

	pt_apply_modes(decoder);
	if (expected == EXPECT_INTERRUPT_TIP && walker_take_turn(walker, ip))
		return;
	if (expects_tip(expected)) {
		walker_interrupt(walker, ip, expected == EXPECT_ABORT_TIP ? FLOW_ABORT : 0);
	} else if (ip != FLOW_NO_ADDRESS) {
		walker_add_target(walker, ip);
	} else {
		/* The branch does not say where it went. */
		walker_leave(walker, FLOW_NO_ADDRESS);
		walker_gap(walker, CAUSE_NO_CODE);
	}
}

static void pt_take_disable(struct pt_decoder *decoder, enum pt_expectation expected, uint64_t ip)
{
	struct walker *walker = decoder->base.walker;

	if (expects_tip(expected) && !(pt_has_erratum(decoder, ERRATUM_SKD022) &&
				       walker_next_trait(walker) == TRAIT_VM_ENTRY))
		walker_interrupt(walker, ip,
				 FLOW_ENDS_TRACE | (expected == EXPECT_ABORT_TIP ? FLOW_ABORT : 0));
	else
		walker_add(walker, TARGET_LEAVE, ip);
}

static void pt_take_enable(struct pt_decoder *decoder, uint64_t ip)
{
	pt_apply_modes(decoder);
	if (decoder->config->has_flow)
		walker_add(decoder->base.walker, TARGET_ENABLE, ip);
}

static void pt_take_tnt(struct pt_decoder *decoder, enum pt_expectation expected, uint64_t payload)
{
	if (expects_tip(expected))
		walker_gap(decoder->base.walker, CAUSE_BAD_PACKET);
	else
		walker_add_outcomes(decoder->base.walker, payload, 63 - __builtin_clzll(payload));
}

static void pt_take_overflow(struct pt_decoder *decoder)
{
	/*
	 * The walker is now lost, so it also goes on from a TIP if the FUP is missing (erratum
	 * SKD010), and ignores a TIP.PGD that should not be there (APL11).
	 */
	walker_gap(decoder->base.walker, CAUSE_OVERFLOW);
	decoder->in_transaction = false;
	decoder->expected = EXPECT_RESUME_FUP;
}

static void pt_take_mode(struct pt_decoder *decoder, const struct pt_packet *packet)
{
	enum pt_expectation next = EXPECT_STATUS_FUP;

	if (packet->type == PT_MODE_EXEC) {
		decoder->mode = packet->payload & PT_MODE_EXEC_64 ? ISA_X86_64 :
				packet->payload & PT_MODE_EXEC_32 ? ISA_X86_32 :
								    ISA_X86_16;
	} else {
		decoder->in_transaction = packet->payload & PT_MODE_TSX_ACTIVE;
		decoder->notice = decoder->in_transaction ? NOTICE_TRANSACTION_BEGIN :
							    NOTICE_TRANSACTION_COMMIT;
		decoder->notice_payload = 0;
		next = packet->payload & PT_MODE_TSX_ABORT ? EXPECT_ABORT_FUP :
							     EXPECT_TRANSACTION_FUP;
	}
	/* After an overflow, an abort's FUP also says where tracing goes on. */
	if (decoder->expected == EXPECT_NOTHING || decoder->expected == EXPECT_STATUS_FUP ||
	    (decoder->expected == EXPECT_RESUME_FUP && next == EXPECT_ABORT_FUP))
		decoder->expected = next;
}

static void pt_take_notice(struct pt_decoder *decoder, const struct pt_packet *packet,
			   enum flow_notice notice)
{
	if (packet->fup_follows) {
		decoder->expected =
			notice == NOTICE_PTWRITE ? EXPECT_PTWRITE_FUP : EXPECT_NOTICE_FUP;
		decoder->notice = notice;
		decoder->notice_payload = packet->payload;
	} else if (notice == NOTICE_PTWRITE) {
		pt_take_ptwrite(decoder, FLOW_NO_ADDRESS, packet->payload);
	} else {
		walker_notice(decoder->base.walker, notice, FLOW_NO_ADDRESS, packet->payload,
			      false);
	}
}

/* Packets that the flow goes on around. Returns false for any other. */
static bool pt_take_aside(struct pt_decoder *decoder, const struct pt_packet *packet)
{
	static const enum flow_notice notices[PT_PACKET_TYPES] = {
		[PT_PTW] = NOTICE_PTWRITE,     [PT_EXSTOP] = NOTICE_EXECUTION_STOP,
		[PT_MWAIT] = NOTICE_MWAIT,     [PT_PWRE] = NOTICE_POWER_ENTRY,
		[PT_PWRX] = NOTICE_POWER_EXIT, [PT_CFE] = NOTICE_CONTROL_FLOW_EVENT,
	};

	if (packet->type < PT_PIP)
		return false;
	if (decoder->expected == EXPECT_PSBEND)
		return true;
	if (notices[packet->type])
		pt_take_notice(decoder, packet, notices[packet->type]);
	else if (packet->fup_follows)
		decoder->expected = EXPECT_STATUS_FUP;
	return true;
}

/* Returns false if the packet is not about time. */
static bool pt_take_timing(struct pt_decoder *decoder, const struct pt_packet *packet,
			   uint64_t position)
{
	const struct pt_clock_config *config = &decoder->config->clock;
	bool is_due = !decoder->base.coarse_time || position >= decoder->next_time_position;

	switch (packet->type) {
	case PT_TSC:
		is_due |= pt_tsc_leaps(decoder->clock.tsc, packet->payload);
		pt_clock_take_tsc(&decoder->clock, packet->payload, decoder->base.reference);
		break;
	case PT_TMA:
		pt_clock_take_tma(&decoder->clock, config, packet->payload);
		return true;
	case PT_MTC:
		pt_clock_take_mtc(&decoder->clock, packet->payload);
		break;
	case PT_CYC:
		is_due |= packet->payload >= PT_CLOCK_LEAP;
		decoder->clock.cycles += packet->payload;
		if (decoder->base.walker->timer)
			walker_stamp_cycles(decoder->base.walker, packet->payload);
		break;
	case PT_CBR:
		pt_clock_take_cbr(&decoder->clock, config, packet->payload);
		if (decoder->expected != EXPECT_PSBEND)
			pt_report_ratio(decoder);
		return true;
	default:
		return false;
	}
	if (decoder->expected == EXPECT_PSBEND)
		return true;
	pt_stamp_time(decoder);
	if (is_due || pt_decoder_is_past_context(decoder))
		pt_publish_time(decoder, position);
	return true;
}

static void pt_take_in_psb(struct pt_decoder *decoder, const struct pt_packet *packet,
			   uint64_t position)
{
	if (packet->type == PT_FUP) {
		decoder->psb_ip = pt_take_ip(decoder, packet);
		return;
	}
	decoder->expected = EXPECT_NOTHING;
	if (packet->type == PT_PSBEND) {
		pt_take_psbend(decoder, position);
	} else if (packet->type == PT_OVF) {
		walker_sync(decoder->base.walker);
		pt_publish_time(decoder, position);
		pt_take_overflow(decoder);
	} else {
		walker_gap(decoder->base.walker, CAUSE_BAD_PACKET);
	}
}

static void pt_take_flow(struct pt_decoder *decoder, const struct pt_packet *packet)
{
	enum pt_expectation expected = decoder->expected;

	decoder->expected = EXPECT_NOTHING;
	switch (packet->type) {
	case PT_TNT:
		decoder->has_long_tnts |= packet->size == PT_LONG_TNT_SIZE;
		pt_take_tnt(decoder, expected, packet->payload);
		break;
	case PT_TIP:
		pt_take_tip(decoder, expected, pt_take_ip(decoder, packet));
		break;
	case PT_TIP_PGE:
		pt_take_enable(decoder, pt_take_ip(decoder, packet));
		break;
	case PT_TIP_PGD:
		pt_take_disable(decoder, expected, pt_take_ip(decoder, packet));
		break;
	case PT_FUP:
		pt_take_fup(decoder, expected, pt_take_ip(decoder, packet));
		break;
	case PT_OVF:
		pt_take_overflow(decoder);
		break;
	case PT_TRACESTOP:
		walker_interrupt(decoder->base.walker, FLOW_NO_ADDRESS, FLOW_ENDS_TRACE);
		break;
	default:
		walker_gap(decoder->base.walker, CAUSE_BAD_PACKET);
		break;
	}
}

static bool pt_steers_flow(const struct pt_decoder *decoder, enum pt_packet_type type)
{
	return decoder->config->has_flow || (type != PT_TNT && type != PT_TIP);
}

/* Whether the walker follows its queue at this packet anyway, so that a new time costs little. */
static bool pt_ends_batch(enum pt_packet_type type)
{
	return type >= PT_FUP && type != PT_PIP && type != PT_VMCS;
}

void pt_decoder_take(struct pt_decoder *decoder, const struct pt_packet *packet, uint64_t position)
{
	if (packet->type == PT_PAD || pt_take_timing(decoder, packet, position))
		return;
	if (packet->type == PT_MODE_EXEC || packet->type == PT_MODE_TSX) {
		pt_take_mode(decoder, packet);
		return;
	}
	if (decoder->base.coarse_time && decoder->expected != EXPECT_PSBEND &&
	    pt_ends_batch(packet->type))
		pt_publish_time(decoder, position);
	if (pt_take_aside(decoder, packet))
		return;
	if (packet->type == PT_PSB)
		pt_take_psb(decoder, position);
	else if (decoder->expected == EXPECT_PSBEND)
		pt_take_in_psb(decoder, packet, position);
	else if (pt_steers_flow(decoder, packet->type))
		pt_take_flow(decoder, packet);
	else if (packet->type == PT_TIP)
		pt_take_ip(decoder, packet);
}
