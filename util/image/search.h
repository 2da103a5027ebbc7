/* Where code, symbols and debug information are looked for. */
#pragma once

#include "util/base/error.h"

/* Any member may be NULL. */
struct image_search {
	const char *symfs;	     /* --symfs: the root of the recorded paths */
	const char *build_id_dir;    /* --buildid-dir: instead of ~/.debug */
	const char *vmlinux;	     /* -k */
	const char *kallsyms;	     /* --kallsyms */
	const char *kcore_directory; /* holds the copies of kcore and kallsyms that --kcore made */
	const struct bundle *bundle; /* from an archive: a symfs that comes before all else */
};

/* An error if a file or directory that the user named cannot be read. */
MUST_CHECK struct error *image_search_check(const struct image_search *search);
