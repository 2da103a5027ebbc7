/*
 * A superblock is a cached route through many nodes, which the walker follows in one step.
 *
 * It is the way that the program once went from a hot node, its head. One comparison of its pattern
 * of outcomes with the queued trace tells how far the program follows the route this time, and so
 * by which exit it leaves. There is an exit for each outcome that may differ, and one for the end.
 * An exit knows where to go on, how the return stack has changed, and how often it was used.
 *
 * Most routes end at the first branch whose outcome does not say where it goes: an indirect one, or
 * a return from a call that was made before the head. That end is *open*: the next target or the
 * top of the return stack names the superblock that follows. Such superblocks are small, and one
 * serves all callers, so that those of a large program stay in the processor's cache.
 *
 * Where targets are dense and code is very hot, a route goes on through such branches. Each then
 * has a *guard*, which compares the target or the return site with the recorded one, and an exit
 * for when they differ. A route with guards may also lead through untraced code, as at a system
 * call or an address filter. That takes two targets: where tracing goes off, and where it comes on.
 *
 * An exit counts its uses by counting down a one-byte budget, so the inner loop needs one decrement
 * and one test for both counting and upkeep. When the budget runs out, superblock_refill() adds to
 * it, and rebuilds the superblock if the program mostly leaves it early. The counts of the exits
 * that were used are spread over the nodes only when the counter settles.
 */
#pragma once

#include "util/flow/call_log.h"
#include "util/flow/graph.h"
#include "util/flow/queue.h"
#include "util/flow/return_stack.h"

#define SUPERBLOCK_MAX_OUTCOMES QUEUE_MAX_APPEND
/* Without guards: so few that one load from the queue has the outcomes of two in a row. */
#define SUPERBLOCK_FEW_OUTCOMES (QUEUE_MAX_APPEND / 2)
#define SUPERBLOCK_MAX_TARGETS QUEUE_LOOK_AHEAD
#define SUPERBLOCK_MAX_POPS RETURN_STACK_LOOK_BACK
#define SUPERBLOCK_MAX_PUSHES RETURN_STACK_SLACK
#define SUPERBLOCK_MAX_STEPS 160
#define SUPERBLOCK_MAX_EXITS \
	(SUPERBLOCK_MAX_OUTCOMES + 1 + SUPERBLOCK_MAX_TARGETS + SUPERBLOCK_MAX_POPS)
#define SUPERBLOCK_SET_SIZE (64 * MIB)

/* One of these is added to the offset of a superblock in a link. */
#define LINK_IS_UNGUARDED 1
#define LINK_IS_GUARDED 2

/* The values of a link's ->offset that name no superblock. The comments give its ->node. */
enum link_kind {
	LINK_TO_NODE = 0,    /* a node that had no superblock */
	LINK_UNRESOLVED = 4, /* a conditional branch's node, times two, plus the outcome */
	LINK_REFUSES = 8,    /* nothing; the walker has to go node by node */
	LINK_POPS = 12,	     /* nothing; the top of the return stack says where to go on */
	LINK_JUMPS = 16,     /* the node of an indirect branch, which takes a target */
	LINK_RETURNS = 20,   /* the same for a return, whose target is never deferred */
	LINK_ENABLES = 24,   /* 0, as no branch went to where tracing comes on */
};

/* With the pattern at hand, choosing an exit does not wait for a load from the superblock. */
struct superblock_link {
	union {
		uint32_t pattern; /* the outcomes from the top down, and a stop bit */
		uint32_t node;
	};
	uint32_t offset; /* in the superblock set, or an enum link_kind */
};

#define EXIT_NEEDS_TARGET INT8_MIN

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
	uint8_t budget;
	int8_t outcomes; /* with EXIT_NEEDS_TARGET at an open end that does */
	union {
		struct {
			int8_t rise; /* of the return stack, after its pops */
			uint8_t targets;
			uint8_t pops;	/* from the stack as it was at the head */
			uint8_t pushed; /* where those nodes are: so many exits further on */
		};
		struct { /* without guards, it rises by 1 at most, or by -1 at an open return */
			uint32_t : 8;
			uint32_t pushed_node : 24;
		};
	};
};

static inline unsigned int exit_outcomes(const struct superblock_exit *exit)
{
	return exit->outcomes & ~EXIT_NEEDS_TARGET;
}

/* The values of an exit's budget. Each use takes one, and needs more than BUDGET_SPENT. */
#define BUDGET_UNUSED 0 /* since the counter last settled */
#define BUDGET_SPENT 1
#define BUDGET_FULL UINT8_MAX
#define BUDGET_USES (BUDGET_FULL - BUDGET_SPENT)

/* The part of an exit that plain counting seldom touches, kept out of its cache lines. */
struct exit_account {
	uint32_t refills : 24; /* since the counter last settled */
	uint32_t steps : 8;    /* that lead to it */
	uint16_t last_tick;    /* if the exit has no room for it */
	/* Its uses as an early stop, where its branch did keep to the route. */
	uint16_t stops;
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

/* What a superblock with guards expects. It fills the two cache lines just before that. */
struct superblock_guards {
	uint64_t addresses[SUPERBLOCK_MAX_TARGETS];
	uint16_t marks[SUPERBLOCK_MAX_TARGETS]; /* as if the head were at position 0 */
	/* The bits that must be 0 in a real mark less that one. Deferral may set others. */
	uint16_t strict_bits[SUPERBLOCK_MAX_TARGETS];
	uint32_t return_sites[SUPERBLOCK_MAX_POPS]; /* from the top of the stack down */
	uint64_t pattern;
	uint32_t tag; /* of the view and the mode in which the addresses last meant its nodes */
	uint8_t guarded_pops; /* a bit for each return site; a return with a target needs none */
	uint8_t first_target_exit, first_pop_exit; /* copies, which spare loading a third line */
};

/* See struct superblock_guards. @link is that of the guard's exit. */
static inline uint16_t strict_mark_bits(const struct flow_rules *rules, enum link_kind link)
{
	return ~target_mark(link == LINK_JUMPS ? rules->max_deferred_outcomes : 0, 0);
}

struct superblock {
	uint32_t head;
	bool is_guarded;
	bool is_longest;  /* recording it again would not make it longer */
	bool is_replaced; /* so a link to it is renewed when the run stops there */
	/* The exits of outcomes and the end come first. These are the indices of the others. */
	uint8_t first_target_exit, first_pop_exit, exit_count;
	uint8_t accounts;      /* where they are, counted in exits */
	uint8_t step_count;    /* one more follows, with only the node at the end */
	uint8_t rebuild_count; /* how often this head's superblock was replaced */
	uint8_t refusals;      /* since an exit last used up its budget */
	/* Then come the pushed nodes, the accounts, the steps and any call events. */
	_Alignas(16) struct superblock_exit exits[];
};

static inline struct superblock_guards *superblock_guards(struct superblock *superblock)
{
	return (struct superblock_guards *)superblock - 1;
}

static inline unsigned int superblock_end_exit(const struct superblock *superblock)
{
	return superblock->first_target_exit - 1;
}

/* How many outcomes and targets an exit of @superblock takes. */
static inline unsigned int superblock_exit_reach(const struct superblock *superblock,
						 const struct superblock_exit *exit)
{
	return exit_outcomes(exit) + (superblock->is_guarded ? exit->targets : exit->outcomes < 0);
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

/* Since the counter last settled. */
static inline uint32_t superblock_exit_uses(struct superblock *superblock, unsigned int index)
{
	uint8_t budget = superblock->exits[index].budget;

	return (uint32_t)superblock_accounts(superblock)[index].refills * BUDGET_USES +
	       (budget == BUDGET_UNUSED ? 0 : BUDGET_FULL - budget);
}

/* An exit that has been used since the counter last settled. */
struct used_exit {
	uint32_t superblock; /* its offset, as in a link */
	uint16_t first_tick;
	uint8_t index;
};

/* One pointer leads to both, which spares the inner loop a register. */
struct superblock_memory {
	uint8_t bytes[SUPERBLOCK_SET_SIZE];
	/* By node. The offset is 0 if it has no superblock. */
	struct superblock_link heads[1U << NODE_BITS];
};

/* All the superblocks of one flow cache. */
struct superblock_set {
	struct superblock_memory *memory;
	uint32_t used;
	ARRAY(struct used_exit) used_exits;
	uint32_t refills; /* of all exits, since the counter last settled */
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

/* @offset may be that of a link. */
static inline struct superblock *superblock_at(const struct superblock_set *set, uint32_t offset)
{
	return (struct superblock *)(set->memory->bytes +
				     (offset & ~(LINK_IS_UNGUARDED | LINK_IS_GUARDED)));
}

static inline struct superblock_link *superblock_set_head(const struct superblock_set *set,
							  uint32_t node)
{
	return &set->memory->heads[node];
}

struct ledger;
struct walker;

/* What recording and running superblocks work on. */
struct superblock_run {
	struct walker *walker; /* with its queue and its return stack */
	struct superblock_set *superblocks;
	struct graph *graph;
	uint32_t tag; /* of the walker's view and mode; see struct node_lookup */

	bool is_counting;
	uint16_t tick;
	struct call_log *log; /* NULL under FLOW_COUNTS */
	/* Or NULL. Its list has room for an exit for each item of the queue. */
	struct ledger *ledger;

	/* What running leaves. */
	uint32_t instructions; /* after the last call event */
	uint32_t plain_until;  /* the queue's progress up to which to go node by node */
};

/* superblock_record.c */

/*
 * Records a superblock from @head along the queued trace, of up to @length outcomes and targets, if
 * there is any. Without @wants_guards it has guards only where nothing else will do.
 */
void superblock_record(const struct superblock_run *run, uint32_t head, unsigned int length,
		       bool wants_guards);

/* superblock.c */

/*
 * Readies an exit that is about to be taken and has no budget, and may rebuild its superblock.
 * Returns false if the exit cannot be taken.
 */
bool superblock_refill(const struct superblock_run *run, struct superblock *superblock,
		       struct superblock_exit *exit);
/*
 * The trace could not leave by @exit. A superblock that is refused more often than used is rebuilt:
 * it may have been recorded where a return was not compressed for once, say.
 */
void superblock_note_refusal(const struct superblock_run *run, struct superblock *superblock,
			     const struct superblock_exit *exit);
/* Whether its targets mean the same nodes in the walker's view. If so, it gets that view's tag. */
bool superblock_adopt_view(const struct superblock_run *run, struct superblock *superblock);

/* superblock_run.c */

/*
 * Goes from superblock to superblock, starting at @node's. Returns the node at which it had to
 * stop, or 0 if a return has found the stack empty.
 */
uint32_t superblocks_run(struct superblock_run *run, uint32_t node);
