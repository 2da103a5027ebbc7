#include "util/image/space.h"

#include "util/base/bisect.h"
#include "util/image/kinds.h"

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
