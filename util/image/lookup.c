#include "util/image/lookup.h"

#include <strings.h>

#include "util/elf/elf_symbols.h"
#include "util/image/build_id_cache.h"
#include "util/image/kinds.h"
#include "util/isa/scan.h"

#define LONGEST_RESOLVER (4 * KIB)
#define LONGEST_TABLE 64

void symbol_list_deinit(struct symbol_list *list)
{
	array_deinit(&list->symbols);
}

bool symbol_list_has(const struct symbol_list *list, const struct symbol *symbol)
{
	array_for_each(listed, &list->symbols) {
		if (*listed == symbol)
			return true;
	}
	return false;
}

static void symbol_list_add(struct symbol_list *list, const struct symbol *symbol)
{
	if (!symbol_list_has(list, symbol))
		array_push(&list->symbols, symbol);
}

const char *name_address_suffix(const char *name, uint64_t *number)
{
	const char *plus = strrchr(name, '+');
	char *end;

	if (!plus || plus == name || strncasecmp(plus, "+0x", strlen("+0x")) != 0)
		return NULL;
	*number = strtoull(plus + 1, &end, 16);
	return *end ? NULL : plus;
}

bool image_is_called(const struct image *image, const char *file)
{
	if (!strcmp(file, image->path) || !strcmp(basename(file), basename(image->path)))
		return true;

	/* A library or a program may be known by a symbolic link to it. */
	AUTO_FREE char *real = strchr(file, '/') ? realpath(file, NULL) : NULL;

	return real && !strcmp(real, image->path);
}

/* Whether @name is FILE+0xADDRESS for a place in @image. */
static bool image_has_place(struct image *image, const char *name, uint64_t *offset)
{
	uint64_t address;
	const char *suffix = name_address_suffix(name, &address);
	AUTO_FREE char *file = suffix ? xstrndup(name, suffix - name) : NULL;

	return file && image_is_called(image, file) && image_offset(image, address, offset);
}

enum name_match image_match_name(struct image *image, const struct symbol *symbol, const char *name)
{
	uint64_t offset;

	if (image_has_place(image, name, &offset))
		return image_symbol_at(image, offset) == symbol ? NAME_OF_CODE : NAME_OF_OTHER;
	if (symbol->origin != SYMBOL_NAMED)
		return NAME_OF_OTHER;
	return symbol_table_match(image_symbol_table(image), symbol, name);
}

bool image_has_copy(struct image *image, const struct symbol *symbol)
{
	const char *file = basename(image->path);

	if (starts_with(image->path, VDSO_PREFIX))
		return true;
	/* The dynamic linker's exports are no copies; with musl, they are all of libc. */
	return (starts_with(file, "ld-") || starts_with(file, "ld.so")) && strstr(file, ".so") &&
	       symbol->origin == SYMBOL_NAMED &&
	       !symbol_table_exports(image_symbol_table(image), symbol);
}

/* Reads a resolver's code. */
struct resolver_reader {
	struct image *image;
	const struct symbol *resolver;
	struct symbol_list *found;
	struct symbol_list helpers; /* the functions that it calls */
};

static const struct symbol *function_starting_at(struct image *image, uint64_t address)
{
	uint64_t offset;
	const struct symbol *symbol = address && image_offset(image, address, &offset) ?
					      image_symbol_at(image, offset) :
					      NULL;

	return symbol && symbol->start == offset ? symbol : NULL;
}

static bool reader_take(struct resolver_reader *reader, uint64_t address)
{
	const struct symbol *symbol = function_starting_at(reader->image, address);

	if (symbol && symbol != reader->resolver)
		symbol_list_add(reader->found, symbol);
	return symbol;
}

static void reader_take_pointers(struct resolver_reader *reader, uint64_t address, size_t most)
{
	struct image_state *state = image_state(reader->image);

	for (size_t i = 0; i < most; i++) {
		pthread_mutex_lock(&state->lock);

		uint64_t pointer = elf_pointer_at(state->binary, address + i * sizeof(uint64_t));

		pthread_mutex_unlock(&state->lock);
		if (!reader_take(reader, pointer))
			return;
	}
}

static void reader_visit(void *context, uint64_t address, enum address_use use)
{
	struct resolver_reader *reader = context;

	if (use == ADDRESS_BRANCHED) {
		const struct symbol *helper = function_starting_at(reader->image, address);

		if (helper)
			symbol_list_add(&reader->helpers, helper);
	} else if (use == ADDRESS_LOADED) {
		reader_take_pointers(reader, address, 1);
	} else if (use == ADDRESS_TAKEN ||
		   image_state(reader->image)->binary->header.e_type == ET_EXEC) {
		if (!reader_take(reader, address))
			reader_take_pointers(reader, address, LONGEST_TABLE);
	}
}

static void reader_read(struct resolver_reader *reader, const struct symbol *function)
{
	struct image *image = reader->image;
	unsigned int machine = image_elf_machine(image);
	const uint8_t *code;
	size_t size = min_u64(image_code(image, function->start, &code), function->size);

	if (size && (machine == EM_X86_64 || machine == EM_AARCH64))
		isa_find_addresses(machine == EM_X86_64 ? ISA_X86_64 : ISA_A64, code,
				   min_u64(size, LONGEST_RESOLVER),
				   image_address(image, function->start),
				   &(struct address_visitor){ reader_visit, reader });
}

static void add_implementations(struct image *image, const struct symbol *resolver,
				struct symbol_list *found)
{
	CLEANUP(symbol_list_deinit) struct symbol_list own = { 0 };
	struct resolver_reader reader = { .image = image, .resolver = resolver, .found = &own };

	reader_read(&reader, resolver);

	/* A resolver without addresses of its own leaves the choice to a function that it calls. */
	size_t helper_count = own.symbols.count ? 0 : reader.helpers.symbols.count;

	for (size_t i = 0; i < helper_count; i++)
		reader_read(&reader, reader.helpers.symbols.items[i]);
	symbol_list_deinit(&reader.helpers);
	array_for_each(symbol, &own.symbols)
		symbol_list_add(found, *symbol);
}

bool image_find_implementations(struct image *image, const char *name, struct symbol_list *found)
{
	const struct symbol_table *table = image_symbol_table(image->base);
	const struct symbol *resolver = symbol_table_find_ifunc(table, name, NULL);
	bool is_ifunc = resolver;

	for (; resolver; resolver = symbol_table_find_ifunc(table, name, resolver))
		add_implementations(image->base, resolver, found);
	return is_ifunc;
}

static bool image_runs_offset(struct image *image, uint64_t offset)
{
	const struct binary *binary = image_state(image)->binary;
	GElf_Phdr segment;

	for (size_t i = 0; binary && binary->elf && binary_next_segment(binary, &i, &segment);) {
		if (segment.p_flags & PF_X && offset - segment.p_offset < segment.p_filesz)
			return true;
	}
	return false;
}

/* Where the file does not tell its functions, the user's word is taken that one starts there. */
static void add_entry_at(struct image *image, uint64_t offset, struct symbol_list *found)
{
	if (!image_runs_offset(image, offset))
		return;
	image_add_entry(image, offset);

	const struct symbol *symbol = image_symbol_at(image, offset);

	if (symbol && symbol->start == offset)
		symbol_list_add(found, symbol);
}

void image_find_entries(struct image *image, const char *name, struct symbol_list *found)
{
	uint64_t offset;

	if (image_has_place(image, name, &offset)) {
		add_entry_at(image, offset, found);
		return;
	}
	image_find_implementations(image, name, found);
	for (const struct symbol *symbol = NULL;
	     (symbol = image_symbol_named(image, name, symbol));) {
		if (image_match_name(image, symbol, name) == NAME_OF_CODE)
			symbol_list_add(found, symbol);
	}
}

bool image_imports(struct image *image, const char *name)
{
	AUTO_FREE char *plain = xstrndup(name, strcspn(name, "@"));
	struct image_state *state = image_state(image);

	if (image_elf_machine(image) == EM_NONE)
		return false;
	pthread_mutex_lock(&state->lock);

	bool found = elf_symbols_import(state->binary, plain);

	pthread_mutex_unlock(&state->lock);
	return found;
}
