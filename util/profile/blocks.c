#include "util/profile/blocks.h"

#include "util/profile/profile.h"

/* Where a run starts, or where a branch went. */
struct block_mark {
	uint64_t offset;
	uint64_t space;
	const struct run_count *run; /* NULL for a target */
};

struct marks {
	ARRAY(struct block_mark) list;
};

/* The sums for the instruction that starts at one byte. */
struct instruction_slot {
	uint64_t count, taken;
	uint64_t revisit_span, revisit_intervals;
	uint8_t size; /* 0 if none starts here, or once a block has it */
	uint8_t kind, trait;
	bool is_target;
};

/* Runs that touch or overlap, laid out byte by byte. */
struct cluster {
	uint64_t start, end;
	ARRAY(struct instruction_slot) slots;
};

static int image_pointer_compare(const void *a, const void *b)
{
	return image_compare(*(struct image *const *)a, *(struct image *const *)b);
}

static uint32_t *rank_images(const struct image_set *images)
{
	size_t count = image_set_count(images);
	AUTO_FREE struct image **sorted = xcalloc(count, sizeof(*sorted));
	uint32_t *ranks = xcalloc(count, sizeof(*ranks));

	for (size_t i = 0; i < count; i++)
		sorted[i] = image_set_at(images, i);
	qsort(sorted, count, sizeof(*sorted), image_pointer_compare);
	for (size_t i = 0; i < count; i++)
		ranks[sorted[i]->index] = i + 1;
	return ranks;
}

static uint64_t profile_space(const struct profile *profile, uint32_t image, enum isa_mode mode)
{
	return code_space(image == NO_IMAGE ? 0 : profile->image_ranks[image], mode);
}

uint64_t profile_code_space(const struct profile *profile, const struct image *image,
			    enum isa_mode mode)
{
	return profile_space(profile, image ? image->index : NO_IMAGE, mode);
}

static void marks_collect(struct marks *marks, const struct profile *profile)
{
	const struct counts *counts = &profile->counts;

	array_reserve(&marks->list, 2 * counts->runs.count + counts->edges.count);
	hashmap_for_each(const struct run_count, run, &counts->runs) {
		uint64_t space = profile_space(profile, run->key.image, run->key.mode);

		array_push(&marks->list, (struct block_mark){ run->key.offset, space, run });
		if (run->direct_taken)
			array_push(&marks->list,
				   (struct block_mark){ run_target(run), space, NULL });
	}
	hashmap_for_each(const struct edge_count, edge, &counts->edges) {
		const struct edge_key *key = &edge->key;

		if (key->to_image != NO_IMAGE && edge->trait != TRAIT_INTERRUPT_RETURN)
			array_push(&marks->list,
				   (struct block_mark){
					   key->to_offset,
					   profile_space(profile, key->to_image, key->to_mode),
					   NULL });
	}
}

static void marks_sort(struct marks *marks)
{
	size_t count = marks->list.count;
	AUTO_FREE struct sort_item *order = xreallocarray(NULL, count, sizeof(*order));
	AUTO_FREE struct block_mark *unsorted = marks->list.items;

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ unsorted[i].offset, i };
	sort_items(order, count);
	for (size_t i = 0; i < count; i++)
		order[i].key = unsorted[order[i].index].space;
	sort_items(order, count);
	marks->list.items = xreallocarray(NULL, count, sizeof(*unsorted));
	for (size_t i = 0; i < count; i++)
		marks->list.items[i] = unsorted[order[i].index];
}

static void cluster_add(struct cluster *cluster, const struct counts *counts,
			const struct block_mark *mark)
{
	const struct run_count *run = mark->run;

	cluster->end = max_u64(cluster->end, mark->offset + (run ? run->key.size : 0));
	array_reach(&cluster->slots, cluster->end - cluster->start);

	struct instruction_slot *slot = &cluster->slots.items[mark->offset - cluster->start];

	if (!run) {
		slot->is_target = true;
		return;
	}

	const uint8_t *sizes = counts_sizes(counts, run);

	for (unsigned int i = 0; i < run->key.length; i++) {
		slot += i ? sizes[i - 1] : 0;
		slot->size = sizes[i];
		slot->count += run->count;
		slot->revisit_span += run->revisit_span;
		slot->revisit_intervals += run->revisit_intervals;
	}
	if (run->kind != BRANCH_NONE && run->kind != BRANCH_WAYPOINT) {
		slot->kind = run->kind;
		slot->trait = run->trait;
		slot->taken += run->taken;
	}
}

/* Takes instructions out of the cluster, from the one at @mark on, and zeroes their slots. */
static void profile_add_block(struct profile *profile, struct instruction_slot *slot,
			      struct image *image, const struct block_mark *mark)
{
	struct block block = {
		.image = image,
		.offset = mark->offset,
		.count = slot->count,
		.revisit_span = slot->revisit_span,
		.revisit_intervals = slot->revisit_intervals,
		.first = profile->sizes.count,
		.mode = code_space_mode(mark->space),
	};

	do {
		struct instruction_slot taken = *slot;

		*slot = (struct instruction_slot){ 0 };
		slot += taken.size;
		array_push(&profile->sizes, taken.size);
		array_push(&profile->weights, taken.count);
		block.cost.count += taken.count;
		block.size += taken.size;
		block.length++;
		block.kind = taken.kind;
		block.trait = taken.trait;
		block.taken = taken.taken;
	} while (block.kind == BRANCH_NONE && slot->size && !slot->is_target);
	array_push(&profile->blocks, block);
}

ALWAYS_INLINE void marks_fetch_ahead(const struct counts *counts, const struct block_mark *mark,
				     const struct block_mark *limit)
{
	if (limit - mark <= 4 * FETCH_AHEAD)
		return;
	if (mark[4 * FETCH_AHEAD].run)
		fetch_soon(mark[4 * FETCH_AHEAD].run, sizeof(*mark->run));
	if (mark[FETCH_AHEAD].run)
		__builtin_prefetch(counts_sizes(counts, mark[FETCH_AHEAD].run));
}

/* Makes the blocks of the cluster that starts at @first. Returns the mark after its last. */
static const struct block_mark *profile_add_cluster(struct profile *profile,
						    struct cluster *cluster,
						    const struct block_mark *first,
						    const struct block_mark *limit)
{
	const struct block_mark *end = first;
	struct image *image = NULL;

	cluster->start = cluster->end = first->offset;
	for (; end < limit && end->space == first->space && end->offset <= cluster->end; end++) {
		marks_fetch_ahead(&profile->counts, end, limit);
		cluster_add(cluster, &profile->counts, end);
		if (end->run && !image)
			image = image_set_at(profile->images, end->run->key.image);
	}
	for (const struct block_mark *mark = first; mark < end; mark++) {
		struct instruction_slot *slot =
			&cluster->slots.items[mark->offset - cluster->start];

		if (slot->size)
			profile_add_block(profile, slot, image, mark);
		slot->is_target = false;
	}
	return end;
}

static struct coverage profile_coverage(const struct profile *profile)
{
	size_t count = profile->blocks.count;
	struct coverage coverage = { count,
				     { { .percent = 50 }, { .percent = 90 }, { .percent = 99 } } };
	AUTO_FREE struct sort_item *order = xreallocarray(NULL, count, sizeof(*order));
	uint64_t total = 0;
	uint64_t sum = 0;
	size_t taken = 0;

	for (size_t i = 0; i < count; i++) {
		order[i] = (struct sort_item){ profile->blocks.items[i].cost.count, i };
		total += order[i].key;
	}
	sort_items(order, count);
	for (size_t level = 0; level < COVERAGE_LEVELS; level++) {
		uint64_t percent = coverage.levels[level].percent;
		uint64_t needed = total / 100 * percent + (total % 100 * percent + 99) / 100;

		while (sum < needed)
			sum += order[count - ++taken].key;
		coverage.levels[level].blocks = taken;
	}
	return coverage;
}

static void profile_add_traced_blocks(struct profile *profile, const struct marks *marks)
{
	const struct block_mark *limit = marks->list.items + marks->list.count;
	struct cluster cluster = { 0 };

	for (const struct block_mark *mark = marks->list.items; mark < limit;)
		mark = profile_add_cluster(profile, &cluster, mark, limit);
	array_deinit(&cluster.slots);
	profile->coverage = profile_coverage(profile);
}

static void profile_add_sampled_block(struct profile *profile, const struct run_count *run)
{
	struct block block = {
		.image = profile_image(profile, run->key.image),
		.offset = run->key.offset,
		.count = run->count,
		.cost = { .count = run->count, .period = run->period },
		.first = profile->sizes.count,
		.length = 1,
		.size = run->key.size,
		.mode = run->key.mode,
	};

	array_push(&profile->sizes, block.size);
	array_push(&profile->weights, profile_weigh(profile, block.cost));
	array_push(&profile->blocks, block);
}

void profile_find_blocks(struct profile *profile)
{
	struct marks marks = { 0 };

	profile->image_ranks = rank_images(profile->images);
	marks_collect(&marks, profile);
	marks_sort(&marks);
	array_reserve(&profile->blocks, marks.list.count);
	array_reserve(&profile->sizes, profile->counts.sizes.size);
	array_reserve(&profile->weights, profile->counts.sizes.size);
	if (profile->is_sampled) {
		array_for_each(mark, &marks.list)
			profile_add_sampled_block(profile, mark->run);
	} else {
		profile_add_traced_blocks(profile, &marks);
	}
	array_deinit(&marks.list);
}

size_t profile_blocks_up_to(const struct profile *profile, uint64_t space, uint64_t offset)
{
	size_t low = 0;

	for (size_t high = profile->blocks.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		const struct block *block = &profile->blocks.items[middle];
		uint64_t block_space = profile_code_space(profile, block->image, block->mode);

		if (block_space > space || (block_space == space && block->offset > offset))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

const struct block *profile_block_at(const struct profile *profile, const struct image *image,
				     enum isa_mode mode, uint64_t offset)
{
	size_t count =
		profile_blocks_up_to(profile, profile_space(profile, image->index, mode), offset);

	/* A jump over a lock prefix makes a block that lies within the one before it. */
	for (size_t back = 1; back <= min_u64(count, 2); back++) {
		const struct block *block = &profile->blocks.items[count - back];

		if (block->image == image && block->mode == mode &&
		    offset - block->offset < block->size)
			return block;
	}
	return NULL;
}

static void profile_add_edge(struct profile *profile, const struct edge_key *key, uint64_t count)
{
	struct image *from_image = image_set_at(profile->images, key->from_image);
	struct edge edge = {
		.from = profile_block_at(profile, from_image, key->from_mode, key->from_offset),
		.to_offset = key->to_offset,
		.count = count,
	};

	if (key->to_image != NO_IMAGE) {
		edge.to_image = image_set_at(profile->images, key->to_image);
		edge.to = profile_block_at(profile, edge.to_image, key->to_mode, key->to_offset);
	}
	if (edge.from)
		array_push(&profile->edges, edge);
}

static uint64_t edge_image_rank(const struct profile *profile, const struct edge *edge)
{
	return edge->to_image ? profile->image_ranks[edge->to_image->index] : UINT32_MAX;
}

/* Sorts the edges, and adds up those that overlapping runs gave twice. */
static void profile_sort_edges(struct profile *profile)
{
	size_t count = profile->edges.count;
	AUTO_FREE struct sort_item *order = xreallocarray(NULL, count, sizeof(*order));
	AUTO_FREE struct edge *unsorted = profile->edges.items;

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ unsorted[i].to_offset, i };
	sort_items(order, count);
	for (size_t i = 0; i < count; i++) {
		const struct edge *edge = &unsorted[order[i].index];

		order[i].key = (uint64_t)(edge->from - profile->blocks.items) << 32 |
			       edge_image_rank(profile, edge);
	}
	sort_items(order, count);
	memset(&profile->edges, 0, sizeof(profile->edges));
	for (size_t i = 0; i < count; i++) {
		const struct edge *edge = &unsorted[order[i].index];

		if (i && order[i].key == order[i - 1].key &&
		    array_last(&profile->edges)->to_offset == edge->to_offset)
			array_last(&profile->edges)->count += edge->count;
		else
			array_push(&profile->edges, *edge);
	}
}

void profile_find_edges(struct profile *profile)
{
	const struct counts *counts = &profile->counts;

	if (profile->has_edges)
		return;
	profile->has_edges = true;
	hashmap_for_each(const struct run_count, run, &counts->runs) {
		const struct run_key *key = &run->key;
		uint64_t last = run_key_end(key) - counts_sizes(counts, run)[key->length - 1];

		if (run->direct_taken)
			profile_add_edge(profile,
					 &(struct edge_key){ last, run_target(run), key->image,
							     key->image, key->mode, key->mode },
					 run->direct_taken);
	}
	hashmap_for_each(const struct edge_count, edge, &counts->edges) {
		if (edge->kind != BRANCH_RETURN)
			profile_add_edge(profile, &edge->key, edge->count);
	}
	profile_sort_edges(profile);
}

static void block_parts_split(struct block_parts *parts, const struct profile *profile,
			      const struct block *block, struct function_table *functions,
			      bool by_inlined)
{
	uint64_t offset = block->offset;

	for (uint32_t i = block->first; i < block->first + block->length; i++) {
		const struct function *function =
			(by_inlined ? function_innermost :
				      function_at_offset)(functions, block->image, offset);

		if (i == block->first || function != array_last(&parts->list)->function)
			array_push(&parts->list, (struct block_part){ function, block->image,
								      offset, .first = i });
		cost_add(&array_last(&parts->list)->cost, profile_instruction_cost(profile, i));
		array_last(&parts->list)->length++;
		offset += profile->sizes.items[i];
	}
}

void block_parts_init(struct block_parts *parts, const struct profile *profile,
		      struct function_table *functions)
{
	*parts = (struct block_parts){ 0 };
	array_reserve(&parts->list, profile->blocks.count);
	array_for_each(block, &profile->blocks) {
		const struct function *function =
			function_at_offset(functions, block->image, block->offset);

		if (function ==
		    function_at_offset(functions, block->image, block_last_offset(profile, block)))
			array_push(&parts->list,
				   (struct block_part){ function, block->image, block->offset,
							block->cost, block->first, block->length });
		else
			block_parts_split(parts, profile, block, functions, false);
	}
}

void block_parts_init_shown(struct block_parts *parts, const struct profile *profile,
			    struct function_table *functions)
{
	if (!profile->shows_inlined) {
		block_parts_init(parts, profile, functions);
		return;
	}
	*parts = (struct block_parts){ 0 };
	array_for_each(block, &profile->blocks) {
		block_parts_split(parts, profile, block, functions, true);
		if (block->length == 1)
			array_last(&parts->list)->cost = block->cost;
	}
}

void block_parts_deinit(struct block_parts *parts)
{
	array_deinit(&parts->list);
}
