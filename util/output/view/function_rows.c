#include "util/output/view/function_rows.h"

struct name_key {
	const struct image *image;
	uint64_t hash;
};

struct name_use {
	struct name_key key;
	const struct function *first;
	bool is_shared;
};

static struct name_use *names_find(struct table *names, const struct function *function)
{
	const char *name = cell_function(function).text;

	return table_insert(names, &(struct name_key){ function->image, hash_string(name) });
}

void mark_namesakes(struct view *view)
{
	CLEANUP(table_deinit) struct table names;

	table_init(&names, sizeof(struct name_key), sizeof(struct name_use));
	array_for_each(row, &view->rows) {
		struct name_use *use = names_find(&names, row->function);

		use->first = use->first ?: row->function;
		use->is_shared |= use->first != row->function;
	}
	array_for_each(row, &view->rows)
		row->has_namesake = names_find(&names, row->function)->is_shared;
}

static struct cell get_start(UNUSED const struct view *view, const struct row *row)
{
	const struct symbol *symbol = row->function->symbol;

	return symbol ? cell_number(image_address(row->image, symbol->start)) : (struct cell){ 0 };
}

static struct cell get_start_of_namesake(const struct view *view, const struct row *row)
{
	return row->has_namesake ? get_start(view, row) : (struct cell){ 0 };
}

static struct cell get_unknown(UNUSED const struct view *view, UNUSED const struct row *row)
{
	return (struct cell){ 0 };
}

const struct view_column start_key = { { "address", NULL, COLUMN_ADDRESS, 0 },
				       get_start,
				       USE_ALWAYS };
const struct view_column namesake_column = { { NULL, "Address", COLUMN_ADDRESS, 1 },
					     get_start_of_namesake,
					     USE_ALWAYS };
const struct view_column unknown_calls_key = { { "calls", NULL, COLUMN_COUNT, 0 },
					       get_unknown,
					       USE_SAMPLES };
