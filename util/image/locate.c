#include "util/image/locate.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "util/base/bundle.h"
#include "util/base/dynamic.h"
#include "util/base/file.h"
#include "util/base/memory.h"
#include "util/elf/binary.h"
#include "util/image/build_id_cache.h"

#define CLIENT_MAJOR 1

static struct binary *download(const char *function, const struct build_id *id)
{
	const char *servers = getenv("DEBUGINFOD_URLS");

	if (!id->size || !servers || !*servers)
		return NULL;

	void *(*begin)(void);
	void (*end)(void *client);
	int (*find)(void *client, const uint8_t *id, int size, char **path);
	const struct dynamic_function functions[] = { { "debuginfod_begin", &begin },
						      { "debuginfod_end", &end },
						      { function, &find } };
	struct error *error =
		dynamic_load("libdebuginfod", CLIENT_MAJOR, functions, ARRAY_SIZE(functions));
	void *client = error ? NULL : begin();

	error_destroy(error);
	if (!client)
		return NULL;

	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int fd = find(client, id->bytes, id->size, &path);

	end(client);
	return fd < 0 ? NULL : binary_open_build(path, id);
}

/* Each gives NULL if the file cannot be had. */
static struct binary *debuginfod_open_executable(const struct build_id *id)
{
	return download("debuginfod_find_executable", id);
}

struct binary *debuginfod_open_debug_file(const struct build_id *id)
{
	return download("debuginfod_find_debuginfo", id);
}

#define DEBUG_ROOT "/usr/lib/debug"

static char *copy_option(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

static char *cache_directory(const struct image_search *search)
{
	if (search->build_id_dir)
		return xstrdup(search->build_id_dir);
	return search->symfs ? xasprintf("%s" SYMFS_CACHE, search->symfs) :
			       build_id_cache_default();
}

static struct error *check_place(const char *option, const char *path)
{
	return path && access(path, R_OK) ? error_errno(errno, "%s %s", option, path) : NULL;
}

struct error *image_search_check(const struct image_search *search)
{
	TRY(check_place("--symfs", search->symfs));
	TRY(check_place("-k", search->vmlinux));
	return check_place("--kallsyms", search->kallsyms);
}

void image_search_init(struct image_search *search, const struct image_search *from)
{
	const struct image_search given = from ? *from : (struct image_search){ 0 };

	*search = (struct image_search){
		.symfs = xstrdup(given.symfs ?: ""),
		.build_id_dir = cache_directory(&given),
		.is_offline = given.is_offline,
		.vmlinux = copy_option(given.vmlinux),
		.kallsyms = copy_option(given.kallsyms),
		.kcore_directory = copy_option(given.kcore_directory),
		.bundle = given.bundle,
	};
}

void image_search_deinit(struct image_search *search)
{
	free((char *)search->symfs);
	free((char *)search->build_id_dir);
	free((char *)search->vmlinux);
	free((char *)search->kallsyms);
	free((char *)search->kcore_directory);
}

bool jitdump_is_named(const char *path)
{
	return !fnmatch("jit-[0-9]*.dump", basename(path), 0);
}

char *locate_path(const struct image_search *search, const char *path)
{
	const char *bundled = bundle_path(search->bundle, path);

	if (bundled)
		return xstrdup(bundled);
	if (!*search->symfs)
		return xstrdup(path);

	AUTO_FREE char *inside = bundle_name(path);

	return xasprintf("%s/%s", search->symfs, inside);
}

/* Only a build id can show that a new file at the path of a deleted one is the same. */
static char *local_path(const struct image_search *search, const char *path,
			const struct build_id *id)
{
	const char *deleted = id->size ? strstr(path, DELETED_SUFFIX) : NULL;
	AUTO_FREE char *living = xstrndup(path, deleted ? (size_t)(deleted - path) : strlen(path));

	return locate_path(search, living);
}

struct error *locate_by_path(const struct image_search *search, const char *path,
			     const struct build_id *id, struct binary **binary)
{
	AUTO_FREE char *local = local_path(search, path, id);

	TRY(binary_open(local, binary));

	struct build_id found = (*binary)->build_id;

	if (!id->size || build_id_equal(id, &found))
		return NULL;
	binary_close(*binary);
	*binary = NULL;
	return error_create("%s is not the file that was recorded: its build id is %s, not %s",
			    local, found.size ? build_id_format(&found).text : "missing",
			    build_id_format(id).text);
}

/* Frees @path. */
static struct binary *try_build(char *path, const struct build_id *id)
{
	struct binary *binary = binary_open_build(path, id);

	free(path);
	return binary;
}

/* The file in the cache's @entry, if it has the build id @id. */
static struct binary *try_entry(const struct image_search *search, const struct build_id *entry,
				const char *suffix, const struct build_id *id)
{
	AUTO_FREE char *name = build_id_path(SYMFS_CACHE, entry, suffix);
	const char *bundled = bundle_path(search->bundle, name);

	if (bundled)
		return binary_open_build(bundled, id);
	if (!search->build_id_dir)
		return NULL;
	return try_build(build_id_path(search->build_id_dir, entry, suffix), id);
}

static struct binary *try_cache(const struct image_search *search, const struct build_id *id,
				const char *suffix)
{
	return try_entry(search, id, suffix, id);
}

struct binary *locate_by_hash(const struct image_search *search, const struct build_id *hash)
{
	return try_entry(search, hash, "/elf", &(struct build_id){ 0 });
}

static struct binary *try_own_vdso(const struct build_id *id)
{
	const void *bytes;
	size_t size = vdso_of_running_kernel(&bytes);
	struct build_id own = build_id_of_bytes(bytes, size);

	return build_id_equal(id, &own) ? binary_from_bytes(VDSO_NAME, bytes, size) : NULL;
}

struct binary *locate_by_build_id(const struct image_search *search, const char *path,
				  const struct build_id *id)
{
	if (!id->size)
		return NULL;

	/* Old versions of perf linked to the file, not to a directory. */
	struct binary *binary =
		try_cache(search, id, build_id_cache_leaf(path)) ?: try_cache(search, id, "");

	if (!binary && *search->symfs)
		binary = try_build(xasprintf("%s/%s", search->symfs, basename(path)), id);
	if (!binary && !strcmp(path, VDSO_NAME))
		binary = try_own_vdso(id);
	return binary || search->is_offline ? binary : debuginfod_open_executable(id);
}

struct debug_search {
	const struct image_search *places;
	const struct binary *binary;
	uint32_t checksum;   /* from .gnu_debuglink: it stands in for a missing build id */
	struct binary *best; /* so far */
};

static bool debug_search_is_over(const struct debug_search *search)
{
	return search->best && binary_has_lines(search->best);
}

/* Takes over @found, which may be NULL. One with symbols alone is kept until there is better. */
static void debug_search_offer(struct debug_search *search, struct binary *found)
{
	if (found &&
	    (binary_has_lines(found) ||
	     (!search->best && !binary_has_symbol_table(search->binary) &&
	      binary_has_symbol_table(found))) &&
	    (search->binary->build_id.size ||
	     crc32_z(0, found->bytes, found->size) == search->checksum)) {
		binary_close(search->best);
		search->best = found;
	} else {
		binary_close(found);
	}
}

/* @path is as on the recording machine. Frees it. */
static void debug_search_try(struct debug_search *search, char *path)
{
	if (!debug_search_is_over(search))
		debug_search_offer(search, try_build(locate_path(search->places, path),
						     &search->binary->build_id));
	free(path);
}

static void try_debug_by_build_id(struct debug_search *search, const char *path)
{
	const struct build_id *id = &search->binary->build_id;

	debug_search_offer(search, try_cache(search->places, id, "/debug"));
	debug_search_try(search, build_id_path(DEBUG_ROOT, id, ".debug"));
	debug_search_try(search, xasprintf(DEBUG_ROOT "%s.debug", path));
	debug_search_try(search, xasprintf(DEBUG_ROOT "%s", path));
	/* The copy that was cached may be from before the file was stripped. */
	if (!debug_search_is_over(search))
		debug_search_offer(search, try_cache(search->places, id, "/elf"));
	if (!debug_search_is_over(search) && *search->places->symfs)
		debug_search_offer(search, try_build(build_id_path(DEBUG_ROOT, id, ".debug"), id));
}

char *debug_link_path(const char *path, const struct binary *binary, const char *folder)
{
	const char *name = dwelf_elf_gnu_debuglink(binary->elf, &(uint32_t){ 0 });

	return name ? xasprintf("%.*s%s%s", (int)(basename(path) - path), path, folder, name) :
		      NULL;
}

static void try_debug_by_link(struct debug_search *search, const char *path)
{
	AUTO_FREE char *beside = debug_link_path(path, search->binary, "");

	debug_search_try(search, xstrdup(beside));
	debug_search_try(search, debug_link_path(path, search->binary, ".debug/"));
	debug_search_try(search, xasprintf(DEBUG_ROOT "%s", beside));
}

struct binary *locate_debug_file(const struct image_search *search, const char *path,
				 const struct binary *binary)
{
	struct debug_search debug = { .places = search, .binary = binary };

	if (binary->build_id.size)
		try_debug_by_build_id(&debug, path);
	if (dwelf_elf_gnu_debuglink(binary->elf, &debug.checksum))
		try_debug_by_link(&debug, path);
	if (!debug_search_is_over(&debug) && !search->is_offline)
		debug_search_offer(&debug, debuginfod_open_debug_file(&binary->build_id));
	return debug.best;
}
