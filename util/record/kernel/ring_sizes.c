#include "util/record/kernel/ring_sizes.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define DEFAULT_DATA_SIZE (512 * KIB)
#define DEFAULT_DATA_SIZE_FOR_TRACE_SAMPLES (4 * MIB)
#define SAVED_STACKS_IN_RING 512
#define DEFAULT_AUX_SIZE (4 * MIB)
#define LEAST_DEFAULT_SIZE (16 * KIB)

uint64_t page_size(void)
{
	return sysconf(_SC_PAGESIZE);
}

static struct ring_area_sizes area_sizes(uint64_t chosen, uint64_t usual, uint64_t least)
{
	least = max_u64(round_up_to_power_of_two(least), 2 * page_size());
	return (struct ring_area_sizes){ .size = chosen ? chosen : max_u64(usual, least),
					 .least = chosen ? chosen : least };
}

struct ring_sizes ring_sizes_choose(const struct record_plan *plan)
{
	struct ring_sizes sizes = {
		.data = area_sizes(plan->data_size, DEFAULT_DATA_SIZE, LEAST_DEFAULT_SIZE),
		.aux = area_sizes(plan->aux_size, DEFAULT_AUX_SIZE, LEAST_DEFAULT_SIZE),
		.aux_by_snapshot = plan->snapshot_size && !plan->options.aux_size,
	};

	array_for_each(event, &plan->events) {
		uint64_t stack = round_up_to_power_of_two((*event)->attr.sample_stack_user);

		if (!plan->data_size && stack * SAVED_STACKS_IN_RING > sizes.data.size)
			sizes.data = area_sizes(0, stack * SAVED_STACKS_IN_RING, 4 * stack);
	}
	if (plan->mode == RECORD_AUX_SAMPLES)
		sizes.data = area_sizes(plan->data_size, DEFAULT_DATA_SIZE_FOR_TRACE_SAMPLES,
					2 * plan->aux_size);
	return sizes;
}

uint64_t ring_sizes_total(const struct ring_sizes *sizes)
{
	return sizes->data.count * (page_size() + sizes->data.size) +
	       sizes->aux.count * sizes->aux.size;
}

/* Halves the larger area that may shrink, until they fit. */
static bool shrink(struct ring_sizes *sizes, uint64_t lockable)
{
	struct ring_area_sizes *data = &sizes->data;
	struct ring_area_sizes *aux = &sizes->aux;

	while (ring_sizes_total(sizes) > lockable) {
		bool data_can = data->size > data->least;
		bool aux_can = aux->count && aux->size > aux->least;

		if (!data_can && !aux_can)
			return false;
		(data_can && (!aux_can || data->size >= aux->size) ? data : aux)->size /= 2;
	}
	return true;
}

static struct short_text size_argument(uint64_t bytes)
{
	struct short_text result;

	snprintf(result.text, sizeof(result.text), "%" PRIu64 "%c",
		 bytes / (bytes < MIB ? KIB : MIB), bytes < MIB ? 'K' : 'M');
	return result;
}

/* The largest sizes that fit, as an option; NULL if there are none. The caller frees it. */
static char *suggest_option(struct ring_sizes sizes, uint64_t lockable)
{
	uint64_t data_size = sizes.data.size;

	sizes.aux.least = LEAST_AUX_PAGES * page_size();
	if (!sizes.aux.count || sizes.data.size > sizes.aux.size || !shrink(&sizes, lockable)) {
		sizes.data.least = page_size();
		if (!shrink(&sizes, lockable))
			return NULL;
	}
	if (!sizes.aux.count)
		return xasprintf("-m%s", size_argument(sizes.data.size).text);
	if (sizes.aux_by_snapshot && sizes.data.size == data_size)
		return xasprintf("-S%s", size_argument(sizes.aux.size).text);
	return xasprintf("-m%s,%s",
			 sizes.data.size == data_size ? "" : size_argument(sizes.data.size).text,
			 size_argument(sizes.aux.size).text);
}

struct error *ring_sizes_fit(struct ring_sizes *sizes, uint64_t lockable)
{
	struct ring_sizes smaller = *sizes;

	if (shrink(&smaller, lockable)) {
		*sizes = smaller;
		return NULL;
	}

	const struct ring_area_sizes *area = sizes->aux.count ? &sizes->aux : &sizes->data;
	AUTO_FREE char *option = suggest_option(*sizes, lockable);
	struct error *error = error_create(
		"cannot map %zu %s buffer%s of %s: %s in all is over the locked-memory limit (%s)",
		area->count, sizes->aux.count ? "trace" : "data", plural(area->count),
		format_size(area->size).text, format_size(ring_sizes_total(sizes)).text,
		format_size(lockable).text);

	return error_hint(error, "%s%s%sraise it with 'ulimit -l' or kernel.perf_event_mlock_kb",
			  option ? "use " : "", option ? option : "", option ? " or " : "");
}
