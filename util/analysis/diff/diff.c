#include "util/analysis/diff/diff.h"

#include "util/analysis/diff/blocks.h"
#include "util/analysis/names.h"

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
		}
		array_last(&diff->rows)->weight[function->side] += function->weight;
	}
}

static bool is_selected(const struct diff_options *options, const struct diff_row *row)
{
	return (names_admit_image(options->dsos, diff_row_dso(row)) ||
		(row->dso[BEFORE] && names_admit_image(options->dsos, row->dso[BEFORE]))) &&
	       names_admit_symbol(options->symbols, row->symbol);
}

static void diff_select(struct diff *diff)
{
	size_t kept = 0;

	array_for_each(row, &diff->rows) {
		if (!is_selected(&diff->options, row))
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
