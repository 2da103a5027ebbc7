#include <inttypes.h>

#include "util/output/chosen.h"
#include "util/output/json.h"
#include "util/output/summary.h"

#define JSON_SCHEMA 1

static void json_samples(struct output *output, const struct profile *profile)
{
	const struct sampling *sampling = &profile->sampling;

	json_number(output, ", \"samples\": ", true,
		    profile->is_sampled ? profile->total.count + sampling->asleep :
					  profile->recording->samples);
	json_number(output, ", \"asleep\": ", true, sampling->asleep);
	json_number(output, ", \"period\": ", profile->is_sampled, profile->total.period);
	json_number(output, ", \"lost_samples\": ", true, profile->recording->lost_samples);
	json_number(output, ", \"off_cpu_ns\": ", sampling->has_switches, profile_off_cpu(profile));
}

static void json_coverage(struct output *output, const struct coverage *coverage)
{
	json_number(output, ", \"blocks\": ", true, coverage->blocks);
	output_string(output, ", \"coverage\": {");
	for (size_t i = 0; i < COVERAGE_LEVELS && coverage->blocks; i++)
		output_printf(output, "%s\"%u\": %" PRIu64, i ? ", " : "",
			      coverage->levels[i].percent, coverage->levels[i].blocks);
	output_char(output, '}');
}

static void json_totals(struct output *output, const struct profile *profile)
{
	const struct recording *recording = profile->recording;

	json_number(output, " \"summary\": {\"instructions\": ", true,
		    profile_instructions(profile));
	json_coverage(output, &profile->coverage);
	json_samples(output, profile);
	json_number(output, ", \"snapshots\": ", true, recording->snapshots.count);
	json_number(output, ", \"trace_bytes\": ", true, recording->trace_bytes);
	json_number(output, ", \"duplicate_bytes\": ", true, recording->duplicate_bytes);
	json_number(output, ", \"skipped_bytes\": ", true, profile->counts.skipped_bytes);
	json_number(output, ", \"missing_shards\": ", true, profile->missing_shards);
	json_number(output, ", \"lost_records\": ", true, recording->lost_records);
	output_printf(output, ", \"incomplete\": %s, \"gaps\": {",
		      json_bool(recording->incomplete));
	for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++)
		output_printf(output, "%s\"%s\": %" PRIu64, kind ? ", " : "", gap_kind_name(kind),
			      profile->counts.gaps[kind]);
	output_string(output, "}},\n");
}

static void json_counters(struct output *output, const struct recording *recording)
{
	output_string(output, " \"counters\": [");
	array_for_each(counter, &recording->counters) {
		output_string(output, counter == recording->counters.items ? "" : ", ");
		json_text(output, "{\"event\": ", counter->event);
		json_number(output, ", \"cpu\": ", counter->cpu >= 0, counter->cpu);
		json_number(output, ", \"value\": ", true, counter->value);
		output_printf(output, ", \"scaled\": %s}", json_bool(counter->scaled));
	}
	output_string(output, "],\n");
}

static void json_missing_images(struct output *output, const struct profile *profile)
{
	size_t count;
	AUTO_FREE struct missing_code *missing = profile_missing_code(profile, &count);

	output_string(output, " \"missing\": [");
	for (size_t i = 0; i < count; i++) {
		struct image *image = missing[i].image == NO_IMAGE ?
					      NULL :
					      image_set_at(profile->images, missing[i].image);
		const struct error *problem = image ? image_problem(image) : NULL;

		json_text(output, i ? ", {\"dso\": " : "{\"dso\": ", image ? image->path : NULL);
		json_number(output, ", \"gaps\": ", true, missing[i].gaps);
		json_text(output, ", \"reason\": ", problem ? problem->message : NULL);
		json_text(output, ", \"hint\": ", problem ? problem->hint : NULL);
		output_char(output, '}');
	}
	output_string(output, "],\n");
}

static void json_history(struct output *output, const struct thread_count *thread)
{
	json_number(output, "{\"tid\": ", thread->key.tid >= 0, thread->key.tid);
	json_text(output, ", \"comm\": ", *thread->name ? thread->name : NULL);
	json_number(output, ", \"instructions\": ", true, thread->cost.count);
	json_number(output, ", \"first_ns\": ", thread->first_time, thread->first_time);
	json_number(output, ", \"last_ns\": ", thread->last_time, thread->last_time);
	output_char(output, '}');
}

static void json_snapshots(struct output *output, const struct profile *profile)
{
	const struct recording *recording = profile->recording;
	size_t count;
	AUTO_FREE struct thread_count *threads = profile_threads(profile, &count);
	size_t next = 0;

	output_string(output, " \"snapshots\": [");
	array_for_each(snapshot, &recording->snapshots) {
		output_string(output, snapshot == recording->snapshots.items ? "" : ",\n  ");
		json_number(output, "{\"number\": ", true, snapshot->number);
		json_number(output, ", \"time_ns\": ", snapshot->time, snapshot->time);
		json_text(output, ", \"reason\": ", snapshot->reason);
		json_number(output, ", \"tid\": ", snapshot->tid, snapshot->tid);
		json_number(output, ", \"bytes\": ", true, snapshot->bytes);
		output_string(output, ", \"threads\": [");
		while (next < count && threads[next].key.snapshot < snapshot->number)
			next++;
		for (size_t first = next;
		     next < count && threads[next].key.snapshot == snapshot->number; next++) {
			output_string(output, next == first ? "" : ", ");
			json_history(output, &threads[next]);
		}
		output_string(output, "]}");
	}
	output_string(output, "],\n");
}

void summary_write_json(struct output *output, const struct profile *profile, const char *view)
{
	const struct recording *recording = profile->recording;
	AUTO_FREE char *part = chosen_part(profile->selection);

	json_number(output, "\"schema\": ", true, JSON_SCHEMA);
	json_text(output, ", \"source\": ", profile->source);
	json_text(output, ", \"unit\": ", profile_unit_name(profile));
	output_printf(output, ", \"emulated\": %s, \"mode\": \"%s\", \"exact\": %s, \"by\": \"%s\"",
		      json_bool(recording->unit != NOTE_UNIT_HARDWARE),
		      recording_mode_name(profile_mode(profile)),
		      json_bool(profile_is_exact(profile)), view);
	if (profile->weight_kind == WEIGHT_PERIOD)
		json_text(output, ", \"weight\": ", weight_names[WEIGHT_PERIOD]);
	json_text(output, ", \"command\": ", recording->command);
	json_text(output, ", \"selection\": ", part);
	json_text(output, ", \"filter\": ", profile->filter);
	output_string(output, ",\n");
	json_totals(output, profile);
	json_counters(output, recording);
	json_missing_images(output, profile);
	json_snapshots(output, profile);
}
