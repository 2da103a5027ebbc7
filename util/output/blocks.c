#include "util/output/blocks.h"

#include <inttypes.h>

#include "util/base/escape.h"
#include "util/output/summary.h"

#define BAR_WIDTH 10

static struct sort_item *blocks_by_heat(const struct profile *profile)
{
	struct sort_item *order = xcalloc(profile->blocks.count, sizeof(*order));

	for (size_t i = 0; i < profile->blocks.count; i++)
		order[i] = (struct sort_item){ ~profile->blocks.items[i].instructions, i };
	sort_items(order, profile->blocks.count);
	return order;
}

void blocks_write_text(struct output *output, const struct summary *summary,
		       const struct profile *profile, size_t limit, bool color)
{
	AUTO_FREE struct sort_item *order = blocks_by_heat(profile);
	double total = (double)profile->instructions;
	uint64_t sum = 0;

	summary_write_text(output, summary, color);
	output_printf(output, "\n  Share  Cumul.  %*s  %13s  Length  Block\n", BAR_WIDTH, "",
		      "Count");
	for (size_t i = 0; i < min_u64(limit, profile->blocks.count); i++) {
		const struct block *block = &profile->blocks.items[order[i].index];
		const struct symbol *symbol = image_symbol_at(block->image, block->offset);
		size_t bar = BAR_WIDTH * block->instructions / ~order[0].key;

		sum += block->instructions;
		output_printf(output, "%6.2f%% %6.2f%%  %-*.*s  %13s  %6u  ",
			      100 * (double)block->instructions / total, 100 * (double)sum / total,
			      BAR_WIDTH, (int)bar, "##########", format_count(block->count).text,
			      block->length);
		if (symbol) {
			escape_text(output, symbol_name(symbol));
			output_printf(output, "+0x%" PRIx64 "  ", block->offset - symbol->start);
		} else {
			output_printf(output, "0x%" PRIx64 "  ",
				      image_address(block->image, block->offset));
		}
		escape_text(output, block->image->path);
		output_char(output, '\n');
	}
}

static void block_write_json(struct output *output, const struct block *block)
{
	const struct symbol *symbol = image_symbol_at(block->image, block->offset);

	output_string(output, "{\"dso\": ");
	escape_json(output, block->image->path);
	output_printf(output, ", \"address\": \"0x%" PRIx64 "\", \"symbol\": ",
		      image_address(block->image, block->offset));
	escape_json(output, symbol ? symbol_name(symbol) : NULL);
	if (symbol)
		output_printf(output, ", \"offset\": %" PRIu64, block->offset - symbol->start);
	else
		output_string(output, ", \"offset\": null");
	output_printf(output,
		      ", \"length\": %u, \"count\": %" PRIu64 ", \"instructions\": %" PRIu64,
		      block->length, block->count, block->instructions);
	if (block->revisit_intervals)
		output_printf(output, ", \"revisit_ns\": %.3f}",
			      (double)block->revisit_span / (double)block->revisit_intervals);
	else
		output_string(output, ", \"revisit_ns\": null}");
}

void blocks_write_json(struct output *output, const struct summary *summary,
		       const struct profile *profile, size_t limit)
{
	AUTO_FREE struct sort_item *order = blocks_by_heat(profile);

	output_char(output, '{');
	summary_write_json(output, summary, "block");
	output_string(output, " \"rows\": [");
	for (size_t i = 0; i < min_u64(limit, profile->blocks.count); i++) {
		output_string(output, i ? ",\n  " : "\n  ");
		block_write_json(output, &profile->blocks.items[order[i].index]);
	}
	output_string(output, "]}\n");
}
