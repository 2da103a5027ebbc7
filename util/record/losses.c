#include "util/record/losses.h"

#include <stdio.h>

#include "util/base/cursor.h"
#include "util/base/units.h"
#include "util/record/kernel/proc.h"

void losses_deinit(struct losses *losses)
{
	free(losses->first_reason);
}

static void count_aux(struct losses *losses, struct cursor *body, bool is_refusal)
{
	cursor_u64(body); /* offset */
	cursor_u64(body); /* size */

	uint64_t flags = cursor_u64(body);

	losses->collisions += !!(flags & PERF_AUX_FLAG_COLLISION);
	losses->partial_runs += !!(flags & PERF_AUX_FLAG_PARTIAL);
	losses->refusals += is_refusal;
	if (is_refusal || !(flags & PERF_AUX_FLAG_TRUNCATED))
		return;
	losses->trace_gaps++;
	losses->has_raw_gaps |= flags & PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW;
}

void losses_count_record(struct losses *losses, const struct perf_event_header *record,
			 bool is_refusal)
{
	struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));

	switch (record->type) {
	case PERF_RECORD_LOST:
		cursor_u64(&body); /* the event's id */
		losses->records += cursor_u64(&body);
		break;
	case PERF_RECORD_LOST_SAMPLES:
		losses->samples += cursor_u64(&body);
		break;
	case PERF_RECORD_AUX:
		count_aux(losses, &body, is_refusal);
		break;
	}
}

void losses_count_note(struct losses *losses, const struct note_loss *loss)
{
	if (!losses->others++)
		losses->first_reason = xstrdup(loss->reason ? loss->reason : "no reason given");
}

static const char *explain_trace_gaps(const struct losses *losses, bool has_sink)
{
	if (!has_sink || losses->has_raw_gaps)
		return "the trace buffer was full\n"
		       "use a larger one, as in -m,64M, or trace less with --filter";
	return "the sink was full; a shared one is emptied only when a thread stops running\n"
	       "use a larger buffer, as in -m,64M, or snapshots with -S";
}

static void report_gaps(const struct notifier *notifier, uint64_t count, const char *explanation)
{
	if (count)
		notify(notifier, "lost trace %s time%s: %s", format_count(count).text,
		       plural(count), explanation);
}

/* Only CoreSight's driver refuses to start in this way, and has other reasons for a partial run. */
static void report_trace(const struct losses *losses, bool has_sink,
			 const struct notifier *notifier)
{
	report_gaps(notifier, losses->trace_gaps + (has_sink ? 0 : losses->refusals),
		    explain_trace_gaps(losses, has_sink));
	report_gaps(notifier, has_sink ? losses->refusals : 0,
		    "the driver refused to start: the sink was busy, or a term cannot be had\n"
		    "end other tracing, name another sink as in cs_etm/@SINK/, or drop terms");
	report_gaps(notifier, losses->partial_runs,
		    has_sink ? "the sink left a hole in a run" :
			       "this CPU cannot trace while KVM has VMX on\n"
			       "record with no virtual machine running, or unload kvm_intel");
}

void losses_report(const struct losses *losses, bool has_sink, const struct notifier *notifier)
{
	report_trace(losses, has_sink, notifier);
	if (losses->collisions)
		notify(notifier,
		       "the sink paused %s time%s to wrap, and may have missed trace\n"
		       "a larger buffer, as in -m,64M, wraps less often",
		       format_count(losses->collisions).text, plural(losses->collisions));
	if (losses->records)
		notify(notifier,
		       "lost %s record%s: the data buffer was full\n"
		       "use a larger one, as in -m 8M, or sample less often",
		       format_count(losses->records).text, plural(losses->records));
	if (losses->samples)
		notify(notifier, "lost %s sample%s in the kernel",
		       format_count(losses->samples).text, plural(losses->samples));
	if (losses->others)
		notify(notifier, "lost data %s time%s: %s", format_count(losses->others).text,
		       plural(losses->others), losses->first_reason);
}

void descendants_init(struct descendants *descendants)
{
	hashmap_init(&descendants->processes, sizeof(pid_t), sizeof(struct descendant));
}

void descendants_deinit(struct descendants *descendants)
{
	hashmap_deinit(&descendants->processes);
}

static void take_fork(struct descendants *descendants, pid_t pid, pid_t parent_pid)
{
	struct descendant *process = hashmap_insert(&descendants->processes, &pid);
	const struct descendant *parent = hashmap_find(&descendants->processes, &parent_pid);

	process->threads++;
	if (parent && parent != process)
		memcpy(process->name, parent->name, sizeof(process->name));
}

void descendants_take(struct descendants *descendants, const struct perf_event_header *record)
{
	if (record->type != PERF_RECORD_FORK && record->type != PERF_RECORD_EXIT &&
	    record->type != PERF_RECORD_COMM)
		return;

	struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));
	pid_t pid = cursor_u32(&body);
	pid_t second = cursor_u32(&body); /* the tid in a COMM record, else the parent's pid */
	struct descendant *process = hashmap_insert(&descendants->processes, &pid);

	if (record->type == PERF_RECORD_FORK)
		take_fork(descendants, pid, second);
	else if (record->type == PERF_RECORD_EXIT)
		process->threads--;
	else if (second == pid)
		snprintf(process->name, sizeof(process->name), "%s", cursor_string(&body));
}

/* A zombie has no memory. That holds for its first thread too, while the others still run. */
static bool is_running(pid_t pid)
{
	return proc_status_id(pid, "VmPTE") >= 0 || proc_status_id(pid, "Threads") > 1;
}

bool descendants_poll(struct descendants *descendants)
{
	bool found = false;

	hashmap_for_each(struct descendant, process, &descendants->processes) {
		if (process->threads > 0 && !is_running(process->pid))
			process->threads = 0;
		found |= process->threads > 0;
	}
	return found;
}
