/*
 * A build id does not prove which code a file has: patching leaves it as it was, and a linker can
 * be told to use any id. The code hash tells such files apart. It covers the executable segments,
 * so stripping a file, or adding debug information, does not change it.
 */
#pragma once

#include <sys/stat.h>

#include "util/elf/binary.h"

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
