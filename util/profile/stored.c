#include "util/profile/stored.h"

#include "util/base/varint.h"
#include "util/flow/revisit.h"

#define MIXED_SOURCES "mixed"
#define MAX_MISSING_NAMED 8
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

static struct error *profile_identify(const struct profile *profile, uint64_t *identity)
{
	const struct session *session = profile->session;
	const struct recording *recording = &session->recording;
	CLEANUP(buffer_deinit) struct buffer description = { 0 };

	buffer_append_varint(&description, recording->span.first);
	buffer_append_varint(&description, recording->span.last);
	buffer_append_varint(&description, recording->trace_bytes);
	for (size_t i = 0; i < machine_thread_count(session->machine); i++)
		buffer_append_varint(&description, machine_thread_at(session->machine, i)->tid);
	array_for_each(queue, &session->host.queues)
		TRY(queue_describe(*queue, &description));
	/* The queues do not tell a last snapshot that has all the trace from the whole. */
	if (profile->selection->snapshot)
		buffer_append_varint(&description, profile->selection->snapshot);
	if (profile->is_sampled) {
		buffer_append_varint(&description, recording->samples);
		buffer_append_varint(&description, hash_string(profile->source));
	}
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

uint32_t profile_add_stub(struct profile *profile, struct image_stub *stub)
{
	struct image_identity identity = identity_parse(stub->identity, stub->path);

	identity.bytes.size = 0; /* a padded build id is the same id */

	struct stub_index *entry = hashmap_insert(&profile->stub_indices, &identity);

	if (entry->number) {
		image_stub_absorb(&profile->stubs.items[entry->number - 1], stub);
		image_stub_deinit(stub);
	} else {
		array_push(&profile->stubs, *stub);
		entry->number = profile->stubs.count;
	}
	image_stub_init(stub);
	return entry->number - 1;
}

/* Makes stubs of the images that a session's counts name. */
struct capture {
	struct profile *profile;
	uint32_t *indices; /* of the stub of each image, or NO_IMAGE */
};

static struct image_stub *capture_image_stub(struct capture *capture, struct image *image,
					     uint32_t base)
{
	uint32_t *index = &capture->indices[image->index];

	if (*index == NO_IMAGE) {
		struct image_stub stub;

		image_stub_init_from(&stub, image);
		stub.base = base;
		*index = profile_add_stub(capture->profile, &stub);
	}
	return &capture->profile->stubs.items[*index];
}

static struct image_stub *capture_image(struct capture *capture, struct image *image)
{
	struct image_stub *base = capture_image_stub(capture, image->base, IMAGE_STUB_NO_BASE);

	return image == image->base ?
		       base :
		       capture_image_stub(capture, image, capture->indices[image->base->index]);
}

static void capture_place(struct capture *capture, uint32_t index, uint64_t offset)
{
	if (index == NO_IMAGE)
		return;

	struct image *image = image_set_at(capture->profile->images, index);
	const struct symbol *symbol = image_symbol_at(image, offset);
	struct image_stub *owner = capture_image(capture, image);

	if (image != image->base && symbol == image_symbol_at(image->base, offset))
		owner = capture_image(capture, image->base);
	/* A function that only calls tell of is found again from the counts. */
	if (symbol_has_bounds(symbol))
		image_stub_add_symbol(owner, symbol->start, symbol->size, symbol->raw_name);
}

static void capture_places(struct capture *capture, const struct hashmap *places)
{
	hashmap_for_each(const struct call_place, place, places)
		capture_place(capture, place->image, place->offset);
}

static void capture_counts(struct capture *capture, const struct counts *counts)
{
	hashmap_for_each(const struct run_count, run, &counts->runs) {
		const struct run_key *key = &run->key;

		capture_place(capture, key->image, key->offset);
		capture_place(capture, key->image, key->offset + key->size - 1);
		if (run->direct_taken)
			capture_place(capture, key->image,
				      key->offset + key->size + run->displacement);
	}
	hashmap_for_each(const struct edge_count, edge, &counts->edges) {
		capture_place(capture, edge->key.from_image, edge->key.from_offset);
		capture_place(capture, edge->key.to_image, edge->key.to_offset);
	}
	hashmap_for_each(const struct call_context, context, &capture->profile->contexts)
		capture_place(capture, context->key.image, context->key.offset);
	hashmap_for_each(const struct uncounted_loop, loop, &counts->uncounted_loops)
		capture_place(capture, loop->image, loop->offset);
	hashmap_for_each(const struct instruction_wait, wait, &counts->waits)
		capture_place(capture, wait->place.image, wait->place.offset);
	array_for_each(mark, &counts->marks)
		capture_place(capture, mark->place.image, mark->place.offset);
	capture_places(capture, &capture->profile->call_sums.places);
	array_for_each(digest, &capture->profile->digests.list)
		capture_places(capture, &digest->places);
	hashmap_for_each(const struct missing_code, missing, &counts->missing) {
		if (missing->key.image != NO_IMAGE)
			capture_image(capture,
				      image_set_at(capture->profile->images, missing->key.image));
	}
}

/* Adds the contexts of @other, whose images have these @indices here. */
static void contexts_add(struct hashmap *contexts, const struct hashmap *other,
			 const uint32_t *indices)
{
	AUTO_FREE uint32_t *places = xcalloc(other->count, sizeof(*places));

	hashmap_for_each(const struct call_context, context, other) {
		struct context_key key = context->key;

		if (key.image != NO_IMAGE)
			key.image = indices[key.image];
		if (key.caller != CONTEXT_NO_CALLER)
			key.caller = places[key.caller];

		struct call_context *sum = hashmap_insert(contexts, &key);

		cost_add(&sum->cost, context->cost);
		places[hashmap_index(other, context)] = hashmap_index(contexts, sum);
	}
}

static void profile_renumber_calls(struct profile *profile, const uint32_t *indices)
{
	call_places_renumber(&profile->call_sums.places, indices);
	array_for_each(digest, &profile->digests.list)
		call_places_renumber(&digest->places, indices);
}

static struct error *origin_init(struct origin *origin, const struct profile *profile,
				 const struct count_options *options)
{
	const struct recording *recording = profile->recording;

	*origin = (struct origin){
		.selection = selection_identify(profile->selection),
		.source = xstrdup(profile->source),
		.has_flow = profile->has_flow,
		.has_calls = !profile->is_sampled && profile->calls.wanted & CALLS_TREE,
		.has_every_call = !profile->is_sampled && profile_has_every_call(profile),
		.is_timed = profile->is_timed,
		.sampling = profile->sampling,
		.shard_count = max_u64(options->shard_count, 1),
	};
	array_push(&origin->shards, options->shard);
	recording_init(&origin->facts);
	recording_add(&origin->facts, recording, 0);
	origin->facts.unit = recording->unit;
	origin->facts.command = recording->command ? xstrdup(recording->command) : NULL;
	hashmap_for_each(const struct thread_count, thread, &profile->counts.threads)
		array_push(&origin->threads, *thread);
	return profile_identify(profile, &origin->identity);
}

struct error *profile_detach(struct profile *profile, const struct count_options *options)
{
	size_t image_count = image_set_count(profile->images);
	AUTO_FREE uint32_t *indices = xcalloc(image_count, sizeof(*indices));
	struct origin *origin = array_reach(&profile->origins, 0);

	TRY(origin_init(origin, profile, options));
	if (origin->has_calls && origin->shard_count == 1)
		TRY(profile_sum_calls(profile, CALLS_TREE, options));
	array_for_each(digest, &profile->digests.list)
		digest->recording = origin->identity;
	array_for_each(boundary, &profile->counts.boundaries)
		boundary->recording = origin->identity;
	array_for_each(mark, &profile->counts.marks)
		mark->recording = origin->identity;
	for (size_t i = 0; i < image_count; i++)
		indices[i] = NO_IMAGE;
	capture_counts(&(struct capture){ profile, indices }, &profile->counts);
	counts_renumber(&profile->counts, indices);
	profile_renumber_calls(profile, indices);

	CLEANUP(hashmap_deinit) struct hashmap contexts = profile->contexts;

	contexts_init(&profile->contexts);
	contexts_add(&profile->contexts, &contexts, indices);
	profile->images = NULL;
	return NULL;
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

/* Takes the shards of @other, which is of the same recording, unless they overlap with its own. */
static struct error *origin_absorb(struct origin *origin, const struct origin *other)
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
	origin->is_timed &= other->is_timed;
	origin->has_calls &= other->has_calls;
	origin->has_every_call &= other->has_every_call;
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
	return a->key.tid == b->key.tid && a->cost.count && b->cost.count &&
	       ((a->key.snapshot && a->key.snapshot == b->key.snapshot) ||
		(a->first_time <= b->last_time && b->first_time <= a->last_time));
}

static bool origin_may_overlap(const struct origin *origin, const struct origin *other)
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

static struct error *profile_add_origin(struct profile *profile, struct origin *added)
{
	array_for_each(origin, &profile->origins) {
		if (origin->identity == added->identity)
			return origin_absorb(origin, added);
	}
	array_push(&profile->origins, *added);
	*added = (struct origin){ 0 };
	return NULL;
}

static struct error *profile_check_addend(const struct profile *profile,
					  const struct profile *other)
{
	if (!profile->origins.count || !(profile->is_sampled || other->is_sampled) ||
	    profiles_share_event(profile, other))
		return NULL;
	return error_create("its %s of %s do not add up with %s of %s",
			    other->is_sampled ? "samples" : "instructions", other->source,
			    profile->is_sampled ? "samples" : "instructions", profile->source);
}

struct error *profile_merge(struct profile *profile, struct profile *other)
{
	AUTO_FREE uint32_t *indices = xcalloc(other->stubs.count, sizeof(*indices));
	struct cost *total = &profile->total;

	TRY(profile_check_addend(profile, other));
	if (__builtin_add_overflow(total->count, other->total.count, &total->count) ||
	    __builtin_add_overflow(total->period, other->total.period, &total->period))
		return error_create("the sum of the %s does not fit in 64 bits",
				    other->is_sampled ? "periods" : "instructions");
	array_for_each(origin, &other->origins)
		TRY(profile_add_origin(profile, origin));
	profile->source = profile->origins.items[0].source;
	profile->is_sampled = other->is_sampled;
	for (size_t i = 0; i < other->stubs.count; i++) {
		struct image_stub *stub = &other->stubs.items[i];

		if (stub->base != IMAGE_STUB_NO_BASE)
			stub->base = indices[stub->base];
		indices[i] = profile_add_stub(profile, stub);
	}
	counts_renumber(&other->counts, indices);
	counts_merge(&profile->counts, &other->counts);
	contexts_add(&profile->contexts, &other->contexts, indices);
	profile_renumber_calls(other, indices);
	call_sums_add(&profile->call_sums, &other->call_sums);
	array_for_each(digest, &other->digests.list)
		array_push(&profile->digests.list, *digest);
	other->digests.list.count = 0;
	return NULL;
}

bool profile_has_stored_calls(const struct profile *profile)
{
	array_for_each(origin, &profile->origins) {
		if (!origin->has_calls)
			return false;
	}
	return true;
}

static void origin_tell_missing(const struct origin *origin, const struct notifier *notifier)
{
	size_t missing = origin->shard_count - origin->shards.count;
	CLEANUP(buffer_deinit) struct buffer list = { 0 };

	for (uint32_t shard = 0, present = 0; shard - present < min_u64(missing, MAX_MISSING_NAMED);
	     shard++) {
		if (present < origin->shards.count && origin->shards.items[present] == shard)
			present++;
		else
			buffer_printf(&list, "%s%u/%u", list.size ? ", " : "", shard + 1,
				      origin->shard_count);
	}
	if (missing)
		notify(notifier, "a recording lacks shard%s %s%s, so the counts are not exact",
		       plural(missing), buffer_string(&list),
		       missing > MAX_MISSING_NAMED ? " and more" : "");
}

static bool has_overlap(const struct profile *profile)
{
	array_for_each(origin, &profile->origins) {
		for (const struct origin *other = profile->origins.items; other < origin; other++) {
			if (origin_may_overlap(origin, other))
				return true;
		}
	}
	return false;
}

void profile_warn_of_origins(const struct profile *profile, const struct notifier *notifier)
{
	bool is_selection = false;

	array_for_each(origin, &profile->origins) {
		origin_tell_missing(origin, notifier);
		is_selection |= origin->selection != selection_identify(&(struct selection){ 0 });
	}
	if (is_selection)
		notify(notifier,
		       "the profile has only what was selected from a recording when it was exported");
	if (has_overlap(profile))
		notify(notifier,
		       "warning: what --snapshot selected overlaps another profile of its recording, and may be counted twice\n"
		       "merge only the whole recording, which counts what its snapshots share once");
}

static void profile_tell_absent(const struct profile *profile, const struct notifier *notifier)
{
	const char *first = NULL;
	size_t count = 0;

	for (size_t i = 0; i < profile->stubs.count; i++) {
		struct image *image = image_set_at(profile->images, i);

		if (!profile->stubs.items[i].problem && image_problem(image) && !count++)
			first = image->path;
	}
	if (count)
		notify(notifier,
		       "%s%s not found: counts and names are stored, but lines and code need --symfs or --buildid-dir",
		       first, count > 1 ? " and other images are" : " is");
}

struct error *profile_find_images(struct profile *profile, const struct image_search *search,
				  const struct notifier *notifier)
{
	TRY(image_search_check(search));
	profile->images = image_set_create(search);
	for (size_t i = 0; i < profile->stubs.count; i++) {
		const struct image_stub *stub = &profile->stubs.items[i];
		struct image *image = image_stub_open(stub, profile->images);

		if (image->index != i)
			return error_create("the profile's image %s is not distinct", stub->path);
		if (stub->base < i)
			image->base = image_set_at(profile->images, stub->base)->base;
	}
	profile_tell_absent(profile, notifier);
	return NULL;
}

static int origin_compare(const void *left, const void *right)
{
	const struct origin *a = *(struct origin *const *)left;
	const struct origin *b = *(struct origin *const *)right;

	return compare_u64(a->facts.span.first, b->facts.span.first) ?:
		       compare_u64(a->identity, b->identity);
}

/* Snapshots are numbered on through the recordings. Returns the highest number so far. */
static uint32_t profile_take_origin(struct profile *profile, const struct origin *origin,
				    uint32_t snapshots_before)
{
	uint32_t highest = origin->facts.aux_samples;

	recording_add(&profile->summed, &origin->facts, snapshots_before);
	array_for_each(snapshot, &origin->facts.snapshots)
		highest = max_u64(highest, snapshot->number);
	array_for_each(thread, &origin->threads) {
		struct thread_count numbered = *thread;

		numbered.key.snapshot += thread->key.snapshot ? snapshots_before : 0;
		counts_add_thread(&profile->counts, &numbered);
	}
	return snapshots_before + highest;
}

static void sampling_add(struct sampling *sum, const struct sampling *sampling)
{
	sum->asleep += sampling->asleep;
	sum->least_period = min_u64(sum->least_period, sampling->least_period);
	sum->most_period = max_u64(sum->most_period, sampling->most_period);
	sum->cut_chains += sampling->cut_chains;
	sum->broken_chains += sampling->broken_chains;
	sum->has_chains &= sampling->has_chains;
	sum->lacks_user_chains |= sampling->lacks_user_chains;
	sum->follows_frame_pointers |= sampling->follows_frame_pointers;
	sum->has_switches &= sampling->has_switches;
}

void profile_sum_origins(struct profile *profile)
{
	size_t count = profile->origins.count;
	AUTO_FREE struct origin **sorted = xcalloc(count, sizeof(*sorted));

	for (size_t i = 0; i < count; i++)
		sorted[i] = &profile->origins.items[i];
	qsort(sorted, count, sizeof(*sorted), origin_compare);

	const char *command = sorted[0]->facts.command;
	uint32_t snapshots = 0;

	profile->recording = &profile->summed;
	profile->source = sorted[0]->source;
	profile->has_flow = !profile->is_sampled;
	profile->summed.unit = sorted[0]->facts.unit;
	profile->sampling = sorted[0]->sampling;
	profile->is_timed = !profile->is_sampled;
	profile->sampling.asleep = 0;
	profile->sampling.cut_chains = profile->sampling.broken_chains = 0;
	for (size_t i = 0; i < count; i++) {
		struct origin *origin = sorted[i];

		origin->snapshots_before = snapshots;
		profile->is_timed &= origin->is_timed;
		snapshots = profile_take_origin(profile, origin, snapshots);
		sampling_add(&profile->sampling, &origin->sampling);
		profile->has_flow &= origin->has_flow;
		profile->missing_shards += origin->shard_count - origin->shards.count;
		if (!profile->is_sampled && strcmp(origin->source, profile->source) != 0)
			profile->source = MIXED_SOURCES;
		if (origin->facts.unit != profile->summed.unit)
			profile->summed.unit = RECORDING_MIXED_UNITS;
		if (command && strcmp(origin->facts.command ?: "", command) != 0)
			command = NULL;
	}
	profile->summed.command = command ? xstrdup(command) : NULL;
}
