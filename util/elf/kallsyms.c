#include "util/elf/kallsyms.h"

#include <ctype.h>

#include "util/base/text.h"

#define BLANKS " \t"

/* "ADDRESS TYPE NAME", and a tab and "[MODULE]" for a symbol of a module. */
static void add_line(struct kallsyms *kallsyms, char *line)
{
	char *rest;
	uint64_t address = strtoull(line, &rest, 16);

	rest += strspn(rest, BLANKS);

	char type = *rest;

	if (!address || !type || !strchr("tTwW", type) || !isblank((unsigned char)rest[1]))
		return;

	char *name = rest + 1 + strspn(rest + 1, BLANKS);

	name[strcspn(name, BLANKS)] = '\0';
	if (*name == '$')
		return;
	array_push(&kallsyms->entries, (struct symbol_entry){
					       .start = address,
					       .name = name,
					       .binding = type == 'W'	? BINDING_WEAK :
							  isupper(type) ? BINDING_GLOBAL :
									  BINDING_LOCAL,
					       .open_ended = true,
				       });
}

struct error *kallsyms_read(const char *path, struct kallsyms *kallsyms)
{
	TRY(text_read_file(path, KALLSYMS_LIMIT, &kallsyms->text));
	for (char *rest = buffer_string(&kallsyms->text), *line; (line = text_next_line(&rest));)
		add_line(kallsyms, line);
	return NULL;
}

void kallsyms_deinit(struct kallsyms *kallsyms)
{
	buffer_deinit(&kallsyms->text);
	array_deinit(&kallsyms->entries);
}

uint64_t kallsyms_address(const struct kallsyms *kallsyms, const char *name)
{
	array_for_each(entry, &kallsyms->entries) {
		if (!strcmp(entry->name, name))
			return entry->start;
	}
	return 0;
}

bool kallsyms_has(const struct kallsyms *kallsyms, const char *name, uint64_t address)
{
	array_for_each(entry, &kallsyms->entries) {
		if (entry->start == address && !strcmp(entry->name, name))
			return true;
	}
	return false;
}

void kallsyms_collect(const struct kallsyms *kallsyms, uint64_t start, uint64_t size,
		      struct symbol_table *table)
{
	array_for_each(entry, &kallsyms->entries) {
		struct symbol_entry moved = *entry;

		moved.start -= start;
		moved.size = size - moved.start;
		if (entry->start >= start && moved.start < size)
			symbol_table_add(table, moved);
	}
}
