/*
 * Where a recording goes: a file, the directory of --kcore, or a stream.
 *
 * A file is made without a name, and published only once the recording has started. So a failed
 * start leaves an earlier recording alone, and nothing is ever written through what lies at the
 * name. Streams are "-", /dev/fd/N, FIFOs and devices.
 */
#pragma once

#include "util/base/array.h"
#include "util/perfdata/writer.h"

struct output_file {
	const char *path;
	struct perfdata_destination destination;
	bool is_directory;
	char *staging;	       /* a temporary name until it is published, if it needs one */
	ARRAY(char *) rotated; /* the names that finished files were given, oldest first */
	uint64_t last_stamp;
};

/*
 * Fails if @path could not be published. Waiting for a FIFO's reader ends when @cancel_fd is
 * readable. The file needs its deinit even if this fails.
 */
MUST_CHECK struct error *output_file_init(struct output_file *file, const char *path,
					  bool is_directory, int cancel_fd);
/* Removes a file that was not published. */
void output_file_deinit(struct output_file *file);

/* Where the copies of --kcore go, before publishing. The caller frees it. */
char *output_file_kcore_directory(const struct output_file *file);

/* Gives the file its name. What had that name becomes NAME.old. */
MUST_CHECK struct error *output_file_publish(struct output_file *file);

/* Renames the finished file to NAME.TIMESTAMP. Keeps the newest @keep of those; 0 keeps all. */
MUST_CHECK struct error *output_file_retire(struct output_file *file, size_t keep);
/* Makes the next file, which is not yet published. */
MUST_CHECK struct error *output_file_renew(struct output_file *file);

/* Whether @path means the recorder's own standard output. */
bool output_path_is_stdout(const char *path);
