/* Parses the records of a stored profile, and checks every size, index and enumeration in them. */
#include <inttypes.h>

#include "util/flow/revisit.h"
#include "util/profile/record_parser.h"

/* What a profile may hold, far above any real one, so that using it takes bounded time and room. */
#define MAX_CODE_SIZE (256 * MIB)
#define MAX_IMAGES (1 << 22)
#define MAX_LIST_LENGTH 65536 /* of one recording's counters, one image's extents */
#define MAX_OFFSET (UINT64_MAX - UINT16_MAX)

/* NULL if it is empty. */
static char *get_optional_text(struct record_parser *parser)
{
	struct cursor text = get_bytes(parser, PROFILE_MAX_TEXT_SIZE);

	return cursor_left(&text) ? xstrndup((const char *)text.next, cursor_left(&text)) : NULL;
}

static char *get_text(struct record_parser *parser)
{
	return get_optional_text(parser) ?: xstrdup("");
}

/* Each of these takes one record, and returns false if that makes no sense. */

static bool parse_recording(struct record_parser *parser)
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

static bool parse_shard(struct record_parser *parser)
{
	struct origin *origin = array_last(&parser->profile->origins);
	uint32_t shard = get_up_to(parser, origin->shard_count - 1);
	bool ascends = !origin->shards.count || *array_last(&origin->shards) < shard;

	array_push(&origin->shards, shard);
	return ascends;
}

static bool parse_snapshot(struct record_parser *parser)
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

static bool parse_counter(struct record_parser *parser)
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

static bool parse_thread(struct record_parser *parser)
{
	struct thread_count thread = { 0 };

	thread.key.pid = get_signed(parser);
	thread.key.tid = get_signed(parser);
	thread.key.snapshot = get_up_to(parser, UINT32_MAX);

	struct cursor name = get_bytes(parser, sizeof(thread.name) - 1);

	if (cursor_left(&name))
		memcpy(thread.name, name.next, cursor_left(&name));
	thread.cost.count = get(parser);
	thread.first_time = get(parser);
	thread.last_time = get(parser);
	thread.cost.period = get(parser);
	thread.off_cpu = get(parser);
	thread.cost.elapsed = get_elapsed(parser);
	array_push(&array_last(&parser->profile->origins)->threads, thread);
	return true;
}

static bool parse_image(struct record_parser *parser)
{
	size_t index = parser->profile->stubs.count;
	struct image_stub stub;

	image_stub_init(&stub);
	stub.identity = get_text(parser);
	stub.path = get_text(parser);
	stub.base = get_image(parser);
	stub.problem = get_optional_text(parser);
	stub.hint = get_optional_text(parser);
	return profile_add_stub(parser->profile, &stub) == index && index < MAX_IMAGES;
}

static bool parse_extent(struct record_parser *parser)
{
	struct image_layout *layout = &array_last(&parser->profile->stubs)->layout;
	struct image_extent extent = { 0 };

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

static bool parse_symbol(struct record_parser *parser)
{
	uint64_t start = get(parser);
	uint64_t size = get(parser);
	AUTO_FREE char *name = get_text(parser);

	image_stub_add_symbol(array_last(&parser->profile->stubs), start, size, name);
	return true;
}

/* Makes the run. NULL if its place is impossible or taken. */
static struct run_count *parse_run_key(struct record_parser *parser)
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

static bool parse_run(struct record_parser *parser)
{
	struct run_count *run = parse_run_key(parser);

	if (!run)
		return false;

	uint64_t *total = &parser->profile->total.count;

	run->kind = get_up_to(parser, BRANCH_WAYPOINT);
	run->trait = get_up_to(parser, TRAIT_TRANSACTION_START);
	run->count = get_up_to(parser, (UINT64_MAX - *total) / run->key.length);
	run->taken = run->count - get_up_to(parser, run->count);
	run->direct_taken = run->taken - get_up_to(parser, run->taken);
	run->displacement = get_signed(parser);
	run->revisit_span = get(parser);
	run->revisit_intervals = get(parser);
	for (size_t i = 0; i < METERS && cursor_left(&parser->fields); i++)
		array_reach(&parser->counts->shares, parser->counts->runs.count - 1)->parts[i] =
			get(parser);
	*total += run->count * run->key.length;
	return true;
}

static bool parse_edge(struct record_parser *parser)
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

static bool parse_gaps(struct record_parser *parser)
{
	parser->counts->gaps[GAP_OVERFLOW] += get(parser);
	parser->counts->gaps[GAP_LOST] += get(parser);
	parser->counts->gaps[GAP_BAD_PACKET] += get(parser);
	parser->counts->skipped_bytes += get(parser);
	return true;
}

static bool parse_damage(struct record_parser *parser)
{
	parser->counts->damaged += get(parser);
	return true;
}

static bool parse_fate(struct record_parser *parser)
{
	struct recording *facts = &array_last(&parser->profile->origins)->facts;

	facts->fate = get_up_to(parser, NOTE_FATE_ENDED);
	facts->exit_status = get_up_to(parser, UINT8_MAX);
	return true;
}

static bool parse_loss(struct record_parser *parser)
{
	AUTO_FREE char *reason = get_text(parser);

	recording_explain_loss(&array_last(&parser->profile->origins)->facts, reason, get(parser));
	return true;
}

static bool parse_uncounted_loop(struct record_parser *parser)
{
	struct uncounted_loop loop;

	loop.image = get_image(parser);
	loop.offset = get(parser);
	hashmap_insert(&parser->counts->uncounted_loops, &loop);
	return loop.image != NO_IMAGE;
}

static bool parse_no_code(struct record_parser *parser)
{
	uint32_t image = get_image(parser);
	uint64_t gaps = get(parser);
	uint64_t first = get(parser);

	counts_add_missing(parser->counts, image, first, first + get(parser), gaps);
	return true;
}

static bool parse_boundary(struct record_parser *parser)
{
	struct unit_boundary boundary = { 0 };

	boundary.recording = get(parser);
	boundary.queue = get_up_to(parser, UINT32_MAX);
	boundary.begin = get(parser);
	boundary.end = get(parser);
	boundary.has_break = get(parser);
	boundary.first_time = get(parser);
	array_push(&parser->profile->counts.boundaries, boundary);
	return true;
}

static bool parse_interval(struct record_parser *parser)
{
	struct trace_interval interval = { 0 };

	if (!parser->profile->counts.boundaries.count)
		return false;
	interval.tid = get_signed(parser);
	interval.residency.from = get(parser);
	interval.residency.until = get(parser);
	interval.closed_before = get(parser);
	interval.closed_after = get(parser);
	array_push(&array_last(&parser->profile->counts.boundaries)->intervals, interval);
	return true;
}

static bool parse_visit(struct record_parser *parser)
{
	const struct counts *counts = parser->counts;

	if (!counts->boundaries.count || !array_last(&counts->boundaries)->intervals.count)
		return false;

	struct trace_interval *interval = array_last(&array_last(&counts->boundaries)->intervals);
	struct visit visit =
		interval->visits.count ? *array_last(&interval->visits) : (struct visit){ 0 };

	visit.run += get_signed(parser);
	visit.count = get(parser);
	visit.first += zigzag_decode(get(parser));
	visit.last = visit.first + zigzag_decode(get(parser));
	array_push(&interval->visits, visit);
	return visit.run < parser->counts->runs.count && visit.count;
}

static bool parse_sampling(struct record_parser *parser)
{
	struct sampling *sampling = &array_last(&parser->profile->origins)->sampling;

	sampling->asleep = get(parser);
	sampling->least_period = get(parser);
	sampling->most_period = get(parser);
	sampling->has_chains = get(parser);
	sampling->lacks_user_chains = get(parser);
	sampling->has_switches = get(parser);
	sampling->cut_chains = get(parser);
	sampling->broken_chains = get(parser);
	sampling->follows_frame_pointers = get(parser);
	parser->profile->is_sampled = true;
	return ++parser->sampled_origins == parser->profile->origins.count;
}

static bool parse_context(struct record_parser *parser)
{
	struct profile *profile = parser->profile;
	size_t known = profile->contexts.count;
	struct context_key key = { 0 };

	key.caller = get_up_to(parser, known) - 1;
	key.image = get_image(parser);
	key.offset = get(parser);

	struct call_context *context = hashmap_insert(&profile->contexts, &key);

	context->cost.count = get_up_to(parser, UINT64_MAX - profile->total.count);
	context->cost.period = get_up_to(parser, UINT64_MAX - profile->total.period);
	cost_add(&profile->total, context->cost);
	return profile->is_sampled && profile->contexts.count > known && known < MAX_CONTEXTS;
}

static bool parse_timed(struct record_parser *parser)
{
	array_last(&parser->profile->origins)->is_timed = true;
	return true;
}

static bool parse_stamps(struct record_parser *parser)
{
	for (size_t i = 0; i < METERS; i++)
		parser->counts->stamps[i] += get(parser);
	return true;
}

static struct instruction_place get_instruction_place(struct record_parser *parser)
{
	struct instruction_place place = { .image = get_image(parser) };

	place.mode = get_up_to(parser, ISA_T32);
	place.offset = get(parser);
	return place;
}

static bool parse_wait(struct record_parser *parser)
{
	struct instruction_place place = get_instruction_place(parser);

	elapsed_add(counts_find_wait(parser->counts, place), get_elapsed(parser));
	return place.image != NO_IMAGE;
}

static bool parse_mark(struct record_parser *parser)
{
	struct wait_mark mark = { .recording = get(parser) };

	mark.queue = get_up_to(parser, UINT32_MAX);
	mark.unit = get(parser);
	mark.order = get_up_to(parser, UINT32_MAX);
	mark.kind = get_up_to(parser, MARK_BREAK);
	mark.time = get(parser);
	mark.window = get(parser);
	mark.thread = get_up_to(parser, UINT32_MAX);
	mark.key.pid = get_signed(parser);
	mark.key.tid = get_signed(parser);
	mark.key.snapshot = get_up_to(parser, UINT32_MAX);
	mark.place = get_instruction_place(parser);
	mark.part = get_up_to(parser, ELAPSED_PARTS - 1);
	array_push(&parser->counts->marks, mark);
	return mark.kind != MARK_PAUSE || (mark.place.image != NO_IMAGE && mark.part >= METERS);
}

static bool (*const record_parsers[])(struct record_parser *) = {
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
	[PROFILE_SAMPLING] = parse_sampling,
	[PROFILE_CONTEXT] = parse_context,
	[PROFILE_UNCOUNTED_LOOP] = parse_uncounted_loop,
	[PROFILE_FATE] = parse_fate,
	[PROFILE_LOSS] = parse_loss,
	[PROFILE_DAMAGE] = parse_damage,
	[PROFILE_CALLS] = parse_calls,
	[PROFILE_STACK_FAULTS] = parse_stack_faults,
	[PROFILE_PLACE] = parse_place,
	[PROFILE_SITE] = parse_site,
	[PROFILE_CHAIN] = parse_chain,
	[PROFILE_DIGEST] = parse_digest,
	[PROFILE_STRETCH] = parse_stretch,
	[PROFILE_TIMED] = parse_timed,
	[PROFILE_STAMPS] = parse_stamps,
	[PROFILE_WAIT] = parse_wait,
	[PROFILE_MARK] = parse_mark,
};

/* A recording comes before all else, and an image before its parts. */
static bool parser_has_owner(const struct record_parser *parser, enum profile_record kind)
{
	if (kind == PROFILE_EXTENT || kind == PROFILE_SYMBOL)
		return parser->profile->stubs.count;
	return kind == PROFILE_RECORDING || parser->profile->origins.count;
}

static struct error *parser_take(struct record_parser *parser, struct cursor *records,
				 size_t position)
{
	uint64_t kind = cursor_varint(records);

	parser->fields = cursor_take(records, cursor_varint(records));
	if (records->overrun)
		return error_create("its record at byte %zu is cut short", position);

	bool is_known = kind < ARRAY_SIZE(record_parsers) && record_parsers[kind];

	if (!is_known && kind >= PROFILE_FIRST_OPTIONAL)
		return NULL;
	if (!is_known)
		return error_hint(error_create("it has records of the unknown kind %" PRIu64, kind),
				  "read it with a newer itrace");
	if (!parser_has_owner(parser, kind) || !record_parsers[kind](parser) ||
	    parser->fields.overrun)
		return error_create("its record of kind %" PRIu64 " at byte %zu is not valid", kind,
				    position);
	return NULL;
}

struct error *profile_parse(struct profile *profile, const void *body, size_t size)
{
	struct record_parser parser = { .profile = profile, .counts = &profile->counts };
	struct cursor records = cursor_over(body, size);

	while (cursor_left(&records))
		TRY(parser_take(&parser, &records, size - cursor_left(&records)));
	if (!profile->origins.count)
		return error_create("it names no recording");
	if (profile->is_sampled && (parser.sampled_origins != profile->origins.count ||
				    parser.counts->runs.count || parser.counts->edges.count))
		return error_create("it has both samples and trace");
	profile->source = profile->origins.items[0].source;
	return NULL;
}
