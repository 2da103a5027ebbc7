/* A report's header, as JSON. */
#include <stdio.h>

#include "util/output/location.h"
#include "util/output/state.h"
#include "util/output/summary.h"
#include "util/profile/missing.h"

#define JSON_SCHEMA 1

static void json_coverage(struct fields *fields, const struct coverage *coverage)
{
	fields_number(fields, "blocks", coverage->blocks);
	fields_open(fields, "coverage", '{');
	for (size_t i = 0; i < COVERAGE_LEVELS && coverage->blocks; i++) {
		struct short_text key;

		snprintf(key.text, sizeof(key.text), "%u", coverage->levels[i].percent);
		fields_number(fields, key.text, coverage->levels[i].blocks);
	}
	fields_close(fields, '}');
}

static void json_times(struct fields *fields, const struct profile *profile)
{
	const uint64_t *parts = profile->total.elapsed.parts, *stamps = profile->counts.stamps;
	bool has_time = profile_has_weight(profile, WEIGHT_TIME);
	bool has_cycles = profile_has_weight(profile, WEIGHT_CYCLES);

	fields_optional(fields, "time_ns", has_time, elapsed_time(profile->total.elapsed));
	fields_optional(fields, "system_call_ns", has_time, parts[ELAPSED_SYSTEM_CALL]);
	fields_optional(fields, "off_cpu_ns", has_time, parts[ELAPSED_OFF_CPU]);
	fields_optional(fields, "timestamps", has_time, stamps[ELAPSED_RUNNING]);
	fields_optional(fields, "cycles", has_cycles, parts[ELAPSED_CYCLES]);
	fields_optional(fields, "cycle_counts", has_cycles, stamps[ELAPSED_CYCLES]);
}

static void json_totals(struct fields *fields, const struct profile *profile)
{
	const struct recording *recording = profile->recording;
	const struct sampling *sampling = &profile->sampling;

	fields_number(fields, "instructions", profile_instructions(profile));
	json_coverage(fields, &profile->coverage);
	fields_number(fields, "samples",
		      profile->is_sampled ? profile->total.count + sampling->asleep :
					    recording->samples);
	fields_number(fields, "asleep", sampling->asleep);
	fields_optional(fields, "period", profile->is_sampled, profile->total.period);
	fields_number(fields, "lost_samples", recording->lost_samples);
	if (weight_is_timed(profile->weight_kind))
		json_times(fields, profile);
	else
		fields_optional(fields, "off_cpu_ns", sampling->has_switches,
				profile_off_cpu(profile));
	fields_number(fields, "snapshots", recording->snapshots.count);
	fields_number(fields, "trace_bytes", recording->trace_bytes);
	fields_number(fields, "duplicate_bytes", recording->duplicate_bytes);
	fields_number(fields, "skipped_bytes", profile->counts.skipped_bytes);
	fields_number(fields, "missing_shards", profile->missing_shards);
	fields_number(fields, "lost_records", recording->lost_records);
	fields_bool(fields, "incomplete", recording->incomplete);
	fields_open(fields, "gaps", '{');
	for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++)
		fields_number(fields, gap_kind_name(kind), profile->counts.gaps[kind]);
	fields_close(fields, '}');
}

static void json_counters(struct fields *fields, const struct profile *profile)
{
	array_for_each(counter, &profile->recording->counters) {
		fields_open_row(fields);
		fields_string(fields, "event", counter->event);
		fields_optional(fields, "cpu", counter->cpu >= 0, counter->cpu);
		fields_number(fields, "value", counter->value);
		fields_bool(fields, "scaled", counter->scaled);
		fields_close_row(fields);
	}
}

static void json_missing_ranges(struct fields *fields, const struct missing_image *missing)
{
	fields_open(fields, "ranges", '[');
	for (size_t i = 0; i < missing->range_count; i++) {
		fields_open_row(fields);
		fields_hex(fields, "first", missing->ranges[i].first);
		fields_hex(fields, "last", missing->ranges[i].last);
		fields_number(fields, "gaps", missing->ranges[i].gaps);
		fields_close_row(fields);
	}
	fields_close(fields, ']');
}

static void json_missing_code(struct fields *fields, const struct profile *profile)
{
	size_t count;
	AUTO_FREE struct missing_image *missing = profile_missing_images(profile, &count);

	for (size_t i = 0; i < count; i++) {
		struct image *image = profile_image(profile, missing[i].image);
		const struct error *problem = image ? image_problem(image) : NULL;

		fields_open_row(fields);
		fields_string(fields, "dso", image ? image->path : NULL);
		fields_number(fields, "gaps", missing[i].gaps);
		fields_string(fields, "reason", problem ? problem->message : NULL);
		fields_string(fields, "hint",
			      problem ? problem->hint :
			      image   ? NULL :
					UNMAPPED_HINT);
		json_missing_ranges(fields, &missing[i]);
		fields_close_row(fields);
	}
}

static void json_losses(struct fields *fields, const struct profile *profile)
{
	CLEANUP(recording_deinit) struct recording explained;

	summary_explain_losses(profile, &explained);
	array_for_each(loss, &explained.losses) {
		fields_open_row(fields);
		fields_string(fields, "reason", loss->reason);
		fields_number(fields, "gaps", loss->gaps);
		fields_close_row(fields);
	}
}

static void json_uncounted_loops(struct fields *fields, const struct profile *profile)
{
	AUTO_FREE struct uncounted_loop *loops = summary_sorted_loops(profile);

	for (size_t i = 0; i < profile->counts.uncounted_loops.count; i++) {
		fields_open_row(fields);
		fields_location(fields, summary_loop_location(profile, loops[i]));
		fields_close_row(fields);
	}
}

static void json_thread(struct fields *fields, const struct thread_count *thread)
{
	fields_open_row(fields);
	fields_optional(fields, "tid", thread->key.tid >= 0, thread->key.tid);
	fields_string(fields, "comm", *thread->name ? thread->name : NULL);
	fields_number(fields, "instructions", thread->cost.count);
	fields_optional(fields, "first_ns", thread->first_time, thread->first_time);
	fields_optional(fields, "last_ns", thread->last_time, thread->last_time);
	fields_close_row(fields);
}

static void json_snapshots(struct fields *fields, const struct profile *profile)
{
	size_t count, next = 0;
	AUTO_FREE struct thread_count *threads = profile_threads(profile, &count);

	array_for_each(snapshot, &profile->recording->snapshots) {
		if (fields->separate)
			fields_break(fields, 2);
		fields_open_row(fields);
		fields_number(fields, "number", snapshot->number);
		fields_optional(fields, "time_ns", snapshot->time, snapshot->time);
		fields_string(fields, "reason", snapshot->reason);
		fields_optional(fields, "tid", snapshot->tid, snapshot->tid);
		fields_number(fields, "bytes", snapshot->bytes);
		fields_open(fields, "threads", '[');
		for (; next < count && threads[next].key.snapshot <= snapshot->number; next++) {
			if (threads[next].key.snapshot == snapshot->number)
				json_thread(fields, &threads[next]);
		}
		fields_close(fields, ']');
		fields_close_row(fields);
	}
}

static void json_states(struct fields *fields, const struct profile *profile)
{
	fields_states(fields, profile->session);
}

static void json_section(struct fields *fields, const char *key, const char *brackets,
			 void (*write)(struct fields *, const struct profile *),
			 const struct profile *profile)
{
	fields_break(fields, 1);
	fields_open(fields, key, brackets[0]);
	write(fields, profile);
	fields_close(fields, brackets[1]);
}

void fields_exit_status(struct fields *fields, const struct recording *recording)
{
	fields_optional(fields, "exit_status", recording->fate == NOTE_FATE_ENDED,
			recording->exit_status);
}

void summary_write_json(struct fields *fields, const struct profile *profile, const char *view)
{
	AUTO_FREE char *part = chosen_part(profile->selection);

	fields_number(fields, "schema", JSON_SCHEMA);
	fields_string(fields, "source", profile->source);
	fields_string(fields, "unit", profile_unit_name(profile));
	fields_bool(fields, "emulated", profile->recording->unit != NOTE_UNIT_HARDWARE);
	fields_string(fields, "mode", recording_mode_name(profile_mode(profile)));
	fields_bool(fields, "exact", profile_is_exact(profile));
	if (profile->calls.forms)
		fields_bool(fields, "stacks_exact", profile_has_exact_stacks(profile));
	fields_string(fields, "by", view);
	if (profile->weight_kind == WEIGHT_PERIOD || weight_is_timed(profile->weight_kind))
		fields_string(fields, "weight", weight_names[profile->weight_kind]);
	fields_string(fields, "command", profile->recording->command);
	fields_exit_status(fields, profile->recording);
	fields_string(fields, "selection", part);
	fields_string(fields, "filter", profile->filter);
	json_section(fields, "summary", "{}", json_totals, profile);
	json_section(fields, "counters", "[]", json_counters, profile);
	json_section(fields, "missing", "[]", json_missing_code, profile);
	json_section(fields, "losses", "[]", json_losses, profile);
	json_section(fields, "uncounted_loops", "[]", json_uncounted_loops, profile);
	json_section(fields, "snapshots", "[]", json_snapshots, profile);
	if (profile->session && profile->session->recording.states.count)
		json_section(fields, "states", "[]", json_states, profile);
}
