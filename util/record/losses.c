#include "util/record/losses.h"

#include "util/base/cursor.h"
#include "util/base/units.h"

void losses_deinit(struct losses *losses)
{
	free(losses->first_reason);
}

void losses_count_record(struct losses *losses, const struct perf_event_header *record)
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
		cursor_bytes(&body, 2 * sizeof(uint64_t)); /* offset and size */
		if (cursor_u64(&body) & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL))
			losses->trace_gaps++;
		break;
	}
}

void losses_count_note(struct losses *losses, const struct note_loss *loss)
{
	if (!losses->others++)
		losses->first_reason = xstrdup(loss->reason ? loss->reason : "no reason given");
}

void losses_report(const struct losses *losses, const struct notifier *notifier)
{
	if (losses->trace_gaps)
		notify(notifier,
		       "lost trace %s time%s: the trace buffer was full\n"
		       "use a larger one, as in -m,64M, or trace less with --filter",
		       format_count(losses->trace_gaps).text, plural(losses->trace_gaps));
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
