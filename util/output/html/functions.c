#include "util/output/html/functions.h"

#include "util/output/location.h"

void page_functions_init(struct page_functions *functions)
{
	hashmap_init(&functions->set, sizeof(const struct function *),
		     sizeof(const struct function *));
}

void page_functions_deinit(struct page_functions *functions)
{
	hashmap_deinit(&functions->set);
}

size_t page_function_number(struct page_functions *functions, const struct function *function)
{
	return hashmap_index(&functions->set, hashmap_insert(&functions->set, &function));
}

static void write_function(struct fields *fields, const struct function *function)
{
	AUTO_FREE char *label = function_label(function);
	const struct symbol *symbol = function->symbol;

	fields_string(fields, NULL, label);
	fields_string(fields, NULL, function_dso(function));
	fields_string(fields, NULL, function_name(function) ? symbol->raw_name : label);
	if (function->is_inlined)
		fields_bool(fields, NULL, true);
	else if (symbol)
		fields_hex(fields, NULL, image_address(function->image, symbol->start));
}

void page_functions_write(struct fields *fields, const char *key,
			  const struct page_functions *functions)
{
	fields_open(fields, key, '[');
	hashmap_for_each(const struct function *, function, &functions->set) {
		fields_break(fields, 0);
		fields_open(fields, NULL, '[');
		if (*function)
			write_function(fields, *function);
		fields_close(fields, ']');
	}
	fields_close(fields, ']');
}
