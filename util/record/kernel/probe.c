#include "util/record/kernel/probe.h"

#include <linux/hw_breakpoint.h>

#include "util/record/kernel/event.h"
#include "util/record/kernel/event_set.h"
#include "util/record/kernel/ring_sizes.h"

/* The stack pointer's number is that of <asm/perf_regs.h>. */
#if defined(__x86_64__) || defined(__i386__)
#define STACK_POINTER 7
#define CALL_PUSHES_ADDRESS true
#define BREAKPOINT_LENGTH sizeof(long)
#else
#define STACK_POINTER (sizeof(long) == 8 ? 31 : 13) /* arm64, or arm */
#define CALL_PUSHES_ADDRESS false
#define BREAKPOINT_LENGTH HW_BREAKPOINT_LEN_4
#endif

uint64_t probe_frame(enum probe_meaning meaning, uint64_t abi, uint64_t stack_pointer)
{
	if (!CALL_PUSHES_ADDRESS || meaning != PROBE_ENTRY)
		return stack_pointer;
	return stack_pointer +
	       (abi == PERF_SAMPLE_REGS_ABI_32 ? sizeof(uint32_t) : sizeof(uint64_t));
}

void probe_configure(struct record_event *event, const struct target *target, bool start_at_exec)
{
	event->attr.sample_period = 1;
	event->attr.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	event->attr.sample_id_all = true;
	event_aim(event, target, start_at_exec);
}

struct record_event *probe_add_breakpoint(struct record_plan *plan, const char *name,
					  uint64_t address)
{
	struct record_event *event = record_plan_add_event(plan, EVENT_ORDINARY, name);

	event->attr.type = PERF_TYPE_BREAKPOINT;
	event->attr.bp_type = HW_BREAKPOINT_X;
	event->attr.bp_addr = address;
	event->attr.bp_len = BREAKPOINT_LENGTH;
	event->attr.exclude_kernel = event->attr.exclude_hv = true;
	/* In another program the address means something else. */
	event->attr.remove_on_exec = true;
	return event;
}

static struct error *add_tracepoints(struct probe_set *set, const struct trigger *trigger)
{
	size_t first = set->plan.events.count;
	struct limits limits;

	TRY(events_parse(&set->plan, trigger->name));
	limits_read(&limits);
	for (size_t i = first; i < set->plan.events.count; i++) {
		TRY(limits_fit_event(&limits, set->plan.events.items[i], set->plan.notifier));
		array_push(&set->probes,
			   (struct probe){ trigger, PROBE_HIT, set->plan.events.items[i] });
	}
	return NULL;
}

static struct error *add_uprobe(struct probe_set *set, const struct trigger *trigger,
				const char *file, uint64_t offset, enum probe_meaning meaning)
{
	struct record_event *event =
		record_plan_add_event(&set->plan, EVENT_ORDINARY, trigger->text);
	uint64_t id;

	TRY(uprobes_define(&set->uprobes, file, offset, meaning == PROBE_RETURN, &id));
	event->attr.type = PERF_TYPE_TRACEPOINT;
	event->attr.config = id;
	event->attr.exclude_kernel = true;
	if (meaning != PROBE_HIT) {
		event->attr.sample_type = PERF_SAMPLE_REGS_USER;
		event->attr.sample_regs_user = UINT64_C(1) << STACK_POINTER;
	}
	array_push(&set->probes, (struct probe){ trigger, meaning, event });
	return NULL;
}

static struct error *add_uprobes(struct probe_set *set, const struct trigger *trigger,
				 const char *file, uint64_t offset)
{
	if (trigger->kind == TRIGGER_FUNCTION)
		return add_uprobe(set, trigger, file, offset, PROBE_HIT);
	TRY(add_uprobe(set, trigger, file, offset, PROBE_ENTRY));
	return add_uprobe(set, trigger, file, offset, PROBE_RETURN);
}

/* Without @FILE, the function is in the program of the target's first task. */
static struct error *find_file(const struct trigger *trigger, const struct target *target,
			       char **file)
{
	if (trigger->file)
		*file = xstrdup(trigger->file);
	else if (target->at_exec || (target->system_wide && target->plan->workload))
		*file = xstrdup(target->plan->workload->path);
	else if (!target->system_wide)
		*file = xasprintf("/proc/%d/exe", target->threads.items[0].tid);
	else
		return error_hint(error_usage("whole CPUs have no program to look in"),
				  "name the file, as in %s@FILE", trigger->name);
	return NULL;
}

bool probe_has_breakpoints(void)
{
	CLEANUP(record_plan_deinit) struct record_plan trial = { 0 };
	struct record_event *event = probe_add_breakpoint(&trial, "trial", page_size());

	event->attr.disabled = true;
	return !event_try(&event->attr, PLACE_SELF);
}

/* Uprobes are exact, but only root can define them. A breakpoint can stand in for an entry's. */
static struct error *choose_means(struct probe_set *set, const struct trigger *trigger,
				  const struct target *target, bool *by_breakpoint)
{
	struct error *error = NULL;

	if (!set->uprobes.defined.names.count) {
		uprobes_deinit(&set->uprobes);
		error = uprobes_init(&set->uprobes, set->plan.root);
	}
	*by_breakpoint = error && trigger->kind == TRIGGER_FUNCTION && !target->system_wide &&
			 probe_has_breakpoints();
	if (!*by_breakpoint)
		return error_wrap(error, "it needs uprobes");
	notify(set->plan.notifier,
	       "without uprobes (%s), %s gets a hardware breakpoint: a call in the first moments "
	       "after its file is mapped may be missed",
	       error->message, trigger->name);
	error_destroy(error);
	return NULL;
}

static struct error *add_function(struct probe_set *set, const struct trigger *trigger,
				  const struct target *target)
{
	CLEANUP(code_ranges_deinit) struct code_ranges found = { 0 };
	AUTO_FREE char *file = NULL;
	bool by_breakpoint;

	TRY(find_file(trigger, target, &file));
	TRY(symbols_find_entries(file, trigger->name, &found));
	if (!found.ranges.count)
		return error_hint(error_create("%s has no function '%s'", file, trigger->name),
				  "if it is in a library, name that, as in %s@FILE", trigger->name);
	TRY(choose_means(set, trigger, target, &by_breakpoint));
	array_for_each(range, &found.ranges) {
		if (by_breakpoint)
			array_push(&set->watched, (struct watched_function){ trigger, xstrdup(file),
									     range->start });
		else
			TRY(add_uprobes(set, trigger, file, range->start));
	}
	return NULL;
}

struct error *probe_set_add(struct probe_set *set, const struct trigger *trigger,
			    const struct target *target)
{
	return error_wrap(trigger->kind == TRIGGER_TRACEPOINT ? add_tracepoints(set, trigger) :
								add_function(set, trigger, target),
			  "--snapshot-on %s", trigger->text);
}

void probe_set_deinit(struct probe_set *set)
{
	uprobes_deinit(&set->uprobes);
	array_for_each(function, &set->watched)
		free(function->file);
	array_deinit(&set->watched);
	array_deinit(&set->probes);
	record_plan_deinit(&set->plan);
}
