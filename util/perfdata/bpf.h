/* The machine code of BPF programs, which perf saves in the feature BPF_PROG_INFO. */
#pragma once

#include "util/base/cursor.h"
#include "util/perfdata/metadata.h"

struct perfdata_bpf_program {
	struct cursor addresses, sizes; /* of its functions */
	struct cursor code;		/* of all of them, in a row */
};

bool perfdata_find_bpf_program(const struct perfdata_metadata *metadata, uint32_t id,
			       struct perfdata_bpf_program *program);
/* The code of the next function, or NULL after the last. */
const void *perfdata_next_bpf_function(struct perfdata_bpf_program *program, uint64_t *address,
				       size_t *size);
