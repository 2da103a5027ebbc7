/*
 * Time and cycles, as counting finds them; timer.h says how.
 *
 * An instruction's share of the time between two stamps is mostly a fraction of a nanosecond. So
 * sums are kept *fine*, in fixed point, where they add up exactly in any order. They are rounded
 * once, for the views.
 */
#pragma once

#include "util/base/common.h"

#define FINE_BITS 16
/* The nanoseconds or cycles that a fine sum can hold: 78 hours of running. */
#define FINE_LIMIT (UINT64_MAX >> FINE_BITS)

/* The values are stored. */
enum elapsed_part {
	ELAPSED_RUNNING, /* nanoseconds in traced code */
	ELAPSED_CYCLES,	 /* the same in cycles */
	/* Waits: nanoseconds for which the thread's trace was off. They have no fraction. */
	ELAPSED_SYSTEM_CALL,
	ELAPSED_OFF_CPU,
	ELAPSED_PARTS,
};

/* The parts before this one are shared among instructions, each by a meter of its own. */
#define METERS ELAPSED_SYSTEM_CALL

/* Two parts in one register: the digest of calls adds several sums for each call. */
typedef uint64_t part_pair __attribute__((vector_size(2 * sizeof(uint64_t)), aligned(8)));

struct elapsed {
	union {
		uint64_t parts[ELAPSED_PARTS];
		struct {
			part_pair meters, waits;
		};
	};
};

/* What some instructions get of each meter. It is fine. */
struct share {
	part_pair parts;
};

static inline void elapsed_add(struct elapsed *sum, struct elapsed elapsed)
{
	sum->meters += elapsed.meters;
	sum->waits += elapsed.waits;
}

static inline struct elapsed elapsed_since(struct elapsed now, struct elapsed start)
{
	return (struct elapsed){ .meters = now.meters - start.meters,
				 .waits = now.waits - start.waits };
}

static inline void share_add(struct share *sum, struct share share)
{
	sum->parts += share.parts;
}

static inline void elapsed_add_share(struct elapsed *sum, struct share share)
{
	sum->meters += share.parts;
}

static inline bool elapsed_is_zero(struct elapsed elapsed)
{
	part_pair any = elapsed.meters | elapsed.waits;

	return !(any[0] | any[1]);
}

/* Nanoseconds, with the waits. It is not fine. */
static inline uint64_t elapsed_time(struct elapsed elapsed)
{
	return elapsed.parts[ELAPSED_RUNNING] + elapsed.parts[ELAPSED_SYSTEM_CALL] +
	       elapsed.parts[ELAPSED_OFF_CPU];
}

/*
 * Rounds a fine sum down, and leaves its fraction in @carry for the next one. So a series of
 * sums keeps its total, and none changes by a whole unit.
 */
static inline void elapsed_round(struct elapsed *elapsed, struct share *carry)
{
	for (size_t i = 0; i < METERS; i++) {
		uint64_t fine = elapsed->parts[i] + carry->parts[i];

		elapsed->parts[i] = fine >> FINE_BITS;
		carry->parts[i] = fine & low_bits(FINE_BITS);
	}
}

/* The part of a run's @amount that goes to @count of its @length instructions, from @first on. */
static inline uint64_t share_of_run(uint64_t amount, uint64_t length, uint64_t first,
				    uint64_t count)
{
	return amount / length * count + (first + count == length ? amount % length : 0);
}
