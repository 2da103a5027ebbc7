/*
 * A superblock is a cached route through many nodes, which the walker follows in one step.
 *
 * It is the way that the program once went from a hot node, its head: through conditional branches,
 * indirect ones, calls and returns. It keeps the outcomes, the targets and the return addresses
 * that this route consumed. Three comparisons with the queued trace then tell how far the program
 * follows the route this time, and so by which exit it leaves. An exit knows where to go on, how
 * the return stack has changed, and how often it was used.
 *
 * There is an exit for each outcome that may differ, one for the end, and one for each guard. A
 * guard is an indirect branch, which may have another target, or a return from a call that was made
 * before the head, which may find another node on the stack.
 *
 * A route may lead through untraced code, as at a system call or an address filter. That takes two
 * targets, each with a guard: where tracing goes off, and where it comes on again.
 *
 * An exit counts its uses by counting down a one-byte budget, so the inner loop needs one decrement
 * and one test for both counting and upkeep. When the budget runs out, superblock_refill() adds to
 * it, and rebuilds the superblock if the program mostly leaves it early. The counts of exits are
 * spread over the nodes only when the counter settles.
 */
#pragma once

#include "util/flow/call_log.h"
#include "util/flow/graph.h"
#include "util/flow/queue.h"
#include "util/flow/return_stack.h"

/* So few that one load from the queue has the outcomes of two superblocks in a row. */
#define SUPERBLOCK_MAX_OUTCOMES 28
#define SUPERBLOCK_MAX_TARGETS QUEUE_LOOK_AHEAD
#define SUPERBLOCK_MAX_POPS RETURN_STACK_LOOK_BACK
#define SUPERBLOCK_MAX_STEPS 96
#define SUPERBLOCK_SET_SIZE (64 * MIB)

/* The values of a link's ->offset that name no superblock. The comments give its ->node. */
enum link_kind {
	LINK_TO_NODE,	   /* a node that had no superblock */
	LINK_UNRESOLVED,   /* a conditional branch's node, times two, plus the outcome */
	LINK_REFUSES,	   /* nothing; the walker has to go node by node */
	LINK_TAKES_TARGET, /* the node of the indirect branch */
	LINK_RETURNS,	   /* the same for a return, whose target is never deferred */
	LINK_ENABLES,	   /* 0, as no branch went to where tracing comes on */
	LINK_POPS,	   /* nothing */
};

/* With the pattern at hand, choosing an exit does not wait for a load from the superblock. */
struct superblock_link {
	union {
		uint32_t pattern;
		uint32_t node;
	};
	uint32_t offset; /* in the superblock set, or an enum link_kind */
};

/* Its numbers are sums from the head on, and include the branch by which it leaves. */
struct superblock_exit {
	struct superblock_link next;
	union {
		uint16_t last_tick;
		struct { /* where call events are reported */
			uint8_t calls;
			uint8_t instructions; /* after the last of those */
		};
	};
	uint8_t budget; /* uses left until superblock_refill() is due */
	uint8_t outcomes, targets;
	uint8_t pops, pushes; /* what is left of the return stack's changes, in this order */
	uint8_t pushed;	      /* where those nodes are: so many exits further on */
};

/* The part of an exit that plain counting never touches, kept out of its cache lines. */
struct exit_account {
	uint32_t granted; /* all budget so far; less what is left, it is the use count */
	uint16_t first_tick;
	uint16_t last_tick; /* if the exit has no room for it */
};

struct superblock_step {
	uint32_t node : NODE_BITS;
	uint32_t taken : 1;
	uint32_t takes_outcome : 1;
	uint32_t takes_target : 1;
	uint32_t pops : 1;	  /* from the stack as it was at the head */
	uint32_t has_edge : 1;	  /* to the next step, which its node's counts do not tell */
	uint32_t is_untraced : 1; /* the node is where tracing went off, and does not count */
};

struct superblock {
	uint32_t target_keys[SUPERBLOCK_MAX_TARGETS]; /* as if the head were at position 0 */
	uint32_t return_sites[SUPERBLOCK_MAX_POPS];   /* the top of the stack, as it lies there */
	/* The outcomes from the top down, and a stop bit. 0 once another superblock has replaced
	 * it. */
	uint32_t pattern;
	uint32_t head : NODE_BITS;
	uint32_t is_longest : 1; /* recording it again would not make it longer */
	uint32_t is_listed : 1;	 /* among those that have counts */
	/* The exits of outcomes and the end come first. These are the indices of the others. */
	uint8_t first_target_exit, first_pop_exit, exit_count;
	uint8_t accounts;      /* where they are, counted in exits */
	uint8_t step_count;    /* one more follows, with only the node at the end */
	uint8_t rebuild_count; /* how often this head's superblock was replaced */
	uint8_t guarded_pops;  /* a bit for each return site; a return with a target needs none */
	uint8_t refusals;      /* since an exit last used up its budget */
	/* Then come the pushed nodes, the accounts, the steps and any call events. */
	_Alignas(16) struct superblock_exit exits[];
};

static inline unsigned int superblock_end_exit(const struct superblock *superblock)
{
	return superblock->first_target_exit - 1;
}

static inline struct exit_account *superblock_accounts(struct superblock *superblock)
{
	return (struct exit_account *)&superblock->exits[superblock->accounts];
}

static inline struct superblock_step *superblock_steps(struct superblock *superblock)
{
	return (struct superblock_step *)&superblock_accounts(superblock)[superblock->exit_count];
}

static inline struct call_event *superblock_call_events(struct superblock *superblock)
{
	return (struct call_event *)&superblock_steps(superblock)[superblock->step_count + 1];
}

static inline uint32_t superblock_exit_count(struct superblock *superblock, unsigned int index)
{
	return superblock_accounts(superblock)[index].granted - superblock->exits[index].budget;
}

/* All the superblocks of one flow cache, in one block of memory. */
struct superblock_set {
	struct superblock_link *heads; /* by node; the offset is 0 if it has no superblock */
	uint8_t *bytes;
	uint32_t used;
	ARRAY(struct superblock *) counted; /* those that may have counts */
	struct recent_run *recent_runs;
};

/*
 * An entry of the direct-mapped cache of the runs that call events name. The key is a node and its
 * successor, or else a run and the node that its branch went to instead.
 */
struct recent_run {
	uint64_t key;
	uint32_t run;
};

#define RECENT_RUNS 65536
#define RUN_KEY_OF_NODE (UINT64_C(1) << 63)

static inline struct recent_run *superblock_set_recent_run(const struct superblock_set *set,
							   uint64_t key)
{
	return &set->recent_runs[hash_word(key) % RECENT_RUNS];
}

/* The index in @runs of the run of @node that goes on at @next. */
uint32_t superblock_set_find_run(struct superblock_set *set, const struct graph *graph,
				 struct hashmap *runs, uint32_t node, bool taken, uint32_t next);

void superblock_set_init(struct superblock_set *set);
void superblock_set_deinit(struct superblock_set *set);
/* A full set must be settled and made anew before another superblock is recorded. */
bool superblock_set_is_full(const struct superblock_set *set);

static inline struct superblock *superblock_at(const struct superblock_set *set,
					       struct superblock_link link)
{
	return (struct superblock *)(set->bytes + link.offset);
}

struct ledger;

/* What recording and running superblocks work on. */
struct superblock_run {
	struct superblock_set *superblocks;
	struct graph *graph;
	const struct flow_scope *scope;
	struct flow_queue *queue;
	struct return_stack *returns;

	bool is_counting;
	uint16_t tick;
	struct call_log *log; /* NULL under FLOW_COUNTS */
	struct ledger
		*ledger; /* or NULL; its list has room for an exit for each item of the queue */

	/* What running leaves. */
	uint32_t instructions; /* after the last call event */
	uint32_t plain_until;  /* the queue's progress up to which to go node by node */
};

/*
 * Records a superblock from a decoded node, of up to @length outcomes and targets, if
 * there is any.
 */
void superblock_record(const struct superblock_run *run, uint32_t head, unsigned int length);
/*
 * Gives new budget to an exit that is about to be taken and has none, and may rebuild its
 * superblock. Returns false if the exit cannot be taken.
 */
bool superblock_refill(const struct superblock_run *run, struct superblock *superblock,
		       struct superblock_exit *exit);

/*
 * The trace could not leave by @exit. A superblock that is refused more often than used is rebuilt:
 * it may have been recorded where a return was not compressed for once, say.
 */
void superblock_note_refusal(const struct superblock_run *run, struct superblock *superblock,
			     const struct superblock_exit *exit);

/* Goes from superblock to superblock, starting at @node's, and returns the node at which it had to
 * stop. */
uint32_t superblocks_run(struct superblock_run *run, uint32_t node);
