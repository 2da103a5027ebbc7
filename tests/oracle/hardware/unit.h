/*
 * A model of one processor's trace unit, by the Intel SDM. It is told what the processor does, and
 * decides which packets that takes.
 *
 * "On" is the SDM's TraceEn, which the kernel's driver sets. "Enabled" is PacketEn: the unit is on,
 * and the code that runs is traced.
 */
#pragma once

#include "tests/oracle/hardware/port.h"

#define RETURN_STACK_SIZE 64

struct unit_options {
	struct port_options port;
	bool compress_returns;
	/* A return that goes astray pops one entry and keeps the rest. libipt cannot follow. */
	bool stale_returns;
	bool virtualized;		/* there are PIP and VMCS packets */
	uint64_t sync_least, sync_most; /* bytes between two PSBs */
};

struct unit {
	struct unit_options options;
	struct port port;
	bool enabled;
	bool in_transaction;
	enum pt_exec_mode mode;
	enum pt_exec_mode told_mode; /* by the last MODE.Exec */
	uint64_t page_table;
	size_t next_sync;

	uint64_t returns[RETURN_STACK_SIZE];
	unsigned int return_top, return_count;
};

void unit_init(struct unit *unit, const struct unit_options *options, struct random *random);
void unit_deinit(struct unit *unit);

static inline bool unit_sync_is_due(const struct unit *unit)
{
	return unit->port.trace.size >= unit->next_sync && !unit->port.overflowing;
}

/* PSB+, before the instruction at @ip. Returns its offset. */
size_t unit_sync(struct unit *unit, uint64_t ip);

void unit_enable(struct unit *unit, uint64_t ip, enum pt_exec_mode mode);
/* A branch leaves the traced code. @ip is 0 if it goes to another privilege level. */
void unit_disable(struct unit *unit, uint64_t ip);
/* An event comes before the instruction at @ip. A far branch or unit_disable() must follow. */
void unit_interrupt(struct unit *unit, uint64_t ip);

void unit_call(struct unit *unit, uint64_t return_address);
void unit_return(struct unit *unit, uint64_t ip);
void unit_far_branch(struct unit *unit, uint64_t ip, enum pt_exec_mode mode);
void unit_forget_calls(struct unit *unit);

/* The instruction at @ip begins or commits a transaction. */
void unit_transaction(struct unit *unit, uint64_t ip, bool begins);
/* In place of unit_interrupt(). */
void unit_abort(struct unit *unit, uint64_t ip);
void unit_switch_page_table(struct unit *unit, uint64_t page_table);

void unit_begin_overflow(struct unit *unit);
/* Before the instruction at @ip. If enabled, the mode must be what it was at the beginning. */
void unit_end_overflow(struct unit *unit, uint64_t ip);
