/* How the durations or the instruction counts of calls are spread. */
#pragma once

#include "util/analysis/latency/latency.h"

struct percentile {
	const char *name;
	unsigned int per_mille;
};

#define PERCENTILE_COUNT 6
extern const struct percentile percentiles[PERCENTILE_COUNT];

/* Bucket 0 is for 0, and bucket N for 2^(N-1) up to, not including, 2^N. */
#define BUCKET_COUNT 65

struct spread {
	uint64_t values[PERCENTILE_COUNT]; /* by nearest rank */
	double mean;
	uint64_t buckets[BUCKET_COUNT];
	unsigned int first_bucket, last_bucket; /* that are not empty */
};

/* @latency has at least one call. */
struct spread spread_of(const struct latency *latency, bool of_durations);

static inline uint64_t bucket_least(unsigned int bucket)
{
	return bucket ? low_bits(bucket - 1) + 1 : 0;
}

static inline uint64_t bucket_most(unsigned int bucket)
{
	return low_bits(bucket);
}
