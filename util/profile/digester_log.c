/* Writes a call digest. */
#include "util/base/varint.h"
#include "util/profile/digester.h"

static void buffer_append_numbers(struct buffer *buffer, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		buffer_append_varint(buffer, numbers[i]);
}

#define APPEND_NUMBERS(buffer, ...)                                      \
	buffer_append_numbers(buffer, (const uint64_t[]){ __VA_ARGS__ }, \
			      ARRAY_SIZE(((const uint64_t[]){ __VA_ARGS__ })))

/* A place is written as its index plus one, so that none is 0. */
static uint32_t digester_place_number(struct digester *digester, const struct region *region,
				      uint64_t address)
{
	if (!region || address == FLOW_NO_ADDRESS)
		return 0;
	return 1 + call_places_add(&digester->digest.places,
				   (struct call_place){ region_offset(region, address),
							region->image->index });
}

uint32_t digester_find_site(struct digester *digester, const struct digest_site_key *key,
			    const struct function *function)
{
	size_t known = digester->sites.count;
	struct digest_site *site = hashmap_insert(&digester->sites, key);

	if (digester->sites.count == known)
		return site - digester_site(digester, 0);

	uint64_t arc = (uint64_t)key->caller << 32 | key->callee;
	uint32_t place = digester_place_number(digester, key->region, key->address);

	site->function = function;
	site->arc = hashmap_index(&digester->arcs, hashmap_insert(&digester->arcs, &arc));
	array_reach(&digester->arc_depths, site->arc);
	array_reach(&digester->function_depths, key->callee);
	if (digester->options.is_timed)
		array_reach(&digester->site_times, known);
	APPEND_NUMBERS(&digester->digest.sites, key->caller + 1, key->callee + 1, place,
		       key->address, key->size, key->origin, key->at_entry, key->is_stub);
	return known;
}

void digester_write_operation(struct digester *digester, enum digest_operation operation,
			      uint64_t argument)
{
	buffer_append_varint(&digester->digest.log, argument << DIGEST_OPERATION_BITS | operation);
}

void digester_write_transition(struct digester *digester, uint32_t index, uint64_t instructions)
{
	struct digest_transition *known = digester_transition(digester, index);
	const struct transition *transition = &known->transition;

	if (!known->number) {
		uint32_t place =
			digester_place_number(digester, transition->region, transition->from);

		known->number = ++digester->written_transitions;
		APPEND_NUMBERS(&digester->digest.transitions, transition->kind, transition->flags,
			       (uint32_t)(known->source + 1), known->target + 1, place,
			       transition->from, transition->size, transition->to,
			       transition->window);
	}
	digester_write_operation(digester, DIGEST_FOLLOW, known->number - 1);
	buffer_append_varint(&digester->digest.log, instructions);
}

static void buffer_append_elapsed(struct buffer *buffer, struct elapsed elapsed)
{
	buffer_append_numbers(buffer, elapsed.parts, ELAPSED_PARTS);
}

void digester_write_elapsed(struct digester *digester, struct elapsed elapsed)
{
	if (elapsed_is_zero(elapsed))
		return;
	digester_write_operation(digester, DIGEST_TIME, TIME_ELAPSED);
	buffer_append_elapsed(&digester->digest.log, elapsed);
}

static void digester_write_site_times(struct digester *digester, uint32_t index)
{
	struct digest_site_times *times = &digester->site_times.items[index];

	elapsed_add_share(&times->self, times->leaves);
	elapsed_add_share(&times->callee_total, times->leaves);
	buffer_append_elapsed(&digester->sums, times->self);
	buffer_append_elapsed(&digester->sums, times->callee_total);
	buffer_append_elapsed(&digester->sums, times->arc_only);
	*times = (struct digest_site_times){ 0 };
}

void digester_write_sums(struct digester *digester, uint64_t instructions, struct elapsed elapsed)
{
	bool is_timed = digester->options.is_timed;
	struct buffer *sums = &digester->sums;

	sums->size = 0;
	APPEND_NUMBERS(sums, instructions);
	if (is_timed)
		buffer_append_elapsed(sums, elapsed);
	APPEND_NUMBERS(sums, digester->summed_sites.count);
	array_for_each(index, &digester->summed_sites) {
		struct digest_site *site = digester_site(digester, *index);

		APPEND_NUMBERS(sums, *index - 1, site->frames, site->self, site->callee_total,
			       site->arc_total - site->callee_total);
		site->frames = site->self = site->callee_total = site->arc_total = 0;
		if (is_timed)
			digester_write_site_times(digester, *index);
	}
	array_for_each(index, &digester->summed_chains) {
		const struct digest_chain *chain = digester_chain(digester, *index);

		APPEND_NUMBERS(sums,
			       chain->position -
				       digester_chain(digester, chain->key.parent)->position,
			       chain->key.function + 1, chain->self, chain->calls);
		if (is_timed) {
			buffer_append_elapsed(sums, digester->chain_times.items[*index]);
			digester->chain_times.items[*index] = (struct elapsed){ 0 };
		}
	}
	array_for_each(index, &digester->summed_chains) {
		struct digest_chain *chain = digester_chain(digester, *index);

		*chain = (struct digest_chain){ .key = chain->key };
	}
	digester->summed_sites.count = digester->summed_chains.count = 0;
	digester_write_operation(digester, DIGEST_ADD, sums->size);
	buffer_append(&digester->digest.log, sums->bytes, sums->size);
}

void digester_begin_stretch(struct digester *digester, uint64_t time)
{
	array_push(&digester->digest.stretches,
		   (struct digest_stretch){
			   .thread = digester->thread ? digester->thread->index + 1 : 0,
			   .queue = digester->queue->index,
			   .unit = digester->unit,
			   .time = time,
		   });
	digester->stretch_start = digester->digest.log.size;
	digester->is_in_stretch = true;
}

void digester_end_stretch(struct digester *digester)
{
	if (digester->is_in_stretch)
		array_last(&digester->digest.stretches)->size =
			digester->digest.log.size - digester->stretch_start;
	digester->is_in_stretch = false;
}
