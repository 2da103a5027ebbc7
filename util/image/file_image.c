/* Images of ELF files, of dumps, and of code that is in no file. */
#include <stdio.h>

#include "util/base/file.h"
#include "util/base/hashmap.h"
#include "util/elf/build_id.h"
#include "util/elf/elf_symbols.h"
#include "util/elf/stripped.h"
#include "util/image/build_id_cache.h"
#include "util/image/kernel.h"
#include "util/image/kinds.h"
#include "util/image/locate.h"

#define MOST_OTHER_PATHS 1024
#define MOST_HASHED GIB

static struct error *explain_missing(struct error *error, const char *path)
{
	if (*path == '[') {
		error_destroy(error);
		return error_hint(error_create("the recording has no copy of %s", path),
				  "copy ~/.debug from the machine that recorded it, and name the "
				  "copy with --buildid-dir DIR");
	}
	return error_hint(
		error, "supply the file that was recorded with --symfs DIR, --buildid-dir DIR or "
		       "DEBUGINFOD_URLS, or run 'itrace archive' where it was recorded");
}

/* Closes the file that was found, if any, unless it has the code that was recorded. */
static struct error *check_code(struct image_state *state)
{
	struct binary *binary = state->binary;
	struct stat status;

	if (!binary || !state->code_hash || binary_lacks_code(binary) ||
	    (state->code_hash != CODE_HASH_LOST && !stat(binary->path, &status) &&
	     file_change_time(&status) == state->changed) ||
	    code_hash_of_binary(binary) == state->code_hash)
		return NULL;

	struct error *error = error_create(
		"%s is not the file that was recorded: it has that build id, but other code",
		binary->path);

	binary_close(binary);
	state->binary = NULL;
	return error;
}

static struct error *try_path(struct image_state *state, const char *path)
{
	TRY(locate_by_path(state->search, path, &state->build_id, &state->binary));
	return check_code(state);
}

static struct error *find_file(struct image_state *state)
{
	const char *path = state->image.path;
	struct build_id variant = build_id_of_variant(&state->build_id, state->code_hash);
	struct error *error = try_path(state, path);

	array_for_each(other, &state->other_paths) {
		if (!state->binary)
			error_destroy(try_path(state, *other));
	}
	if (!state->binary && state->code_hash) {
		state->binary = locate_by_hash(state->search, &variant);
		error_destroy(check_code(state));
	}
	if (!state->binary) {
		state->binary = locate_by_build_id(state->search, path, &state->build_id);
		error_destroy(check_code(state));
	}
	if (!state->binary)
		return explain_missing(error, path);
	error_destroy(error);
	return NULL;
}

static void add_segments(struct image_state *state, unsigned int executable)
{
	GElf_Phdr segment;

	for (size_t i = 0; binary_next_segment(state->binary, &i, &segment);) {
		if ((segment.p_flags & PF_X) == executable)
			array_push(&state->layout.extents,
				   (struct image_extent){
					   segment.p_offset, segment.p_filesz, segment.p_vaddr,
					   state->binary->bytes + segment.p_offset });
	}
}

static struct error *open_raw_bytes(struct image_state *state)
{
	array_push(&state->layout.extents, (struct image_extent){ .size = state->binary->size,
								  .bytes = state->binary->bytes });
	return NULL;
}

static struct error *open_file(struct image_state *state)
{
	struct error *error = state->binary ? NULL : find_file(state);

	if (!state->binary)
		return error;
	if (!state->binary->elf)
		return open_raw_bytes(state);
	if (binary_lacks_code(state->binary))
		return error_hint(error_create("%s holds debug information, but no code",
					       state->binary->path),
				  "supply the program or library itself");
	add_segments(state, PF_X);
	add_segments(state, 0);
	if (!state->layout.extents.count)
		return explain_missing(error_create("%s has no code to load", state->binary->path),
				       state->binary->path);
	return NULL;
}

static void collect_file_symbols(struct image_state *state)
{
	image_state_collect_elf_symbols(state);
	if (state->binary && state->binary->elf)
		plt_collect(state->binary, &state->symbols);
}

static void collect_file_unnamed(struct image_state *state)
{
	if (state->binary && state->binary->elf)
		eh_frame_collect(state->binary, &state->layout, &state->unnamed.unwound);
}

static const struct image_kind file_kind = { .open = open_file,
					     .collect_symbols = collect_file_symbols,
					     .collect_unnamed = collect_file_unnamed };
static const struct image_kind dump_kind = { 0 };

static void add_path(struct image_state *state, const char *path)
{
	if (!strcmp(state->image.path, path) || state->other_paths.count == MOST_OTHER_PATHS)
		return;
	array_for_each(other, &state->other_paths) {
		if (!strcmp(*other, path))
			return;
	}
	array_push(&state->other_paths, xstrdup(path));
}

static struct image *adopt(struct image_set *set, const struct image_kind *kind, const char *path,
			   const struct image_identity *identity, struct binary *binary)
{
	bool added;
	struct image_state *state = image_set_intern(set, kind, path, identity, &added);

	add_path(state, path);
	if (state->kind == kind && state->stage == STAGE_NOTHING && !state->binary)
		state->binary = binary;
	else
		binary_close(binary);
	return &state->image;
}

/* A recording may name a sparse file of any size. */
static struct image_identity identity_of_content(const struct binary *binary)
{
	return identity_of_hash(hash_bytes(binary->bytes, min_u64(binary->size, MOST_HASHED)));
}

struct image_identity identity_of_binary(const struct binary *binary)
{
	if (binary->build_id.size)
		return identity_of_file(binary->path, &binary->build_id);
	return identity_of_content(binary);
}

struct image *image_of_binary(struct image_set *set, const char *path, struct binary *binary)
{
	struct image_identity identity = identity_of_binary(binary);

	return adopt(set, &file_kind, path, &identity, binary);
}

struct image *image_of_dump(struct image_set *set, const char *path, struct binary *binary,
			    struct image_extent code)
{
	struct image_identity identity = identity_of_content(binary);
	struct image *image = adopt(set, &dump_kind, path, &identity, binary);
	struct image_state *state = image_state(image);

	if (state->kind == &dump_kind) {
		code.bytes = state->binary->bytes + code.offset;
		array_push(&state->layout.extents, code);
	}
	return image;
}

struct image *image_of_nothing(struct image_set *set, const char *path,
			       const struct image_identity *identity, struct error *problem)
{
	static const struct image_kind nothing_kind = { 0 };
	bool added;
	struct image_state *state = image_set_intern(set, &nothing_kind, path, identity, &added);

	if (added) {
		state->problem = problem;
		state->stage = STAGE_CODE;
	} else {
		error_destroy(problem);
	}
	return &state->image;
}

/* The first code that is met under a build id is named by it. Any other is a variant. */
struct image *image_of_build(struct image_set *set, const char *path, const struct build_id *id,
			     uint64_t code_hash, uint64_t changed)
{
	struct image_identity identity = identity_of_file(path, id);
	struct image *first = image_set_lookup(set, &identity);
	bool added;

	if (first && code_hash && image_state(first)->code_hash &&
	    image_state(first)->code_hash != code_hash)
		identity = (struct image_identity){ IDENTITY_HASH,
						    build_id_of_variant(id, code_hash) };

	struct image_state *state = image_set_intern(set, &file_kind, path, &identity, &added);

	if (added) {
		state->build_id = *id;
		state->code_hash = code_hash;
		state->changed = changed;
	}
	add_path(state, path);
	return &state->image;
}

/* Without a build id, the file must be opened now to learn which image it is. */
struct image *image_set_file(struct image_set *set, const char *path, const struct build_id *id)
{
	struct image_identity identity = identity_of_file(path, id);
	struct binary *binary;

	if (identity.form == IDENTITY_BUILD_ID)
		return image_of_build(set, path, id, 0, 0);

	struct error *error =
		locate_by_path(image_set_search(set), path, &(struct build_id){ 0 }, &binary);

	if (error)
		error = explain_missing(error, path);
	if (error && starts_with(path, VDSO_PREFIX))
		error = error_hint(error, "it has no build id either: decode on the kernel that "
					  "recorded it, or give perf record --no-buildid-mmap");
	if (error)
		return image_of_nothing(set, path, &identity, error);
	return image_of_binary(set, path, binary);
}

static struct image_identity identity_among_hashes(const struct binary *binary)
{
	if (!binary->build_id.size)
		return identity_of_content(binary);
	return (struct image_identity){
		IDENTITY_HASH, build_id_of_variant(&binary->build_id, code_hash_of_binary(binary))
	};
}

/* Closes *@binary, which may be NULL, unless it has @identity. */
static bool keep_if_same(struct binary **binary, const struct image_identity *identity)
{
	struct image_identity found =
		*binary ? identity_among_hashes(*binary) : (struct image_identity){ 0 };

	if (memcmp(&found, identity, sizeof(found)) != 0) {
		binary_close(*binary);
		*binary = NULL;
	}
	return *binary;
}

struct image *image_of_content(struct image_set *set, const char *path,
			       const struct image_identity *identity)
{
	const struct image_search *search = image_set_search(set);
	struct image *known = image_set_lookup(set, identity);
	struct binary *binary;

	if (known) {
		add_path(image_state(known), path);
		return known;
	}

	struct error *error = locate_by_path(search, path, &(struct build_id){ 0 }, &binary);

	if (!keep_if_same(&binary, identity)) {
		binary = locate_by_hash(search, &identity->bytes);
		keep_if_same(&binary, identity);
	}
	if (binary) {
		error_destroy(error);
		return adopt(set, &file_kind, path, identity, binary);
	}
	if (!error)
		error = error_create("%s is not the file that was recorded: its content differs",
				     path);
	return image_of_nothing(set, path, identity, explain_missing(error, path));
}

struct image *image_set_find(struct image_set *set, const char *path, const char *identity)
{
	struct image_identity wanted = identity_parse(identity, path);

	if (wanted.form == IDENTITY_HASH)
		return image_of_content(set, path, &wanted);
	if (wanted.form == IDENTITY_NAME)
		return image_of_nothing(set, path, &wanted,
					error_create("it is not known which file %s was", path));
	if (!strcmp(path, KERNEL_NAME))
		return image_of_kernel(set, &wanted.bytes, KERNEL_ANCHOR, 0, 0);
	if (strstr(basename(path), ".ko"))
		return image_of_module(set, path, &wanted.bytes, 0, 0);
	return image_set_file(set, path, &wanted.bytes);
}

/* Images of code that is in no file. */

#define PERF_MAP_LIMIT (2 * GIB)

static struct error *open_anonymous(UNUSED struct image_state *state)
{
	return error_hint(
		error_create("code in anonymous memory was not saved"),
		"have the JIT compiler write a jitdump file, or record with -e native// or emulated//");
}

/* "START SIZE NAME", in hexadecimal. */
static void add_map_line(struct symbol_table *table, const char *line)
{
	char *size_text, *name;
	uint64_t start = strtoull(line, &size_text, 16);
	uint64_t size = strtoull(size_text, &name, 16);
	size_t blanks = strspn(name, " \t");

	if (name == size_text || !blanks)
		return;
	name += blanks;
	symbol_table_add(table, (struct symbol_entry){
					.start = start,
					.size = size,
					.name = arena_strndup(&table->names, name, strlen(name)),
				});
}

static void collect_perf_map(struct image_state *state)
{
	AUTO_FREE char *path = locate_path(state->search, state->image.path);
	CLEANUP(buffer_deinit) struct buffer text = { 0 };

	error_destroy(text_read_file(path, PERF_MAP_LIMIT, &text));
	for (char *rest = buffer_string(&text), *line; (line = text_next_line(&rest));)
		add_map_line(&state->symbols, line);
}

static const struct image_kind anonymous_kind = { .open = open_anonymous,
						  .collect_symbols = collect_perf_map };

struct image *image_of_anonymous(struct image_set *set, int32_t pid)
{
	char path[sizeof("/tmp/perf--2147483648.map")];
	bool added;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", pid);

	struct image_identity identity = identity_of_file(path, NULL);

	return &image_set_intern(set, &anonymous_kind, path, &identity, &added)->image;
}

bool image_is_anonymous(struct image *image)
{
	return image_state(image)->kind == &anonymous_kind;
}

/* A patch's detail is its bytes and then its name. */
static void collect_function(struct image_state *state)
{
	const struct image_extent *code = state->layout.extents.items;

	symbol_table_add(&state->symbols, (struct symbol_entry){
						  .start = code->offset,
						  .size = code->size,
						  .name = image_patch_name(&state->image),
					  });
}

static const struct image_kind patch_kind = { 0 };
static const struct image_kind function_kind = { .collect_symbols = collect_function };

struct image *image_of_patch(struct image_set *set, struct image *base, uint64_t offset,
			     const void *bytes, size_t size, const char *name)
{
	const char *label = name ?: "";
	const uint64_t parts[] = { htole64(hash_string(base->identity)), htole64(offset),
				   htole64(hash_bytes(bytes, size)), htole64(hash_string(label)) };
	struct image_identity identity = identity_of_hash(hash_bytes(parts, sizeof(parts)));
	bool added;
	struct image_state *state = image_set_intern(set, name ? &function_kind : &patch_kind,
						     base->path, &identity, &added);

	if (added) {
		state->image.base = base;
		state->detail = xmalloc(size + strlen(label) + 1);
		memcpy(mempcpy(state->detail, bytes, size), label, strlen(label) + 1);
		array_push(&state->layout.extents,
			   (struct image_extent){ offset, size, offset, state->detail });
	}
	return &state->image;
}

const char *image_patch_name(struct image *image)
{
	const struct image_state *state = image_state(image);
	const struct image_extent *code = state->layout.extents.items;

	return state->kind == &function_kind ? (const char *)code->bytes + code->size : NULL;
}
