/*
 * An archive is a recording together with all that decoding it needs, as a zstd tar:
 *
 *   perf.data            the recording: a file, or a directory
 *   .debug/              a build-id cache with the images and, if asked for, their debug files
 *   usr/bin/gzip, ...    the same images under their paths, jitdumps and perf maps
 *   kcore_dir/, vmlinux  the kernel's code and symbols, if it was traced
 *
 * Unpacked, the top directory serves as --symfs, for perf too.
 */
#pragma once

#include "util/base/bundle.h"
#include "util/base/output.h"
#include "util/image/image_set.h"
#include "util/perfdata/reader.h"

#define ARCHIVE_RECORDING "perf.data"
#define KCORE_DIRECTORY "kcore_dir"

/* Unpacks @path. *@bundle is NULL, and that is no error, if it is not an archive at all. */
MUST_CHECK struct error *archive_unpack(const char *path, struct bundle **bundle);
/* As perfdata_open(), for the recording in an archive that was unpacked from @path. */
MUST_CHECK struct error *archive_open_recording(const struct bundle *bundle, const char *path,
						enum perfdata_order order,
						const struct notifier *notifier,
						struct perfdata_reader **reader);
/* Makes @search look in the archive first. */
void archive_extend_search(const struct bundle *bundle, struct image_search *search);

struct archive_content {
	const char *recording; /* its path */
	const struct perfdata_metadata *metadata;
	struct image_set *images; /* all that it names */
	bool with_debug_files;
	const struct notifier *notifier; /* hears of each image that is missing */
};

struct archive_summary {
	uint64_t files, bytes; /* before compression */
	uint64_t missing;      /* images */
};

MUST_CHECK struct error *archive_write(struct output *output, const struct archive_content *content,
				       struct archive_summary *summary);
