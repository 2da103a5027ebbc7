#include "util/analysis/sample_reader.h"

#define GROUP_WITH_IDS (PERF_FORMAT_GROUP | PERF_FORMAT_ID)

struct counter_key {
	uint64_t id;
	uint64_t tid; /* if the event is inherited: each thread then counts by itself */
};

struct counter_entry {
	struct counter_key key;
	uint64_t value;
};

void sample_reader_init(struct sample_reader *reader)
{
	*reader = (struct sample_reader){ 0 };
	table_init(&reader->counters, sizeof(struct counter_key), sizeof(struct counter_entry));
}

void sample_reader_deinit(struct sample_reader *reader)
{
	array_deinit(&reader->chain);
	array_deinit(&reader->events);
	table_deinit(&reader->counters);
}

/* The mark that a call chain has before the addresses of the mode that @record fell in. */
static uint64_t own_context(const struct perfdata_record *record)
{
	switch (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) {
	case PERF_RECORD_MISC_KERNEL:
		return PERF_CONTEXT_KERNEL;
	case PERF_RECORD_MISC_GUEST_KERNEL:
		return PERF_CONTEXT_GUEST_KERNEL;
	case PERF_RECORD_MISC_GUEST_USER:
		return PERF_CONTEXT_GUEST_USER;
	default:
		return PERF_CONTEXT_USER;
	}
}

bool sample_is_of_guest(const struct perfdata_record *record)
{
	return own_context(record) == PERF_CONTEXT_GUEST_KERNEL ||
	       own_context(record) == PERF_CONTEXT_GUEST_USER;
}

/*
 * The first address after a mark is where that mode was stopped. The others are return addresses,
 * which may lie past their function's end.
 */
void sample_reader_take_chain(struct sample_reader *reader, const struct perfdata_record *record)
{
	struct cursor words = record->sample.callchain;
	uint64_t mark = 0;

	reader->chain.count = 0;
	array_push(&reader->chain, record->sample.ip);
	for (bool is_first = true; cursor_left(&words) >= sizeof(uint64_t);) {
		uint64_t word = cursor_u64(&words);

		if (word >= PERF_CONTEXT_MAX) {
			mark = word;
			continue;
		}
		if (word &&
		    !(is_first && (word == record->sample.ip || mark == own_context(record))))
			array_push(&reader->chain, mark ? word : word - 1);
		is_first = false;
		mark = 0;
	}
}

static void reader_take_member(struct sample_reader *reader, const struct perfdata_event *event,
			       struct counter_key key, uint64_t value)
{
	struct counter_entry *counter = table_insert(&reader->counters, &key);

	if (value > counter->value)
		array_push(&reader->events,
			   (struct sampled_event){ event, value - counter->value });
	counter->value = value;
}

void sample_reader_take_events(struct sample_reader *reader,
			       const struct perfdata_metadata *metadata,
			       const struct perfdata_record *record)
{
	const struct perf_event_attr *attr = &record->event->attr;
	struct cursor words = record->sample.counts;

	reader->events.count = 0;
	array_push(&reader->events, (struct sampled_event){ record->event, record->sample.period });
	if ((attr->read_format & GROUP_WITH_IDS) != GROUP_WITH_IDS)
		return;
	cursor_u64(&words); /* their number */
	if (attr->read_format & PERF_FORMAT_TOTAL_TIME_ENABLED)
		cursor_u64(&words);
	if (attr->read_format & PERF_FORMAT_TOTAL_TIME_RUNNING)
		cursor_u64(&words);
	while (cursor_left(&words) >= 2 * sizeof(uint64_t)) {
		uint64_t value = cursor_u64(&words);
		struct counter_key key = { cursor_u64(&words), attr->inherit ? record->tid : 0 };
		const struct perfdata_event *event = perfdata_event_by_id(metadata, key.id);

		if (attr->read_format & PERF_FORMAT_LOST)
			cursor_u64(&words);
		if (event && event != record->event)
			reader_take_member(reader, event, key, value);
	}
}
