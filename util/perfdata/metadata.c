#include "util/perfdata/metadata.h"

#include <linux/bpf.h>

#include "util/base/buffer.h"
#include "util/base/memory.h"
#include "util/base/units.h"
#include "util/perfdata/format.h"

struct id_entry {
	uint64_t id;
	const struct perfdata_event *event;
	int32_t cpu;
};

void perfdata_metadata_init(struct perfdata_metadata *metadata)
{
	*metadata = (struct perfdata_metadata){ 0 };
	hashmap_init(&metadata->events_by_id, sizeof(uint64_t), sizeof(struct id_entry));
}

static void free_events(struct perfdata_metadata *metadata)
{
	array_for_each(event, &metadata->events) {
		free((*event)->name);
		array_deinit(&(*event)->ids);
		free(*event);
	}
	array_deinit(&metadata->events);
	hashmap_deinit(&metadata->events_by_id);
	array_for_each(name, &metadata->event_names)
		free(*name);
	array_deinit(&metadata->event_names);
}

static void free_lists(struct perfdata_metadata *metadata)
{
	array_for_each(argument, &metadata->command_line)
		free(*argument);
	array_deinit(&metadata->command_line);
	array_for_each(build_id, &metadata->build_ids)
		free(build_id->path);
	array_deinit(&metadata->build_ids);
}

void perfdata_metadata_deinit(struct perfdata_metadata *metadata)
{
	free_events(metadata);
	free_lists(metadata);
	free(metadata->hostname);
	free(metadata->os_release);
	free(metadata->version);
	free(metadata->arch);
	free(metadata->cpu_description);
	free(metadata->cpuid);
	buffer_deinit(&metadata->tracing_data);
	buffer_deinit(&metadata->bpf_programs);
}

static struct error *add_ids(struct perfdata_metadata *metadata, struct perfdata_event *event,
			     struct cursor ids)
{
	while (cursor_left(&ids) >= sizeof(uint64_t)) {
		if (metadata->events_by_id.count == PERFDATA_MAX_IDS)
			return error_create("there are more than %s sample ids",
					    format_count(PERFDATA_MAX_IDS).text);

		uint64_t id = cursor_u64(&ids);
		struct id_entry *entry = hashmap_insert(&metadata->events_by_id, &id);

		if (entry->event)
			continue;
		entry->event = event;
		entry->cpu = -1;
		array_push(&event->ids, id);
	}
	return NULL;
}

struct error *perfdata_add_event(struct perfdata_metadata *metadata, struct cursor attr,
				 struct cursor ids)
{
	if (cursor_left(&attr) < PERF_ATTR_SIZE_VER0)
		return error_create("an event's attr is too short");
	if (metadata->events.count == PERFDATA_MAX_EVENTS)
		return error_create("there are more than %s events",
				    format_count(PERFDATA_MAX_EVENTS).text);

	struct perfdata_event *event = xcalloc(1, sizeof(*event));

	event->index = metadata->events.count;
	perfdata_parse_attr(attr, &event->attr);
	event->name = perfdata_name_attr(&event->attr);
	array_push(&metadata->events, event);
	if (event->index < metadata->event_names.count)
		perfdata_rename_event(metadata, event->index,
				      metadata->event_names.items[event->index]);
	return add_ids(metadata, event, ids);
}

void perfdata_rename_event(struct perfdata_metadata *metadata, size_t index, const char *name)
{
	if (index >= metadata->events.count || !*name)
		return;
	free(metadata->events.items[index]->name);
	metadata->events.items[index]->name = xstrdup(name);
}

void perfdata_set_cpu_of_id(struct perfdata_metadata *metadata, uint64_t id, int32_t cpu)
{
	struct id_entry *entry = hashmap_find(&metadata->events_by_id, &id);

	if (entry)
		entry->cpu = cpu;
}

int32_t perfdata_cpu_of_id(const struct perfdata_metadata *metadata, uint64_t id)
{
	const struct id_entry *entry = hashmap_find(&metadata->events_by_id, &id);

	return entry ? entry->cpu : -1;
}

const struct perfdata_event *perfdata_event_by_id(const struct perfdata_metadata *metadata,
						  uint64_t id)
{
	const struct id_entry *entry = hashmap_find(&metadata->events_by_id, &id);

	return entry ? entry->event : NULL;
}

const struct perfdata_event *perfdata_event_by_type(const struct perfdata_metadata *metadata,
						    uint32_t type)
{
	for (size_t i = 0; i < metadata->events.count; i++) {
		if (metadata->events.items[i]->attr.type == type)
			return metadata->events.items[i];
	}
	return NULL;
}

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
