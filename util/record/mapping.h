/* The fields of an MMAP or MMAP2 record, and the way to the file that it mapped. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "util/base/buffer.h"
#include "util/elf/build_id.h"

struct mapping {
	int32_t pid;
	uint64_t start;
	uint64_t size;
	const char *path;
	bool in_kernel;
	dev_t device;
	uint64_t inode;	    /* or 0 */
	struct build_id id; /* of size 0 if the record has none */
};

/* Returns false unless @record is a whole mapping of code. */
bool mapping_parse(const struct perf_event_header *record, struct mapping *mapping);
/* Whether the path was that of a file, and not a name for anonymous or shared memory. */
bool mapping_has_file(const struct mapping *mapping);
/* Opens the very file that was mapped, and gives its build id. Returns -1 if it is out of reach. */
int mapping_open(const struct mapping *mapping, struct build_id *id);
/* Whether its path is certain to lead to another file by now. */
bool mapping_was_replaced(const struct mapping *mapping);
/* Appends a copy of an MMAP2 record that has @id in place of the device and the inode. */
void mapping_stamp(const struct perf_event_header *record, const struct build_id *id,
		   struct buffer *copy);
