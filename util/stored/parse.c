#include "util/stored/parse.h"

#include <inttypes.h>

#include "util/base/varint.h"
#include "util/stored/format.h"

/* What a profile may hold, far above any real one, so that using it takes bounded time and room. */
#define MAX_CODE_SIZE (256 * MIB)
#define MAX_IMAGES (1 << 22)
#define MAX_LIST_LENGTH 65536 /* of one recording's counters, one image's extents */
#define MAX_OFFSET (UINT64_MAX - UINT16_MAX)

struct parser {
	struct stored_profile *profile;
	struct counts *counts;
	/* Those of the current record. A value out of range counts as an overrun. */
	struct cursor fields;
	uint64_t previous_end; /* of a run */
	uint64_t code_size;
};

/* Fields that an earlier release did not write are zero or empty. */
static uint64_t get(struct parser *parser)
{
	return cursor_left(&parser->fields) ? cursor_varint(&parser->fields) : 0;
}

static uint64_t get_up_to(struct parser *parser, uint64_t most)
{
	uint64_t number = get(parser);

	parser->fields.overrun |= number > most;
	return min_u64(number, most);
}

static int32_t get_signed(struct parser *parser)
{
	return (int32_t)zigzag_decode(get_up_to(parser, UINT32_MAX));
}

/* An image that came earlier, or NO_IMAGE. */
static uint32_t get_image(struct parser *parser)
{
	return get_up_to(parser, parser->profile->stubs.count) - 1;
}

static struct cursor get_bytes(struct parser *parser, uint64_t most)
{
	return cursor_take(&parser->fields, get_up_to(parser, most));
}

/* NULL if it is empty. */
static char *get_optional_text(struct parser *parser)
{
	struct cursor text = get_bytes(parser, PROFILE_MAX_TEXT_SIZE);

	return cursor_left(&text) ? xstrndup((const char *)text.next, cursor_left(&text)) : NULL;
}

static char *get_text(struct parser *parser)
{
	return get_optional_text(parser) ?: xstrdup("");
}

/* Each of these takes one record, and returns false if that makes no sense. */

static bool parse_recording(struct parser *parser)
{
	struct origin origin = { 0 };
	struct recording *facts = &origin.facts;

	origin.identity = get(parser);
	origin.selection = get(parser);
	origin.shard_count = get_up_to(parser, MAX_SHARDS);
	origin.source = get_text(parser);
	facts->command = get_optional_text(parser);
	facts->mode = get_up_to(parser, RECORDING_SAMPLE);
	origin.has_flow = get(parser);
	facts->unit = get(parser);
	facts->incomplete = get(parser);
	facts->span.first = get(parser);
	facts->span.last = get(parser);
	facts->samples = get(parser);
	facts->aux_samples = get(parser);
	facts->trace_bytes = get(parser);
	facts->duplicate_bytes = get(parser);
	facts->lost_records = get(parser);
	facts->lost_samples = get(parser);
	facts->is_excerpt = get(parser);
	array_push(&parser->profile->origins, origin);
	return origin.shard_count;
}

static bool parse_shard(struct parser *parser)
{
	struct origin *origin = array_last(&parser->profile->origins);
	uint32_t shard = get_up_to(parser, origin->shard_count - 1);
	bool ascends = !origin->shards.count || *array_last(&origin->shards) < shard;

	array_push(&origin->shards, shard);
	return ascends;
}

static bool parse_snapshot(struct parser *parser)
{
	struct snapshot_facts snapshot;

	snapshot.number = get_up_to(parser, UINT32_MAX);
	snapshot.time = get(parser);
	snapshot.tid = get_signed(parser);
	snapshot.bytes = get(parser);
	snapshot.reason = get_optional_text(parser);
	array_push(&array_last(&parser->profile->origins)->facts.snapshots, snapshot);
	return true;
}

static bool parse_counter(struct parser *parser)
{
	struct recording *facts = &array_last(&parser->profile->origins)->facts;
	struct counter_total counter;

	counter.event = get_text(parser);
	counter.cpu = get_signed(parser);
	counter.value = get(parser);
	counter.scaled = get(parser);
	array_push(&facts->counters, counter);
	return facts->counters.count <= MAX_LIST_LENGTH;
}

static bool parse_thread(struct parser *parser)
{
	struct thread_count thread = { 0 };

	thread.key.pid = get_signed(parser);
	thread.key.tid = get_signed(parser);
	thread.key.snapshot = get_up_to(parser, UINT32_MAX);

	struct cursor name = get_bytes(parser, sizeof(thread.name) - 1);

	if (cursor_left(&name))
		memcpy(thread.name, name.next, cursor_left(&name));
	thread.instructions = get(parser);
	thread.first_time = get(parser);
	thread.last_time = get(parser);
	array_push(&array_last(&parser->profile->origins)->threads, thread);
	return true;
}

static bool parse_image(struct parser *parser)
{
	size_t index = parser->profile->stubs.count;
	struct image_stub stub;

	image_stub_init(&stub);
	stub.identity = get_text(parser);
	stub.path = get_text(parser);
	stub.base = get_image(parser);
	stub.problem = get_optional_text(parser);
	stub.hint = get_optional_text(parser);
	return stored_profile_add_stub(parser->profile, &stub) == index && index < MAX_IMAGES;
}

static bool parse_extent(struct parser *parser)
{
	struct layout *layout = &array_last(&parser->profile->stubs)->layout;
	struct extent extent = { 0 };

	extent.offset = get(parser);
	extent.size = get(parser);
	extent.address = get(parser);

	struct cursor code = get_bytes(parser, extent.size);

	if (cursor_left(&code) && cursor_left(&code) != extent.size)
		return false;
	if (cursor_left(&code))
		extent.bytes = xmemdup(code.next, extent.size);
	array_push(&layout->extents, extent);
	return layout->extents.count <= MAX_LIST_LENGTH;
}

static bool parse_symbol(struct parser *parser)
{
	uint64_t start = get(parser);
	uint64_t size = get(parser);
	AUTO_FREE char *name = get_text(parser);

	image_stub_add_symbol(array_last(&parser->profile->stubs), start, size, name);
	return true;
}

/* Makes the run. NULL if its place is impossible or taken. */
static struct run_count *parse_run_key(struct parser *parser)
{
	size_t known = parser->counts->runs.count;
	struct run_key key = { 0 };

	key.image = get_image(parser);
	key.mode = get_up_to(parser, ISA_T32);
	key.offset = parser->previous_end + zigzag_decode(get(parser));

	struct cursor sizes = get_bytes(parser, UINT8_MAX);

	key.length = cursor_left(&sizes);
	for (unsigned int i = 0; i < key.length; i++) {
		if (!sizes.next[i] || sizes.next[i] > ISA_MAX_LENGTH)
			return NULL;
		key.size += sizes.next[i];
	}
	parser->previous_end = key.offset + key.size;
	parser->code_size += key.size;
	if (key.image == NO_IMAGE || !key.length || key.offset > MAX_OFFSET ||
	    parser->code_size > MAX_CODE_SIZE)
		return NULL;

	struct run_count *run = counts_find_run(parser->counts, &key, sizes.next);

	return parser->counts->runs.count > known ? run : NULL;
}

static bool parse_run(struct parser *parser)
{
	struct run_count *run = parse_run_key(parser);

	if (!run)
		return false;

	uint64_t *total = &parser->profile->instructions;

	run->kind = get_up_to(parser, BRANCH_WAYPOINT);
	run->trait = get_up_to(parser, TRAIT_TRANSACTION_START);
	run->count = get_up_to(parser, (UINT64_MAX - *total) / run->key.length);
	run->taken = run->count - get_up_to(parser, run->count);
	run->direct_taken = run->taken - get_up_to(parser, run->taken);
	run->displacement = get_signed(parser);
	run->revisit_span = get(parser);
	run->revisit_intervals = get(parser);
	*total += run->count * run->key.length;
	return true;
}

static bool parse_edge(struct parser *parser)
{
	struct edge_count edge = { 0 };

	edge.key.from_image = get_image(parser);
	edge.key.from_mode = get_up_to(parser, ISA_T32);
	edge.key.from_offset = get(parser);
	edge.key.to_image = get_image(parser);
	edge.key.to_mode = get_up_to(parser, ISA_T32);
	edge.key.to_offset = get(parser);
	edge.kind = get_up_to(parser, BRANCH_WAYPOINT);
	edge.trait = get_up_to(parser, TRAIT_TRANSACTION_START);
	edge.count = get(parser);
	counts_add_edge(parser->counts, &edge);
	return edge.key.from_image != NO_IMAGE;
}

static bool parse_gaps(struct parser *parser)
{
	parser->counts->gaps[GAP_OVERFLOW] += get(parser);
	parser->counts->gaps[GAP_LOST] += get(parser);
	parser->counts->gaps[GAP_BAD_PACKET] += get(parser);
	parser->counts->skipped_bytes += get(parser);
	return true;
}

static bool parse_no_code(struct parser *parser)
{
	uint32_t image = get_image(parser);

	counts_add_gaps(parser->counts, GAP_NO_CODE, image, get(parser));
	return true;
}

static bool parse_boundary(struct parser *parser)
{
	struct unit_boundary boundary = { 0 };

	boundary.recording = get(parser);
	boundary.queue = get_up_to(parser, UINT32_MAX);
	boundary.begin = get(parser);
	boundary.end = get(parser);
	boundary.has_break = get(parser);
	boundary.first_time = get(parser);
	array_push(&parser->profile->result.boundaries, boundary);
	return true;
}

static bool parse_interval(struct parser *parser)
{
	struct trace_interval interval = { 0 };

	if (!parser->profile->result.boundaries.count)
		return false;
	interval.tid = get_signed(parser);
	interval.residency.from = get(parser);
	interval.residency.until = get(parser);
	interval.closed_before = get(parser);
	interval.closed_after = get(parser);
	array_push(&array_last(&parser->profile->result.boundaries)->intervals, interval);
	return true;
}

static bool parse_visit(struct parser *parser)
{
	const struct count_result *result = &parser->profile->result;

	if (!result->boundaries.count || !array_last(&result->boundaries)->intervals.count)
		return false;

	struct trace_interval *interval = array_last(&array_last(&result->boundaries)->intervals);
	struct visit visit =
		interval->visits.count ? *array_last(&interval->visits) : (struct visit){ 0 };

	visit.run += get_signed(parser);
	visit.count = get(parser);
	visit.first += zigzag_decode(get(parser));
	visit.last = visit.first + zigzag_decode(get(parser));
	array_push(&interval->visits, visit);
	return visit.run < parser->counts->runs.count && visit.count;
}

static bool (*const record_parsers[])(struct parser *) = {
	[PROFILE_RECORDING] = parse_recording,
	[PROFILE_SHARD] = parse_shard,
	[PROFILE_SNAPSHOT] = parse_snapshot,
	[PROFILE_COUNTER] = parse_counter,
	[PROFILE_THREAD] = parse_thread,
	[PROFILE_IMAGE] = parse_image,
	[PROFILE_EXTENT] = parse_extent,
	[PROFILE_SYMBOL] = parse_symbol,
	[PROFILE_RUN] = parse_run,
	[PROFILE_EDGE] = parse_edge,
	[PROFILE_GAPS] = parse_gaps,
	[PROFILE_NO_CODE] = parse_no_code,
	[PROFILE_BOUNDARY] = parse_boundary,
	[PROFILE_INTERVAL] = parse_interval,
	[PROFILE_VISIT] = parse_visit,
};

/* A recording comes before all else, and an image before its parts. */
static bool parser_has_owner(const struct parser *parser, enum profile_record kind)
{
	if (kind == PROFILE_EXTENT || kind == PROFILE_SYMBOL)
		return parser->profile->stubs.count;
	return kind == PROFILE_RECORDING || parser->profile->origins.count;
}

static struct error *parser_take(struct parser *parser, struct cursor *records, size_t position)
{
	uint64_t kind = cursor_varint(records);

	parser->fields = cursor_take(records, cursor_varint(records));
	if (records->overrun)
		return error_create("its record at byte %zu is cut short", position);
	if (kind >= PROFILE_FIRST_OPTIONAL)
		return NULL;
	if (kind >= ARRAY_SIZE(record_parsers) || !record_parsers[kind])
		return error_hint(error_create("it has records of the unknown kind %" PRIu64, kind),
				  "read it with a newer itrace");
	if (!parser_has_owner(parser, kind) || !record_parsers[kind](parser) ||
	    parser->fields.overrun)
		return error_create("its record of kind %" PRIu64 " at byte %zu is not valid", kind,
				    position);
	return NULL;
}

struct error *stored_profile_parse(struct stored_profile *profile, const void *body, size_t size)
{
	struct parser parser = { .profile = profile, .counts = &profile->result.counts };
	struct cursor records = cursor_over(body, size);

	while (cursor_left(&records))
		TRY(parser_take(&parser, &records, size - cursor_left(&records)));
	return profile->origins.count ? NULL : error_create("it names no recording");
}
