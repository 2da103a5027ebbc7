/* Folded stacks: "outer;inner;leaf WEIGHT", a line for each node of the call tree. */
#include "util/output/export/formats.h"

/* @labels is by function index, and is filled as they are needed. */
static void write_chain(const struct export *export, const struct call_node *node, char **labels)
{
	const struct function *function = node->function;

	if (node->parent != CALL_TREE_ROOT) {
		write_chain(export, &export->tree->nodes.items[node->parent], labels);
		output_char(export->output, ';');
	}
	if (!labels[function->index]) {
		AUTO_FREE char *label = export_label(function);

		labels[function->index] = export_plain(label, ';', ':');
	}
	output_string(export->output, labels[function->index]);
}

struct error *folded_write(const struct export *export)
{
	size_t function_count = function_table_count(export->functions);
	AUTO_FREE char **labels = xcalloc(function_count, sizeof(*labels));

	array_for_each(node, &export->tree->nodes) {
		if (!node->function || !node->self || export->output->errnum ||
		    !export_has_image(export, node->function->image))
			continue;
		write_chain(export, node, labels);
		output_char(export->output, ' ');
		output_decimal(export->output, node->self, 0);
		output_char(export->output, '\n');
	}
	for (size_t i = 0; i < function_count; i++)
		free(labels[i]);
	return NULL;
}
