#include "util/perfdata/attr.h"

#include "util/base/buffer.h"
#include "util/base/memory.h"

#define FLAGS_OFFSET (offsetof(struct perf_event_attr, read_format) + sizeof(uint64_t))

static uint8_t reverse_bits(uint8_t byte)
{
	uint8_t reversed = 0;

	for (int bit = 0; bit < 8; bit++)
		reversed = reversed << 1 | (byte >> bit & 1);
	return reversed;
}

/* The other byte order fills each byte of a bit-field from its other end. */
static void swap_flags(struct perf_event_attr *attr)
{
	uint8_t *flags = (uint8_t *)attr + FLAGS_OFFSET;

	for (size_t i = 0; i < sizeof(uint64_t); i++)
		flags[i] = reverse_bits(flags[i]);
	attr->precise_ip = attr->precise_ip >> 1 | (attr->precise_ip & 1) << 1;
}

static void swap_numbers(struct perf_event_attr *attr)
{
	attr->type = __builtin_bswap32(attr->type);
	attr->size = __builtin_bswap32(attr->size);
	attr->config = __builtin_bswap64(attr->config);
	attr->sample_period = __builtin_bswap64(attr->sample_period);
	attr->sample_type = __builtin_bswap64(attr->sample_type);
	attr->read_format = __builtin_bswap64(attr->read_format);
	attr->wakeup_events = __builtin_bswap32(attr->wakeup_events);
	attr->bp_type = __builtin_bswap32(attr->bp_type);
	attr->config1 = __builtin_bswap64(attr->config1);
	attr->config2 = __builtin_bswap64(attr->config2);
	attr->branch_sample_type = __builtin_bswap64(attr->branch_sample_type);
	attr->sample_regs_user = __builtin_bswap64(attr->sample_regs_user);
	attr->sample_stack_user = __builtin_bswap32(attr->sample_stack_user);
	attr->clockid = __builtin_bswap32(attr->clockid);
	attr->sample_regs_intr = __builtin_bswap64(attr->sample_regs_intr);
	attr->aux_watermark = __builtin_bswap32(attr->aux_watermark);
	attr->sample_max_stack = __builtin_bswap16(attr->sample_max_stack);
	attr->aux_sample_size = __builtin_bswap32(attr->aux_sample_size);
	attr->sig_data = __builtin_bswap64(attr->sig_data);
}

void perfdata_parse_attr(struct cursor bytes, struct perf_event_attr *attr)
{
	*attr = (struct perf_event_attr){ 0 };
	memcpy(attr, bytes.next, min_u64(cursor_left(&bytes), sizeof(*attr)));
	if (bytes.big_endian != (BYTE_ORDER == BIG_ENDIAN)) {
		swap_numbers(attr);
		swap_flags(attr);
	}
}

static const char *const hardware_names[] = {
	[PERF_COUNT_HW_CPU_CYCLES] = "cycles",
	[PERF_COUNT_HW_INSTRUCTIONS] = "instructions",
	[PERF_COUNT_HW_CACHE_REFERENCES] = "cache-references",
	[PERF_COUNT_HW_CACHE_MISSES] = "cache-misses",
	[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = "branches",
	[PERF_COUNT_HW_BRANCH_MISSES] = "branch-misses",
	[PERF_COUNT_HW_BUS_CYCLES] = "bus-cycles",
	[PERF_COUNT_HW_STALLED_CYCLES_FRONTEND] = "stalled-cycles-frontend",
	[PERF_COUNT_HW_STALLED_CYCLES_BACKEND] = "stalled-cycles-backend",
	[PERF_COUNT_HW_REF_CPU_CYCLES] = "ref-cycles",
};

static const char *const software_names[] = {
	[PERF_COUNT_SW_CPU_CLOCK] = "cpu-clock",
	[PERF_COUNT_SW_TASK_CLOCK] = "task-clock",
	[PERF_COUNT_SW_PAGE_FAULTS] = "page-faults",
	[PERF_COUNT_SW_CONTEXT_SWITCHES] = "context-switches",
	[PERF_COUNT_SW_CPU_MIGRATIONS] = "cpu-migrations",
	[PERF_COUNT_SW_PAGE_FAULTS_MIN] = "minor-faults",
	[PERF_COUNT_SW_PAGE_FAULTS_MAJ] = "major-faults",
	[PERF_COUNT_SW_ALIGNMENT_FAULTS] = "alignment-faults",
	[PERF_COUNT_SW_EMULATION_FAULTS] = "emulation-faults",
	[PERF_COUNT_SW_DUMMY] = "dummy",
};

static const char *generic_name(const struct perf_event_attr *attr)
{
	if (attr->type == PERF_TYPE_HARDWARE && attr->config < ARRAY_SIZE(hardware_names))
		return hardware_names[attr->config];
	if (attr->type == PERF_TYPE_SOFTWARE && attr->config < ARRAY_SIZE(software_names))
		return software_names[attr->config];
	return NULL;
}

static void append_modifiers(struct buffer *text, const struct perf_event_attr *attr)
{
	bool limits_levels = attr->exclude_kernel || attr->exclude_user || attr->exclude_hv;

	if (limits_levels)
		buffer_printf(text, "%s%s%s", attr->exclude_kernel ? "" : "k",
			      attr->exclude_user ? "" : "u", attr->exclude_hv ? "" : "h");
	buffer_append(text, "ppp", attr->precise_ip);
	if (attr->exclude_host || attr->exclude_guest == (limits_levels || attr->precise_ip))
		buffer_printf(text, "%s%s", attr->exclude_host ? "" : "H",
			      attr->exclude_guest ? "" : "G");
}

char *perfdata_name_attr(const struct perf_event_attr *attr)
{
	CLEANUP(buffer_deinit) struct buffer modifiers = { 0 };
	const char *name = generic_name(attr);

	if (!name)
		return xasprintf("pmu%u/config=%#llx/", attr->type,
				 (unsigned long long)attr->config);
	append_modifiers(&modifiers, attr);
	return xasprintf("%s%s%s", name, modifiers.size ? ":" : "", buffer_string(&modifiers));
}
