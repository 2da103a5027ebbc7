#include "util/analysis/diff.h"

#include "util/analysis/lookup.h"
#include "util/image/kinds.h"
#include "util/profile/profile.h"

/*
 * A module is a program or a library, whatever its build: the images of both sides that are taken
 * for one another. They have one file name, or else they ran mostly the same functions.
 */
struct module {
	const char *path[SIDES]; /* NULL on a side that lacks it */
	size_t function_count;
};

/* What one function weighs on one side. */
struct module_function {
	const struct symbol *symbol; /* NULL for the code that has none */
	uint64_t weight;
	uint32_t module;
	enum diff_side side;
	uint64_t address; /* of a function without a name */
};

struct modules {
	ARRAY(struct module) all;
	ARRAY(struct module_function) functions; /* by name, then by module */
	struct hashmap images;			 /* the module of each */
};

static inline struct diff_row module_row(const struct modules *modules, uint32_t index)
{
	const struct module *module = &modules->all.items[index];

	return (struct diff_row){ .dso = { module->path[BEFORE], module->path[AFTER] } };
}

struct module_image {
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
	struct module_image *entry = image ? hashmap_find(&modules->images, &image) : NULL;

	if (entry)
		return entry->module;

	const char *path = image ? image->path : UNKNOWN_NAME;
	uint32_t index = modules_by_file_name(modules, path);

	if (!modules->all.items[index].path[side])
		modules->all.items[index].path[side] = path;
	entry = hashmap_insert(&modules->images, &image);
	entry->module = index;
	return index;
}

static bool has_same_build(const struct profile *profile, const struct image *image)
{
	struct image_identity identity = identity_parse(image->identity, image->path);

	return identity.form != IDENTITY_NAME && image_set_lookup(profile->images, &identity);
}

/* Functions without names are known by their addresses, which mean nothing in another build. */
static struct module_function module_function_of(const struct function *function,
						 const struct profile *other)
{
	const struct symbol *symbol = function->symbol;

	if (symbol_own_name(symbol))
		return (struct module_function){ .symbol = symbol };
	if (!symbol || !has_same_build(other, function->image))
		return (struct module_function){ 0 };
	return (struct module_function){ .symbol = symbol,
					 .address = image_address(function->image, symbol->start) };
}

static void modules_add_side(struct modules *modules, enum diff_side side,
			     const struct diff_input inputs[SIDES])
{
	const struct diff_input *input = &inputs[side];
	CLEANUP(function_table_deinit) struct function_table functions;
	CLEANUP(block_parts_deinit) struct block_parts parts;
	size_t first = modules->functions.count;

	function_table_init(&functions);
	block_parts_init_shown(&parts, input->profile, &functions);
	for (size_t i = 0; i < function_table_count(&functions); i++) {
		const struct function *function = function_table_at(&functions, i);
		uint32_t module = modules_add_image(modules, side, function->image);

		modules->all.items[module].function_count +=
			symbol_own_name(function->symbol) != NULL;
		array_push(&modules->functions,
			   module_function_of(function, inputs[!side].profile));
		array_last(&modules->functions)->module = module;
		array_last(&modules->functions)->side = side;
	}
	array_for_each(part, &parts.list)
		modules->functions.items[first + part->function->index].weight +=
			profile_weigh(input->profile, part->cost);
}

static int compare_names(const struct module_function *a, const struct module_function *b)
{
	return strcmp(symbol_own_name(a->symbol) ?: "", symbol_own_name(b->symbol) ?: "") ?:
		       compare_u64(a->address, b->address);
}

static int module_function_compare(const void *left, const void *right)
{
	const struct module_function *a = left;
	const struct module_function *b = right;

	return compare_names(a, b) ?: compare_u64(a->module, b->module);
}

/* Whether they have one name and one module. */
static bool module_functions_match(const struct module_function *a, const struct module_function *b)
{
	return !module_function_compare(a, b);
}

static bool is_single(const struct modules *modules, uint32_t index)
{
	const struct module *module = &modules->all.items[index];

	return !module->path[BEFORE] || !module->path[AFTER];
}

/* A module that only the first side has comes before all that only the second has. */
static void find_candidates(const struct modules *modules, struct hashmap *candidates)
{
	const struct module_function *functions = modules->functions.items;
	size_t count = modules->functions.count;

	for (size_t i = 0; i < count; i++) {
		if (functions[i].side != BEFORE || !is_single(modules, functions[i].module) ||
		    (i && module_functions_match(&functions[i - 1], &functions[i]) &&
		     !functions[i].symbol))
			continue;
		for (size_t j = i + 1; j < count && !compare_names(&functions[i], &functions[j]);
		     j++) {
			uint32_t pair[SIDES] = { functions[i].module, functions[j].module };

			if (functions[j].side == AFTER && is_single(modules, pair[AFTER]) &&
			    (functions[j].symbol ||
			     !module_functions_match(&functions[j - 1], &functions[j])))
				((struct candidate *)hashmap_insert(candidates, pair))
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
	hashmap_for_each(struct module_image, entry, &modules->images) {
		if (entry->module == dropped)
			entry->module = kept;
	}
}

static void modules_join_renamed(struct modules *modules)
{
	CLEANUP(hashmap_deinit) struct hashmap candidates;

	hashmap_init(&candidates, sizeof(uint32_t[SIDES]), sizeof(struct candidate));
	find_candidates(modules, &candidates);
	if (!candidates.count)
		return;
	qsort(candidates.entries, candidates.count, candidates.entry_size, candidate_compare);
	hashmap_for_each(const struct candidate, candidate, &candidates)
		modules_join(modules, candidate);
	array_sort(&modules->functions, module_function_compare);
}

static void modules_init(struct modules *modules, const struct diff_input inputs[SIDES])
{
	*modules = (struct modules){ 0 };
	hashmap_init(&modules->images, sizeof(const struct image *), sizeof(struct module_image));
	modules_add_side(modules, BEFORE, inputs);
	modules_add_side(modules, AFTER, inputs);
	array_sort(&modules->functions, module_function_compare);
	modules_join_renamed(modules);
}

static void modules_deinit(struct modules *modules)
{
	array_deinit(&modules->all);
	array_deinit(&modules->functions);
	hashmap_deinit(&modules->images);
}

/* The index of the module of @image, in which something ran. */
static uint32_t modules_find(const struct modules *modules, const struct image *image)
{
	return ((const struct module_image *)hashmap_find(&modules->images, &image->base))->module;
}

/*
 * Blocks can be compared only within one build. Even there each trace cuts its own, at the branch
 * targets that it saw, so both sides are cut again wherever either has a block start.
 */

/* ->image is of the first side. Without one, ->offset is the index of a module. */
struct start {
	struct image *image;
	uint64_t offset;
	uint64_t mode;
};

struct cutter {
	struct diff *diff;
	const struct modules *modules;
	struct hashmap starts; /* each has the index of its row */
	/* By the index of an image that ran on both sides: the first side's. Else NULL. */
	struct image **twins[SIDES];
};

struct image_list {
	ARRAY(struct image *) images;
};

static int identity_compare(const void *left, const void *right)
{
	const struct image *const *a = left;
	const struct image *const *b = right;

	return strcmp((*a)->identity, (*b)->identity);
}

static struct image_list images_that_ran(const struct profile *profile)
{
	struct image_list list = { 0 };

	array_for_each(block, &profile->blocks) {
		if (!list.images.count || *array_last(&list.images) != block->image)
			array_push(&list.images, block->image);
	}
	array_sort(&list.images, identity_compare);
	return list;
}

static void cutter_find_twins(struct cutter *cutter)
{
	struct image_list lists[SIDES];

	for (int side = BEFORE; side < SIDES; side++) {
		const struct diff_input *input = &cutter->diff->inputs[side];

		lists[side] = images_that_ran(input->profile);
		cutter->twins[side] = xcalloc(image_set_count(input->profile->images) + 1,
					      sizeof(struct image *));
	}
	for (size_t i = 0, j = 0;
	     i < lists[BEFORE].images.count && j < lists[AFTER].images.count;) {
		struct image *before = lists[BEFORE].images.items[i];
		struct image *after = lists[AFTER].images.items[j];
		int order = identity_compare(&before, &after);

		if (!order) {
			cutter->twins[BEFORE][before->index] = before;
			cutter->twins[AFTER][after->index] = before;
		}
		i += order <= 0;
		j += order >= 0;
	}
	array_deinit(&lists[BEFORE].images);
	array_deinit(&lists[AFTER].images);
}

static struct start cutter_start_of(const struct cutter *cutter, enum diff_side side,
				    const struct block *block)
{
	struct image *twin = cutter->twins[side][block->image->index];

	if (twin)
		return (struct start){ twin, block->offset, block->mode };
	return (struct start){ .offset = modules_find(cutter->modules, block->image) };
}

static void cutter_add_row(struct cutter *cutter, enum diff_side side, const struct block *block)
{
	struct start start = cutter_start_of(cutter, side, block);

	if (hashmap_find(&cutter->starts, &start))
		return;

	struct diff_row row =
		module_row(cutter->modules, modules_find(cutter->modules, block->image));

	if (start.image) {
		row.image = start.image;
		row.offset = start.offset;
		row.symbol = image_symbol_at(block->image, block->offset);
	}
	hashmap_insert(&cutter->starts, &start);
	array_push(&cutter->diff->rows, row);
}

/* @start is one of the table. */
static struct diff_row *cutter_row(const struct cutter *cutter, const struct start *start)
{
	const struct hashmap *starts = &cutter->starts;

	return &cutter->diff->rows.items[hashmap_index(starts, hashmap_find(starts, start))];
}

static void cutter_spread(struct cutter *cutter, enum diff_side side, const struct block *block)
{
	const struct profile *profile = cutter->diff->inputs[side].profile;
	struct start place = cutter_start_of(cutter, side, block);
	struct diff_row *row = cutter_row(cutter, &place);
	uint32_t length = 0;

	if (!place.image) {
		row->weight[side] += profile_weigh(profile, block->cost);
		return;
	}
	for (size_t i = block->first; i < block->first + block->length; i++) {
		if (hashmap_find(&cutter->starts, &place)) {
			row = cutter_row(cutter, &place);
			row->count[side] += profile->weights.items[i];
			length = 0;
		}
		row->weight[side] += profile_instruction_weight(profile, i);
		row->length = max_u64(row->length, ++length);
		place.offset += profile->sizes.items[i];
	}
}

static void cutter_visit(struct cutter *cutter,
			 void (*visit)(struct cutter *, enum diff_side, const struct block *))
{
	for (int side = BEFORE; side < SIDES; side++) {
		array_for_each(block, &cutter->diff->inputs[side].profile->blocks)
			visit(cutter, side, block);
	}
}

/* Adds the rows of @diff. */
static void diff_add_blocks(struct diff *diff, const struct modules *modules)
{
	struct cutter cutter = { .diff = diff, .modules = modules };

	hashmap_init(&cutter.starts, sizeof(struct start), sizeof(struct start));
	cutter_find_twins(&cutter);
	cutter_visit(&cutter, cutter_add_row);
	cutter_visit(&cutter, cutter_spread);
	hashmap_deinit(&cutter.starts);
	free(cutter.twins[BEFORE]);
	free(cutter.twins[AFTER]);
}

static struct error *diff_check(const struct diff *diff)
{
	const struct diff_input *before = &diff->inputs[BEFORE], *after = &diff->inputs[AFTER];
	bool is_sampled = before->profile->is_sampled || after->profile->is_sampled;

	if (is_sampled && !profiles_share_event(before->profile, after->profile))
		return error_create("cannot compare %s of %s in %s with %s of %s in %s",
				    diff_unit(before->profile), before->profile->source,
				    before->name, diff_unit(after->profile), after->profile->source,
				    after->name);
	if (is_sampled && diff->options.by_block)
		return error_hint(error_create("samples have no blocks to compare"),
				  "use --by function");
	return NULL;
}

static void diff_add_functions(struct diff *diff, const struct modules *modules)
{
	array_for_each(function, &modules->functions) {
		if (!diff->rows.count || !module_functions_match(function - 1, function)) {
			array_push(&diff->rows, module_row(modules, function->module));
			array_last(&diff->rows)->symbol = function->symbol;
			array_last(&diff->rows)->offset = function->address;
		}
		array_last(&diff->rows)->weight[function->side] += function->weight;
	}
}

static bool is_selected(const struct diff_options *options, const struct symbol_filter *symbols,
			const struct diff_row *row)
{
	return (names_admit_image(options->dsos, diff_row_dso(row)) ||
		(row->dso[BEFORE] && names_admit_image(options->dsos, row->dso[BEFORE]))) &&
	       symbol_filter_admits(symbols, row->symbol);
}

static void diff_select(struct diff *diff)
{
	CLEANUP(symbol_filter_deinit) struct symbol_filter symbols;
	size_t kept = 0;

	symbol_filter_init(&symbols, diff->options.symbols);
	for (int side = BEFORE; side < SIDES; side++)
		symbol_filter_apply(&symbols, diff->inputs[side].profile, diff->options.dsos);
	array_for_each(row, &diff->rows) {
		if (!is_selected(&diff->options, &symbols, row))
			continue;
		diff->total[BEFORE] += row->weight[BEFORE];
		diff->total[AFTER] += row->weight[AFTER];
		diff->changed += diff_change(row->weight) != 0;
		diff->rows.items[kept++] = *row;
	}
	diff->rows.count = kept;
}

static const char *row_name(const struct diff_row *row)
{
	return row->symbol ? symbol_name(row->symbol) : "";
}

static const char *row_build(const struct diff_row *row)
{
	return row->image ? row->image->identity : "";
}

static int compare_identities(const struct diff_row *a, const struct diff_row *b)
{
	int order = strcmp(diff_row_dso(a), diff_row_dso(b)) ?: compare_u64(a->offset, b->offset);

	return order ?: strcmp(row_name(a), row_name(b)) ?: strcmp(row_build(a), row_build(b));
}

static int row_compare(const void *left, const void *right)
{
	const struct diff_row *a = left;
	const struct diff_row *b = right;

	return compare_u64(llabs(diff_change(b->weight)), llabs(diff_change(a->weight))) ?:
		       compare_u64(b->weight[AFTER], a->weight[AFTER])			 ?:
		       compare_identities(a, b);
}

static bool diff_has_blocks(const struct diff *diff)
{
	array_for_each(row, &diff->rows) {
		if (row->image)
			return true;
	}
	return false;
}

struct error *diff_init(struct diff *diff, const struct diff_input inputs[SIDES],
			const struct diff_options *options)
{
	*diff = (struct diff){ .inputs = { inputs[BEFORE], inputs[AFTER] }, .options = *options };
	TRY(diff_check(diff));

	CLEANUP(modules_deinit) struct modules modules;

	modules_init(&modules, inputs);
	(options->by_block ? diff_add_blocks : diff_add_functions)(diff, &modules);
	diff_select(diff);
	array_sort(&diff->rows, row_compare);
	if (options->by_block && !diff_has_blocks(diff))
		return error_hint(
			error_create("no blocks to compare: %s and %s have no %simage of "
				     "the same build",
				     inputs[BEFORE].name, inputs[AFTER].name,
				     options->dsos || options->symbols ? "selected " : ""),
			"--by function compares different builds");
	if (!diff->rows.count && (options->dsos || options->symbols))
		return error_create("nothing that ran in %s or %s matches --dsos and --symbols",
				    inputs[BEFORE].name, inputs[AFTER].name);
	return NULL;
}

void diff_deinit(struct diff *diff)
{
	array_deinit(&diff->rows);
}
