#include "util/perfdata/bpf.h"

#include <linux/bpf.h>

/* The arrays that perf saved for a program. It turns their pointers into offsets in its data. */
#define SAVED_CODE (1 << 0)
#define SAVED_ADDRESSES (1 << 3)
#define SAVED_SIZES (1 << 4)
#define SAVED_ALL (SAVED_CODE | SAVED_ADDRESSES | SAVED_SIZES)

static struct cursor saved_array(struct cursor data, uint64_t offset, uint64_t size)
{
	cursor_bytes(&data, offset);
	return cursor_take(&data, size);
}

bool perfdata_find_bpf_program(const struct perfdata_metadata *metadata, uint32_t id,
			       struct perfdata_bpf_program *program)
{
	struct cursor all = cursor_over(metadata->bpf_programs.bytes, metadata->bpf_programs.size);

	for (uint32_t left = cursor_u32(&all); left; left--) {
		uint32_t info_size = cursor_u32(&all);
		uint32_t data_size = cursor_u32(&all);
		uint64_t saved = cursor_u64(&all);
		const void *stored = cursor_bytes(&all, info_size);
		struct cursor data = cursor_take(&all, data_size);
		struct bpf_prog_info info = { 0 };

		if (all.overrun)
			break;
		memcpy(&info, stored, min_u64(info_size, sizeof(info)));
		if (info.id != id || (saved & SAVED_ALL) != SAVED_ALL)
			continue;
		*program = (struct perfdata_bpf_program){
			saved_array(data, info.jited_ksyms, info.nr_jited_ksyms * sizeof(uint64_t)),
			saved_array(data, info.jited_func_lens,
				    info.nr_jited_func_lens * sizeof(uint32_t)),
			saved_array(data, info.jited_prog_insns, info.jited_prog_len),
		};
		return true;
	}
	return false;
}

const void *perfdata_next_bpf_function(struct perfdata_bpf_program *program, uint64_t *address,
				       size_t *size)
{
	*address = cursor_u64(&program->addresses);
	*size = cursor_u32(&program->sizes);
	if (program->addresses.overrun || program->sizes.overrun)
		return NULL;
	return cursor_bytes(&program->code, *size);
}
