/* The parts of records whose layout an event's sample_type decides. */
#include "util/perfdata/parse.h"
#include "util/perfdata/record.h"

#define WORD sizeof(uint64_t)
#define BRANCH_SIZE (3 * WORD)

/* Newer than the oldest kernel headers that we build with. */
#define BRANCH_COUNTERS (UINT64_C(1) << 19)

#define FIELDS_BEFORE_ID (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR)
#define SAMPLE_ID_FIELDS_AFTER_ID (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)
#define SAMPLE_ID_FIELDS                                                                   \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | SAMPLE_ID_FIELDS_AFTER_ID | \
	 PERF_SAMPLE_IDENTIFIER)

/* The size of one word for each bit. */
static size_t words_for(uint64_t bits)
{
	return __builtin_popcountll(bits) * WORD;
}

static uint64_t optional_u64(struct cursor *body, bool present)
{
	return present ? cursor_u64(body) : 0;
}

/*
 * All events of a recording have their id in the same place, so the first one's layout finds it.
 * What a recorder makes up has the id 0, and the first event's layout.
 */
static bool needs_id(const struct perfdata_metadata *metadata)
{
	return metadata->events.count > 1 && metadata->events_by_id.count;
}

const struct perfdata_event *perfdata_event_of_sample(const struct perfdata_metadata *metadata,
						      struct cursor body)
{
	if (!metadata->events.count)
		return NULL;

	const struct perfdata_event *first = metadata->events.items[0];
	uint64_t type = first->attr.sample_type;

	if (!needs_id(metadata) || !(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
		return first;
	if (!(type & PERF_SAMPLE_IDENTIFIER))
		cursor_bytes(&body, words_for(type & FIELDS_BEFORE_ID));

	uint64_t id = cursor_u64(&body);

	return id ? perfdata_event_by_id(metadata, id) : first;
}

/* The last @size bytes of @bytes, with an overrun if there are fewer. */
static struct cursor tail_of(struct cursor bytes, size_t size)
{
	cursor_bytes(&bytes, cursor_left(&bytes) - size);
	return bytes;
}

static const struct perfdata_event *event_of_sample_id(const struct perfdata_metadata *metadata,
						       struct cursor rest)
{
	const struct perfdata_event *first = metadata->events.items[0];
	uint64_t type = first->attr.sample_type;
	size_t distance = WORD;

	if (!needs_id(metadata) || !first->attr.sample_id_all ||
	    !(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
		return first;
	if (!(type & PERF_SAMPLE_IDENTIFIER))
		distance += words_for(type & SAMPLE_ID_FIELDS_AFTER_ID);

	struct cursor id = tail_of(rest, distance);

	return perfdata_event_by_id(metadata, cursor_u64(&id)) ?: first;
}

static void read_running_thread(struct cursor *body, struct perfdata_record *record)
{
	record->running_pid = cursor_u32(body);
	record->running_tid = cursor_u32(body);
}

static void read_cpu(struct cursor *body, struct perfdata_record *record)
{
	record->cpu = cursor_u32(body);
	cursor_u32(body);
}

static bool names_a_thread(uint32_t type)
{
	return type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2 || type == PERF_RECORD_COMM ||
	       type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT || type == PERF_RECORD_READ ||
	       type == PERF_RECORD_ITRACE_START || type == PERF_RECORD_NAMESPACES;
}

void perfdata_parse_sample_id(const struct perfdata_metadata *metadata, struct cursor rest,
			      struct perfdata_record *record)
{
	if (!metadata->events.count)
		return;
	record->event = event_of_sample_id(metadata, rest);

	uint64_t type = record->event->attr.sample_type;
	struct cursor fields = tail_of(rest, words_for(type & SAMPLE_ID_FIELDS));

	if (!record->event->attr.sample_id_all || fields.overrun)
		return;
	if (type & PERF_SAMPLE_TID)
		read_running_thread(&fields, record);
	record->time = optional_u64(&fields, type & PERF_SAMPLE_TIME);
	record->id = optional_u64(&fields, type & PERF_SAMPLE_ID);
	optional_u64(&fields, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU)
		read_cpu(&fields, record);
	if (type & PERF_SAMPLE_IDENTIFIER)
		record->id = cursor_u64(&fields);
	if (!names_a_thread(record->type)) {
		record->pid = record->running_pid;
		record->tid = record->running_tid;
	}
}

static void parse_fixed_fields(struct cursor *body, struct perfdata_record *record)
{
	const struct perf_event_attr *attr = &record->event->attr;
	struct perfdata_sample *sample = &record->sample;
	uint64_t type = attr->sample_type;

	record->id = optional_u64(body, type & PERF_SAMPLE_IDENTIFIER);
	sample->ip = optional_u64(body, type & PERF_SAMPLE_IP);
	if (type & PERF_SAMPLE_TID)
		read_running_thread(body, record);
	record->pid = record->running_pid;
	record->tid = record->running_tid;
	record->time = optional_u64(body, type & PERF_SAMPLE_TIME);
	sample->address = optional_u64(body, type & PERF_SAMPLE_ADDR);
	if (type & PERF_SAMPLE_ID)
		record->id = cursor_u64(body);
	sample->stream_id = optional_u64(body, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU)
		read_cpu(body, record);
	sample->period = type & PERF_SAMPLE_PERIOD ? cursor_u64(body) : attr->sample_period;
}

static struct cursor take_counts(struct cursor *body, uint64_t format)
{
	size_t times = words_for(format &
				 (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	size_t value = WORD + words_for(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));

	if (!(format & PERF_FORMAT_GROUP))
		return cursor_take(body, times + value);

	struct cursor start = *body;

	return cursor_take(body, WORD + times + min_u64(cursor_u64(&start), UINT32_MAX) * value);
}

static struct cursor take_branches(struct cursor *body, uint64_t branch_type)
{
	uint64_t count = cursor_u64(body);

	optional_u64(body, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);

	struct cursor branches = cursor_take_array(body, count, BRANCH_SIZE);

	if (branch_type & BRANCH_COUNTERS)
		cursor_take_array(body, count, WORD);
	return branches;
}

static struct perfdata_registers take_registers(struct cursor *body, uint64_t mask)
{
	struct perfdata_registers registers = { .abi = cursor_u64(body) };

	if (registers.abi != PERF_SAMPLE_REGS_ABI_NONE)
		registers.values = cursor_take(body, words_for(mask));
	return registers;
}

/* The space that was asked for, and then how much of it the kernel could fill. */
static struct cursor take_stack(struct cursor *body)
{
	struct cursor space = cursor_take(body, cursor_u64(body));
	uint64_t filled = optional_u64(body, cursor_left(&space));

	return cursor_take(&space, min_u64(filled, cursor_left(&space)));
}

static void parse_arrays(struct cursor *body, const struct perf_event_attr *attr,
			 struct perfdata_sample *sample)
{
	uint64_t type = attr->sample_type;

	if (type & PERF_SAMPLE_READ)
		sample->counts = take_counts(body, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		sample->callchain = cursor_take_array(body, cursor_u64(body), WORD);
	if (type & PERF_SAMPLE_RAW)
		sample->raw = cursor_take(body, cursor_u32(body));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		sample->branches = take_branches(body, attr->branch_sample_type);
	if (type & PERF_SAMPLE_REGS_USER)
		sample->user_registers = take_registers(body, attr->sample_regs_user);
	if (type & PERF_SAMPLE_STACK_USER)
		sample->user_stack = take_stack(body);
}

static void parse_late_fields(struct cursor *body, const struct perf_event_attr *attr,
			      struct perfdata_sample *sample)
{
	uint64_t type = attr->sample_type;

	sample->weight = optional_u64(body, type & PERF_SAMPLE_WEIGHT_TYPE);
	sample->data_source = optional_u64(body, type & PERF_SAMPLE_DATA_SRC);
	sample->transaction = optional_u64(body, type & PERF_SAMPLE_TRANSACTION);
	if (type & PERF_SAMPLE_REGS_INTR)
		sample->interrupt_registers = take_registers(body, attr->sample_regs_intr);
	sample->physical_address = optional_u64(body, type & PERF_SAMPLE_PHYS_ADDR);
	sample->cgroup = optional_u64(body, type & PERF_SAMPLE_CGROUP);
	sample->data_page_size = optional_u64(body, type & PERF_SAMPLE_DATA_PAGE_SIZE);
	sample->code_page_size = optional_u64(body, type & PERF_SAMPLE_CODE_PAGE_SIZE);
	sample->aux.fd = -1;
	if (type & PERF_SAMPLE_AUX) {
		sample->aux.size = cursor_u64(body);
		sample->aux.bytes = cursor_bytes(body, sample->aux.size);
	}
}

void perfdata_parse_sample(struct cursor *body, struct perfdata_record *record)
{
	parse_fixed_fields(body, record);
	parse_arrays(body, &record->event->attr, &record->sample);
	parse_late_fields(body, &record->event->attr, &record->sample);
}

/* A big-endian compiler lays bit-fields out from the top of their word. */
static uint64_t bit_field(uint64_t word, bool big_endian, unsigned int start, unsigned int width)
{
	return word >> (big_endian ? 64 - start - width : start) & low_bits(width);
}

bool perfdata_next_branch(struct cursor *branches, struct perfdata_branch *branch)
{
	bool big_endian = branches->big_endian;

	branch->from = cursor_u64(branches);
	branch->to = cursor_u64(branches);

	uint64_t flags = cursor_u64(branches);

	branch->mispredicted = bit_field(flags, big_endian, 0, 1);
	branch->predicted = bit_field(flags, big_endian, 1, 1);
	branch->in_transaction = bit_field(flags, big_endian, 2, 1);
	branch->aborted = bit_field(flags, big_endian, 3, 1);
	branch->cycles = bit_field(flags, big_endian, 4, 16);
	branch->type = bit_field(flags, big_endian, 20, 4);
	return !branches->overrun;
}
