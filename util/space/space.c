#include "util/space/space.h"

#include "util/base/bisect.h"
#include "util/image/kinds.h"

/* A treap: ordered by address from left to right, and by a random priority from the top down. */
struct region_node {
	struct region_node *left, *right;
	const struct region *region;
	uint32_t priority;
	uint32_t stamp;
};

struct interned {
	struct placement {
		uint64_t image, start, end, offset;
	} placement;
	const struct region *region;
};

struct halves {
	struct region_node *low, *high;
};

void region_store_init(struct region_store *store)
{
	*store = (struct region_store){ 0 };
	pthread_mutex_init(&store->lock, NULL);
	hashmap_init(&store->regions, sizeof(struct placement), sizeof(struct interned));
}

void region_store_deinit(struct region_store *store)
{
	arena_deinit(&store->node_memory);
	arena_deinit(&store->region_memory);
	hashmap_deinit(&store->regions);
	pthread_mutex_destroy(&store->lock);
}

const struct region *region_intern(struct region_store *store, struct image *image, uint64_t start,
				   uint64_t end, uint64_t offset)
{
	pthread_mutex_lock(&store->lock);

	struct interned *entry = hashmap_insert(
		&store->regions, &(struct placement){ image->index, start, end, offset });

	if (!entry->region) {
		struct region *created = arena_alloc(&store->region_memory, sizeof(*created));

		*created = (struct region){ image, start, end, offset, store->regions.count };
		entry->region = created;
	}

	const struct region *region = entry->region;

	pthread_mutex_unlock(&store->lock);
	return region;
}

/* The same placement as @region's, over other addresses. */
static const struct region *region_resize(struct region_store *store, const struct region *region,
					  uint64_t start, uint64_t end)
{
	if (start == region->start && end == region->end)
		return region;
	return region_intern(store, region->image, start, end, region_offset(region, start));
}

static struct region_tree region_tree_copy(struct region_tree *tree)
{
	tree->stamp = 0;
	return *tree;
}

static struct region_neighbours region_tree_around(const struct region_tree *tree, uint64_t address)
{
	struct region_neighbours found = { 0 };

	for (const struct region_node *node = tree->root; node;) {
		if (node->region->start <= address) {
			found.below = node->region;
			node = node->right;
		} else {
			found.above = node->region;
			node = node->left;
		}
	}
	return found;
}

/* The region that holds @address, or NULL. */
static const struct region *region_tree_find(const struct region_tree *tree, uint64_t address)
{
	const struct region *below = region_tree_around(tree, address).below;

	return below && address < below->end ? below : NULL;
}

const struct region *region_tree_first_in(const struct region_tree *tree, uint64_t start,
					  uint64_t end)
{
	struct region_neighbours around = region_tree_around(tree, start);
	const struct region *first =
		around.below && start < around.below->end ? around.below : around.above;

	return first && start < end && first->start < end ? first : NULL;
}

static struct region_node *create_node(struct region_tree *tree, struct region_store *store,
				       struct region_node content)
{
	struct region_node *node = arena_alloc(&store->node_memory, sizeof(*node));

	if (!tree->stamp)
		tree->stamp = ++store->last_stamp;
	*node = content;
	node->stamp = tree->stamp;
	return node;
}

static struct region_node *create_leaf(struct region_tree *tree, struct region_store *store,
				       const struct region *region)
{
	uint64_t seed = ++store->node_count;

	return create_node(tree, store,
			   (struct region_node){ .region = region,
						 .priority = hash_bytes(&seed, sizeof(seed)) });
}

static struct region_node *writable(struct region_tree *tree, struct region_store *store,
				    struct region_node *node)
{
	return node->stamp == tree->stamp ? node : create_node(tree, store, *node);
}

/* The regions that start below @address, and the others. */
static struct halves split(struct region_tree *tree, struct region_store *store,
			   struct region_node *node, uint64_t address)
{
	struct halves halves;
	struct region_node **low = &halves.low, **high = &halves.high;

	while (node) {
		node = writable(tree, store, node);
		if (node->region->start < address) {
			*low = node;
			low = &node->right;
			node = node->right;
		} else {
			*high = node;
			high = &node->left;
			node = node->left;
		}
	}
	*low = *high = NULL;
	return halves;
}

static struct region_node *join(struct region_tree *tree, struct region_store *store,
				struct region_node *low, struct region_node *high)
{
	struct region_node *root;
	struct region_node **link = &root;

	while (low && high) {
		if (low->priority > high->priority) {
			*link = writable(tree, store, low);
			link = &(*link)->right;
			low = *link;
		} else {
			*link = writable(tree, store, high);
			link = &(*link)->left;
			high = *link;
		}
	}
	*link = low ?: high;
	return root;
}

/* Puts @region, or nothing if that is NULL, in the place of what is in a range. */
static void replace(struct region_tree *tree, struct region_store *store, uint64_t start,
		    uint64_t end, const struct region *region)
{
	const struct region *first = region_tree_find(tree, start);
	const struct region *last = region_tree_find(tree, end - 1);
	const struct region *pieces[] = {
		first && first->start < start ? region_resize(store, first, first->start, start) :
						NULL,
		region,
		last && last->end > end ? region_resize(store, last, end, last->end) : NULL,
	};
	struct halves outer = split(tree, store, tree->root, first ? first->start : start);
	struct region_node *high = split(tree, store, outer.high, end).high;

	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		if (pieces[i])
			outer.low =
				join(tree, store, outer.low, create_leaf(tree, store, pieces[i]));
	}
	tree->root = join(tree, store, outer.low, high);
}

/* Both cut back what they overlap in part. */
static void region_tree_erase(struct region_tree *tree, struct region_store *store, uint64_t start,
			      uint64_t end)
{
	if (region_tree_first_in(tree, start, end))
		replace(tree, store, start, end, NULL);
}

static void region_tree_put(struct region_tree *tree, struct region_store *store,
			    const struct region *region)
{
	replace(tree, store, region->start, region->end, region);
}

struct space *space_create(struct region_store *store, uint32_t index)
{
	struct space *space = xcalloc(1, sizeof(*space));

	space->index = index;
	space->store = store;
	array_push(&space->versions, (struct space_version){ 0 });
	return space;
}

void space_destroy(struct space *space)
{
	array_deinit(&space->versions);
	free(space);
}

uint32_t space_version_at(const struct space *space, uint64_t time)
{
	return bisect(i, space->versions.count - 1, space->versions.items[i + 1].since <= time);
}

uint64_t space_version_end(const struct space *space, uint32_t version)
{
	return version + 1 < space->versions.count ? space->versions.items[version + 1].since :
						     UINT64_MAX;
}

static const struct region *fit_between(const struct space *space, const struct region *region,
					struct region_neighbours around)
{
	return region_resize(space->store, region,
			     max_u64(region->start, around.below ? around.below->end : 0),
			     min_u64(region->end, around.above ? around.above->start : UINT64_MAX));
}

const struct region *space_find(const struct space *space, uint32_t version, uint64_t address)
{
	const struct space_version *layers = &space->versions.items[version];
	struct region_neighbours written = region_tree_around(&layers->written, address);

	if (written.below && address < written.below->end)
		return written.below;

	const struct region *mapped = region_tree_find(&layers->mapped, address);

	return mapped ? fit_between(space, mapped, written) : NULL;
}

const struct region *space_fit_hole(const struct space *space, uint32_t version,
				    const struct region *region, uint64_t address)
{
	const struct space_version *layers = &space->versions.items[version];

	region = fit_between(space, region, region_tree_around(&layers->written, address));
	return fit_between(space, region, region_tree_around(&layers->mapped, address));
}

const struct region *space_find_mapped(const struct space *space, uint64_t address)
{
	return region_tree_find(&array_last(&space->versions)->mapped, address);
}

static struct space_version copy_current(struct space *space)
{
	struct space_version *current = array_last(&space->versions);

	return (struct space_version){ .mapped = region_tree_copy(&current->mapped),
				       .written = region_tree_copy(&current->written) };
}

void space_reset(struct space *space, struct space *parent, uint64_t time)
{
	struct space_version next = parent ? copy_current(parent) : (struct space_version){ 0 };
	struct space_version *current = array_last(&space->versions);

	next.since = max_u64(time, current->since);
	if (space->versions.count > 1 || current->mapped.root || current->written.root) {
		array_push(&space->versions, next);
	} else {
		next.since = 0;
		*current = next;
	}
}

/* The version to change. */
static struct space_version *edit(struct space *space, bool replaces_code, uint64_t time)
{
	space->has_replaced_code |= replaces_code;
	if (replaces_code)
		space_reset(space, space, time);
	return array_last(&space->versions);
}

static bool same_placement(const struct region *a, const struct region *b)
{
	return a && a->image == b->image && region_offset(a, b->start) == b->offset;
}

/* Whether @region would hide other code in @tree. Anonymous memory holds none that is known. */
static bool hides_code(const struct region_tree *tree, const struct region *region)
{
	for (const struct region *old = region_tree_first_in(tree, region->start, region->end); old;
	     old = region_tree_first_in(tree, old->end, region->end)) {
		if (!same_placement(old, region) && !image_is_anonymous(old->image))
			return true;
	}
	return false;
}

static const struct region *join_neighbours(const struct space *space, const struct region *region)
{
	const struct region *below =
		region->start ? space_find_mapped(space, region->start - 1) : NULL;
	const struct region *above = space_find_mapped(space, region->end);

	return region_resize(space->store, region,
			     same_placement(below, region) ? below->start : region->start,
			     same_placement(above, region) ? above->end : region->end);
}

void space_map(struct space *space, const struct region *region, uint64_t time)
{
	struct space_version *version = array_last(&space->versions);
	bool wipes = !image_is_anonymous(region->image) && hides_code(&version->written, region);
	const struct region *joined = join_neighbours(space, region);

	version = edit(space, wipes || hides_code(&version->mapped, region), time);
	if (wipes)
		region_tree_erase(&version->written, space->store, region->start, region->end);
	if (joined != space_find_mapped(space, region->start))
		region_tree_put(&version->mapped, space->store, joined);
}

void space_write(struct space *space, const struct region *region, uint64_t time)
{
	struct space_version *version = array_last(&space->versions);

	if (region == region_tree_find(&version->written, region->start))
		return;
	version =
		edit(space,
		     hides_code(&version->written, region) || hides_code(&version->mapped, region),
		     time);
	region_tree_put(&version->written, space->store, region);
}

void space_unwrite(struct space *space, uint64_t start, uint64_t end, uint64_t time)
{
	if (region_tree_first_in(&array_last(&space->versions)->written, start, end))
		region_tree_erase(&edit(space, true, time)->written, space->store, start, end);
}
