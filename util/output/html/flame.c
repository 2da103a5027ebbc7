#include <inttypes.h>

#include "util/base/sort.h"
#include "util/output/html/parts.h"
#include "util/output/json.h"

#define FLAME_MAX_NODES 20000

static void write_functions(struct output *output, const struct table *functions)
{
	output_string(output, "\"functions\": [");
	for (size_t i = 0; i < functions->count; i++) {
		const struct function *function =
			*(const struct function **)table_entry(functions, i);

		json_text(output, i ? ",\n[" : "\n[",
			  function && function->symbol ? symbol_name(function->symbol) : NULL);
		json_text(output, ",", function && function->image ? function->image->path : NULL);
		if (function && function->symbol)
			output_printf(output, ",\"0x%" PRIx64 "\"",
				      image_address(function->image, function->symbol->start));
		output_char(output, ']');
	}
	output_char(output, ']');
}

/*
 * The heaviest nodes are kept. No child outweighs its parent and the sort is stable, so a node's
 * parent is kept too, and comes before it.
 */
void page_write_flame(struct output *output, const struct call_tree *tree)
{
	size_t count = tree->nodes.count;
	AUTO_FREE struct sort_item *order = xcalloc(count, sizeof(*order));
	AUTO_FREE uint32_t *places = xcalloc(count, sizeof(*places));
	struct table functions;

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ ~tree->nodes.items[i].total, i };
	sort_items(order, count);
	table_init(&functions, sizeof(const struct function *), sizeof(const struct function *));
	output_printf(output, "{\"total\": %zu, \"shortened\": %s, \"nodes\": [", count,
		      json_bool(tree->is_shortened));
	for (size_t i = 0; i < min_u64(count, FLAME_MAX_NODES); i++) {
		const struct call_node *node = &tree->nodes.items[order[i].index];
		const void *entry = table_insert(&functions, &node->function);

		places[order[i].index] = i;
		json_number(output, i ? ",\n[" : "\n[", i, i ? places[node->parent] : 0);
		json_number(output, ",", true, table_index(&functions, entry));
		json_number(output, ",", true, node->total);
		json_number(output, ",", true, node->self);
		json_number(output, ",", true, node->calls);
		output_char(output, ']');
	}
	output_string(output, "], ");
	write_functions(output, &functions);
	output_char(output, '}');
	table_deinit(&functions);
}
