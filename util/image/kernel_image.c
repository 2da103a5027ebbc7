/* Images that are parts of the kernel's memory. An offset is the distance from the part's start. */
#include <inttypes.h>
#include <sys/utsname.h>

#include "util/base/bundle.h"
#include "util/base/hashmap.h"
#include "util/elf/elf_symbols.h"
#include "util/image/build_id_cache.h"
#include "util/image/kernel.h"
#include "util/image/kinds.h"
#include "util/image/locate.h"

#define KCORE_HINT "record with 'perf record --kcore'"

struct kernel_part {
	struct kernel *kernel;
	uint64_t start, size;
	char symbol[]; /* the one at ->start, or "" */
};

/* Takes the code from kcore, if that has it. @address is that of offset 0. */
static bool add_memory(struct image_state *state, uint64_t address)
{
	const struct kernel_part *part = state->detail;
	uint64_t size = part->size;

	state->memory = kernel_read_memory(part->kernel, part->start, &size);
	if (state->memory)
		array_push(&state->layout.extents,
			   (struct image_extent){ 0, size, address, state->memory });
	return state->memory;
}

static void add_address_only(struct image_state *state)
{
	const struct kernel_part *part = state->detail;

	if (part->start)
		array_push(&state->layout.extents,
			   (struct image_extent){ 0, part->size, part->start, NULL });
}

static struct binary *search_vmlinux(const struct image_search *search, const struct build_id *id)
{
	static const char *const places[][2] = {
		{ "/usr/lib/debug/boot/vmlinux-", "" },
		{ "/usr/lib/debug/lib/modules/", "/vmlinux" },
		{ "/lib/modules/", "/build/vmlinux" },
		{ "/boot/vmlinux-", "" },
	};
	AUTO_FREE char *root = xasprintf("%s/usr/lib/debug", search->symfs);
	AUTO_FREE char *by_id = build_id_path(root, id, ".debug");
	struct binary *binary = binary_open_build(by_id, id) ?: binary_open_build("vmlinux", id);
	struct utsname host = { 0 };

	uname(&host);
	for (size_t i = 0; !binary && i < ARRAY_SIZE(places); i++) {
		AUTO_FREE char *path = xasprintf("%s%s%s%s", search->symfs, places[i][0],
						 host.release, places[i][1]);

		binary = binary_open_build(path, id);
	}
	if (!binary)
		binary = locate_by_build_id(search, "vmlinux", id);
	return binary ?: debuginfod_open_debug_file(id);
}

static struct error *find_vmlinux(struct image_state *state)
{
	const struct image_search *search = state->search;
	const char *given = search->vmlinux ?: bundle_path(search->bundle, SYMFS_VMLINUX);

	if (given)
		return locate_by_path(&(struct image_search){ .symfs = "" }, given,
				      &state->build_id, &state->binary);
	if (state->build_id.size)
		state->binary = search_vmlinux(search, &state->build_id);
	return state->binary ? NULL : error_create("the kernel's code is not in the recording");
}

/* @anchor is the address that vmlinux gives to offset 0. */
static void add_vmlinux_segments(struct image_state *state, uint64_t anchor)
{
	bool has_code = !binary_lacks_code(state->binary);
	GElf_Phdr segment;

	for (size_t i = 0; binary_next_segment(state->binary, &i, &segment);) {
		array_push(&state->layout.extents,
			   (struct image_extent){
				   segment.p_vaddr - anchor, segment.p_filesz, segment.p_vaddr,
				   has_code ? state->binary->bytes + segment.p_offset : NULL });
	}
}

/* Memory is the better source of code: vmlinux lacks what the kernel patched while it booted. */
static struct error *open_kernel(struct image_state *state)
{
	const struct kernel_part *part = state->detail;
	struct error *error = find_vmlinux(state);
	uint64_t anchor = part->start;

	if (!error && !elf_symbols_value(state->binary, part->symbol, &anchor)) {
		error = error_create("%s is not a vmlinux file: it has no symbol %s",
				     state->binary->path, part->symbol);
		binary_close(state->binary);
		state->binary = NULL;
	}
	if (add_memory(state, anchor)) {
		error_destroy(error);
		error = NULL;
	}
	if (state->binary)
		add_vmlinux_segments(state, anchor);
	else
		add_address_only(state);
	return error_hint(error, "name the kernel's vmlinux with -k FILE, or " KCORE_HINT);
}

/* kallsyms may be from another boot, so its own anchor says where offset 0 is. */
static void collect_kernel_symbols(struct image_state *state)
{
	const struct kernel_part *part = state->detail;
	bool same_boot;

	if (state->binary && !state->search->kallsyms) {
		image_state_collect_elf_symbols(state);
		return;
	}

	const struct kallsyms *symbols = kernel_symbols(part->kernel, &same_boot);
	uint64_t anchor = kallsyms_address(symbols, part->symbol) ?: part->start;

	if (anchor)
		kallsyms_collect(symbols, anchor, part->size ?: -anchor, &state->symbols);
}

/* The calls in a module's file are not relocated, so it serves for symbols, never for code. */
static struct error *open_module(struct image_state *state)
{
	const struct kernel_part *part = state->detail;
	const char *path = state->image.path;

	error_destroy(locate_by_path(state->search, path, &state->build_id, &state->binary));
	if (!state->binary)
		state->binary = locate_by_build_id(state->search, path, &state->build_id);
	if (add_memory(state, 0))
		return NULL;
	return error_hint(error_create("the code of %s, at %#" PRIx64 ", is not in the recording",
				       path, part->start),
			  KCORE_HINT);
}

static void collect_module_symbols(struct image_state *state)
{
	const struct kernel_part *part = state->detail;
	bool same_boot;
	const struct kallsyms *symbols = kernel_symbols(part->kernel, &same_boot);

	if (same_boot)
		kallsyms_collect(symbols, part->start, part->size, &state->symbols);
	if (!state->symbols.entries.count)
		image_state_collect_elf_symbols(state);
}

/* Such code comes and goes: memory holds it only if kallsyms, from the same moment, lists it. */
static struct error *open_symbol(struct image_state *state)
{
	const struct kernel_part *part = state->detail;
	bool same_boot;
	const struct kallsyms *symbols = kernel_symbols(part->kernel, &same_boot);

	if (kallsyms_has(symbols, part->symbol, part->start) && add_memory(state, 0))
		return NULL;
	return error_hint(error_create("the code of %s is not in the recording", part->symbol),
			  KCORE_HINT ", as root");
}

static void collect_own_symbol(struct image_state *state)
{
	const struct kernel_part *part = state->detail;

	symbol_table_add(&state->symbols,
			 (struct symbol_entry){ .size = part->size, .name = part->symbol });
}

static const struct image_kind kernel_kind = { .open = open_kernel,
					       .collect_symbols = collect_kernel_symbols };
static const struct image_kind module_kind = { .open = open_module,
					       .collect_symbols = collect_module_symbols };
static const struct image_kind symbol_kind = { .open = open_symbol,
					       .collect_symbols = collect_own_symbol };

uint64_t image_kernel_address(struct image *image)
{
	const struct image_state *state = image_state(image);

	if (state->kind != &kernel_kind && state->kind != &module_kind &&
	    state->kind != &symbol_kind)
		return 0;
	return ((const struct kernel_part *)state->detail)->start;
}

static struct image *intern_part(struct image_set *set, const struct image_kind *kind,
				 const char *path, const struct image_identity *identity,
				 const char *symbol, uint64_t start, uint64_t size)
{
	bool added;
	struct image_state *state = image_set_intern(set, kind, path, identity, &added);

	if (added) {
		struct kernel_part *part = xmalloc(sizeof(*part) + strlen(symbol) + 1);

		*part = (struct kernel_part){ image_set_kernel(set), start, size };
		memcpy(part->symbol, symbol, strlen(symbol) + 1);
		state->detail = part;
	}
	return &state->image;
}

static struct image_identity identity_of_place(const char *name, uint64_t start, uint64_t size)
{
	const uint64_t parts[] = { htole64(hash_string(name)), htole64(start), htole64(size) };

	return identity_of_hash(hash_bytes(parts, sizeof(parts)));
}

struct image *image_of_kernel(struct image_set *set, const struct build_id *id, const char *anchor,
			      uint64_t start, uint64_t size)
{
	struct image_identity identity = identity_of_file(KERNEL_NAME, id);

	kernel_identify(image_set_kernel(set), &(struct kernel_facts){ *id, anchor, start });
	return intern_part(set, &kernel_kind, KERNEL_NAME, &identity, anchor, start, size);
}

struct image *image_of_module(struct image_set *set, const char *path, const struct build_id *id,
			      uint64_t start, uint64_t size)
{
	struct image_identity identity =
		id->size ? identity_of_file(path, id) : identity_of_place(path, start, size);

	return intern_part(set, &module_kind, path, &identity, "", start, size);
}

struct image *image_of_kernel_symbol(struct image_set *set, const char *name, uint64_t start,
				     uint64_t size)
{
	struct image_identity identity = identity_of_place(name, start, size);

	return intern_part(set, &symbol_kind, name, &identity, name, start, size);
}
