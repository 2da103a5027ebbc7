#include "util/output/place.h"

#include <inttypes.h>

struct cell cell_place(struct image *image, uint64_t offset)
{
	const struct symbol *symbol = image ? image_symbol_at(image, offset) : NULL;
	struct cell cell = cell_number(offset);

	if (symbol) {
		cell.text = symbol_name(symbol);
		cell.number -= symbol->start;
	} else if (image) {
		cell.number = image_address(image, offset);
	}
	return cell;
}

char *place_name(struct image *image, uint64_t offset)
{
	const struct cell place = cell_place(image, offset);

	if (!place.text)
		return xasprintf("0x%" PRIx64, place.number);
	return place.number ? xasprintf("%s+0x%" PRIx64, place.text, place.number) :
			      xstrdup(place.text);
}

const char *branch_name(enum branch_kind kind)
{
	static const char *const names[] = {
		[BRANCH_CONDITIONAL] = "conditional",
		[BRANCH_JUMP] = "jump",
		[BRANCH_CALL] = "call",
		[BRANCH_INDIRECT_JUMP] = "indirect_jump",
		[BRANCH_INDIRECT_CALL] = "indirect_call",
		[BRANCH_RETURN] = "return",
		[BRANCH_FAR] = "far",
		[BRANCH_WAYPOINT] = NULL,
	};

	return names[kind];
}
