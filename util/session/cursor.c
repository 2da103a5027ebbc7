#include "util/session/cursor.h"

#include "util/perfdata/checksum.h"

/* Small enough to stay in the processor's cache between being read and being decoded. */
#define WINDOW_SIZE (128 * KIB)
#define SMALL_WINDOW_SIZE (16 * KIB)

/* A longer trace may have its times taken coarsely; see struct decoder. */
#define FINE_TIME_LIMIT MIB

static const struct trace_piece *cursor_piece(const struct trace_cursor *cursor)
{
	return &cursor->queue->pieces.items[cursor->next_piece ? cursor->next_piece - 1 : 0];
}

static struct cpu_occupant cursor_find_thread(const struct trace_cursor *cursor, uint64_t time,
					      int32_t named_tid)
{
	const struct switch_history *switches = &cursor->session->switches;
	const struct trace_piece *piece = cursor_piece(cursor);
	struct cpu_occupant found = { .residency = { 0, UINT64_MAX }, .until = UINT64_MAX };
	/* Without switches the switch history knows only where each thread first ran. */
	bool piece_knows_better = !time || (piece->snapshot && !switches->has_switches);

	found.tid = named_tid != FLOW_NO_TID ? named_tid : piece->tid;
	if (named_tid == FLOW_NO_TID && (piece->tid == FLOW_NO_TID || !piece_knows_better))
		switch_history_find(switches, cursor->queue->cpu, time ? time : piece->time,
				    &found);
	return found;
}

static void cursor_resolve(const struct flow_scope *scope, uint64_t time, int32_t tid,
			   struct flow_context *context)
{
	const struct trace_cursor *cursor = container_of(scope, struct trace_cursor, scope);
	const struct session *session = cursor->session;
	const struct selection *selection = &session->options->selection;
	const struct trace_piece *piece = cursor_piece(cursor);
	struct cpu_occupant running = cursor_find_thread(cursor, time, tid);
	uint64_t until;

	/* Trace that has no time at all is decoded with the code that its process had last. */
	if (!time)
		time = piece->time ? piece->time : UINT64_MAX - 1;
	context->tid = running.tid;
	context->thread = machine_thread(session->machine, running.tid, time);
	context->residency = running.residency;
	context->snapshot = session->recording.mode == RECORDING_SNAPSHOT ? piece->snapshot : 0;

	int32_t pid = context->thread ? context->thread->pid : running.tid;

	context->view = machine_view(session->machine, pid, time);
	context->selected = selection_has_time(selection, session->recording.span, time, &until) &&
			    selection_has_task(selection, pid, running.tid, cursor->queue->cpu);
	context->until = min_u64(min_u64(running.until, context->view.until), until);
}

static bool cursor_is_filtered(const struct flow_scope *scope, const struct region *region,
			       uint64_t address)
{
	const struct trace_source *source =
		container_of(scope, struct trace_cursor, scope)->session->source;

	return source->ops->is_filtered && source->ops->is_filtered(source, region, address);
}

static uint64_t cursor_find_probe(const struct flow_scope *scope, const struct region *region,
				  uint64_t address)
{
	const struct session *session = container_of(scope, struct trace_cursor, scope)->session;
	uint64_t nearest = ISA_MAX_LENGTH;

	array_for_each(probe, &session->recording.probes) {
		uint64_t distance = region_offset(region, address) - probe->offset;

		if (distance < nearest && distance <= address - region->start &&
		    !strcmp(probe->path, region->image->path))
			nearest = distance;
	}
	return nearest < ISA_MAX_LENGTH ? address - nearest : FLOW_NO_ADDRESS;
}

static uint64_t cursor_find_window(const struct flow_scope *scope, uint64_t time)
{
	const struct session *session = container_of(scope, struct trace_cursor, scope)->session;
	uint64_t until;

	/* Both only grow with the time, so their sum changes whenever one does. */
	selection_has_time(&session->options->selection, session->recording.span, time, &until);
	return recording_window_at(&session->recording, time) + until;
}

void trace_cursor_init(struct trace_cursor *cursor, struct session *session,
		       const struct trace_queue *queue, struct flow_cache *cache, uint64_t begin,
		       uint64_t end)
{
	*cursor = (struct trace_cursor){
		.scope = { cursor_resolve, cursor_is_filtered,
			   session->recording.probes.count ? cursor_find_probe : NULL,
			   session->recording.marks_turns, cursor_find_window },
		.session = session,
		.queue = queue,
		.position = begin,
		.end = end,
		.next_piece = begin ? trace_queue_find(queue, begin) + 1 : 0,
	};
	walker_init(&cursor->walker, cache, &cursor->scope);
	cursor->decoder = queue->config->ops->create(queue->config, &cursor->walker);
}

void trace_cursor_start_timer(struct trace_cursor *cursor)
{
	const struct decoder_config *config = cursor->queue->config;
	const struct timer_options options = {
		.has_meter = { [ELAPSED_RUNNING] = config->has_time,
			       [ELAPSED_CYCLES] = config->has_cycles },
		/* The software units read the clock before they write a branch, in any format. */
		.stamps_lead = config->stamps_lead ||
			       cursor->session->recording.unit != NOTE_UNIT_HARDWARE,
		.threads_migrate = cursor->queue->threads_migrate,
		.has_switches = cursor->session->switches.has_switches,
		.queue = cursor->queue->index,
		.unit = cursor->position,
	};

	walker_start_timer(&cursor->walker, &options);
}

void trace_cursor_deinit(struct trace_cursor *cursor)
{
	cursor->queue->config->ops->destroy(cursor->decoder);
	walker_deinit(&cursor->walker);
	buffer_deinit(&cursor->window);
}

/* The bytes of the current piece that have not been read. */
static uint64_t cursor_piece_left(const struct trace_cursor *cursor)
{
	if (!cursor->next_piece)
		return 0;
	return cursor_piece(cursor)->position + cursor_piece(cursor)->data.size - cursor->position;
}

static size_t cursor_window_left(const struct trace_cursor *cursor)
{
	return cursor->window.size - cursor->window_used;
}

bool trace_cursor_is_ready(const struct trace_cursor *cursor)
{
	return !cursor->finished &&
	       (cursor->session->loaded || cursor->may_decode || cursor_piece_left(cursor) ||
		cursor->next_piece < cursor->queue->pieces.count);
}

static void cursor_decode(struct trace_cursor *cursor, size_t wanted)
{
	struct decoder *decoder = cursor->decoder;
	size_t left = cursor_window_left(cursor);
	size_t size = min_u64(left, wanted + DECODER_MAX_CARRY);

	decoder->position = cursor->position - left;
	decoder->reference = cursor_piece(cursor)->reference;
	decoder->coarse_time = flow_cache_counts(cursor->walker.cache) &&
			       cursor->session->recording.trace_bytes > FINE_TIME_LIMIT;
	decoder->stop_at_sync = cursor->position > cursor->end;
	cursor->window_used += cursor->queue->config->ops->decode(
		decoder, cursor->window.bytes + cursor->window_used, size);
	cursor->may_decode = size < left;
	if (cursor->walker.cache->detail != FLOW_COUNTS)
		walker_drain(&cursor->walker);
}

/* What was read so far is not continued by what comes next. */
static void cursor_break_off(struct trace_cursor *cursor)
{
	cursor->skipped_bytes += cursor->decoder->skipped_bytes;
	cursor->queue->config->ops->reset(cursor->decoder);
	cursor->decoder->skipped_bytes = 0;
	cursor->window.size = 0;
	cursor->window_used = 0;
}

/* A full recording misses nothing where a run or a queue ends, so the thread's calls stay open. */
static void cursor_stop(struct trace_cursor *cursor, bool may_go_on)
{
	if (may_go_on && cursor->session->recording.mode == RECORDING_FULL)
		walker_pause(&cursor->walker, cursor->queue->threads_migrate);
	else
		walker_cut(&cursor->walker);
}

static void cursor_finish(struct trace_cursor *cursor)
{
	bool hands_over = cursor->position > cursor->end;

	if (hands_over)
		walker_hand_over(&cursor->walker);
	cursor_break_off(cursor);
	if (!hands_over && cursor->next_piece)
		cursor_stop(cursor, cursor->queue->threads_migrate);
	if (cursor->walker.timer)
		walker_finish_timer(&cursor->walker);
	buffer_deinit(&cursor->window);
	cursor->finished = true;
}

/* A block belongs to the cursor that reads its start, so that it is one gap whoever decodes it. */
static void cursor_pass_damage(struct trace_cursor *cursor, size_t size, enum trace_damage damage)
{
	bool is_own = cursor->position < cursor->end;

	cursor->position += size;
	if (!is_own) {
		cursor_finish(cursor);
		return;
	}
	cursor_break_off(cursor);
	if (damage != TRACE_DAMAGE_BEGINS)
		return;
	cursor->damaged++;
	walker_gap(&cursor->walker, CAUSE_LOST);
	cursor_stop(cursor, false);
}

static struct error *cursor_read(struct trace_cursor *cursor)
{
	const struct trace_piece *piece = cursor_piece(cursor);
	bool is_one_of_many = cursor->walker.cache->walkers.count > 1 && !piece->unpack;
	size_t room = min_u64(cursor_piece_left(cursor),
			      is_one_of_many ? SMALL_WINDOW_SIZE : WINDOW_SIZE);
	enum trace_damage damage = TRACE_IS_SOUND;

	if (cursor->position < cursor->end)
		room = min_u64(room, cursor->end - cursor->position);
	buffer_consume(&cursor->window, cursor->window_used);
	cursor->window_used = 0;

	uint64_t offset = cursor->position - piece->position;
	void *bytes = buffer_extend(&cursor->window, room);
	size_t size = room;

	TRY(piece->unpack ? piece->unpack(piece, offset, bytes, size) :
			    checksum_read_trace(&piece->data, offset, bytes, &size, &damage));
	if (damage) {
		cursor_pass_damage(cursor, size, damage);
		return NULL;
	}
	cursor->window.size -= room - size;
	cursor->position += size;
	cursor->may_decode = true;
	return NULL;
}

static void cursor_enter_piece(struct trace_cursor *cursor)
{
	const struct trace_piece *piece = &cursor->queue->pieces.items[cursor->next_piece];
	const struct trace_piece *last = cursor_piece(cursor);
	struct walker *walker = &cursor->walker;

	if (piece->link != PIECE_CONTINUES && cursor->position > cursor->end) {
		cursor_finish(cursor);
		return;
	}
	if (piece->link != PIECE_CONTINUES) {
		cursor_break_off(cursor);
		if (piece->link == PIECE_AFTER_LOSS)
			walker_gap(walker, CAUSE_LOST);
		if (cursor->next_piece)
			cursor_stop(cursor, piece->link == PIECE_RESTARTS);
	}
	/* A pipe may have brought records that change the answer. */
	if (!cursor->session->loaded || piece->snapshot != last->snapshot ||
	    piece->tid != last->tid || piece->time != last->time) {
		walker_drain(walker);
		walker->context_is_stale = true;
	}
	if (cursor->next_piece && !cursor->session->loaded && !last->snapshot && !last->unpack)
		chunk_store_release(&cursor->session->chunks, &last->data);
	cursor->next_piece++;
}

struct error *trace_cursor_advance(struct trace_cursor *cursor, size_t size)
{
	while (!cursor->may_decode && trace_cursor_is_ready(cursor)) {
		if (cursor_piece_left(cursor))
			TRY(cursor_read(cursor));
		else if (cursor->next_piece < cursor->queue->pieces.count)
			cursor_enter_piece(cursor);
		else
			cursor_finish(cursor);
	}
	if (cursor->finished || !cursor->may_decode)
		return NULL;
	cursor_decode(cursor, size);
	if (cursor->decoder->stopped)
		cursor_finish(cursor);
	return NULL;
}
