#include "util/stored/origin.h"

#include "util/base/varint.h"

/* So much of each queue goes into the identity: a shard must not have to read all the trace. */
#define WINDOWS_PER_QUEUE 16
#define WINDOW_SIZE (4 * KIB)

static struct error *queue_describe(const struct trace_queue *queue, struct buffer *description)
{
	uint8_t bytes[WINDOW_SIZE];

	buffer_append_varint(description, queue->size);
	for (unsigned int i = 0; queue->size && i < WINDOWS_PER_QUEUE; i++) {
		uint64_t position = queue->size / WINDOWS_PER_QUEUE * i;
		const struct trace_piece *piece =
			&queue->pieces.items[trace_queue_find(queue, position)];
		uint64_t offset = position - piece->position;
		size_t size = min_u64(sizeof(bytes), piece->data.size - offset);

		TRY(trace_piece_read(piece, offset, bytes, size));
		buffer_append_varint(description, hash_bytes(bytes, size));
	}
	return NULL;
}

static struct error *session_identify(const struct session *session, uint64_t *identity)
{
	const struct recording *recording = &session->recording;
	CLEANUP(buffer_deinit) struct buffer description = { 0 };

	buffer_append_varint(&description, recording->span.first);
	buffer_append_varint(&description, recording->span.last);
	buffer_append_varint(&description, recording->trace_bytes);
	for (size_t i = 0; i < machine_thread_count(session->machine); i++)
		buffer_append_varint(&description, machine_thread_at(session->machine, i)->tid);
	array_for_each(queue, &session->queues)
		TRY(queue_describe(*queue, &description));
	*identity = hash_bytes(description.bytes, description.size);
	return NULL;
}

static uint64_t selection_identify(const struct selection *selection)
{
	const struct id_list *lists[] = { &selection->pids, &selection->tids, &selection->cpus };
	CLEANUP(buffer_deinit) struct buffer description = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		buffer_append_varint(&description, lists[i]->ids.count);
		array_for_each(id, &lists[i]->ids)
			buffer_append_varint(&description, *id);
	}
	buffer_append_varint(&description, selection->snapshot);
	array_for_each(range, &selection->times) {
		buffer_append_varint(&description, range->from);
		buffer_append_varint(&description, range->to);
		buffer_append_varint(&description, range->relative);
	}
	return hash_bytes(description.bytes, description.size);
}

bool origin_is_selection(const struct origin *origin)
{
	return origin->selection != selection_identify(&(struct selection){ 0 });
}

struct error *origin_init(struct origin *origin, const struct session *session,
			  const struct count_options *options)
{
	const struct recording *recording = &session->recording;

	*origin = (struct origin){
		.selection = selection_identify(&session->options->selection),
		.source = xstrdup(session->source->name),
		.has_flow = !session->source->without_flow,
		.shard_count = max_u64(options->shard_count, 1),
	};
	array_push(&origin->shards, options->shard);
	recording_init(&origin->facts);
	recording_add(&origin->facts, recording, 0);
	origin->facts.unit = recording->unit;
	origin->facts.command = recording->command ? xstrdup(recording->command) : NULL;
	return session_identify(session, &origin->identity);
}

void origin_deinit(struct origin *origin)
{
	free(origin->source);
	recording_deinit(&origin->facts);
	array_deinit(&origin->shards);
	array_deinit(&origin->threads);
}

static struct error *origin_add_shard(struct origin *origin, uint32_t shard)
{
	size_t place = origin->shards.count;

	while (place && origin->shards.items[place - 1] > shard)
		place--;
	if (place && origin->shards.items[place - 1] == shard)
		return error_create("shard %u/%u of its recording would be counted twice",
				    shard + 1, origin->shard_count);
	array_push(&origin->shards, shard);
	memmove(&origin->shards.items[place + 1], &origin->shards.items[place],
		(origin->shards.count - 1 - place) * sizeof(shard));
	origin->shards.items[place] = shard;
	return NULL;
}

struct error *origin_absorb(struct origin *origin, const struct origin *other)
{
	if (origin->selection != other->selection)
		return error_hint(
			error_create(
				"another selection of its recording is there, which may overlap"),
			"give every shard the same --time, --pid, --tid and --cpu");
	if (origin->shard_count != other->shard_count)
		return error_hint(
			error_create("its recording is there in %u part%s, and here in %u",
				     origin->shard_count, plural(origin->shard_count),
				     other->shard_count),
			"give every shard of a recording the same N in --shard I/N");
	if (origin->shard_count == 1)
		return error_create("its recording would be counted twice");
	array_for_each(shard, &other->shards)
		TRY(origin_add_shard(origin, *shard));
	array_for_each(thread, &other->threads)
		array_push(&origin->threads, *thread);
	return NULL;
}

/* --snapshot N leaves only that snapshot's trace in the queues, which changes the identity. */
static bool is_same_recording(const struct origin *a, const struct origin *b)
{
	return a->facts.mode != RECORDING_FULL && a->selection != b->selection &&
	       a->facts.span.first == b->facts.span.first &&
	       a->facts.span.last == b->facts.span.last &&
	       a->facts.trace_bytes == b->facts.trace_bytes;
}

/* Two snapshots have trace in common if the ring did not wrap between them. */
static bool may_share_trace(const struct thread_count *a, const struct thread_count *b)
{
	return a->key.tid == b->key.tid && a->instructions && b->instructions &&
	       ((a->key.snapshot && a->key.snapshot == b->key.snapshot) ||
		(a->first_time <= b->last_time && b->first_time <= a->last_time));
}

bool origin_may_overlap(const struct origin *origin, const struct origin *other)
{
	if (!is_same_recording(origin, other))
		return false;
	array_for_each(thread, &origin->threads) {
		array_for_each(other_thread, &other->threads) {
			if (may_share_trace(thread, other_thread))
				return true;
		}
	}
	return false;
}
