#include "util/analysis/diff/modules.h"

#include "util/analysis/names.h"
#include "util/profile/profile.h"

struct image_entry {
	const struct image *image;
	uint32_t module;
};

/* Two modules, each of which only one side has. */
struct candidate {
	uint32_t module[SIDES];
	size_t shared_names;
};

static const char *module_path(const struct module *module)
{
	return module->path[BEFORE] ?: module->path[AFTER];
}

static uint32_t modules_by_file_name(struct modules *modules, const char *path)
{
	array_for_each(module, &modules->all) {
		if (!strcmp(basename(module_path(module)), basename(path)))
			return module - modules->all.items;
	}
	array_push(&modules->all, (struct module){ 0 });
	return modules->all.count - 1;
}

static uint32_t modules_add_image(struct modules *modules, enum diff_side side,
				  const struct image *image)
{
	struct image_entry *entry = image ? table_find(&modules->images, &image) : NULL;

	if (entry)
		return entry->module;

	const char *path = image ? image->path : UNKNOWN_NAME;
	uint32_t index = modules_by_file_name(modules, path);

	if (!modules->all.items[index].path[side])
		modules->all.items[index].path[side] = path;
	entry = table_insert(&modules->images, &image);
	entry->module = index;
	return index;
}

static void modules_add_side(struct modules *modules, enum diff_side side,
			     const struct diff_input *input)
{
	CLEANUP(function_table_deinit) struct function_table functions;
	CLEANUP(block_parts_deinit) struct block_parts parts;
	size_t first = modules->functions.count;

	function_table_init(&functions);
	block_parts_init(&parts, input->profile, &functions);
	for (size_t i = 0; i < function_table_count(&functions); i++) {
		const struct function *function = function_table_at(&functions, i);
		uint32_t module = modules_add_image(modules, side, function->image);

		modules->all.items[module].function_count++;
		array_push(&modules->functions,
			   (struct module_function){ function->symbol, 0, module, side });
	}
	array_for_each(part, &parts.list)
		modules->functions.items[first + part->function->index].weight +=
			profile_weigh(input->profile, part->cost);
}

static int compare_names(const struct module_function *a, const struct module_function *b)
{
	return strcmp(a->symbol ? symbol_name(a->symbol) : "",
		      b->symbol ? symbol_name(b->symbol) : "");
}

static int module_function_compare(const void *left, const void *right)
{
	const struct module_function *a = left;
	const struct module_function *b = right;

	return compare_names(a, b) ?: compare_u64(a->module, b->module);
}

bool module_functions_match(const struct module_function *a, const struct module_function *b)
{
	return !module_function_compare(a, b);
}

static bool is_single(const struct modules *modules, uint32_t index)
{
	const struct module *module = &modules->all.items[index];

	return !module->path[BEFORE] || !module->path[AFTER];
}

/* A module that only the first side has comes before all that only the second has. */
static void find_candidates(const struct modules *modules, struct table *candidates)
{
	const struct module_function *functions = modules->functions.items;
	size_t count = modules->functions.count;

	for (size_t i = 0; i < count; i++) {
		if (functions[i].side != BEFORE || !is_single(modules, functions[i].module))
			continue;
		for (size_t j = i + 1; j < count && !compare_names(&functions[i], &functions[j]);
		     j++) {
			uint32_t pair[SIDES] = { functions[i].module, functions[j].module };

			if (functions[j].side == AFTER && is_single(modules, pair[AFTER]))
				((struct candidate *)table_insert(candidates, pair))
					->shared_names++;
		}
	}
}

static int candidate_compare(const void *left, const void *right)
{
	const struct candidate *a = left;
	const struct candidate *b = right;

	return compare_u64(b->shared_names, a->shared_names) ?:
		       memcmp(a->module, b->module, sizeof(a->module));
}

/* Both keep their index, and both get the two paths. Only the first stays in use. */
static void modules_join(struct modules *modules, const struct candidate *candidate)
{
	uint32_t kept = candidate->module[BEFORE], dropped = candidate->module[AFTER];
	struct module *before = &modules->all.items[kept];
	struct module *after = &modules->all.items[dropped];

	if (!is_single(modules, kept) || !is_single(modules, dropped) ||
	    2 * candidate->shared_names < min_u64(before->function_count, after->function_count))
		return;
	before->path[AFTER] = after->path[AFTER];
	after->path[BEFORE] = before->path[BEFORE];
	array_for_each(function, &modules->functions) {
		if (function->module == dropped)
			function->module = kept;
	}
	table_for_each(struct image_entry, entry, &modules->images) {
		if (entry->module == dropped)
			entry->module = kept;
	}
}

static void modules_join_renamed(struct modules *modules)
{
	CLEANUP(table_deinit) struct table candidates;

	table_init(&candidates, sizeof(uint32_t[SIDES]), sizeof(struct candidate));
	find_candidates(modules, &candidates);
	if (!candidates.count)
		return;
	qsort(candidates.entries, candidates.count, candidates.entry_size, candidate_compare);
	table_for_each(const struct candidate, candidate, &candidates)
		modules_join(modules, candidate);
	array_sort(&modules->functions, module_function_compare);
}

void modules_init(struct modules *modules, const struct diff_input inputs[SIDES])
{
	*modules = (struct modules){ 0 };
	table_init(&modules->images, sizeof(const struct image *), sizeof(struct image_entry));
	modules_add_side(modules, BEFORE, &inputs[BEFORE]);
	modules_add_side(modules, AFTER, &inputs[AFTER]);
	array_sort(&modules->functions, module_function_compare);
	modules_join_renamed(modules);
}

void modules_deinit(struct modules *modules)
{
	array_deinit(&modules->all);
	array_deinit(&modules->functions);
	table_deinit(&modules->images);
}

uint32_t modules_find(const struct modules *modules, const struct image *image)
{
	return ((const struct image_entry *)table_find(&modules->images, &image->base))->module;
}
