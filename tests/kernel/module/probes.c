#include <linux/kdebug.h>
#include <linux/kprobes.h>
#include <linux/sched/task_stack.h>

#include "probes.h"

static struct probe_sightings seen;
static bool sees_calls;

struct probe_sightings probes_take_sightings(void)
{
	struct probe_sightings taken = seen;

	seen = (struct probe_sightings){};
	return taken;
}

static int see_trap(struct notifier_block *block, unsigned long kind, void *argument)
{
	struct pt_regs *registers = ((struct die_args *)argument)->regs;

	if (!registers || !user_mode(registers))
		return NOTIFY_DONE;
	if (kind == DIE_INT3)
		*(seen.breakpoint ? &seen.trampoline : &seen.breakpoint) = registers->ip - 1;
	else if (kind == DIE_DEBUG)
		seen.step_end = registers->ip;
	return NOTIFY_DONE;
}

static int see_call(struct kprobe *probe, struct pt_regs *registers)
{
	seen.after_call = task_pt_regs(current)->ip;
	seen.trampoline = seen.after_call & PAGE_MASK;
	return 0;
}

/* Before the notifier of uprobes, which ends the chain. */
static struct notifier_block traps = { .notifier_call = see_trap, .priority = INT_MAX };
static struct kprobe calls = { .symbol_name = "__x64_sys_uretprobe", .pre_handler = see_call };

int probes_create(void)
{
	/* Before Linux 6.11 there is no such call. */
	sees_calls = !register_kprobe(&calls);
	return register_die_notifier(&traps);
}

void probes_destroy(void)
{
	unregister_die_notifier(&traps);
	if (sees_calls)
		unregister_kprobe(&calls);
}
