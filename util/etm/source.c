#include "util/etm/source.h"

#include <inttypes.h>

#include "util/base/file.h"
#include "util/base/hashmap.h"
#include "util/base/units.h"
#include "util/etm/capture.h"
#include "util/etm/decoder.h"
#include "util/etm/snapshot.h"
#include "util/space/machine.h"
#include "util/trace/chunks.h"

/* The memory dumps of an Arm snapshot directory, as the code of a machine. */
struct dump_list {
	ARRAY(const struct etm_dump *) dumps;
};

struct dump_key {
	uint64_t path_hash, address, offset, size;
};

static void list_distinct_dumps(const struct etm_snapshot *snapshot, struct dump_list *list)
{
	CLEANUP(hashmap_deinit) struct hashmap seen;

	hashmap_init(&seen, sizeof(struct dump_key), sizeof(struct dump_key));
	array_for_each(core, &snapshot->cores) {
		array_for_each(dump, &core->dumps) {
			struct dump_key key = { hash_string(dump->path), dump->address,
						dump->offset, dump->size };

			if (!hashmap_find(&seen, &key))
				array_push(&list->dumps, dump);
			hashmap_insert(&seen, &key);
		}
	}
}

static const struct region *region_at(struct machine *machine, uint64_t address)
{
	struct code_view view = machine_view(machine, KERNEL_PID, 0);

	return code_view_find(&view, address);
}

/* Both hold @address. */
static bool regions_differ(const struct region *a, const struct region *b, uint64_t address)
{
	const uint8_t *a_bytes, *b_bytes;
	size_t size = min_u64(region_code(a, address, &a_bytes), region_code(b, address, &b_bytes));

	return size && memcmp(a_bytes, b_bytes, size) != 0;
}

/* Of two that overlap, one starts in the other. */
static void report_conflict(const struct region *a, const struct region *b,
			    const struct notifier *notifier)
{
	uint64_t address = max_u64(a->start, b->start);

	if (address < min_u64(a->end, b->end) && regions_differ(a, b, address))
		notify(notifier,
		       "%s and %s have different code from %#" PRIx64 " on: using the first",
		       a->image->path, b->image->path, address);
}

/*
 * All cores see all dumps, since tools often list shared memory under one core only. Where two
 * overlap the first holds. @notifier hears if they differ there, and of dumps that are unreadable.
 */
static struct error *etm_add_dumps(struct machine *machine, const struct etm_snapshot *snapshot,
				   const struct notifier *notifier)
{
	struct dump_list list = {};
	ARRAY(const struct region *) placed = {};

	list_distinct_dumps(snapshot, &list);
	if (list.dumps.count > ETM_DUMP_LIMIT) {
		array_deinit(&list.dumps);
		return error_create("the snapshot has more than %d memory dumps", ETM_DUMP_LIMIT);
	}
	/* The machine lets a later one replace an earlier one. */
	while (list.dumps.count) {
		const struct etm_dump *dump = list.dumps.items[--list.dumps.count];
		struct error *error = machine_add_dump(machine, dump->path, dump->offset,
						       dump->size, dump->address);
		const struct region *region = error ? NULL : region_at(machine, dump->address);

		if (error)
			notify(notifier, "%s", error->message);
		error_destroy(error);
		if (!region)
			continue;
		array_for_each(later, &placed)
			report_conflict(region, *later, notifier);
		array_push(&placed, region);
	}
	array_deinit(&placed);
	array_deinit(&list.dumps);
	return NULL;
}

#define FREQUENCY_SHIFT 32

struct decoded_unit {
	struct etm_config config;
	bool is_decodable;
};

struct etm_source {
	struct trace_source source;
	struct trace_host *host;
	struct etm_capture capture;
	bool is_from_linux; /* so context ids are threads */
	struct etm_clock clock;
	ARRAY(struct decoded_unit *) units; /* NULL until a unit has trace */
	ARRAY(struct trace_queue *) queues; /* by stream; NULL for a unit that is not decodable */
	ARRAY(int) files;
	ARRAY(struct trace_chunk) waiting; /* for their AUX records */
};

/* What a piece that is still in its frames keeps in its ->packing. */
union frame_packing {
	uint64_t word;
	struct {
		uint32_t frames_size;
		uint8_t first_id, id;
	};
};

static struct etm_source *etm_source_of(struct trace_source *source)
{
	return container_of(source, struct etm_source, source);
}

static struct error *unpack_piece(const struct trace_piece *piece, uint64_t offset, void *bytes,
				  size_t size)
{
	union frame_packing packing = { piece->packing };
	struct perfdata_payload data = piece->data;
	AUTO_FREE uint8_t *frames = xmalloc(packing.frames_size);
	CLEANUP(etm_deformatter_deinit) struct etm_deformatter deformatter;
	struct buffer *stream = &deformatter.streams[packing.id];

	etm_deformatter_init(&deformatter, ETM_FRAMING_MEMORY);
	etm_deformatter_restart(&deformatter, ETM_FRAMING_MEMORY, packing.first_id);
	data.size = packing.frames_size;
	TRY(payload_read(&data, 0, frames, data.size));
	etm_deformat(&deformatter, frames, data.size);
	if (stream->size != piece->data.size)
		return error_create("the trace changed while it was being read");
	memcpy(bytes, stream->bytes + offset, size);
	return NULL;
}

/*
 * Bytes that fill most of their frames are taken from them again when they are decoded, which
 * needs no space and is done in parallel. Only the others are copied.
 */
static struct error *locate_bytes(struct etm_source *etm, const struct etm_fragment *fragment,
				  struct trace_piece *piece)
{
	if (fragment->interval->framing == ETM_FRAMING_NONE) {
		piece->data = fragment->data;
		return NULL;
	}
	if (!fragment->frames.size || fragment->data.size <= fragment->frames.size / 2)
		return chunk_store_keep(etm->host->chunks, fragment->data.bytes,
					fragment->data.size, &piece->data);

	union frame_packing packing = {};

	packing.frames_size = fragment->frames.size;
	packing.first_id = fragment->first_id;
	packing.id = fragment->id;
	piece->data = payload_slice(&fragment->frames, 0, fragment->data.size);
	piece->unpack = unpack_piece;
	piece->packing = packing.word;
	return NULL;
}

/* Timestamps are on perf's clock only if they come from the counter that TIME_CONV describes. */
static struct etm_clock perf_clock(const struct etm_source *etm, const struct etm_unit *unit)
{
	const struct perfdata_time_conv *conversion = &etm->host->recording->time_conv;

	if (unit->timestamp_source != ETM_TIMESTAMP_VIRTUAL || !conversion->has_zero ||
	    conversion->shift >= 64)
		return (struct etm_clock){};
	return (struct etm_clock){ .multiplier = conversion->multiplier,
				   .shift = conversion->shift,
				   .zero = conversion->zero,
				   .base = conversion->cycles,
				   .mask = conversion->is_short ? conversion->mask : 0 };
}

static struct decoded_unit *prepare_unit(struct etm_source *etm, const struct etm_unit *unit)
{
	struct decoded_unit *state = xmalloc(sizeof(*state));
	struct error *error =
		etm->is_from_linux ?
			etm_config_init(&state->config, unit, perf_clock(etm, unit),
					etm_thread_field(unit)) :
			etm_config_init(&state->config, unit, etm->clock, ETM_THREAD_NOWHERE);

	state->is_decodable = !error;
	if (error) {
		notify(etm->capture.notifier, "the trace with the id %#x is not decoded: %s",
		       unit->trace_id, error->message);
		etm->capture.lost_gaps++;
		error_destroy(error);
	}
	return state;
}

static struct trace_queue *add_queue(struct etm_source *etm, const struct etm_fragment *fragment)
{
	const struct etm_unit *unit = &etm->capture.info.units.items[fragment->unit];
	struct decoded_unit **state = array_reach(&etm->units, fragment->unit);

	if (!*state)
		*state = prepare_unit(etm, unit);
	if (!(*state)->is_decodable)
		return NULL;

	struct trace_queue *queue =
		trace_host_add_queue(etm->host, fragment->interval->per_thread ? -1 : unit->cpu,
				     &(*state)->config.decoder);

	/* Even a thread's own ring has a queue for each unit that wrote to it. */
	queue->threads_migrate = etm->capture.info.units.count > 1;
	return queue;
}

static struct error *take_fragment(struct etm_capture *capture, const struct etm_fragment *fragment)
{
	struct etm_source *etm = container_of(capture, struct etm_source, capture);
	const struct etm_interval *interval = fragment->interval;

	if (fragment->stream == etm->queues.count) {
		struct trace_queue *added = add_queue(etm, fragment);

		array_push(&etm->queues, added);
	}

	struct trace_queue *queue = etm->queues.items[fragment->stream];

	if (!queue)
		return NULL;

	/* A shared sink's run is reported by one CPU, but holds the trace of others too. */
	struct trace_piece piece = {
		.link = fragment->link,
		.snapshot = interval->snapshot,
		.tid = interval->per_thread || queue->cpu == interval->cpu ? interval->tid :
									     FLOW_NO_TID,
		.time = interval->time,
	};

	TRY(locate_bytes(etm, fragment, &piece));
	trace_queue_append(queue, piece);
	return NULL;
}

static struct error *take_waiting_chunks(struct etm_source *etm)
{
	array_for_each(chunk, &etm->waiting)
		TRY(etm_capture_take_chunk(&etm->capture, chunk));
	etm->waiting.count = 0;
	return NULL;
}

static struct error *take_record(struct trace_source *source, const struct perfdata_record *record)
{
	struct etm_source *etm = etm_source_of(source);

	if (record->type == PERFDATA_RECORD_FINISHED_ROUND)
		return take_waiting_chunks(etm);
	return etm_capture_take_record(&etm->capture, record);
}

/* A run that ends while its ring is being read has its AUX record a round late. */
static struct error *take_chunk(struct trace_source *source, const struct trace_chunk *chunk)
{
	struct etm_source *etm = etm_source_of(source);

	if (!etm->waiting.count && etm_runs_cover(&etm->capture.runs, chunk))
		return etm_capture_take_chunk(&etm->capture, chunk);
	array_push(&etm->waiting, *chunk);
	return NULL;
}

static struct error *finish(struct trace_source *source)
{
	struct etm_source *etm = etm_source_of(source);

	TRY(take_waiting_chunks(etm));
	etm_capture_finish(&etm->capture);
	recording_explain_loss(etm->host->recording, DAMAGE_REASON, etm->capture.damaged);
	etm->host->recording->lost_gaps += etm->capture.lost_gaps;
	etm->host->recording->duplicate_bytes += etm->capture.runs.duplicate_bytes;
	return NULL;
}

static void destroy(struct trace_source *source)
{
	struct etm_source *etm = etm_source_of(source);

	array_for_each(fd, &etm->files)
		file_close(fd);
	array_deinit(&etm->files);
	array_deinit(&etm->waiting);
	array_for_each(unit, &etm->units)
		free(*unit);
	array_deinit(&etm->units);
	array_deinit(&etm->queues);
	etm_capture_deinit(&etm->capture);
	free(etm);
}

static const struct trace_source_ops etm_source_ops = {
	.take_record = take_record,
	.take_chunk = take_chunk,
	.finish = finish,
	.destroy = destroy,
};

static struct etm_source *create(struct trace_host *host)
{
	struct etm_source *etm = xcalloc(1, sizeof(*etm));

	etm->source = (struct trace_source){ .ops = &etm_source_ops, .format = &etm_format };
	etm->host = host;
	etm_capture_init(&etm->capture);
	etm->capture.take = take_fragment;
	etm->capture.notifier = host->notifier;
	return etm;
}

static struct error *etm_source_create(struct trace_host *host, const struct perfdata_record *info,
				       struct trace_source **source)
{
	struct etm_source *etm = create(host);
	struct error *error = etm_capture_take_info(&etm->capture, info);

	if (error) {
		destroy(&etm->source);
		return error_wrap(error, "%s", perfdata_name(host->reader));
	}
	etm->is_from_linux = true;
	etm->source.snapshot_mode = etm->capture.info.snapshot;
	etm->source.event =
		perfdata_event_by_type(perfdata_metadata(host->reader), etm->capture.info.pmu_type);
	if (etm->source.event) {
		const struct perf_event_attr *attr = &etm->source.event->attr;

		etm->source.facts.has_time = attr->config & ETM_ATTR_TIMESTAMPS;
		etm->source.facts.has_cpu = attr->sample_type & PERF_SAMPLE_CPU;
	}
	*source = &etm->source;
	return NULL;
}

static struct error *load_buffer(struct etm_source *etm, const struct etm_trace_buffer *buffer)
{
	struct perfdata_payload data = {};

	TRY(file_open_regular(buffer->path, &data.fd, &data.size));
	array_push(&etm->files, data.fd);
	etm->host->recording->trace_bytes += data.size;
	return etm_capture_take_buffer(&etm->capture, buffer, &data);
}

static struct error *etm_source_load_snapshot(struct trace_host *host, const char *path,
					      struct trace_source **source)
{
	CLEANUP(etm_snapshot_deinit) struct etm_snapshot snapshot;

	TRY(etm_snapshot_read(&snapshot, path));

	struct etm_source *etm = create(host);

	*source = &etm->source;
	host->recording->mode = RECORDING_SNAPSHOT;
	etm->source.snapshot_mode = true;
	etm->source.facts.has_cpu = true;
	if (snapshot.timestamp_frequency)
		etm->clock = (struct etm_clock){ .multiplier = (NS_PER_SECOND << FREQUENCY_SHIFT) /
							       snapshot.timestamp_frequency,
						 .shift = FREQUENCY_SHIFT };
	TRY(etm_add_dumps(host->machine, &snapshot, host->notifier));
	array_for_each(buffer, &snapshot.buffers)
		TRY(load_buffer(etm, buffer));
	array_push(&host->recording->snapshots,
		   (struct snapshot_facts){ .number = 1, .bytes = host->recording->trace_bytes });
	return finish(&etm->source);
}

const struct trace_format etm_format = {
	.name = "cs_etm",
	.auxtrace_type = PERFDATA_AUXTRACE_CS_ETM,
	.create_source = etm_source_create,
	.create_lister = etm_dump_create,
	.is_bare_trace = etm_is_snapshot,
	.load_bare_trace = etm_source_load_snapshot,
	.list_bare_trace = etm_list_snapshot,
	.time_hint =
		"record with -e cs_etm/timestamp/; timestamps count only if their clock is known, "
		"which in a snapshot directory takes a frequency under [timestamp]",
	.cycles_hint =
		"record with -e cs_etm/cycacc/; counts that also commit speculated trace are not used",
	.has_arm_interrupts = true,
};
