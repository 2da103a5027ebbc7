#include "util/output/summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/base/buffer.h"

/* Of a time in nanoseconds as seconds, and of billionths of a recording as a percentage. */
#define SECOND_DECIMALS 9
#define PERCENT_DECIMALS 7

static void add_option(struct buffer *text, const char *name)
{
	buffer_printf(text, "%s--%s ", text->size ? " " : "", name);
}

static void add_ids(struct buffer *text, const char *name, const struct id_list *list)
{
	const int *ids = list->ids.items;

	if (list->ids.count)
		add_option(text, name);
	for (size_t first = 0, last; first < list->ids.count; first = last + 1) {
		last = first;
		while (last + 1 < list->ids.count && ids[last + 1] - 1 == ids[last])
			last++;
		buffer_printf(text, "%s%d", first ? "," : "", ids[first]);
		if (last > first)
			buffer_printf(text, "-%d", ids[last]);
	}
}

static void add_fixed_point(struct buffer *text, uint64_t value, int decimals)
{
	uint64_t unit = 1;

	for (; decimals && value % 10 == 0; decimals--)
		value /= 10;
	for (int i = 0; i < decimals; i++)
		unit *= 10;
	buffer_printf(text, "%" PRIu64, value / unit);
	if (decimals)
		buffer_printf(text, ".%0*" PRIu64, decimals, value % unit);
}

static void add_range(struct buffer *text, const struct time_range *range)
{
	int decimals = range->relative ? PERCENT_DECIMALS : SECOND_DECIMALS;

	add_option(text, "time");
	add_fixed_point(text, range->from, decimals);
	buffer_printf(text, "%s", range->relative ? "%-" : ",");
	if (range->to != UINT64_MAX)
		add_fixed_point(text, range->to, decimals);
	buffer_printf(text, "%s", range->relative ? "%" : "");
}

char *chosen_part(const struct selection *selection)
{
	struct buffer text = { 0 };

	if (!selection)
		return NULL;
	add_ids(&text, "pid", &selection->pids);
	add_ids(&text, "tid", &selection->tids);
	add_ids(&text, "cpu", &selection->cpus);
	array_for_each(range, &selection->times)
		add_range(&text, range);
	if (selection->snapshot) {
		add_option(&text, "snapshot");
		buffer_printf(&text, "%u", selection->snapshot);
	}
	return text.size ? buffer_string(&text) : NULL;
}

static void add_names(struct buffer *text, const char *name, const char *list)
{
	if (!list)
		return;
	add_option(text, name);
	buffer_printf(text, "%s", list);
}

char *chosen_rows(const char *dsos, const char *symbols, double percent_limit)
{
	struct buffer text = { 0 };

	add_names(&text, "dsos", dsos);
	add_names(&text, "symbols", symbols);
	if (percent_limit > 0) {
		add_option(&text, "percent-limit");
		buffer_printf(&text, "%g", percent_limit);
	}
	return text.size ? buffer_string(&text) : NULL;
}

char *command_fate(const struct recording *recording)
{
	if (recording->fate == NOTE_FATE_UNKNOWN)
		return xstrdup("has no known status");
	if (recording->fate == NOTE_FATE_RUNNING)
		return xstrdup("was still running when the recording ended");

	const char *signal = recording->exit_status > SIGNAL_STATUS_BASE ?
				     sigabbrev_np(recording->exit_status - SIGNAL_STATUS_BASE) :
				     NULL;

	return signal ? xasprintf("ended with status %u (SIG%s)", recording->exit_status, signal) :
			xasprintf("ended with status %u", recording->exit_status);
}

char *weight_text(const struct profile *profile, uint64_t weight)
{
	if (profile->weight_kind == WEIGHT_TIME)
		return xstrdup(format_duration((double)weight).text);
	return xasprintf("%s %s%s", format_count(weight).text, profile_weight_noun(profile),
			 plural(weight));
}

static const char *unit_distortion(uint64_t unit)
{
	switch (unit) {
	case NOTE_UNIT_HARDWARE:
		return NULL;
	case NOTE_UNIT_NATIVE:
		return "the native unit slows branches, system calls and new code, and counts preemption as running time";
	case NOTE_UNIT_QEMU:
		return "QEMU slows all code unevenly, new code most, and counts preemption as running time";
	default:
		return "the recordings come from different trace units, which slow a program differently";
	}
}

static struct short_text format_wait(uint64_t time)
{
	return time ? format_duration((double)time) : (struct short_text){ "none" };
}

void time_remarks_init(struct time_remarks *remarks, const struct profile *profile)
{
	const uint64_t *parts = profile->total.elapsed.parts;
	bool is_time = profile->weight_kind == WEIGHT_TIME;
	enum elapsed_part meter = is_time ? ELAPSED_RUNNING : ELAPSED_CYCLES;
	uint64_t stamps = max_u64(profile->counts.stamps[meter], 1);
	AUTO_FREE char *step = weight_text(profile, parts[meter] / stamps);
	uint64_t instructions = profile->total.count / stamps;

	if (is_time)
		remarks->total = xasprintf(
			"%s over all threads: %s running, %s in system calls, %s off the CPU",
			format_duration((double)profile_weight(profile)).text,
			format_duration((double)parts[ELAPSED_RUNNING]).text,
			format_wait(parts[ELAPSED_SYSTEM_CALL]).text,
			format_wait(parts[ELAPSED_OFF_CPU]).text);
	else
		remarks->total = xasprintf("%s in traced code: %.2f instructions per cycle",
					   format_count(parts[meter]).text,
					   (double)profile->total.count / (double)parts[meter]);
	remarks->resolution =
		xasprintf("a %s every %s on average, shared equally by %s instruction%s",
			  is_time ? "timestamp" : "count", step, format_count(instructions).text,
			  plural(instructions));
	remarks->distortion = unit_distortion(profile->recording->unit);
}

void time_remarks_deinit(struct time_remarks *remarks)
{
	free(remarks->total);
	free(remarks->resolution);
}

static int loop_compare(const void *left, const void *right, void *images)
{
	const struct uncounted_loop *a = left, *b = right;

	return image_compare(image_set_at(images, a->image), image_set_at(images, b->image)) ?:
		       compare_u64(a->offset, b->offset);
}

/* Workers find them in any order. */
struct uncounted_loop *summary_sorted_loops(const struct profile *profile)
{
	const struct hashmap *loops = &profile->counts.uncounted_loops;
	struct uncounted_loop *sorted = xmemdup(loops->entries, loops->count * sizeof(*sorted));

	qsort_r(sorted, loops->count, sizeof(*sorted), loop_compare, profile->images);
	return sorted;
}

struct location summary_loop_location(const struct profile *profile, struct uncounted_loop loop)
{
	return image_locate(profile_image(profile, loop.image), loop.offset);
}

void summary_explain_losses(const struct profile *profile, struct recording *sum)
{
	recording_init(sum);
	recording_explain_loss(sum, DAMAGE_REASON, profile->counts.damaged);
	array_for_each(loss, &profile->recording->losses)
		recording_explain_loss(sum, loss->reason, loss->gaps);
}
