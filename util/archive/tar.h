/*
 * Tar files that are compressed with zstd: POSIX ustar, with pax records for long names and large
 * files. GNU's long names are read too.
 *
 * libarchive is not used, because loading it and the libraries behind it would add about 4 ms to
 * the start of every command.
 */
#pragma once

#include "util/base/output.h"

#define TAR_BLOCK_SIZE 512

enum tar_type {
	TAR_OLD_FILE = '\0',
	TAR_FILE = '0',
	TAR_HARD_LINK = '1',
	TAR_GNU_LONG_TARGET = 'K',
	TAR_GNU_LONG_NAME = 'L',
	TAR_PAX = 'x',
};

/* Numbers are octal text. */
struct tar_header {
	char name[100];
	char mode[8], uid[8], gid[8];
	char size[12], mtime[12];
	char checksum[8];
	char type;
	char target[100];
	char magic[6], version[2];
	char user[32], group[32];
	char major[8], minor[8];
	char prefix[155];
	char padding[12];
};

#define TAR_MAGIC "ustar"

/* The sum of its bytes, with spaces in place of the checksum. */
static inline unsigned int tar_checksum(const struct tar_header *header)
{
	unsigned int sum = 0;

	for (size_t i = 0; i < sizeof(*header); i++) {
		bool own = i - offsetof(struct tar_header, checksum) < sizeof(header->checksum);

		sum += own ? ' ' : ((const uint8_t *)header)[i];
	}
	return sum;
}

struct tar_writer;

struct tar_writer *tar_writer_create(struct output *output);
void tar_writer_destroy(struct tar_writer *writer);
/* Starts a file. Exactly @size bytes must follow. */
MUST_CHECK struct error *tar_add_file(struct tar_writer *writer, const char *name, uint64_t size);
MUST_CHECK struct error *tar_write(struct tar_writer *writer, const void *bytes, size_t size);
MUST_CHECK struct error *tar_add_link(struct tar_writer *writer, const char *name,
				      const char *target);
MUST_CHECK struct error *tar_finish(struct tar_writer *writer);

struct tar_reader;

struct tar_member {
	char type; /* enum tar_type, or any other */
	const char *name;
	const char *target; /* of a link */
	uint64_t size;
};

bool tar_is_compressed(int fd);
struct tar_reader *tar_reader_create(int fd, const char *path);
void tar_reader_destroy(struct tar_reader *reader);
/* Skips what is left of the last member. At the end, @member->name is NULL. */
MUST_CHECK struct error *tar_next(struct tar_reader *reader, struct tar_member *member);
/* Writes the member's content to @fd. */
MUST_CHECK struct error *tar_extract(struct tar_reader *reader, int fd, const char *path);
