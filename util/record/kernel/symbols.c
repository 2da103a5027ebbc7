#include "util/record/kernel/symbols.h"

#include "util/base/file.h"
#include "util/image/image_set.h"
#include "util/image/lookup.h"
#include "util/record/kernel/layout.h"

static void add_range(struct code_ranges *found, uint64_t start, uint64_t size)
{
	array_push(&found->ranges, (struct code_range){ start, size });
}

static struct error *find_in_kernel(const char *root, const char *name, struct code_ranges *found)
{
	CLEANUP(kernel_layout_deinit) struct kernel_layout layout = { 0 };

	TRY(kernel_layout_read(&layout, root));
	if (!name) {
		add_range(found, layout.text_start, layout.text_end - layout.text_start);
		return NULL;
	}
	array_for_each(symbol, &layout.symbols) {
		if (!strcmp(symbol->name, name))
			add_range(found, symbol->address, symbol->size);
	}
	return NULL;
}

static struct error *find_in_file(const char *file, const char *name, struct code_ranges *found)
{
	AUTO_CLOSE int fd = -1;
	uint64_t size;

	TRY(file_open_regular(file, &fd, &size));
	if (!name) {
		add_range(found, 0, size);
		return NULL;
	}

	struct image_set *images = image_set_create(NULL);
	struct image *image = image_set_file(images, file, NULL);

	for (const struct symbol *symbol = NULL;
	     (symbol = image_symbol_named(image, name, symbol));)
		add_range(found, symbol->start, symbol->size);
	image_set_destroy(images);
	return NULL;
}

struct error *symbols_find(const char *root, const char *file, const char *name,
			   struct code_ranges *found)
{
	return file ? find_in_file(file, name, found) : find_in_kernel(root, name, found);
}

struct error *symbols_find_entries(const char *file, const char *name, struct code_ranges *found)
{
	CLEANUP(symbol_list_deinit) struct symbol_list entries = { 0 };
	AUTO_CLOSE int fd = -1;
	uint64_t size;

	TRY(file_open_regular(file, &fd, &size));

	/* Reports name a file as it was mapped, which is not by a symbolic link. */
	AUTO_FREE char *real = realpath(file, NULL);
	uint64_t address;
	struct image_set *images = image_set_create(NULL);
	struct image *image = image_set_file(
		images, real && name_address_suffix(name, &address) ? real : file, NULL);

	image_find_entries(image, name, &entries);
	array_for_each(symbol, &entries.symbols)
		add_range(found, (*symbol)->start, (*symbol)->size);
	image_set_destroy(images);
	return NULL;
}

void code_ranges_deinit(struct code_ranges *found)
{
	array_deinit(&found->ranges);
}
