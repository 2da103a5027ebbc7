#include "util/analysis/latency/spread.h"

#include "util/base/sort.h"

const struct percentile percentiles[PERCENTILE_COUNT] = {
	{ "min", 0 },	{ "p50", 500 },	  { "p90", 900 },
	{ "p99", 990 }, { "p99.9", 999 }, { "max", 1000 },
};

static unsigned int bucket_of(uint64_t value)
{
	return value ? 64 - __builtin_clzll(value) : 0;
}

struct spread spread_of(const struct latency *latency, bool of_durations)
{
	size_t count = latency->calls.count;
	AUTO_FREE struct sort_item *sorted = xcalloc(count, sizeof(*sorted));
	struct spread spread = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct call *call = &latency->calls.items[i];

		sorted[i].key = of_durations ? call->duration : call->instructions;
		spread.buckets[bucket_of(sorted[i].key)]++;
		spread.mean += (double)sorted[i].key;
	}
	spread.mean /= (double)count;
	sort_items(sorted, count);
	for (size_t i = 0; i < PERCENTILE_COUNT; i++) {
		size_t rank = (count * percentiles[i].per_mille + 999) / 1000;

		spread.values[i] = sorted[rank ? rank - 1 : 0].key;
	}
	spread.first_bucket = bucket_of(sorted[0].key);
	spread.last_bucket = bucket_of(sorted[count - 1].key);
	return spread;
}
