#include "tests/oracle/hardware/unit.h"

#define FIRST_PAGE_TABLE 0x1a2b3000
#define VMCS_ADDRESS 0x7654000

void unit_init(struct unit *unit, const struct unit_options *options, struct random *random)
{
	*unit = (struct unit){ .options = *options, .page_table = FIRST_PAGE_TABLE };
	port_init(&unit->port, &options->port, random);
}

void unit_deinit(struct unit *unit)
{
	port_deinit(&unit->port);
}

static void tell_mode(struct unit *unit)
{
	if (unit->told_mode != unit->mode)
		port_packet(&unit->port,
			    PACKET(ppt_mode, .mode = { pt_mol_exec, .bits.exec = pt_set_exec_mode(
									    unit->mode) }));
	unit->told_mode = unit->mode;
}

static void tell_transaction(struct unit *unit, bool aborted)
{
	port_packet(&unit->port,
		    PACKET(ppt_mode,
			   .mode = { pt_mol_tsx, .bits.tsx = { unit->in_transaction, aborted } }));
}

size_t unit_sync(struct unit *unit, uint64_t ip)
{
	struct port *port = &unit->port;
	size_t offset = port_psb(port);

	port_timestamp(port);
	if (unit->options.virtualized) {
		unit_switch_page_table(unit, unit->page_table);
		port_packet(port, PACKET(ppt_vmcs, .vmcs.base = VMCS_ADDRESS));
	}
	unit->told_mode = ptem_unknown;
	if (unit->enabled) {
		tell_transaction(unit, false);
		tell_mode(unit);
		port_ip(port, ppt_fup, ip);
	}
	port_packet(port, PACKET(ppt_psbend));

	unit_forget_calls(unit);
	unit->next_sync = port->trace.size + random_between(port->random, unit->options.sync_least,
							    unit->options.sync_most);
	return offset;
}

void unit_enable(struct unit *unit, uint64_t ip, enum pt_exec_mode mode)
{
	unit->enabled = true;
	unit->mode = mode;
	tell_mode(unit);
	port_ip(&unit->port, ppt_tip_pge, ip);
}

void unit_disable(struct unit *unit, uint64_t ip)
{
	unit->enabled = false;
	port_ip(&unit->port, ppt_tip_pgd, ip);
}

void unit_interrupt(struct unit *unit, uint64_t ip)
{
	port_ip(&unit->port, ppt_fup, ip);
}

void unit_call(struct unit *unit, uint64_t return_address)
{
	unit->returns[++unit->return_top % RETURN_STACK_SIZE] = return_address;
	if (unit->return_count < RETURN_STACK_SIZE)
		unit->return_count++;
}

/* Returns 0 if the stack is empty. */
static uint64_t pop_return(struct unit *unit)
{
	if (!unit->return_count)
		return 0;
	unit->return_count--;
	return unit->returns[unit->return_top-- % RETURN_STACK_SIZE];
}

/* The TIP of a return is never deferred: it would look like a compressed one. */
void unit_return(struct unit *unit, uint64_t ip)
{
	if (pop_return(unit) == ip && unit->options.compress_returns) {
		port_outcome(&unit->port, true);
		return;
	}
	if (!unit->options.stale_returns)
		unit_forget_calls(unit);
	port_ip(&unit->port, ppt_tip, ip);
}

void unit_far_branch(struct unit *unit, uint64_t ip, enum pt_exec_mode mode)
{
	unit->mode = mode;
	tell_mode(unit);
	port_ip(&unit->port, ppt_tip, ip);
}

void unit_forget_calls(struct unit *unit)
{
	unit->return_count = 0;
}

void unit_transaction(struct unit *unit, uint64_t ip, bool begins)
{
	unit->in_transaction = begins;
	tell_transaction(unit, false);
	port_ip(&unit->port, ppt_fup, ip);
}

void unit_abort(struct unit *unit, uint64_t ip)
{
	unit->in_transaction = false;
	tell_transaction(unit, true);
	unit_interrupt(unit, ip);
}

void unit_switch_page_table(struct unit *unit, uint64_t page_table)
{
	unit->page_table = page_table;
	port_packet(&unit->port, PACKET(ppt_pip, .pip = { page_table, .nr = 1 }));
}

void unit_begin_overflow(struct unit *unit)
{
	port_flush(&unit->port);
	unit->port.overflowing = true;
}

void unit_end_overflow(struct unit *unit, uint64_t ip)
{
	struct port *port = &unit->port;

	port_flush(port);
	port->overflowing = false;
	port->needs_whole_ip = true;
	port_skip_to(port, port->tsc);
	port_packet(port, PACKET(ppt_ovf));
	port_timestamp(port);
	unit_forget_calls(unit);
	if (unit->enabled)
		port_ip(port, ppt_fup, ip);
	else
		unit->told_mode = ptem_unknown;
}
