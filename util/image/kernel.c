#include "util/image/kernel.h"

#include <ctype.h>
#include <dirent.h>
#include <gelf.h>
#include <pthread.h>

#include "util/base/bundle.h"
#include "util/base/file.h"
#include "util/image/build_id_cache.h"
#include "util/image/locate.h"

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

static struct error *kallsyms_read(const char *path, struct kallsyms *kallsyms)
{
	TRY(text_read_file(path, KALLSYMS_LIMIT, &kallsyms->text));
	for (char *rest = buffer_string(&kallsyms->text), *line; (line = text_next_line(&rest));)
		add_line(kallsyms, line);
	return NULL;
}

static void kallsyms_deinit(struct kallsyms *kallsyms)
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

#define RUNNING_DIRECTORY "/proc"
#define LARGEST_READ (1 * GIB)

struct core_segment {
	uint64_t address, size;
	uint64_t offset;
};

struct kernel {
	const struct image_search *search;
	struct kernel_facts facts;

	pthread_mutex_t lock;
	bool loaded;
	struct kallsyms symbols;
	char *symbols_path;
	bool same_boot;
	int core; /* it is read, since /proc/kcore cannot be mapped */
	ARRAY(struct core_segment) segments;
};

struct kernel *kernel_create(const struct image_search *search)
{
	struct kernel *kernel = xcalloc(1, sizeof(*kernel));

	kernel->search = search;
	kernel->core = -1;
	pthread_mutex_init(&kernel->lock, NULL);
	return kernel;
}

void kernel_destroy(struct kernel *kernel)
{
	array_deinit(&kernel->segments);
	file_close(&kernel->core);
	kallsyms_deinit(&kernel->symbols);
	pthread_mutex_destroy(&kernel->lock);
	free((char *)kernel->facts.anchor);
	free(kernel->symbols_path);
	free(kernel);
}

void kernel_identify(struct kernel *kernel, const struct kernel_facts *facts)
{
	if (kernel->facts.anchor)
		return;
	kernel->facts = *facts;
	kernel->facts.anchor = xstrdup(facts->anchor);
}

const struct kernel_facts *kernel_facts(const struct kernel *kernel)
{
	return &kernel->facts;
}

static char *path_in(const struct kernel *kernel, const char *directory, const char *file)
{
	AUTO_FREE char *path = xasprintf("%s/%s", directory, file);

	return xstrdup(bundle_path(kernel->search->bundle, path) ?: path);
}

static void open_core(struct kernel *kernel, const char *directory)
{
	AUTO_FREE char *path = path_in(kernel, directory, "kcore");
	GElf_Phdr segment;
	uint64_t size;

	error_destroy(file_open_regular(path, &kernel->core, &size));
	if (kernel->core < 0)
		return;
	elf_version(EV_CURRENT);

	Elf *elf = elf_begin(kernel->core, ELF_C_READ, NULL);

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_offset < size)
			array_push(&kernel->segments,
				   (struct core_segment){
					   segment.p_vaddr,
					   min_u64(segment.p_filesz, size - segment.p_offset),
					   segment.p_offset });
	}
	elf_end(elf);
}

/* Takes the symbols in @path if they are better. Returns whether they are of the recorded boot. */
static bool try_symbols(struct kernel *kernel, const char *path)
{
	const struct kernel_facts *facts = &kernel->facts;
	struct kallsyms symbols = { 0 };

	error_destroy(kallsyms_read(path, &symbols));

	bool same_boot =
		facts->address && kallsyms_address(&symbols, facts->anchor) == facts->address;

	if (!kernel->symbols.entries.count ||
	    (same_boot && !kernel->same_boot && !kernel->search->kallsyms)) {
		kallsyms_deinit(&kernel->symbols);
		kernel->symbols = symbols;
		free(kernel->symbols_path);
		kernel->symbols_path = xstrdup(path);
		kernel->same_boot = same_boot;
	} else {
		kallsyms_deinit(&symbols);
	}
	return same_boot;
}

/* The kernel moves and patches itself as it boots: only the recorded boot's memory will do. */
static void try_directory(struct kernel *kernel, const char *directory)
{
	AUTO_FREE char *path = path_in(kernel, directory, "kallsyms");

	if (kernel->core < 0 && try_symbols(kernel, path))
		open_core(kernel, directory);
}

/* Each copy of kcore is in a directory that is named after its time. The newest is tried first. */
static void try_cache(struct kernel *kernel, const char *cache)
{
	const struct build_id *id = &kernel->facts.build_id;
	AUTO_FREE char *copies = xasprintf("%s/[kernel.kcore]/%s", cache, build_id_format(id).text);
	AUTO_FREE char *symbols = build_id_path(cache, id, build_id_cache_leaf(KERNEL_NAME));
	AUTO_FREE struct dirent **entries = NULL;

	for (int left = scandir(copies, &entries, NULL, alphasort); left > 0; left--) {
		AUTO_FREE struct dirent *entry = entries[left - 1];
		AUTO_FREE char *directory = xasprintf("%s/%s", copies, entry->d_name);

		if (*entry->d_name != '.')
			try_directory(kernel, directory);
	}
	if (!kernel->same_boot)
		try_symbols(kernel, symbols);
}

static void find_sources(struct kernel *kernel)
{
	const struct image_search *search = kernel->search;
	const struct build_id *id = &kernel->facts.build_id;

	if (search->kallsyms)
		try_symbols(kernel, search->kallsyms);
	if (search->kcore_directory) {
		AUTO_FREE char *path = path_in(kernel, search->kcore_directory, "kallsyms");

		try_symbols(kernel, path);
		open_core(kernel, search->kcore_directory);
	}
	if (search->bundle || *search->symfs) {
		AUTO_FREE char *packed =
			xasprintf("%s" SYMFS_KCORE_DIRECTORY, search->bundle ? "" : search->symfs);

		try_directory(kernel, packed);
	}
	if (!id->size)
		return;
	if (search->build_id_dir)
		try_cache(kernel, search->build_id_dir);

	struct build_id running = build_id_of_running_kernel();

	if (!*search->symfs && build_id_equal(id, &running))
		try_directory(kernel, RUNNING_DIRECTORY);
}

static void load(struct kernel *kernel)
{
	pthread_mutex_lock(&kernel->lock);
	if (!kernel->loaded)
		find_sources(kernel);
	kernel->loaded = true;
	pthread_mutex_unlock(&kernel->lock);
}

const struct kallsyms *kernel_symbols(struct kernel *kernel, bool *same_boot)
{
	load(kernel);
	/* Without a recorded address there is nothing to compare: what the user gave is trusted. */
	*same_boot = kernel->same_boot ||
		     (!kernel->facts.address &&
		      (kernel->search->kallsyms || kernel->search->kcore_directory));
	return &kernel->symbols;
}

const char *kernel_symbols_path(struct kernel *kernel)
{
	load(kernel);
	return kernel->symbols.entries.count ? kernel->symbols_path : NULL;
}

static uint8_t *read_core(int core, uint64_t offset, uint64_t size)
{
	uint8_t *bytes = xmalloc(size);
	struct error *error = file_read_at(core, "kcore", bytes, size, offset);

	if (!error)
		return bytes;
	error_destroy(error);
	free(bytes);
	return NULL;
}

uint8_t *kernel_read_memory(struct kernel *kernel, uint64_t address, uint64_t *size)
{
	load(kernel);
	array_for_each(segment, &kernel->segments) {
		uint64_t skipped = address - segment->address;

		if (skipped >= segment->size || !*size)
			continue;
		*size = min_u64(min_u64(*size, segment->size - skipped), LARGEST_READ);
		return read_core(kernel->core, segment->offset + skipped, *size);
	}
	return NULL;
}

void kernel_for_each_saved_range(struct kernel *kernel,
				 void (*visit)(void *context, uint64_t start, uint64_t size),
				 void *context)
{
	if (!kernel->search->kcore_directory)
		return;
	load(kernel);
	array_for_each(segment, &kernel->segments)
		visit(context, segment->address, segment->size);
}
