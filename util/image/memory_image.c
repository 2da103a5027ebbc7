/* Images of code that is in no file. */
#include <stdio.h>

#include "util/base/file.h"
#include "util/base/table.h"
#include "util/image/kinds.h"
#include "util/image/locate.h"

#define PERF_MAP_LIMIT (2 * GIB)

static struct error *open_anonymous(UNUSED struct image_state *state)
{
	return error_hint(
		error_create("code in anonymous memory was not saved"),
		"have the JIT compiler write a jitdump file, or record with -e emulated//");
}

/* "START SIZE NAME", in hexadecimal. */
static void add_map_line(struct symbol_table *table, const char *line)
{
	char *size_text, *name;
	uint64_t start = strtoull(line, &size_text, 16);
	uint64_t size = strtoull(size_text, &name, 16);

	if (name == size_text || *name++ != ' ' || !*name)
		return;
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
	char *rest;

	error_destroy(file_read_all(path, PERF_MAP_LIMIT, &text));
	for (char *line = strtok_r(buffer_string(&text), "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest))
		add_map_line(&state->symbols, line);
}

static const struct image_kind anonymous_kind = { open_anonymous, collect_perf_map };

struct image *image_of_anonymous(struct image_set *set, int32_t pid)
{
	char path[sizeof("/tmp/perf--2147483648.map")];
	bool added;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", pid);

	struct identity identity = identity_of_file(path, NULL);

	return &image_set_intern(set, &anonymous_kind, path, &identity, &added)->image;
}

bool image_is_anonymous(struct image *image)
{
	return image_state(image)->kind == &anonymous_kind;
}

/* A patch's detail is its bytes and then its name. */
static void collect_function(struct image_state *state)
{
	const struct extent *code = state->layout.extents.items;

	symbol_table_add(&state->symbols, (struct symbol_entry){
						  .start = code->offset,
						  .size = code->size,
						  .name = (const char *)code->bytes + code->size,
					  });
}

static const struct image_kind patch_kind = { NULL, NULL };
static const struct image_kind function_kind = { NULL, collect_function };

struct image *image_of_patch(struct image_set *set, struct image *base, uint64_t offset,
			     const void *bytes, size_t size, const char *name)
{
	const char *label = name ?: "";
	const uint64_t parts[] = { htole64(hash_string(base->identity)), htole64(offset),
				   htole64(hash_bytes(bytes, size)), htole64(hash_string(label)) };
	struct identity identity = identity_of_hash(hash_bytes(parts, sizeof(parts)));
	bool added;
	struct image_state *state = image_set_intern(set, name ? &function_kind : &patch_kind,
						     base->path, &identity, &added);

	if (added) {
		state->image.base = base;
		state->detail = xmalloc(size + strlen(label) + 1);
		memcpy(mempcpy(state->detail, bytes, size), label, strlen(label) + 1);
		array_push(&state->layout.extents,
			   (struct extent){ offset, size, offset, state->detail });
	}
	return &state->image;
}
