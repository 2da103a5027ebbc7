#include "util/profile/call_sums.h"

#include "util/image/image_set.h"

/* No symbol is there, whatever file the image is later read from. */
#define NAMELESS_OFFSET UINT64_MAX

void call_places_renumber(struct hashmap *places, const uint32_t *indices)
{
	CLEANUP(hashmap_deinit) struct hashmap old = *places;

	call_places_init(places);
	hashmap_for_each(const struct call_place, place, &old)
		call_places_add(places, (struct call_place){ place->offset,
							     place->image == NO_IMAGE ?
								     NO_IMAGE :
								     indices[place->image] });
}

struct call_place function_place(const struct function *function, struct image *image,
				 uint64_t offset)
{
	if (!function->symbol)
		return (struct call_place){ NAMELESS_OFFSET,
					    image ? image->base->index : NO_IMAGE };

	uint64_t start = function->symbol->start;

	/* A patch may have symbols of its own, and a symbol may lie within another. */
	if (image_symbol_at(image->base, start) == function->symbol)
		return (struct call_place){ start, image->base->index };
	return (struct call_place){ image_symbol_at(image, start) == function->symbol ? start :
											offset,
				    image->index };
}

const struct function *call_place_function(const struct call_place *place,
					   const struct image_set *images,
					   struct function_table *functions)
{
	return function_at_offset(
		functions, place->image == NO_IMAGE ? NULL : image_set_at(images, place->image),
		place->offset);
}

void call_sums_init(struct call_sums *sums)
{
	*sums = (struct call_sums){ 0 };
	call_places_init(&sums->places);
	hashmap_init(&sums->sites, sizeof(struct site_key), sizeof(struct site_sums));
	hashmap_init(&sums->chains, sizeof(struct chain_key), sizeof(struct chain_sums));
	hashmap_insert(&sums->chains, &(struct chain_key){ CALL_TREE_ROOT, NO_PLACE });
}

void call_sums_deinit(struct call_sums *sums)
{
	hashmap_deinit(&sums->places);
	hashmap_deinit(&sums->sites);
	hashmap_deinit(&sums->chains);
	array_deinit(&sums->site_times);
	array_deinit(&sums->chain_times);
}

uint32_t call_sums_chain(struct call_sums *sums, uint32_t parent, uint32_t function)
{
	struct chain_key key = { parent, function };

	if (sums->chains.count >= CALL_TREE_MAX_NODES && parent != CALL_TREE_ROOT &&
	    !hashmap_find(&sums->chains, &key)) {
		key.parent = CALL_TREE_ROOT;
		sums->faults[STACK_SHORTENED] = max_u64(sums->faults[STACK_SHORTENED], 1);
	}

	const struct chain_sums *chain = hashmap_insert(&sums->chains, &key);

	return chain - call_sums_chain_at(sums, 0);
}

static uint32_t place_in(const uint32_t *places, uint32_t place)
{
	return place == NO_PLACE ? NO_PLACE : places[place];
}

static void site_times_add(struct site_times *sum, struct site_times times)
{
	elapsed_add(&sum->self, times.self);
	elapsed_add(&sum->callee_total, times.callee_total);
	elapsed_add(&sum->arc_total, times.arc_total);
	elapsed_add(&sum->site_total, times.site_total);
}

static void call_sums_add_sites(struct call_sums *sums, const struct call_sums *other,
				const uint32_t *places)
{
	hashmap_for_each(const struct site_sums, site, &other->sites) {
		const struct site_key key = { place_in(places, site->key.site),
					      place_in(places, site->key.caller),
					      places[site->key.callee] };
		struct site_sums *sum = hashmap_insert(&sums->sites, &key);

		sum->frames += site->frames;
		sum->calls += site->calls;
		sum->self += site->self;
		sum->callee_total += site->callee_total;
		sum->arc_total += site->arc_total;
		sum->site_total += site->site_total;
		if (other->site_times.count)
			site_times_add(
				array_reach(&sums->site_times, hashmap_index(&sums->sites, sum)),
				call_sums_site_times(other, site));
	}
}

void call_sums_add(struct call_sums *sums, const struct call_sums *other)
{
	AUTO_FREE uint32_t *places = xcalloc(other->places.count, sizeof(*places));
	AUTO_FREE uint32_t *chains = xcalloc(other->chains.count, sizeof(*chains));

	for (size_t i = 0; i < other->places.count; i++)
		places[i] = call_places_add(&sums->places,
					    *(struct call_place *)hashmap_entry(&other->places, i));
	call_sums_add_sites(sums, other, places);
	for (size_t i = CALL_TREE_ROOT + 1; i < other->chains.count; i++) {
		const struct chain_sums *chain = call_sums_chain_at(other, i);

		chains[i] = call_sums_chain(sums, chains[chain->key.parent],
					    places[chain->key.function]);
		call_sums_chain_at(sums, chains[i])->self += chain->self;
		call_sums_chain_at(sums, chains[i])->calls += chain->calls;
		if (other->chain_times.count)
			elapsed_add(array_reach(&sums->chain_times, chains[i]),
				    call_sums_chain_time(other, i));
	}
	for (size_t i = 0; i < STACK_FAULTS; i++)
		sums->faults[i] += other->faults[i];
}
