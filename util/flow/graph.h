/*
 * The block graph: each straight run of code that the trace has entered, decoded once.
 *
 * A node goes from an address up to the next branch, so nodes that are entered at different
 * addresses overlap. It belongs to a region, and so serves every process that has that region.
 * Nodes are named by their index; 0 is no node. They do not move.
 */
#pragma once

#include "util/base/array.h"
#include "util/flow/context.h"
#include "util/flow/event.h"
#include "util/flow/queue.h"
#include "util/isa/isa.h"
#include "util/space/region.h"

#define NODE_BITS 21 /* of its index */
#define NODE_MAX_LENGTH UINT8_MAX
/* Past this many nodes the graph should be cleared. It has room for half as many again. */
#define GRAPH_NODE_LIMIT (1U << 20)
#define GRAPH_CAPACITY (GRAPH_NODE_LIMIT + GRAPH_NODE_LIMIT / 2)
#define SIZE_CHUNK_BYTES 65536

/* What it takes to get past a node, under the graph's rules. */
enum node_step {
	STEP_UNDECODED,
	STEP_NO_CODE,
	STEP_INVALID,	     /* its first bytes are no instruction */
	STEP_STRADDLES,	     /* its first instruction may go on in another region */
	STEP_FALL,	     /* nothing; it does not end in a branch */
	STEP_DIRECT,	     /* nothing; it ends in a direct branch */
	STEP_OUTCOME,	     /* an outcome */
	STEP_TARGET,	     /* a target */
	STEP_RETURN,	     /* a target, or an outcome for a compressed return */
	STEP_OUTCOME_TARGET, /* an outcome, and if that is "taken", a target */
};

/* How often something ran since the counter last settled, and its first and last tick. */
struct node_visits {
	uint32_t counts[2]; /* by whether the branch was taken */
	uint16_t first, last;
};

struct node {
	uint64_t address;
	const struct region *region; /* NULL if nothing is mapped there */
	/* Its successors by outcome; 0 until needed, and for ever if they are in another region. */
	uint32_t next[2];
	struct node_visits visits;
	int32_t displacement; /* from its end to its direct target */
	uint32_t sizes;	      /* see graph_sizes() */
	uint32_t variant;     /* tells apart nodes at one address that are not the plain one */
	uint32_t run;	      /* its index in the counts plus one, or 0 */
	uint16_t size;
	uint8_t length;
	uint8_t heat; /* how often it ran outside a superblock; at HOT_STEPS it gets one */
	uint8_t step : 4, kind : 4;
	uint8_t trait : 4, last_size : 4;
	uint8_t mode : 3;
	uint8_t pushes : 1;	   /* when taken, it pushes its end on the return stack */
	uint8_t is_range : 1;	   /* made by graph_find_range(), so its target is not known */
	uint8_t leaves_symbol : 2; /* a bit for each outcome, if the graph marks symbols */
};

struct graph {
	struct node *nodes;
	uint32_t count;
	uint64_t *slots; /* a hash table: part of a node's hash, above its index */
	size_t slot_count;
	ARRAY(uint8_t *) size_chunks, old_size_chunks;
	uint32_t sizes_used; /* in the last chunk */
	struct flow_rules rules;
	bool marks_symbols;
	/* A file's code in no function yet may be split anywhere, so every way out counts. */
	bool marks_unsplit;
};

void graph_init(struct graph *graph, const struct flow_rules *rules, bool marks_symbols);
void graph_deinit(struct graph *graph);
/* Forgets all nodes. What graph_sizes() returned stays valid if @keep_sizes. */
void graph_clear(struct graph *graph, bool keep_sizes);

/* The node at @address. A new one is not yet decoded. */
uint32_t graph_find(struct graph *graph, const struct region *region, uint64_t address,
		    enum isa_mode mode);
void graph_decode(struct graph *graph, struct node *node);
/* The successor of a decoded node, or 0 if that is in another region or takes a target. */
uint32_t graph_link(struct graph *graph, struct node *node, bool taken);

/* The first @length instructions of a decoded node, which has more. */
uint32_t graph_find_prefix(struct graph *graph, const struct node *node, unsigned int length);
/* The one instruction in @code, for a node that straddles. */
uint32_t graph_find_straddler(struct graph *graph, const struct node *node, const uint8_t *code,
			      size_t size);
/*
 * The instructions from @node's address on, branches or not, that fit in @size bytes and in a node.
 * If they fill @size, the last is of @kind.
 */
uint32_t graph_find_range(struct graph *graph, const struct node *node, uint64_t size,
			  enum branch_kind kind);

/* How many of its instructions come before the one at @address; -1 if it has none there. */
int graph_index_of(const struct graph *graph, const struct node *node, uint64_t address);

/* The size of each of a node's instructions. */
static inline const uint8_t *graph_sizes(const struct graph *graph, const struct node *node)
{
	return graph->size_chunks.items[node->sizes / SIZE_CHUNK_BYTES] +
	       node->sizes % SIZE_CHUNK_BYTES;
}

static inline uint64_t node_end(const struct node *node)
{
	return node->address + node->size;
}

static inline uint64_t node_last(const struct node *node)
{
	return node_end(node) - node->last_size;
}

/* Where it goes on: at its direct target or at its end. */
static inline uint64_t node_successor(const struct node *node, bool taken)
{
	uint64_t address = node_end(node) + (taken ? node->displacement : 0);

	return node->mode == ISA_X86_64 || node->mode == ISA_A64 ? address : (uint32_t)address;
}

static inline bool node_has_code(const struct node *node)
{
	return node->step >= STEP_FALL;
}

static inline bool node_takes_nothing(const struct node *node)
{
	return node->step == STEP_FALL || node->step == STEP_DIRECT;
}

/*
 * Whether a node that takes nothing from the trace is the one that turns tracing off by going to
 * @to, which may be FLOW_NO_ADDRESS. Its successor is in @next_region.
 */
static inline bool node_ends_trace(const struct node *node, uint64_t to,
				   const struct flow_scope *scope, const struct region *next_region)
{
	uint64_t next = node_successor(node, node->step == STEP_DIRECT);

	if (to != FLOW_NO_ADDRESS)
		return next == to;
	if (node->trait == TRAIT_WRITE_CR3)
		return true;
	/* Erratum SKL014: a direct branch that leaves the address filters may not say where to. */
	return node->step == STEP_DIRECT && scope->is_filtered &&
	       scope->is_filtered(scope, next_region, next);
}

static inline uint32_t graph_successor(struct graph *graph, struct node *node, bool taken)
{
	return likely(node->next[taken]) ? node->next[taken] : graph_link(graph, node, taken);
}

static inline bool node_takes_outcome(const struct node *node)
{
	return node->step == STEP_OUTCOME || node->step == STEP_RETURN ||
	       node->step == STEP_OUTCOME_TARGET;
}

/* Whether FLOW_CALLS has an event for this way out of @node. */
static inline bool node_is_call_event(const struct node *node, bool taken)
{
	return (node->leaves_symbol >> taken & 1) ||
	       (taken && node->kind >= BRANCH_CALL && node->kind <= BRANCH_FAR);
}

/* What the code tells of the run of @node; time, thread and sizes stay. @next may be 0. */
static inline void graph_describe_run(const struct graph *graph, const struct node *node,
				      bool taken, uint32_t next, struct flow_event *restrict event)
{
	const struct node *to = &graph->nodes[next];

	event->type = FLOW_RUN;
	event->flags = (taken & (node->kind != BRANCH_WAYPOINT)) * FLOW_TAKEN;
	event->mode = node->mode;
	event->kind = node->kind;
	event->trait = node->trait;
	event->size = node->last_size;
	event->gap = event->notice = 0;
	event->from = node_last(node);
	event->to = next ? to->address : FLOW_NO_ADDRESS;
	event->region = node->region;
	event->to_region = to->region;
	event->start = node->address;
	event->instructions = node->length;
}
