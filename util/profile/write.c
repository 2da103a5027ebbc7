/* Writes a stored profile. */
#include <zstd.h>

#include "util/base/varint.h"
#include "util/flow/revisit.h"
#include "util/profile/stored.h"

#define COMPRESSION_LEVEL 6

struct record_writer {
	const struct profile *profile;
	struct buffer body;
	struct buffer fields; /* of the record being made */
};

static void put(struct record_writer *writer, uint64_t number)
{
	buffer_append_varint(&writer->fields, number);
}

static void put_signed(struct record_writer *writer, int64_t number)
{
	put(writer, zigzag_encode(number));
}

/* An index plus one, so that none is 0. */
static void put_index(struct record_writer *writer, uint32_t index)
{
	put(writer, (uint32_t)(index + 1));
}

static void put_text(struct record_writer *writer, const char *text)
{
	buffer_append_sized(&writer->fields, text, text ? strnlen(text, PROFILE_MAX_TEXT_SIZE) : 0);
}

static void put_elapsed(struct record_writer *writer, struct elapsed elapsed)
{
	for (size_t i = 0; i < ELAPSED_PARTS; i++)
		put(writer, elapsed.parts[i]);
}

static void put_place(struct record_writer *writer, struct instruction_place place)
{
	put_index(writer, place.image);
	put(writer, place.mode);
	put(writer, place.offset);
}

static void end_record(struct record_writer *writer, enum profile_record kind)
{
	buffer_append_varint(&writer->body, kind);
	buffer_append_sized(&writer->body, writer->fields.bytes, writer->fields.size);
	writer->fields.size = 0;
}

static void write_recording(struct record_writer *writer, const struct origin *origin)
{
	const struct recording *facts = &origin->facts;

	put(writer, origin->identity);
	put(writer, origin->selection);
	put(writer, origin->shard_count);
	put_text(writer, origin->source);
	put_text(writer, facts->command);
	put(writer, facts->mode);
	put(writer, origin->has_flow);
	put(writer, facts->unit);
	put(writer, facts->incomplete);
	put(writer, facts->span.first);
	put(writer, facts->span.last);
	put(writer, facts->samples);
	put(writer, facts->aux_samples);
	put(writer, facts->trace_bytes);
	put(writer, facts->duplicate_bytes);
	put(writer, facts->lost_records);
	put(writer, facts->lost_samples);
	put(writer, facts->is_excerpt);
	end_record(writer, PROFILE_RECORDING);
}

static void write_snapshot(struct record_writer *writer, const struct snapshot_facts *snapshot)
{
	put(writer, snapshot->number);
	put(writer, snapshot->time);
	put_signed(writer, snapshot->tid);
	put(writer, snapshot->bytes);
	put_text(writer, snapshot->reason);
	end_record(writer, PROFILE_SNAPSHOT);
}

static void write_counter(struct record_writer *writer, const struct counter_total *counter)
{
	put_text(writer, counter->event);
	put_signed(writer, counter->cpu);
	put(writer, counter->value);
	put(writer, counter->scaled);
	end_record(writer, PROFILE_COUNTER);
}

static void write_thread(struct record_writer *writer, const struct thread_count *thread)
{
	put_signed(writer, thread->key.pid);
	put_signed(writer, thread->key.tid);
	put(writer, thread->key.snapshot);
	put_text(writer, thread->name);
	put(writer, thread->cost.count);
	put(writer, thread->first_time);
	put(writer, thread->last_time);
	put(writer, thread->cost.period);
	put(writer, thread->off_cpu);
	put_elapsed(writer, thread->cost.elapsed);
	end_record(writer, PROFILE_THREAD);
}

static void write_sampling(struct record_writer *writer, const struct sampling *sampling)
{
	put(writer, sampling->asleep);
	put(writer, sampling->least_period);
	put(writer, sampling->most_period);
	put(writer, sampling->has_chains);
	put(writer, sampling->lacks_user_chains);
	put(writer, sampling->has_switches);
	put(writer, sampling->cut_chains);
	put(writer, sampling->broken_chains);
	put(writer, sampling->follows_frame_pointers);
	end_record(writer, PROFILE_SAMPLING);
}

static void write_context(struct record_writer *writer, const struct call_context *context)
{
	put_index(writer, context->key.caller);
	put_index(writer, context->key.image);
	put(writer, context->key.offset);
	put(writer, context->cost.count);
	put(writer, context->cost.period);
	end_record(writer, PROFILE_CONTEXT);
}

static void write_origin(struct record_writer *writer, const struct origin *origin)
{
	write_recording(writer, origin);
	if (writer->profile->is_sampled)
		write_sampling(writer, &origin->sampling);
	if (profile_has_stored_calls(writer->profile)) {
		put(writer, origin->has_every_call);
		put(writer, origin->facts.starts_midway);
		end_record(writer, PROFILE_CALLS);
	}
	if (origin->is_timed)
		end_record(writer, PROFILE_TIMED);
	array_for_each(shard, &origin->shards) {
		put(writer, *shard);
		end_record(writer, PROFILE_SHARD);
	}
	array_for_each(snapshot, &origin->facts.snapshots)
		write_snapshot(writer, snapshot);
	array_for_each(counter, &origin->facts.counters)
		write_counter(writer, counter);
	if (origin->facts.fate) {
		put(writer, origin->facts.fate);
		put(writer, origin->facts.exit_status);
		end_record(writer, PROFILE_FATE);
	}
	array_for_each(loss, &origin->facts.losses) {
		put_text(writer, loss->reason);
		put(writer, loss->gaps);
		end_record(writer, PROFILE_LOSS);
	}
	array_for_each(thread, &origin->threads)
		write_thread(writer, thread);
}

static void write_image_stub(struct record_writer *writer, const struct image_stub *stub)
{
	put_text(writer, stub->identity);
	put_text(writer, stub->path);
	put_index(writer, stub->base);
	put_text(writer, stub->problem);
	put_text(writer, stub->hint);
	end_record(writer, PROFILE_IMAGE);
	array_for_each(extent, &stub->layout.extents) {
		put(writer, extent->offset);
		put(writer, extent->size);
		put(writer, extent->address);
		buffer_append_sized(&writer->fields, extent->bytes,
				    extent->bytes ? extent->size : 0);
		end_record(writer, PROFILE_EXTENT);
	}
	hashmap_for_each(const struct image_stub_symbol, symbol, &stub->symbols) {
		put(writer, symbol->start);
		put(writer, symbol->size);
		put_text(writer, symbol->name);
		end_record(writer, PROFILE_SYMBOL);
	}
}

static void write_runs(struct record_writer *writer, const struct counts *counts)
{
	uint64_t previous_end = 0;

	hashmap_for_each(const struct run_count, run, &counts->runs) {
		size_t index = run - counts_run_at(counts, 0);

		put_index(writer, run->key.image);
		put(writer, run->key.mode);
		put(writer, zigzag_encode(run->key.offset - previous_end));
		buffer_append_sized(&writer->fields, counts_sizes(counts, run), run->key.length);
		put(writer, run->kind);
		put(writer, run->trait);
		put(writer, run->count);
		put(writer, run->count - run->taken);
		put(writer, run->taken - run->direct_taken);
		put_signed(writer, run->displacement);
		put(writer, run->revisit_span);
		put(writer, run->revisit_intervals);
		for (size_t i = 0; index < counts->shares.count && i < METERS; i++)
			put(writer, counts->shares.items[index].parts[i]);
		end_record(writer, PROFILE_RUN);
		previous_end = run->key.offset + run->key.size;
	}
}

static void write_edge(struct record_writer *writer, const struct edge_count *edge)
{
	put_index(writer, edge->key.from_image);
	put(writer, edge->key.from_mode);
	put(writer, edge->key.from_offset);
	put_index(writer, edge->key.to_image);
	put(writer, edge->key.to_mode);
	put(writer, edge->key.to_offset);
	put(writer, edge->kind);
	put(writer, edge->trait);
	put(writer, edge->count);
	end_record(writer, PROFILE_EDGE);
}

static void write_gaps(struct record_writer *writer, const struct counts *counts)
{
	put(writer, counts->gaps[GAP_OVERFLOW]);
	put(writer, counts->gaps[GAP_LOST]);
	put(writer, counts->gaps[GAP_BAD_PACKET]);
	put(writer, counts->skipped_bytes);
	end_record(writer, PROFILE_GAPS);
	if (counts->damaged) {
		put(writer, counts->damaged);
		end_record(writer, PROFILE_DAMAGE);
	}
	hashmap_for_each(const struct missing_code, missing, &counts->missing) {
		put_index(writer, missing->key.image);
		put(writer, missing->gaps);
		put(writer, missing->first);
		put(writer, missing->last - missing->first);
		end_record(writer, PROFILE_NO_CODE);
	}
	hashmap_for_each(const struct uncounted_loop, loop, &counts->uncounted_loops) {
		put_index(writer, loop->image);
		put(writer, loop->offset);
		end_record(writer, PROFILE_UNCOUNTED_LOOP);
	}
}

static void write_mark(struct record_writer *writer, const struct wait_mark *mark)
{
	put(writer, mark->recording);
	put(writer, mark->queue);
	put(writer, mark->unit);
	put(writer, mark->order);
	put(writer, mark->kind);
	put(writer, mark->time);
	put(writer, mark->window);
	put(writer, mark->thread);
	put_signed(writer, mark->key.pid);
	put_signed(writer, mark->key.tid);
	put(writer, mark->key.snapshot);
	put_place(writer, mark->place);
	put(writer, mark->part);
	end_record(writer, PROFILE_MARK);
}

static void write_waits(struct record_writer *writer, const struct counts *counts)
{
	for (size_t i = 0; i < METERS; i++)
		put(writer, counts->stamps[i]);
	end_record(writer, PROFILE_STAMPS);
	hashmap_for_each(const struct instruction_wait, wait, &counts->waits) {
		put_place(writer, wait->place);
		put_elapsed(writer, wait->elapsed);
		end_record(writer, PROFILE_WAIT);
	}
	array_for_each(mark, &counts->marks)
		write_mark(writer, mark);
}

static void write_interval(struct record_writer *writer, const struct trace_interval *interval)
{
	struct visit previous = { 0 };

	put_signed(writer, interval->tid);
	put(writer, interval->residency.from);
	put(writer, interval->residency.until);
	put(writer, interval->closed_before);
	put(writer, interval->closed_after);
	end_record(writer, PROFILE_INTERVAL);
	array_for_each(visit, &interval->visits) {
		put_signed(writer, (int64_t)visit->run - previous.run);
		put(writer, visit->count);
		put(writer, zigzag_encode(visit->first - previous.first));
		put(writer, zigzag_encode(visit->last - visit->first));
		end_record(writer, PROFILE_VISIT);
		previous = *visit;
	}
}

static void write_boundary(struct record_writer *writer, const struct unit_boundary *boundary)
{
	put(writer, boundary->recording);
	put(writer, boundary->queue);
	put(writer, boundary->begin);
	put(writer, boundary->end);
	put(writer, boundary->has_break);
	put(writer, boundary->first_time);
	end_record(writer, PROFILE_BOUNDARY);
	array_for_each(interval, &boundary->intervals)
		write_interval(writer, interval);
}

static void write_places(struct record_writer *writer, const struct hashmap *places)
{
	hashmap_for_each(const struct call_place, place, places) {
		put_index(writer, place->image);
		put(writer, place->offset);
		end_record(writer, PROFILE_PLACE);
	}
}

static void write_site(struct record_writer *writer, const struct site_sums *site)
{
	const struct site_times times = call_sums_site_times(&writer->profile->call_sums, site);

	put_index(writer, site->key.site);
	put_index(writer, site->key.caller);
	put_index(writer, site->key.callee);
	put(writer, site->frames);
	put(writer, site->calls);
	put(writer, site->self);
	put(writer, site->callee_total);
	put(writer, site->arc_total);
	put(writer, site->site_total);
	put_elapsed(writer, times.self);
	put_elapsed(writer, times.callee_total);
	put_elapsed(writer, times.arc_total);
	put_elapsed(writer, times.site_total);
	end_record(writer, PROFILE_SITE);
}

static void write_call_sums(struct record_writer *writer, const struct call_sums *sums)
{
	for (size_t i = 0; i < STACK_FAULTS; i++)
		put(writer, sums->faults[i]);
	end_record(writer, PROFILE_STACK_FAULTS);
	write_places(writer, &sums->places);
	hashmap_for_each(const struct site_sums, site, &sums->sites)
		write_site(writer, site);
	for (size_t i = CALL_TREE_ROOT + 1; i < sums->chains.count; i++) {
		const struct chain_sums *chain = call_sums_chain_at(sums, i);

		put(writer, i - chain->key.parent);
		put_index(writer, chain->key.function);
		put(writer, chain->self);
		put(writer, chain->calls);
		put_elapsed(writer, call_sums_chain_time(sums, i));
		end_record(writer, PROFILE_CHAIN);
	}
}

static void write_digest(struct record_writer *writer, const struct call_digest *digest)
{
	put(writer, digest->recording);
	buffer_append_sized(&writer->fields, digest->sites.bytes, digest->sites.size);
	buffer_append_sized(&writer->fields, digest->transitions.bytes, digest->transitions.size);
	buffer_append_sized(&writer->fields, digest->log.bytes, digest->log.size);
	put(writer, digest->is_timed);
	end_record(writer, PROFILE_DIGEST);
	write_places(writer, &digest->places);
	array_for_each(stretch, &digest->stretches) {
		put(writer, stretch->thread);
		put(writer, stretch->queue);
		put(writer, stretch->unit);
		put(writer, stretch->time);
		put(writer, stretch->size);
		end_record(writer, PROFILE_STRETCH);
	}
}

static struct buffer profile_encode(const struct profile *profile)
{
	const struct counts *counts = &profile->counts;
	struct record_writer writer = { .profile = profile };

	array_for_each(origin, &profile->origins)
		write_origin(&writer, origin);
	array_for_each(stub, &profile->stubs)
		write_image_stub(&writer, stub);
	write_runs(&writer, counts);
	hashmap_for_each(const struct edge_count, edge, &counts->edges)
		write_edge(&writer, edge);
	hashmap_for_each(const struct call_context, context, &profile->contexts)
		write_context(&writer, context);
	write_gaps(&writer, counts);
	write_waits(&writer, counts);
	array_for_each(boundary, &profile->counts.boundaries)
		write_boundary(&writer, boundary);
	if (profile_has_stored_calls(profile)) {
		write_call_sums(&writer, &profile->call_sums);
		array_for_each(digest, &profile->digests.list)
			write_digest(&writer, digest);
	}
	buffer_deinit(&writer.fields);
	return writer.body;
}

struct error *profile_write(const struct profile *profile, struct output *output)
{
	CLEANUP(buffer_deinit) struct buffer body = profile_encode(profile);

	if (body.size > PROFILE_MAX_BODY_SIZE)
		return error_create("cannot write %s: the profile is over the format's limit of %s",
				    output->name, format_size(PROFILE_MAX_BODY_SIZE).text);

	size_t room = ZSTD_compressBound(body.size);
	AUTO_FREE void *frame = xmalloc(room);
	size_t size = ZSTD_compress(frame, room, body.bytes, body.size, COMPRESSION_LEVEL);

	if (ZSTD_isError(size))
		return error_create("cannot compress %s: %s", output->name,
				    ZSTD_getErrorName(size));

	struct profile_header header = {
		.version = htole32(PROFILE_VERSION),
		.checksum = htole32(profile_checksum(frame, size)),
		.frame_size = htole64(size),
		.body_size = htole64(body.size),
	};

	memcpy(header.magic, PROFILE_MAGIC, sizeof(header.magic));
	output_bytes(output, &header, sizeof(header));
	output_bytes(output, frame, size);
	return NULL;
}
