/* A build id is the hash that the linker leaves in an ELF note. It names one build of a file. */
#pragma once

#include <sys/stat.h>

#include "util/base/error.h"

/* All that perf.data has room for. A longer id is cut. */
#define BUILD_ID_MAX_SIZE 20

struct build_id {
	uint8_t bytes[BUILD_ID_MAX_SIZE]; /* zero after ->size */
	uint8_t size;			  /* 0 if there is no id */
};

struct build_id_text {
	char text[2 * BUILD_ID_MAX_SIZE + 1];
};

struct build_id build_id_make(const void *bytes, size_t size);
/* Zeros at the end do not matter: older versions of perf pad every id to 20 bytes. */
bool build_id_equal(const struct build_id *a, const struct build_id *b);
struct build_id_text build_id_format(const struct build_id *id);
bool build_id_parse(const char *text, struct build_id *id);

/* Each of these gives an id of size 0 for what is not ELF, or has no id. */
struct build_id build_id_of_bytes(const void *bytes, size_t size);
struct build_id build_id_of_fd(int fd);
/* From a run of ELF notes in the host's byte order. */
struct build_id build_id_of_notes(const void *notes, size_t size);
struct build_id build_id_of_running_kernel(void);

bool fd_is_elf(int fd);
/* What stands in for a missing build id: hash_bytes() of the file. 0 if that is too large. */
uint64_t content_hash_of_fd(int fd, uint64_t size);
/* The id under which such a file is cached. */
struct build_id build_id_of_hash(uint64_t hash);

/*
 * A build id does not prove which code a file has: patching leaves it as it was, and a linker can
 * be told to use any id. The code hash tells such files apart. It covers the executable segments,
 * so stripping a file, or adding debug information, does not change it.
 */

struct binary;

/* No file has this hash. It stands for one that was overwritten before it could be read. */
#define CODE_HASH_LOST 1

/* These give 0 for what is not ELF, or cannot be read. */
uint64_t code_hash_of_fd(int fd);
uint64_t code_hash_of_binary(const struct binary *binary);

/* The id under which a file is cached and counted, if other code has its build id already. */
struct build_id build_id_of_variant(const struct build_id *id, uint64_t code_hash);

/* Its ctime in nanoseconds. While that stays the same, a file need not be hashed again. */
static inline uint64_t file_change_time(const struct stat *status)
{
	return status->st_ctim.tv_sec * UINT64_C(1000000000) + status->st_ctim.tv_nsec;
}
