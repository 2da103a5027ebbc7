/* Finds the files of an image. Documentation/images.md lists the places, in order. */
#pragma once

#include "util/base/error.h"
#include "util/elf/binary.h"

/*
 * Downloads from debuginfod servers, only when $DEBUGINFOD_URLS names some. The client library is
 * loaded at that moment: it is optional, and it takes longer to load than a small report takes.
 */

struct binary *debuginfod_open_debug_file(const struct build_id *id);

/* Where code, symbols and debug information are looked for. */

/* Any member may be NULL. */
struct image_search {
	const char *symfs;	     /* --symfs: the root of the recorded paths */
	const char *build_id_dir;    /* --buildid-dir: instead of ~/.debug */
	const char *vmlinux;	     /* -k */
	const char *kallsyms;	     /* --kallsyms */
	const char *kcore_directory; /* holds the copies of kcore and kallsyms that --kcore made */
	const struct bundle *bundle; /* from an archive: a symfs that comes before all else */
	bool is_offline;	     /* debuginfod is not asked */
};

/* An error if a file or directory that the user named cannot be read. */
MUST_CHECK struct error *image_search_check(const struct image_search *search);

/* The kernel appends this to the path of a mapped file that has been deleted or replaced. */
#define DELETED_SUFFIX " (deleted)"

/* Places in a symfs or a bundle. */
#define SYMFS_CACHE "/.debug"
#define SYMFS_VMLINUX "/vmlinux"
#define SYMFS_KCORE_DIRECTORY "/kcore_dir"

/* Copies @from, which may be NULL, and fills in the defaults: ->symfs is then never NULL. */
void image_search_init(struct image_search *search, const struct image_search *from);
void image_search_deinit(struct image_search *search);

/* Whether @path is a JIT compiler's log, which it maps as code only to have it recorded. */
bool jitdump_is_named(const char *path);

/* Where the recorded @path is here: in the bundle, else under the symfs. The caller frees it. */
char *locate_path(const struct image_search *search, const char *path);
/* The file that was recorded as @path, if it has build id @id, or if @id is empty. */
MUST_CHECK struct error *locate_by_path(const struct image_search *search, const char *path,
					const struct build_id *id, struct binary **binary);
/* Any copy of that build, or NULL. */
struct binary *locate_by_build_id(const struct image_search *search, const char *path,
				  const struct build_id *id);
/* What the cache has as the copy of a file without a build id, or NULL. It is not checked. */
struct binary *locate_by_hash(const struct image_search *search, const struct build_id *hash);
/* A file with the symbols and lines of @binary, which was recorded as @path, or NULL. */
struct binary *locate_debug_file(const struct image_search *search, const char *path,
				 const struct binary *binary);
/* The file that @binary's .gnu_debuglink names, in @folder beside @path. NULL without a link. */
char *debug_link_path(const char *path, const struct binary *binary, const char *folder);
