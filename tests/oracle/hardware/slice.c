#include "tests/oracle/hardware/slice.h"

#include <inttypes.h>

#include "tests/oracle/tool.h"

/* Between a switch and the thread's own code. Every clock of the trace ticks in that time. */
#define SWITCH_TICKS 5000

void slice_begin(struct unit *unit, size_t cpu, size_t thread, uint64_t tsc, bool always_on)
{
	struct port *port = &unit->port;
	bool has_synced = port->trace.size != 0;

	printf("in %zx %zx %" PRIx64 "\n", cpu, thread, tsc);
	if (always_on && has_synced) {
		port_advance(port, tsc + SWITCH_TICKS - port->tsc);
		return;
	}
	port_skip_to(port, tsc + SWITCH_TICKS);
	if (has_synced)
		port_timestamp(port);
}

uint64_t slice_end(const struct unit *unit)
{
	uint64_t tsc = unit->port.tsc + SWITCH_TICKS;

	printf("out %" PRIx64 " %zx\n", tsc, unit->port.trace.size);
	return tsc + SWITCH_TICKS;
}

void slice_save_trace(const struct unit *unit, size_t cpu)
{
	AUTO_FREE char *path = xasprintf("cpu%zu.pt", cpu);

	must_save(path, &unit->port.trace);
}
