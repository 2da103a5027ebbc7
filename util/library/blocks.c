#include "util/base/sort.h"
#include "util/library/library.h"
#include "util/profile/profile.h"

_Static_assert((int)ITRACE_GAP_OVERFLOW == GAP_OVERFLOW && (int)ITRACE_GAP_LOST == GAP_LOST &&
		       (int)ITRACE_GAP_NO_CODE == GAP_NO_CODE &&
		       (int)ITRACE_GAP_BAD_PACKET == GAP_BAD_PACKET,
	       "the kinds of gap are handed out as they are");

static struct itrace_block *export_blocks(const struct profile *profile)
{
	size_t count = profile->blocks.count;
	AUTO_FREE struct sort_item *order = xcalloc(count, sizeof(*order));
	struct itrace_block *blocks = xcalloc(count, sizeof(*blocks));

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ ~profile->blocks.items[i].cost.count, i };
	sort_items(order, count);
	for (size_t rank = 0; rank < count; rank++) {
		const struct block *block = &profile->blocks.items[order[rank].index];

		blocks[rank] = (struct itrace_block){
			.place = { (struct itrace_image *)block->image, block->offset },
			.length = block->length,
			.count = block->count,
			.instructions = block->cost.count,
		};
	}
	return blocks;
}

static struct error *count_blocks(struct itrace_recording *recording)
{
	CLEANUP(profile_deinit) struct profile profile;

	profile_init(&profile);
	TRY(profile_from_trace(&profile, recording->session, &recording->counting));
	TRY(profile_resolve(&profile, &recording->options, WEIGHT_INSTRUCTIONS));
	recording->blocks = export_blocks(&profile);
	recording->summary = (struct itrace_summary){ .instructions = profile.total.count,
						      .blocks = profile.blocks.count,
						      .exact = profile_is_exact(&profile) };
	memcpy(recording->summary.gaps, profile.counts.gaps, sizeof(recording->summary.gaps));
	return NULL;
}

struct itrace_error *itrace_count(struct itrace_recording *recording,
				  const struct itrace_summary **summary)
{
	struct error *error = recording->blocks ? NULL : count_blocks(recording);

	*summary = error ? NULL : &recording->summary;
	return export_error(error);
}

const struct itrace_block *itrace_block_at(const struct itrace_recording *recording, uint64_t rank)
{
	return rank < recording->summary.blocks ? &recording->blocks[rank] : NULL;
}
