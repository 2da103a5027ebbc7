/*
 * Tar files that are compressed with zstd. libarchive reads and writes the tar, and is loaded at
 * its first use. The zstd stream is ours, because libarchive neither writes its checksum nor reads
 * on to it, and would take a damaged archive for a whole one.
 */
#pragma once

#include "util/base/output.h"

struct tar_writer;

/* Both kinds need their destroy even if their creation fails. */
MUST_CHECK struct error *tar_writer_create(struct output *output, struct tar_writer **created);
void tar_writer_destroy(struct tar_writer *writer);
/* Starts a file. Exactly @size bytes must follow. */
MUST_CHECK struct error *tar_add_file(struct tar_writer *writer, const char *name, uint64_t size);
MUST_CHECK struct error *tar_write(struct tar_writer *writer, const void *bytes, size_t size);
MUST_CHECK struct error *tar_add_link(struct tar_writer *writer, const char *name,
				      const char *target);
MUST_CHECK struct error *tar_finish(struct tar_writer *writer);

struct tar_reader;

struct tar_member {
	const char *name;
	const char *target; /* of a hard link, or NULL */
	bool is_file;	    /* a regular one, with content of its own */
	uint64_t size;
};

bool tar_is_compressed(int fd);
MUST_CHECK struct error *tar_reader_create(int fd, const char *path, struct tar_reader **created);
void tar_reader_destroy(struct tar_reader *reader);
/* Skips what is left of the last member. At the end, @member->name is NULL. */
MUST_CHECK struct error *tar_next(struct tar_reader *reader, struct tar_member *member);
/* Writes the member's content to @fd. */
MUST_CHECK struct error *tar_extract(struct tar_reader *reader, int fd, const char *path);
