#include "util/flow/graph.h"

#include "util/base/hashmap.h"

#define FIRST_SLOT_COUNT 8192
#define DISTRICT_SIZE 256
#define BYTES_PER_SLOT 8

/* Stands for every node that there is no room for. It has no code. */
#define OVERFLOW_NODE 1
#define FIRST_NODE 2

#define VARIANT_PREFIX (1U << 29)
#define VARIANT_RANGE (1U << 30)
#define VARIANT_STRADDLER (1U << 31)
#define VARIANT_KIND_SHIFT 16

static void graph_allocate(struct graph *graph)
{
	graph->nodes = pages_alloc(GRAPH_CAPACITY * sizeof(*graph->nodes));
	graph->nodes[OVERFLOW_NODE].step = STEP_NO_CODE;
	graph->count = FIRST_NODE;
	graph->slot_count = FIRST_SLOT_COUNT;
	graph->slots = pages_alloc(graph->slot_count * sizeof(*graph->slots));
}

static void graph_free(struct graph *graph, bool keep_sizes)
{
	pages_free(graph->nodes, GRAPH_CAPACITY * sizeof(*graph->nodes));
	pages_free(graph->slots, graph->slot_count * sizeof(*graph->slots));
	array_for_each(chunk, &graph->size_chunks)
		array_push(&graph->old_size_chunks, *chunk);
	array_deinit(&graph->size_chunks);
	if (keep_sizes)
		return;
	array_for_each(chunk, &graph->old_size_chunks)
		free(*chunk);
	array_deinit(&graph->old_size_chunks);
}

void graph_init(struct graph *graph, const struct flow_rules *rules, bool marks_symbols)
{
	*graph = (struct graph){ .rules = *rules, .marks_symbols = marks_symbols };
	graph_allocate(graph);
}

void graph_deinit(struct graph *graph)
{
	graph_free(graph, false);
}

void graph_clear(struct graph *graph, bool keep_sizes)
{
	graph_free(graph, keep_sizes);
	graph_allocate(graph);
}

static void graph_grow_slots(struct graph *graph)
{
	size_t count = graph->slot_count * 4;
	uint64_t *slots = pages_alloc(count * sizeof(*slots));

	hash_slots_move(graph->slots, graph->slot_count, slots, count);
	pages_free(graph->slots, graph->slot_count * sizeof(*slots));
	graph->slots = slots;
	graph->slot_count = count;
}

/* Nodes that are near in the code are mostly looked for together, so their slots are near too. */
static uint32_t node_hash(uint64_t address, uint32_t salt)
{
	uint32_t district = hash_word(address / DISTRICT_SIZE + ((uint64_t)salt << 24));

	/* The top bits choose no slot, but tell apart the nodes that want the same. */
	return district + address % DISTRICT_SIZE / BYTES_PER_SLOT +
	       address % BYTES_PER_SLOT * (UINT32_MAX / BYTES_PER_SLOT + 1);
}

static uint32_t graph_find_variant(struct graph *graph, const struct region *region,
				   uint64_t address, enum isa_mode mode, uint32_t variant)
{
	uint32_t hash = node_hash(address, variant + (region ? region->id : 0));
	uint64_t *slot;

	if (graph->count > graph->slot_count / 8 * 5)
		graph_grow_slots(graph);
	for (size_t place = hash; *(slot = &graph->slots[place & (graph->slot_count - 1)]);
	     place++) {
		const struct node *node = &graph->nodes[(uint32_t)*slot];

		if (*slot >> 32 == hash && node->address == address && node->region == region &&
		    node->mode == mode && node->variant == variant)
			return (uint32_t)*slot;
	}
	if (graph->count == GRAPH_CAPACITY)
		return OVERFLOW_NODE;
	graph->nodes[graph->count] = (struct node){
		.address = address, .region = region, .mode = mode, .variant = variant
	};
	*slot = (uint64_t)hash << 32 | graph->count;
	return graph->count++;
}

uint32_t graph_find(struct graph *graph, const struct region *region, uint64_t address,
		    enum isa_mode mode)
{
	return graph_find_variant(graph, region, address, mode, 0);
}

/* Room for the sizes of a node that is about to be decoded. */
static uint8_t *graph_reserve_sizes(struct graph *graph, struct node *node)
{
	if (!graph->size_chunks.count || graph->sizes_used + NODE_MAX_LENGTH > SIZE_CHUNK_BYTES) {
		array_push(&graph->size_chunks, xmalloc(SIZE_CHUNK_BYTES));
		graph->sizes_used = 0;
	}
	node->sizes = (graph->size_chunks.count - 1) * SIZE_CHUNK_BYTES + graph->sizes_used;
	return *array_last(&graph->size_chunks) + graph->sizes_used;
}

static bool graph_is_waypoint(const struct graph *graph, const struct instruction *instruction)
{
	return instruction->trait == TRAIT_TRANSACTION_START ||
	       (instruction->trait == TRAIT_WAIT && graph->rules.waits_have_outcome);
}

/* Packets refer to these two without giving their address, so a node ends after them. */
static bool instruction_ends_node(const struct instruction *instruction)
{
	return instruction->kind != BRANCH_NONE || instruction->trait == TRAIT_PTWRITE ||
	       instruction->trait == TRAIT_WRITE_CR3;
}

static enum node_step step_for(const struct flow_rules *rules, enum branch_kind kind)
{
	if (kind == BRANCH_NONE)
		return STEP_FALL;
	if (kind == BRANCH_CONDITIONAL || kind == BRANCH_WAYPOINT)
		return STEP_OUTCOME;
	if (branch_is_direct(kind))
		return rules->every_branch_has_outcome ? STEP_OUTCOME : STEP_DIRECT;
	if (rules->every_branch_has_outcome)
		return STEP_OUTCOME_TARGET;
	return kind == BRANCH_RETURN && rules->return_stack ? STEP_RETURN : STEP_TARGET;
}

static bool node_residencies_in_symbol(const struct node *node, const struct symbol *symbol,
				       bool taken)
{
	uint64_t address = node_successor(node, taken);

	if (!region_contains(node->region, address))
		return false;

	uint64_t offset = region_offset(node->region, address);

	return symbol ? offset - symbol->start < symbol->size :
			!image_symbol_at(node->region->image, offset);
}

static void node_mark_symbol_exits(const struct graph *graph, struct node *node)
{
	const struct symbol *symbol =
		image_symbol_at(node->region->image, region_offset(node->region, node->address));

	node->leaves_symbol = (node_residencies_in_symbol(node, symbol, false) ? 0 : 1) |
			      (node_residencies_in_symbol(node, symbol, true) ? 0 : 2);
	if (!symbol && graph->marks_unsplit && image_elf_machine(node->region->image))
		node->leaves_symbol = 3;
}

/* Completes a node whose instructions have been counted, with @last the last of them. */
static void graph_end_node(const struct graph *graph, struct node *node,
			   const struct instruction *last)
{
	node->kind = last->kind;
	node->trait = last->trait;
	node->last_size = last->length;
	node->step = step_for(&graph->rules, last->kind);
	if (branch_is_direct(last->kind) && !node->is_range)
		node->displacement = (int32_t)(last->target - node_end(node));

	/* x86 code calls the next instruction to learn its own address, and PT ignores that. */
	bool calls_next =
		last->kind == BRANCH_CALL && !node->displacement && isa_is_x86(node->mode);

	node->pushes = graph->rules.return_stack && branch_is_call(last->kind) && !calls_next;
	if (graph->marks_symbols)
		node_mark_symbol_exits(graph, node);
}

/* Decodes up to the first instruction that ends a node, or with ->is_range, all of @code. */
static void graph_decode_from(struct graph *graph, struct node *node, const uint8_t *code,
			      size_t size, unsigned int max_length)
{
	uint8_t *sizes = graph_reserve_sizes(graph, node);
	struct instruction last = { 0 };
	enum isa_result result = ISA_DECODED;

	while (node->length < max_length && (node->is_range || !instruction_ends_node(&last))) {
		struct instruction next;

		result = isa_decode(node->mode, code + node->size, size - node->size,
				    node_end(node), &next);
		if (result != ISA_DECODED)
			break;
		last = next;
		if (graph_is_waypoint(graph, &last))
			last.kind = BRANCH_WAYPOINT;
		sizes[node->length++] = last.length;
		node->size += last.length;
	}
	graph->sizes_used += node->length;
	if (!node->length) {
		node->step = result == ISA_INVALID ? STEP_INVALID : STEP_STRADDLES;
		return;
	}
	if (node->is_range)
		last.kind = node->size == (uint16_t)node->variant ?
				    (uint8_t)(node->variant >> VARIANT_KIND_SHIFT) :
				    BRANCH_NONE;
	graph_end_node(graph, node, &last);
}

void graph_decode(struct graph *graph, struct node *node)
{
	const uint8_t *code;
	size_t size = node->region ? region_code(node->region, node->address, &code) : 0;

	if (node->is_range)
		size = min_u64(size, (uint16_t)node->variant);
	if (size)
		graph_decode_from(graph, node, code, size, NODE_MAX_LENGTH);
	else
		node->step = STEP_NO_CODE;
}

uint32_t graph_link(struct graph *graph, struct node *node, bool taken)
{
	uint64_t address = node_successor(node, taken);

	if (!region_contains(node->region, address))
		return 0;
	node->next[taken] = graph_find(graph, node->region, address, node->mode);
	return node->next[taken];
}

uint32_t graph_find_prefix(struct graph *graph, const struct node *node, unsigned int length)
{
	uint32_t id = graph_find_variant(graph, node->region, node->address, node->mode,
					 VARIANT_PREFIX | length);
	struct node *prefix = &graph->nodes[id];
	const uint8_t *sizes = graph_sizes(graph, node);

	if (prefix->step != STEP_UNDECODED)
		return id;
	prefix->sizes = node->sizes;
	for (; prefix->length < length; prefix->length++)
		prefix->size += sizes[prefix->length];
	graph_end_node(graph, prefix, &(struct instruction){ .length = sizes[length - 1] });
	return id;
}

uint32_t graph_find_straddler(struct graph *graph, const struct node *node, const uint8_t *code,
			      size_t size)
{
	uint32_t id = graph_find_variant(graph, node->region, node->address, node->mode,
					 VARIANT_STRADDLER | (uint32_t)hash_bytes(code, size));
	struct node *straddler = &graph->nodes[id];

	if (straddler->step == STEP_UNDECODED) {
		graph_decode_from(graph, straddler, code, size, 1);
		if (straddler->step == STEP_STRADDLES)
			straddler->step = STEP_NO_CODE;
	}
	return id;
}

uint32_t graph_find_range(struct graph *graph, const struct node *node, uint64_t size,
			  enum branch_kind kind)
{
	uint32_t id = graph_find_variant(graph, node->region, node->address, node->mode,
					 VARIANT_RANGE | kind << VARIANT_KIND_SHIFT |
						 min_u64(size, UINT16_MAX));
	struct node *range = &graph->nodes[id];

	if (range->step == STEP_UNDECODED) {
		range->is_range = true;
		graph_decode(graph, range);
	}
	return id;
}

int graph_index_of(const struct graph *graph, const struct node *node, uint64_t address)
{
	if (address - node->address >= node->size)
		return -1;

	const uint8_t *sizes = graph_sizes(graph, node);
	uint64_t next = node->address;
	int index = 0;

	while (next < address)
		next += sizes[index++];
	return next == address ? index : -1;
}
