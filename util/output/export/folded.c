/* Folded stacks: "outer;inner;leaf WEIGHT", a line for each node of the call tree. Waits are frames
 * of their own, above the function that waited. */
#include "util/output/export/export.h"

struct folder {
	const struct export_context *export;
	char **labels; /* by function index, made as they are needed */
	ARRAY(const struct function *) chain;
};

static const char *folder_label(struct folder *folder, const struct function *function)
{
	if (!folder->labels[function->index]) {
		AUTO_FREE char *label = function_label(function);

		folder->labels[function->index] = export_plain(label, ';', ':');
	}
	return folder->labels[function->index];
}

/* @wait is the name of a last frame, or NULL. */
static void folder_write_line(struct folder *folder, const struct call_node *leaf, const char *wait,
			      uint64_t weight)
{
	const struct call_node *nodes = folder->export->profile->calls.tree.nodes.items;
	struct output *output = folder->export->output;

	if (!weight)
		return;
	for (const struct call_node *node = leaf; node->function; node = &nodes[node->parent])
		array_push(&folder->chain, node->function);
	while (folder->chain.count) {
		output_string(output,
			      folder_label(folder, folder->chain.items[--folder->chain.count]));
		output_char(output, folder->chain.count || wait ? ';' : ' ');
	}
	if (wait)
		output_printf(output, "%s ", wait);
	output_decimal(output, weight, 0);
	output_char(output, '\n');
}

static void folder_write_node(struct folder *folder, const struct call_node *node)
{
	const struct profile *profile = folder->export->profile;
	const uint64_t *parts = node->self.elapsed.parts;

	if (profile->weight_kind != WEIGHT_TIME) {
		folder_write_line(folder, node, NULL, profile_weigh(profile, node->self));
		return;
	}
	folder_write_line(folder, node, NULL, parts[ELAPSED_RUNNING]);
	folder_write_line(folder, node, "[system call]", parts[ELAPSED_SYSTEM_CALL]);
	folder_write_line(folder, node, "[off CPU]", parts[ELAPSED_OFF_CPU]);
}

struct error *folded_write(const struct export_context *export)
{
	size_t function_count = function_table_count(&export->profile->functions);
	AUTO_FREE char **labels = xcalloc(function_count, sizeof(*labels));
	struct folder folder = { .export = export, .labels = labels };

	array_for_each(node, &export->profile->calls.tree.nodes) {
		if (node->function && !export->output->errnum &&
		    export_has_image(export, node->function->image))
			folder_write_node(&folder, node);
	}
	for (size_t i = 0; i < function_count; i++)
		free(labels[i]);
	array_deinit(&folder.chain);
	return NULL;
}
