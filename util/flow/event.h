/*
 * Flow events: what a thread did, in order. They are the same for every trace format.
 *
 * Every instruction that ran is in exactly one FLOW_RUN. A run ends at a branch, or earlier where
 * something cut it: an interrupt, a sync point, the end of a mapping.
 */
#pragma once

#include "util/base/cursor.h"
#include "util/flow/elapsed.h"
#include "util/isa/isa.h"
#include "util/space/region.h"
#include "util/space/thread.h"

/* Stands where the trace does not give an address. */
#define FLOW_NO_ADDRESS UINT64_MAX

/* How much a walker reports. */
enum flow_detail {
	FLOW_COUNTS, /* no events, only counts */
	/*
	 * A run for each call, return, indirect or far branch, and each way out of a symbol. Its
	 * ->instructions include those of the runs left out before it, which are in the same
	 * symbol.
	 */
	FLOW_CALLS,
	FLOW_CALL_SERIES, /* the same besides counts, and runs may come as a FLOW_SERIES */
	FLOW_BRANCHES,	  /* every run */
};

enum flow_event_type {
	FLOW_RUN,	/* instructions from ->start to ->from; the next one is at ->to */
	FLOW_BEGIN,	/* the trace begins or resumes at ->to */
	FLOW_INTERRUPT, /* control left, before the instruction at ->from, for ->to */
	FLOW_CUT,	/* the trace stops at ->from without saying why, as a snapshot does */
	FLOW_GAP,	/* ->gap, met at ->from */
	FLOW_NOTICE,	/* ->notice, at ->from */
	FLOW_SERIES,	/* runs from that time on, none of which ends the trace; see call_log.h */
	FLOW_WAIT, /* ->waited passed in the current call; only a walker with a timer reports it */
};

/* As the ->part of a FLOW_WAIT: ->waited is the time at which it ended. See waits.h. */
#define WAIT_BEGAN_ELSEWHERE ELAPSED_PARTS

enum flow_flag {
	FLOW_TAKEN = 1 << 0,	      /* the run's last instruction branched */
	FLOW_ENDS_TRACE = 1 << 1,     /* tracing is off after this run or interrupt */
	FLOW_IN_TRANSACTION = 1 << 2, /* TSX */
	FLOW_ABORT = 1 << 3,	      /* the interrupt is a transaction's abort */
	FLOW_IMPLIED = 1 << 4,	   /* no packet reports the run's end: a direct jump in PT, say */
	FLOW_EXCEPTION = 1 << 5,   /* the interrupt is an Arm exception */
	FLOW_SYNCHRONOUS = 1 << 6, /* which an instruction caused: a call, a trap or a fault */
};

enum gap_kind {
	GAP_OVERFLOW,
	GAP_LOST,
	GAP_NO_CODE,
	GAP_BAD_PACKET,
	GAP_KINDS,
};

/* Why there is a gap, in more detail than its kind. */
enum gap_cause {
	CAUSE_OVERFLOW,
	CAUSE_LOST,
	CAUSE_NO_CODE,
	CAUSE_UNKNOWN_CALLER, /* a compressed return whose call was in missing code */
	CAUSE_BAD_PACKET,
	CAUSE_MISMATCH, /* the trace contradicts the code */
	CAUSE_ENDLESS_LOOP,
};

/* The comments give ->payload; for PT's packets it is the packet's own. */
enum flow_notice {
	NOTICE_SYNC, /* the PSB's position in its queue */
	NOTICE_PTWRITE,
	NOTICE_TRANSACTION_BEGIN,
	NOTICE_TRANSACTION_COMMIT,
	NOTICE_CORE_BUS_RATIO, /* only when it changes */
	NOTICE_MWAIT,
	NOTICE_POWER_ENTRY,
	NOTICE_EXECUTION_STOP,
	NOTICE_POWER_EXIT,
	NOTICE_CONTROL_FLOW_EVENT,
};

struct call_log;

struct flow_event {
	uint8_t type;  /* enum flow_event_type */
	uint8_t flags; /* enum flow_flag */
	uint8_t mode;  /* enum isa_mode */
	/* Of a run's last instruction. */
	uint8_t kind;  /* enum branch_kind */
	uint8_t trait; /* enum instruction_trait */
	uint8_t size;
	uint8_t gap;	/* enum gap_cause */
	uint8_t notice; /* enum flow_notice */

	uint64_t time;	/* in nanoseconds on the recording's clock; 0 if unknown */
	uint64_t ticks; /* the same on the trace's own clock, where the decoder tells it */
	const struct thread *thread; /* NULL if unknown */
	uint64_t from, to;
	const struct region *region, *to_region; /* of ->from and ->to, or NULL */
	union {
		struct {
			uint64_t start;
			uint64_t instructions;
			/* The size of each, under FLOW_BRANCHES. It lasts as long as the cache. */
			const uint8_t *sizes;
		};
		struct {
			const struct call_log *log;
			uint64_t earlier_instructions; /* to be added to the first call event's */
			uint32_t first_call, call_count;
		};
		struct {
			uint64_t payload;
			bool has_own_address; /* a FUP came with the notice's packet */
		};
		struct {
			uint64_t waited; /* fine, and may be 0 */
			uint8_t part;	 /* enum elapsed_part */
		};
	};
};

/* What a timer has given to some events. */
struct event_shares {
	const struct share *runs;  /* by the index of an event; NULL without a timer */
	const struct share *calls; /* by the index of a call event in its log */
};

/* Whether an svc comes just before @address, as it does where a system call's exception returns. */
static inline bool follows_a64_system_call(const struct region *region, enum isa_mode mode,
					   uint64_t address)
{
	const uint8_t *code;

	address -= sizeof(uint32_t);
	return mode == ISA_A64 && region && region_contains(region, address) &&
	       region_code(region, address, &code) >= sizeof(uint32_t) &&
	       isa_decode_a64(load_le(code, sizeof(uint32_t)), address).trait == TRAIT_SYSCALL;
}

/* Gives @event the time and the thread of @now, and adds its flags. */
static inline void flow_event_stamp(struct flow_event *event, const struct flow_event *now)
{
	event->flags |= now->flags;
	event->time = now->time;
	event->ticks = now->ticks;
	event->thread = now->thread;
}

static inline bool flow_detail_is_calls(enum flow_detail detail)
{
	return detail == FLOW_CALLS || detail == FLOW_CALL_SERIES;
}

static inline enum gap_kind gap_kind_of(enum gap_cause cause)
{
	switch (cause) {
	case CAUSE_OVERFLOW:
		return GAP_OVERFLOW;
	case CAUSE_LOST:
		return GAP_LOST;
	case CAUSE_NO_CODE:
	case CAUSE_UNKNOWN_CALLER:
		return GAP_NO_CODE;
	default:
		return GAP_BAD_PACKET;
	}
}

static inline const char *gap_kind_name(enum gap_kind kind)
{
	static const char *const names[] = { "overflow", "lost", "no_code", "bad_packet" };

	return names[kind];
}
