#include "util/etm/config.h"

#define ETMCR_CYCLE_ACCURATE (1u << 12)
#define ETMCR_CONTEXT_ID_SIZE (3u << 14)

/* By exception number. ETMv3 and PTM: SMC, HVC, Jazelle, undefined, SVC and the two aborts. */
#define ETMV3_SYNCHRONOUS 0x1e2c
#define ETMV4_SYNCHRONOUS                                                                   \
	(1 << ETM_EXCEPTION_CALL | 1 << ETM_EXCEPTION_TRAP | 1 << ETM_EXCEPTION_ALIGNMENT | \
	 1 << ETM_EXCEPTION_INSTRUCTION_FAULT | 1 << ETM_EXCEPTION_DATA_FAULT)

enum etm_thread_field etm_thread_field(const struct etm_unit *unit)
{
	if (unit->trcconfigr & ETM_CONFIG_VMID && unit->trcconfigr & ETM_CONFIG_VMID_IS_CONTEXT_ID)
		return ETM_THREAD_IN_VMID;
	if (unit->trcconfigr & ETM_CONFIG_CONTEXT_ID || unit->etmcr & ETMCR_CONTEXT_ID_SIZE)
		return ETM_THREAD_IN_CONTEXT_ID;
	return ETM_THREAD_NOWHERE;
}

bool etm_is_native(const struct etm_unit *unit)
{
	bool speculates = unit->trcidr8;

	return etm_parser_supports(unit) && !speculates &&
	       !(unit->trcconfigr & ETM_CONFIG_Q_ELEMENTS) &&
	       (unit->trcidr2 & ETM_IDR2_SIZE_MASK) == sizeof(uint64_t);
}

bool etm_context_is_whole(const struct etm_config *config, const struct etm_context *context)
{
	return config->thread_field == ETM_THREAD_NOWHERE ||
	       (config->thread_field == ETM_THREAD_IN_VMID ? context->has_vmid : context->has_id);
}

bool etm_learn(const struct etm_config *config, const struct etm_packet *packet,
	       unsigned int *known)
{
	if (!(*known & KNOWS_HISTORY)) {
		*known |= packet->type == ETM_PACKET_TRACE_INFO ? KNOWS_HISTORY : 0;
		return packet->type == ETM_PACKET_ASYNC ||
		       (packet->type == ETM_PACKET_TRACE_INFO &&
			!(packet->value & ETM_INFO_FLAG_IN_TRANSACTION));
	}
	switch (packet->type) {
	case ETM_PACKET_TRACE_ON:
		*known &= ~KNOWS_ADDRESS;
		return true;
	case ETM_PACKET_TIMESTAMP:
		*known |= KNOWS_TIME;
		return true;
	case ETM_PACKET_ADDRESS:
	case ETM_PACKET_CONTEXT:
		*known |= packet->has_address ? KNOWS_ADDRESS : 0;
		if (packet->has_context && etm_context_is_whole(config, &packet->context))
			*known |= KNOWS_CONTEXT;
		return !packet->thumb && (!packet->has_context || packet->context.aarch64);
	default:
		return packet->type == ETM_PACKET_REMARK || packet->type == ETM_PACKET_CYCLE_COUNT;
	}
}

bool etm_has_cycles(const struct etm_unit *unit)
{
	if (unit->protocol < ETM_PROTOCOL_ETMV4)
		return unit->etmcr & ETMCR_CYCLE_ACCURATE;
	/* Counts that also commit are kept from OpenCSD; see opencsd.c. */
	return unit->trcconfigr & ETM_CONFIG_CYCLE_COUNTS &&
	       (!unit->trcidr8 || unit->trcidr0 & ETM_IDR0_NO_COMMIT_IN_CYCLE_COUNTS);
}

void etm_tell_context(const struct etm_config *config, struct walker *walker,
		      const struct etm_context *context)
{
	uint32_t id = config->thread_field == ETM_THREAD_IN_VMID ? context->vmid : context->id;

	/* A kernel that does not keep the register up to date leaves it 0. */
	if (config->thread_field != ETM_THREAD_NOWHERE && etm_context_is_whole(config, context))
		walker_set_thread(walker, id && id <= INT32_MAX ? (int32_t)id : FLOW_NO_TID);
}

uint64_t etm_time_of(const struct etm_config *config, uint64_t ticks)
{
	const struct etm_clock *clock = &config->clock;

	if (!clock->multiplier || !ticks)
		return 0;
	if (clock->mask)
		ticks = clock->base + ((ticks - clock->base) & clock->mask);
	return clock->zero +
	       (uint64_t)((unsigned __int128)ticks * clock->multiplier >> clock->shift);
}

unsigned int etm_exception_flags(const struct etm_unit *unit, uint64_t number)
{
	uint32_t synchronous =
		unit->protocol < ETM_PROTOCOL_ETMV4 ? ETMV3_SYNCHRONOUS : ETMV4_SYNCHRONOUS;
	bool is_synchronous =
		unit->profile != ETM_PROFILE_M && number < 32 && synchronous >> number & 1;

	return FLOW_EXCEPTION | (is_synchronous ? FLOW_SYNCHRONOUS : 0);
}

void etm_tell_trace_off(struct walker *walker)
{
	walker_drain(walker);
	if (walker->state == WALKER_ACTIVE)
		walker_interrupt(walker, FLOW_NO_ADDRESS, FLOW_ENDS_TRACE);
}
