/* A build id is the hash that the linker leaves in an ELF note. It names one build of a file. */
#pragma once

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
