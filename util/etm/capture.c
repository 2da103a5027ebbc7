#include "util/etm/capture.h"

#include "util/base/units.h"
#include "util/perfdata/checksum.h"

#define NO_UNIT SIZE_MAX
#define ANY_SINK UINT64_MAX
#define UNIT_LIMIT 8192

struct ring_state {
	size_t ring;
	uint64_t restarts;
	uint64_t losses; /* that the next fragment will tell of */
	uint8_t id;	 /* in force after the last frame */
};

struct stream_state {
	struct stream_key {
		size_t ring, unit;
	} key;
	uint64_t restarts; /* the ring's, at the last fragment */
};

/* An interval that is being taken apart. */
struct work {
	const struct etm_interval *interval;
	struct ring_state *ring;
	uint64_t sink;
	bool dstream;
};

void etm_capture_init(struct etm_capture *capture)
{
	*capture = (struct etm_capture){};
	etm_runs_init(&capture->runs, true);
	hashmap_init(&capture->rings, sizeof(size_t), sizeof(struct ring_state));
	hashmap_init(&capture->streams, sizeof(struct stream_key), sizeof(struct stream_state));
	etm_deformatter_init(&capture->deformatter, ETM_FRAMING_MEMORY);
}

void etm_capture_deinit(struct etm_capture *capture)
{
	etm_deformatter_deinit(&capture->deformatter);
	hashmap_deinit(&capture->streams);
	hashmap_deinit(&capture->rings);
	etm_runs_deinit(&capture->runs);
	array_deinit(&capture->routes);
	etm_info_deinit(&capture->info);
}

struct error *etm_capture_take_info(struct etm_capture *capture, const struct perfdata_record *info)
{
	struct cursor cursor = info->auxtrace_info.words;
	size_t count = cursor_left(&cursor) / sizeof(uint64_t);
	AUTO_FREE uint64_t *words = xcalloc(count + 1, sizeof(*words));

	for (size_t i = 0; i < count; i++)
		words[i] = cursor_u64(&cursor);
	TRY(etm_info_parse(&capture->info, words, count));
	array_for_each(unit, &capture->info.units)
		array_push(&capture->routes, (struct etm_route){ .id = unit->trace_id });
	capture->runs.overwrites = capture->info.snapshot;
	return NULL;
}

static size_t unit_of_cpu(const struct etm_capture *capture, int32_t cpu)
{
	for (size_t unit = 0; unit < capture->info.units.count; unit++)
		if (capture->info.units.items[unit].cpu == cpu)
			return unit;
	return NO_UNIT;
}

static struct error *take_hardware_id(struct etm_capture *capture,
				      const struct perfdata_record *record)
{
	struct etm_hw_id id = etm_hw_id_unpack(record->hardware_id);
	size_t unit = unit_of_cpu(capture, record->cpu);

	if (id.major_version)
		return error_create("a CoreSight HW_ID record has the unknown version %u",
				    id.major_version);
	if (unit != NO_UNIT) {
		capture->routes.items[unit] = (struct etm_route){ id.sink, id.trace_id, true };
		capture->has_allocated_ids = true;
	}
	return NULL;
}

struct error *etm_capture_take_record(struct etm_capture *capture,
				      const struct perfdata_record *record)
{
	if (record->type == PERF_RECORD_AUX)
		etm_runs_take_aux(&capture->runs, record);
	else if (record->type == PERF_RECORD_AUX_OUTPUT_HW_ID)
		return take_hardware_id(capture, record);
	return NULL;
}

/* Where ids repeat and the sinks are unknown, the likeliest unit is that of the interval's CPU. */
static size_t unit_of_id(const struct etm_capture *capture, const struct work *work, uint8_t id)
{
	size_t found = NO_UNIT;

	for (size_t unit = 0; unit < capture->routes.count; unit++) {
		const struct etm_route *route = &capture->routes.items[unit];

		if (route->id != id || route->is_allocated != capture->has_allocated_ids ||
		    (work->sink != ANY_SINK && route->sink != work->sink))
			continue;
		if (found == NO_UNIT || capture->info.units.items[unit].cpu == work->interval->cpu)
			found = unit;
	}
	return found;
}

/* @fragment has its unit and its bytes. */
static struct error *deliver(struct etm_capture *capture, const struct work *work,
			     struct etm_fragment fragment)
{
	struct ring_state *ring = work->ring;
	struct stream_key key = { ring->ring, fragment.unit };
	struct stream_state *stream = hashmap_insert(&capture->streams, &key);

	fragment.stream = hashmap_index(&capture->streams, stream);
	fragment.interval = work->interval;
	fragment.link = stream->restarts == ring->restarts ? PIECE_CONTINUES : PIECE_RESTARTS;
	if (ring->losses) {
		fragment.link = PIECE_AFTER_LOSS;
		capture->lost_gaps += ring->losses - 1;
		ring->losses = 0;
	}
	stream->restarts = ring->restarts;
	return capture->take(capture, &fragment);
}

/* Empties the de-formatter's streams. @origin says which frames they came from. */
static struct error *deliver_streams(struct etm_capture *capture, const struct work *work,
				     struct etm_fragment origin)
{
	for (origin.id = 1; origin.id <= ETM_TRACE_ID_LAST; origin.id++) {
		struct buffer *stream = &capture->deformatter.streams[origin.id];

		if (!stream->size)
			continue;
		origin.unit = unit_of_id(capture, work, origin.id);
		origin.data = (struct perfdata_payload){ .size = stream->size,
							 .fd = -1,
							 .bytes = stream->bytes };
		stream->size = 0;
		if (origin.unit != NO_UNIT)
			TRY(deliver(capture, work, origin));
		else if (!capture->other_ids[origin.id])
			capture->unknown_bytes[origin.id] += origin.data.size;
	}
	return NULL;
}

/* @bytes are a copy of @block. */
static struct error *take_frames(struct etm_capture *capture, const struct work *work,
				 struct perfdata_payload block, const uint8_t *bytes)
{
	struct etm_deformatter *deformatter = &capture->deformatter;

	for (size_t at = 0, taken; at < block.size; at += taken) {
		struct etm_fragment origin = { .first_id = deformatter->id };

		taken = etm_deformat(deformatter, bytes + at, block.size - at);
		if (deformatter->framing == ETM_FRAMING_MEMORY)
			origin.frames = payload_slice(&block, at, taken);
		TRY(deliver_streams(capture, work, origin));
		work->ring->restarts += deformatter->at_barrier;
	}
	return NULL;
}

/* Returns the size that is left. */
static size_t remove_dstream_trailers(uint8_t *bytes, size_t size)
{
	size_t kept = 0;

	for (size_t at = 0; at < size; at += DSTREAM_BLOCK_SIZE) {
		size_t part = min_u64(size - at, DSTREAM_BLOCK_TRACE);

		memmove(bytes + kept, bytes + at, part);
		kept += part;
	}
	return kept;
}

static void pass_damage(struct etm_capture *capture, const struct work *work)
{
	capture->damaged++;
	work->ring->restarts++;
	work->ring->losses++;
	etm_deformatter_restart(&capture->deformatter, work->interval->framing, ETM_FRAME_NULL_ID);
}

static struct error *take_framed(struct etm_capture *capture, const struct work *work)
{
	const struct perfdata_payload *data = &work->interval->data;
	AUTO_FREE uint8_t *bytes = xmalloc(ETM_BLOCK_SIZE);

	etm_deformatter_restart(&capture->deformatter, work->interval->framing,
				work->interval->continues ? work->ring->id : ETM_FRAME_NULL_ID);
	for (uint64_t at = 0; at < data->size; at += ETM_BLOCK_SIZE) {
		struct perfdata_payload block =
			payload_slice(data, at, min_u64(data->size - at, ETM_BLOCK_SIZE));
		bool is_sound;

		TRY(checksum_read_all(&block, bytes, &is_sound));
		if (!is_sound) {
			pass_damage(capture, work);
			continue;
		}
		if (work->dstream)
			block.size = remove_dstream_trailers(bytes, block.size);
		TRY(take_frames(capture, work, block, bytes));
	}
	work->ring->id = capture->deformatter.id;
	return NULL;
}

/* @unit is the one that wrote it, if it has no frames. */
static struct error *take_interval(struct etm_capture *capture, struct work work, size_t unit)
{
	const struct etm_interval *interval = work.interval;

	work.ring = hashmap_insert(&capture->rings, &interval->ring);
	work.ring->restarts += !interval->continues || interval->losses;
	work.ring->losses += interval->losses;
	if (!interval->data.size)
		return NULL;
	if (interval->framing != ETM_FRAMING_NONE)
		return take_framed(capture, &work);
	if (unit == NO_UNIT)
		return error_create("the CoreSight header has no trace unit for CPU %d",
				    interval->cpu);
	return deliver(capture, &work,
		       (struct etm_fragment){ .unit = unit, .data = interval->data });
}

static struct error *take_run(struct etm_capture *capture, const struct etm_interval *interval)
{
	size_t unit = unit_of_cpu(capture, interval->cpu);
	struct work work = { .interval = interval, .sink = ANY_SINK };

	if (unit != NO_UNIT && capture->routes.items[unit].is_allocated)
		work.sink = capture->routes.items[unit].sink;
	if (interval->cpu < 0 && capture->info.units.count)
		unit = 0;
	return take_interval(capture, work, unit);
}

struct error *etm_capture_take_chunk(struct etm_capture *capture, const struct trace_chunk *chunk)
{
	struct etm_intervals intervals = {};
	struct error *error = etm_runs_cut(&capture->runs, chunk, &intervals);

	for (size_t i = 0; !error && i < intervals.list.count; i++)
		error = take_run(capture, &intervals.list.items[i]);
	array_deinit(&intervals.list);
	return error;
}

/* The metadata does not tell a port's capture from a memory's. */
static struct error *detect_framing(struct etm_interval *interval)
{
	size_t size = min_u64(interval->data.size, ETM_BLOCK_SIZE);
	AUTO_FREE uint8_t *bytes = xmalloc(ETM_BLOCK_SIZE);

	TRY(payload_read(&interval->data, 0, bytes, size));
	interval->framing = etm_detect_framing(bytes, size);
	return NULL;
}

struct error *etm_capture_take_buffer(struct etm_capture *capture,
				      const struct etm_trace_buffer *buffer,
				      const struct perfdata_payload *data)
{
	size_t first_unit = capture->info.units.count;
	struct etm_interval interval = { .data = *data,
					 .framing = buffer->framing,
					 .ring = capture->rings.count,
					 .snapshot = 1,
					 .cpu = -1,
					 .tid = -1 };
	struct work work = { .interval = &interval,
			     .sink = interval.ring,
			     .dstream = buffer->dstream };

	if (first_unit + buffer->sources.count > UNIT_LIMIT)
		return error_create("more than %d trace sources", UNIT_LIMIT);
	array_for_each(source, &buffer->sources) {
		array_push(&capture->info.units, source->unit);
		array_push(&capture->routes,
			   (struct etm_route){ work.sink, source->unit.trace_id, true });
	}
	capture->has_allocated_ids = true;
	memcpy(capture->other_ids, buffer->other_ids, sizeof(capture->other_ids));
	if (interval.framing == ETM_FRAMING_MEMORY)
		TRY(detect_framing(&interval));
	return take_interval(capture, work, first_unit);
}

void etm_capture_finish(struct etm_capture *capture)
{
	capture->lost_gaps += etm_runs_last_losses(&capture->runs);
	hashmap_for_each(struct ring_state, ring, &capture->rings)
		capture->lost_gaps += ring->losses;
	for (unsigned int id = 0; id < ETM_TRACE_ID_COUNT; id++) {
		if (!capture->unknown_bytes[id])
			continue;
		capture->lost_gaps++;
		notify(capture->notifier,
		       "%s of CoreSight trace cannot be decoded: no trace unit has the id %#x",
		       format_size(capture->unknown_bytes[id]).text, id);
	}
}
