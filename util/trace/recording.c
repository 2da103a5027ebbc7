#include "util/trace/recording.h"

#include "util/base/bisect.h"

#include "util/trace/limits.h"

struct counter_key {
	uint64_t event_hash;
	int64_t cpu;
};

void recording_init(struct recording *recording)
{
	*recording = (struct recording){ .last_ring = INT64_MAX };
	hashmap_init(&recording->counter_places, sizeof(struct counter_key),
		     sizeof(struct counter_key));
}

void recording_deinit(struct recording *recording)
{
	free(recording->command);
	array_for_each(snapshot, &recording->snapshots)
		free(snapshot->reason);
	array_deinit(&recording->snapshots);
	array_for_each(hit, &recording->timed_hits)
		free(hit->function);
	array_deinit(&recording->timed_hits);
	array_for_each(counter, &recording->counters)
		free(counter->event);
	array_deinit(&recording->counters);
	array_for_each(probe, &recording->probes)
		free(probe->path);
	array_deinit(&recording->probes);
	array_for_each(loss, &recording->losses)
		free(loss->reason);
	array_deinit(&recording->losses);
	array_for_each(state, &recording->states)
		thread_state_deinit(state);
	array_deinit(&recording->states);
	array_deinit(&recording->resumes);
	hashmap_deinit(&recording->counter_places);
}

static void recording_take_time(struct recording *recording, uint64_t time)
{
	if (!time || time == UINT64_MAX)
		return;
	if (!recording->span.first || time < recording->span.first)
		recording->span.first = time;
	recording->span.last = max_u64(recording->span.last, time);
}

static struct counter_key counter_key(const char *event, int32_t cpu)
{
	return (struct counter_key){ hash_string(event), cpu };
}

static void recording_count(struct recording *recording, const char *event, int32_t cpu,
			    uint64_t value, bool scaled)
{
	struct counter_key key = counter_key(event, cpu);
	struct hashmap *places = &recording->counter_places;
	struct counter_total *total = array_reach(
		&recording->counters, hashmap_index(places, hashmap_insert(places, &key)));

	if (!total->event)
		*total = (struct counter_total){ .event = xstrdup(event), .cpu = cpu };
	total->value += value;
	total->scaled |= scaled;
}

static void recording_take_counter(struct recording *recording, const struct note_counter *note)
{
	struct counter_key key = counter_key(note->event, note->cpu);
	struct hashmap *places = &recording->counter_places;

	if (places->count == SESSION_MAX_COUNTERS && !hashmap_find(places, &key))
		recording->lacks_counters = true;
	else
		recording_count(recording, note->event, note->cpu, note->value,
				note->value != note->counted);
}

void recording_explain_loss(struct recording *recording, const char *reason, uint64_t gaps)
{
	if (!gaps)
		return;
	if (recording->losses.count >= SESSION_MAX_LOSS_REASONS)
		reason = "trace is missing for further reasons; 'itrace dump' lists them";
	array_for_each(loss, &recording->losses) {
		if (!strcmp(loss->reason, reason)) {
			loss->gaps += gaps;
			return;
		}
	}
	array_push(&recording->losses, (struct explained_loss){ xstrdup(reason), gaps });
}

void recording_add_loss(struct recording *recording, const char *reason, uint64_t gaps)
{
	recording->lost_gaps += gaps;
	recording_explain_loss(recording, reason, gaps);
}

/* Release 0.1.0 tells only of a command that died of a signal. */
static void recording_take_end(struct recording *recording, const struct note_end *note)
{
	recording->fate = note->signal ? NOTE_FATE_ENDED : min_u64(note->fate, NOTE_FATE_ENDED);
	recording->exit_status =
		(uint8_t)(note->signal ? SIGNAL_STATUS_BASE + note->signal : note->exit_code);
}

static void recording_take_opening(struct recording *recording, const struct note_recording *note)
{
	recording->unit = note->unit;
	recording->snapshot_size = note->snapshot_size;
	recording->starts_midway |= note->starts_midway;
	recording->marks_turns = note->marks_turns;
	if (note->mode == NOTE_MODE_SNAPSHOT)
		recording->mode = RECORDING_SNAPSHOT;
	else if (note->mode != NOTE_MODE_FULL)
		recording->mode = RECORDING_SAMPLE;
	free(recording->command);
	recording->command = *note->command ? xstrdup(note->command) : NULL;
}

static void recording_take_snapshot(struct recording *recording, const struct note_snapshot *note)
{
	if (note->call_duration_ns)
		array_push(&recording->timed_hits, (struct timed_hit){
							   .function = xstrdup(note->function),
							   .snapshot = recording->snapshots.count,
							   .duration = note->call_duration_ns,
							   .end = note->call_end ?: note->time,
						   });
	recording->has_snapshot_notes = true;
	array_push(&recording->snapshots, (struct snapshot_facts){
						  .number = note->number,
						  .time = note->time,
						  .tid = note->tid,
						  .reason = xstrdup(note->reason),
					  });
	recording_take_time(recording, note->time);
}

static void recording_take_note(struct recording *recording, const struct note *note)
{
	switch (note->kind) {
	case NOTE_RECORDING:
		recording_take_opening(recording, &note->recording);
		break;
	case NOTE_SNAPSHOT:
		recording_take_snapshot(recording, &note->snapshot);
		break;
	case NOTE_COUNTER:
		recording_take_counter(recording, &note->counter);
		break;
	case NOTE_CODE:
		recording_take_time(recording, note->code.time);
		break;
	case NOTE_PROBE:
		array_push(&recording->probes,
			   (struct probed_place){ xstrdup(note->probe.path), note->probe.offset });
		break;
	case NOTE_STATE:
		thread_state_init(array_reach(&recording->states, recording->states.count),
				  &note->state);
		recording_take_time(recording, note->state.time);
		break;
	case NOTE_RESUME:
		array_push(&recording->resumes, note->resume.time);
		break;
	case NOTE_LOSS:
		recording_add_loss(recording, note->loss.reason, 1);
		break;
	case NOTE_END:
		recording_take_end(recording, &note->end);
		break;
	default:
		break;
	}
}

void recording_take(struct recording *recording, const struct perfdata_record *record)
{
	struct note note;

	recording_take_time(recording, record->time);
	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		recording->samples++;
		recording->aux_samples += record->sample.aux.size > 0;
		recording->trace_bytes += record->sample.aux.size;
		if (record->sample.aux.size)
			recording->mode = RECORDING_SAMPLE;
		break;
	case PERF_RECORD_LOST:
		recording->lost_records += record->lost.count;
		break;
	case PERF_RECORD_LOST_SAMPLES:
		recording->lost_samples += record->lost.count;
		break;
	case PERFDATA_RECORD_TIME_CONV:
		recording->time_conv = record->time_conv;
		break;
	case PERFDATA_RECORD_FINISHED_ROUND:
		recording->last_ring = INT64_MAX;
		break;
	case NOTE_RECORD_TYPE:
		if (note_parse(record->body.next, cursor_left(&record->body), &note))
			recording_take_note(recording, &note);
		break;
	default:
		break;
	}
}

const struct snapshot_facts *recording_take_trace(struct recording *recording,
						  const struct perfdata_auxtrace *trace)
{
	recording->trace_bytes += trace->payload.size;
	if (recording->mode == RECORDING_FULL && !recording->has_snapshot_notes)
		return NULL;

	/* perf does not mark its snapshots, but it saves the rings of each in ascending order. */
	if (!recording->has_snapshot_notes && trace->index <= recording->last_ring) {
		struct snapshot_facts next = { .number = recording->snapshots.count + 1 };

		array_push(&recording->snapshots, next);
	}
	recording->last_ring = trace->index;
	array_last(&recording->snapshots)->bytes += trace->payload.size;
	return array_last(&recording->snapshots);
}

void recording_add(struct recording *sum, const struct recording *facts, uint32_t snapshots_before)
{
	sum->mode = max_u64(sum->mode, facts->mode);
	sum->incomplete |= facts->incomplete;
	sum->starts_midway |= facts->starts_midway;
	sum->is_excerpt |= facts->is_excerpt;
	sum->fate = max_u64(sum->fate, facts->fate);
	sum->exit_status = max_u64(sum->exit_status, facts->exit_status);
	if (!sum->span.first)
		sum->span.first = facts->span.first;
	sum->span.last = max_u64(sum->span.last, facts->span.last);
	sum->samples += facts->samples;
	sum->aux_samples += facts->aux_samples;
	sum->trace_bytes += facts->trace_bytes;
	sum->duplicate_bytes += facts->duplicate_bytes;
	sum->lost_records += facts->lost_records;
	sum->lost_samples += facts->lost_samples;
	array_for_each(loss, &facts->losses)
		recording_explain_loss(sum, loss->reason, loss->gaps);
	array_for_each(counter, &facts->counters)
		recording_count(sum, counter->event, counter->cpu, counter->value, counter->scaled);
	array_for_each(snapshot, &facts->snapshots) {
		struct snapshot_facts copy = *snapshot;

		copy.number += snapshots_before;
		copy.reason = copy.reason ? xstrdup(copy.reason) : NULL;
		array_push(&sum->snapshots, copy);
	}
}

const char *recording_unit_label(const struct recording *recording)
{
	switch (recording->unit) {
	case NOTE_UNIT_HARDWARE:
		return NULL;
	case NOTE_UNIT_NATIVE:
		return "native";
	case RECORDING_MIXED_UNITS:
		return "mixed units";
	default:
		return "emulated";
	}
}

uint32_t recording_window_at(const struct recording *recording, uint64_t time)
{
	return bisect(i, recording->resumes.count, recording->resumes.items[i] <= time);
}

const char *recording_mode_name(enum recording_mode mode)
{
	static const char *const names[] = { "full", "snapshot", "sample" };

	return names[mode];
}
