#include "util/record/losses.h"

#include "util/base/cursor.h"
#include "util/base/units.h"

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
