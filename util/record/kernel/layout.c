#include "util/record/kernel/layout.h"

/* kallsyms has no sizes. Outside the kernel's own text, a longer gap is not all one symbol. */
#define MAX_GUESSED_SIZE (64 * KIB)

/* "ADDRESS TYPE NAME", and perhaps a tab and "[OWNER]". */
static void add_symbol(struct kernel_layout *layout, char *line)
{
	struct kernel_symbol symbol = { .address = strtoull(strsep(&line, " "), NULL, 16) };
	const char *type = strsep(&line, " ");

	if (!line || !symbol.address)
		return;
	symbol.name = strsep(&line, "\t");
	if (line && *line++ == '[')
		symbol.owner = strsep(&line, "]");
	if (!symbol.owner && !strcmp(symbol.name, "_etext"))
		layout->text_end = symbol.address;
	if (!symbol.owner && (!strcmp(symbol.name, "_text") ||
			      (!strcmp(symbol.name, "_stext") && !layout->start_name))) {
		layout->text_start = symbol.address;
		layout->start_name = symbol.name;
	}
	if (strpbrk(type, "tTwW"))
		array_push(&layout->symbols, symbol);
}

/* "NAME SIZE USERS DEPENDENTS STATE ADDRESS" */
static void add_module(struct kernel_layout *layout, char *line)
{
	struct kernel_module module = { .name = strsep(&line, " ") };
	const char *address = line ? strstr(line, " 0x") : NULL;

	if (!address)
		return;
	module.size = strtoull(line, NULL, 10);
	module.address = strtoull(address, NULL, 16);
	if (module.address)
		array_push(&layout->modules, module);
}

static int symbol_compare(const void *left, const void *right)
{
	const struct kernel_symbol *a = left;
	const struct kernel_symbol *b = right;

	return a->address != b->address ? compare_u64(a->address, b->address) :
					  strcmp(a->name, b->name);
}

static void measure_symbols(struct kernel_layout *layout)
{
	uint64_t end = UINT64_MAX;

	array_sort(&layout->symbols, symbol_compare);
	for (size_t i = layout->symbols.count; i--;) {
		struct kernel_symbol *symbol = &layout->symbols.items[i];

		if (i + 1 < layout->symbols.count && symbol[1].address > symbol->address)
			end = symbol[1].address;
		symbol->size = end - symbol->address;
		if (symbol->owner || symbol->address >= layout->text_end)
			symbol->size = min_u64(symbol->size, MAX_GUESSED_SIZE);
	}
}

static int module_compare(const void *a, const void *b)
{
	return compare_u64(((const struct kernel_module *)a)->address,
			   ((const struct kernel_module *)b)->address);
}

/* A module's size includes its data, which since Linux 6.4 lies apart from its code. */
static void separate_modules(struct kernel_layout *layout)
{
	array_sort(&layout->modules, module_compare);
	for (size_t i = 0; i + 1 < layout->modules.count; i++) {
		struct kernel_module *module = &layout->modules.items[i];

		module->size = min_u64(module->size, module[1].address - module->address);
	}
}

struct error *kernel_layout_read(struct kernel_layout *layout, const char *root)
{
	*layout = (struct kernel_layout){ .symbols_text = sysfs_text(root, "proc/kallsyms"),
					  .modules_text = sysfs_text(root, "proc/modules") };
	if (!layout->symbols_text)
		return error_hint(error_create("cannot read /proc/kallsyms"),
				  "it needs a kernel built with CONFIG_KALLSYMS");
	for (char *rest = layout->symbols_text, *line; (line = strsep(&rest, "\n"));)
		add_symbol(layout, line);
	for (char *rest = layout->modules_text, *line; (line = strsep(&rest, "\n"));)
		add_module(layout, line);
	if (!layout->start_name || layout->text_end <= layout->text_start)
		return error_hint(error_create("/proc/kallsyms hides the kernel's addresses"),
				  "run as root, with 'sysctl kernel.kptr_restrict=1' or less");
	measure_symbols(layout);
	separate_modules(layout);
	return NULL;
}

void kernel_layout_deinit(struct kernel_layout *layout)
{
	array_deinit(&layout->symbols);
	array_deinit(&layout->modules);
	free(layout->symbols_text);
	free(layout->modules_text);
}

bool kernel_symbol_is_generated(const struct kernel_symbol *symbol)
{
	return symbol->owner &&
	       (!strcmp(symbol->owner, "bpf") || starts_with(symbol->owner, "__builtin__"));
}
