/* Packets that tell of something beside the flow. Several bring a FUP that is no branch. */
#pragma once

#include "tests/oracle/hardware/port.h"

/* The types of CFE. */
enum flow_event {
	FLOW_EVENT_INTERRUPT = 1,
	FLOW_EVENT_INTERRUPT_RETURN = 2,
};

/* Each takes the address for its FUP, or 0 to have none. */
void aside_ptwrite(struct port *port, uint64_t ip, uint64_t payload, bool is_wide);
void aside_sleep(struct port *port, uint64_t ip);
void aside_pebs_record(struct port *port, uint64_t ip);
void aside_flow_event(struct port *port, uint64_t ip, enum flow_event event);
