#include "util/perfdata/header.h"

#include <inttypes.h>
#include <zstd.h>

#include "util/base/units.h"
#include "util/perfdata/format.h"
#include "util/perfdata/parse.h"

/* Strings of KEY, VALUE, KEY, VALUE, ... */
#define SIMPLEPERF_FEATURE_META_INFO 129

/* A parser leaves a fault of the content to the cursor's overrun. */
typedef struct error *feature_parser(struct perfdata_metadata *metadata, struct cursor *content);

static char *read_string(struct cursor *content)
{
	struct cursor text = cursor_take(content, cursor_u32(content));

	return xstrndup(cursor_left(&text) ? (const char *)text.next : "", cursor_left(&text));
}

static char **string_feature(struct perfdata_metadata *metadata, uint64_t feature)
{
	switch (feature) {
	case PERFDATA_FEATURE_HOSTNAME:
		return &metadata->hostname;
	case PERFDATA_FEATURE_OSRELEASE:
		return &metadata->os_release;
	case PERFDATA_FEATURE_VERSION:
		return &metadata->version;
	case PERFDATA_FEATURE_ARCH:
		return &metadata->arch;
	case PERFDATA_FEATURE_CPUDESC:
		return &metadata->cpu_description;
	case PERFDATA_FEATURE_CPUID:
		return &metadata->cpuid;
	default:
		return NULL;
	}
}

static struct error *check_count(const char *what, uint64_t count, uint64_t limit)
{
	if (count > limit)
		return error_create("there are more than %s %s", format_count(limit).text, what);
	return NULL;
}

static struct error *parse_tracing_data(struct perfdata_metadata *metadata, struct cursor *content)
{
	buffer_append(&metadata->tracing_data, content->next, cursor_left(content));
	return NULL;
}

static struct error *parse_bpf_programs(struct perfdata_metadata *metadata, struct cursor *content)
{
	if (content->big_endian == (BYTE_ORDER == BIG_ENDIAN))
		buffer_append(&metadata->bpf_programs, content->next, cursor_left(content));
	return NULL;
}

static struct error *add_build_id(struct perfdata_metadata *metadata, uint16_t misc,
				  struct cursor *body)
{
	struct perfdata_build_id build_id;

	TRY(check_count("build ids", metadata->build_ids.count + 1, PERFDATA_MAX_BUILD_IDS));
	perfdata_parse_build_id(misc, body, &build_id);
	if (!body->overrun) {
		build_id.path = xstrdup(build_id.path);
		array_push(&metadata->build_ids, build_id);
	}
	return NULL;
}

static struct error *parse_build_ids(struct perfdata_metadata *metadata, struct cursor *content)
{
	while (cursor_left(content) && !content->overrun) {
		cursor_u32(content); /* the type, which not every writer fills in */

		uint16_t misc = cursor_u16(content);
		uint64_t size = cursor_u16(content);
		struct cursor body = cursor_take(content, size - sizeof(struct perf_event_header));

		TRY(add_build_id(metadata, misc, &body));
		content->overrun |= body.overrun;
	}
	return NULL;
}

static struct error *parse_cpu_counts(struct perfdata_metadata *metadata, struct cursor *content)
{
	cursor_u32(content); /* those that could be online */
	metadata->cpus_online = cursor_u32(content);
	return NULL;
}

static struct error *parse_command_line(struct perfdata_metadata *metadata, struct cursor *content)
{
	uint32_t count = cursor_u32(content);

	TRY(check_count("arguments", count, PERFDATA_MAX_ARGUMENTS));
	while (count-- && !content->overrun)
		array_push(&metadata->command_line, read_string(content));
	return NULL;
}

static void add_event_name(struct perfdata_metadata *metadata, char *name)
{
	perfdata_rename_event(metadata, metadata->event_names.count, name);
	array_push(&metadata->event_names, name);
}

static struct error *parse_event_names(struct perfdata_metadata *metadata, struct cursor *content)
{
	uint32_t count = cursor_u32(content);
	uint32_t attr_size = cursor_u32(content);

	TRY(check_count("events", count, PERFDATA_MAX_EVENTS));
	while (count-- && !content->overrun) {
		cursor_bytes(content, attr_size);

		uint64_t id_count = cursor_u32(content);

		add_event_name(metadata, read_string(content));
		cursor_bytes(content, id_count * sizeof(uint64_t));
	}
	return NULL;
}

/* simpleperf names its events in lines of NAME,TYPE,CONFIG. */
static void add_simpleperf_event_names(struct perfdata_metadata *metadata, const char *lines)
{
	while (*lines && metadata->event_names.count < metadata->events.count) {
		add_event_name(metadata, xstrndup(lines, strcspn(lines, ",\n")));
		lines = strchrnul(lines, '\n');
		lines += *lines == '\n';
	}
}

static struct error *parse_simpleperf_info(struct perfdata_metadata *metadata,
					   struct cursor *content)
{
	struct cursor pairs = *content;

	while (cursor_left(&pairs)) {
		const char *key = cursor_string(&pairs);
		const char *value = cursor_string(&pairs);

		if (!strcmp(key, "event_type_info"))
			add_simpleperf_event_names(metadata, value);
	}
	return NULL;
}

static feature_parser *const parsers[PERFDATA_FEATURE_BITS] = {
	[PERFDATA_FEATURE_TRACING_DATA] = parse_tracing_data,
	[PERFDATA_FEATURE_BUILD_ID] = parse_build_ids,
	[PERFDATA_FEATURE_NRCPUS] = parse_cpu_counts,
	[PERFDATA_FEATURE_CMDLINE] = parse_command_line,
	[PERFDATA_FEATURE_EVENT_DESC] = parse_event_names,
	[PERFDATA_FEATURE_BPF_PROG_INFO] = parse_bpf_programs,
	[SIMPLEPERF_FEATURE_META_INFO] = parse_simpleperf_info,
};

/* Whether the reader uses the content of @feature. */
static bool perfdata_feature_is_known(uint64_t feature)
{
	return parsers[feature] || string_feature(&(struct perfdata_metadata){ 0 }, feature);
}

static struct error *perfdata_take_feature(struct perfdata_metadata *metadata, uint64_t feature,
					   struct cursor content)
{
	/* A pipe may repeat a feature. The first stays, since others point into it. */
	if (feature >= PERFDATA_FEATURE_BITS || perfdata_has_feature(metadata, feature))
		return NULL;
	metadata->features[feature / 64] |= UINT64_C(1) << (feature % 64);

	/* perf leaves a feature empty when it could not find out. */
	if (!cursor_left(&content))
		return NULL;

	char **string = string_feature(metadata, feature);

	if (string)
		*string = read_string(&content);
	else if (parsers[feature])
		TRY(parsers[feature](metadata, &content));
	if (content.overrun)
		return error_create("feature %" PRIu64 " is too short", feature);
	return NULL;
}

static struct error *take_attr(struct perfdata_metadata *metadata, struct cursor body)
{
	struct cursor start = body;

	cursor_u32(&start); /* the type */

	uint32_t size = cursor_u32(&start);
	struct cursor attr = cursor_take(&body, size ?: PERF_ATTR_SIZE_VER0);

	return perfdata_add_event(metadata, attr, body);
}

static void take_event_update(struct perfdata_metadata *metadata, struct cursor body)
{
	uint64_t type = cursor_u64(&body);
	const struct perfdata_event *event = perfdata_event_by_id(metadata, cursor_u64(&body));

	if (event && type == PERFDATA_UPDATE_NAME)
		perfdata_rename_event(metadata, event->index, cursor_string(&body));
}

static void take_id_index(struct perfdata_metadata *metadata, struct cursor body)
{
	struct perfdata_id_index_entry entry;

	for (uint64_t count = cursor_u64(&body);
	     count && perfdata_next_id_index_entry(&body, &entry); count--)
		perfdata_set_cpu_of_id(metadata, entry.id, entry.cpu);
}

struct error *perfdata_take_description(struct perfdata_metadata *metadata,
					const struct record_frame *frame)
{
	struct cursor body = frame->body;

	switch (frame->header.type) {
	case PERFDATA_RECORD_ATTR:
		return take_attr(metadata, body);
	case PERFDATA_RECORD_FEATURE: {
		uint64_t feature = cursor_u64(&body);

		return perfdata_take_feature(metadata, feature, body);
	}
	case PERFDATA_RECORD_EVENT_UPDATE:
		take_event_update(metadata, body);
		return NULL;
	case PERFDATA_RECORD_ID_INDEX:
		take_id_index(metadata, body);
		return NULL;
	case PERFDATA_RECORD_BUILD_ID:
		return add_build_id(metadata, frame->header.misc, &body);
	case PERFDATA_RECORD_TRACING_DATA:
		if (frame->missing)
			return NULL;
		return perfdata_take_feature(
			metadata, PERFDATA_FEATURE_TRACING_DATA,
			cursor_over(frame->payload.bytes, frame->payload.size));
	default:
		return NULL;
	}
}

#define OLDEST_HEADER_SIZE offsetof(struct perfdata_file_header, features)

static struct perfdata_section read_section(struct cursor *bytes)
{
	struct perfdata_section section = { .offset = cursor_u64(bytes) };

	section.size = cursor_u64(bytes);
	return section;
}

static struct error *load(struct source *source, struct perfdata_section section, uint64_t limit,
			  const char *what, struct cursor *content)
{
	*content = (struct cursor){ 0 };
	if (section.size && !source_contains(source, section.offset, section.size))
		return error_create("%s: the file ends before %s", source->name, what);
	if (section.size > limit)
		return error_at(source->name, section.offset,
				"the size of %s is over the limit of %s", what,
				format_size(limit).text);
	source_select(source, section.offset, section.size);
	return source_peek(source, section.size, content);
}

/* A big-endian writer with 32-bit longs has the halves of each word the other way round. */
static void mend_feature_bits(uint64_t *words)
{
	if (__builtin_popcount(words[0] >> 32) <= __builtin_popcount(words[0]))
		return;
	for (size_t i = 0; i < PERFDATA_FEATURE_BITS / 64; i++)
		words[i] = words[i] << 32 | words[i] >> 32;
}

static struct error *read_file_header(struct source *source, uint64_t size,
				      struct perfdata_file_header *header)
{
	struct perfdata_section start = { .size = min_u64(size, sizeof(*header)) };
	struct cursor bytes;

	TRY(load(source, start, start.size, "the end of its header", &bytes));
	header->magic = cursor_u64(&bytes);
	header->size = cursor_u64(&bytes);
	header->attr_size = cursor_u64(&bytes);
	header->attrs = read_section(&bytes);
	header->data = read_section(&bytes);
	header->event_types = read_section(&bytes);
	for (size_t i = 0; i < ARRAY_SIZE(header->features); i++)
		header->features[i] = cursor_u64(&bytes);
	if (source->big_endian)
		mend_feature_bits(header->features);
	return NULL;
}

static struct error *read_event(struct source *source, struct perfdata_section entry,
				uint64_t *id_bytes_left, struct perfdata_metadata *metadata)
{
	uint8_t copy[PERFDATA_MAX_ATTR_SIZE];
	size_t attr_size = entry.size - sizeof(struct perfdata_section);
	struct cursor bytes;

	TRY(load(source, entry, sizeof(copy), "an event's attr", &bytes));
	if (cursor_left(&bytes) < entry.size)
		return error_create("%s: the file shrank while it was read", source->name);
	memcpy(copy, bytes.next, attr_size);
	cursor_bytes(&bytes, attr_size);

	struct cursor attr = cursor_over(copy, attr_size);
	struct perfdata_section ids = read_section(&bytes);

	attr.big_endian = source->big_endian;
	TRY(load(source, ids, *id_bytes_left, "an event's ids", &bytes));
	*id_bytes_left -= ids.size;
	return error_wrap(perfdata_add_event(metadata, attr, bytes), "%s", source->name);
}

static struct error *read_events(struct source *source, const struct perfdata_file_header *header,
				 struct perfdata_metadata *metadata)
{
	uint64_t id_bytes_left = PERFDATA_MAX_IDS * sizeof(uint64_t);
	struct perfdata_section entry = { header->attrs.offset, header->attr_size };

	if (entry.size < PERF_ATTR_SIZE_VER0 + sizeof(struct perfdata_section))
		return error_create("%s: the header has the impossible attr size %" PRIu64,
				    source->name, entry.size);
	for (uint64_t count = header->attrs.size / entry.size; count; count--) {
		TRY(read_event(source, entry, &id_bytes_left, metadata));
		entry.offset += entry.size;
	}
	return NULL;
}

/* @slot is the feature's entry in the table that follows the data. */
static struct error *read_feature(struct source *source, unsigned int feature,
				  struct perfdata_section slot, struct perfdata_metadata *metadata,
				  bool *cut)
{
	struct cursor content;

	if (!source_contains(source, slot.offset, slot.size)) {
		*cut = true;
		return NULL;
	}
	TRY(load(source, slot, slot.size, "a feature", &content));

	struct perfdata_section section = read_section(&content);

	if (!source_contains(source, section.offset, section.size)) {
		*cut = true;
		return NULL;
	}
	if (!perfdata_feature_is_known(feature))
		section.size = 0;
	TRY(load(source, section, PERFDATA_MAX_FEATURE_SIZE, "a feature", &content));
	return error_wrap(perfdata_take_feature(metadata, feature, content), "%s", source->name);
}

static struct error *read_features(struct source *source, const struct perfdata_file_header *header,
				   struct perfdata_metadata *metadata, bool *cut)
{
	struct perfdata_section slot = { header->data.offset + header->data.size, sizeof(slot) };

	for (unsigned int feature = 0; feature < PERFDATA_FEATURE_BITS; feature++) {
		if (!(header->features[feature / 64] >> (feature % 64) & 1))
			continue;
		TRY(read_feature(source, feature, slot, metadata, cut));
		slot.offset += slot.size;
	}
	return NULL;
}

static struct error *read_file_form(struct framer *framer, uint64_t header_size,
				    struct perfdata_metadata *metadata, bool *features_cut)
{
	struct source *source = &framer->source;
	struct perfdata_file_header header;

	if (!source->seekable)
		TRY(source_spool(source));
	TRY(read_file_header(source, header_size, &header));
	TRY(read_events(source, &header, metadata));

	framer->data = header.data;
	framer->unfinished = !header.data.size || header.event_types.offset == PERFDATA_UNFINISHED;
	framer->cut = !source_contains(source, header.data.offset, header.data.size);
	if (header.data.offset < OLDEST_HEADER_SIZE)
		return error_create("%s: the header does not say where the records are",
				    source->name);
	if (framer->unfinished)
		framer->data.size = UINT64_MAX;
	else if (!framer->cut)
		TRY(read_features(source, &header, metadata, features_cut));
	framer_rewind(framer);
	return NULL;
}

struct error *perfdata_read_header(struct framer *framer, struct perfdata_metadata *metadata,
				   bool *features_cut)
{
	struct source *source = &framer->source;
	struct cursor bytes;

	TRY(source_peek(source, sizeof(struct perfdata_pipe_header), &bytes));
	if (!cursor_left(&bytes))
		return error_create("%s is empty", source->name);

	uint64_t magic = cursor_u64(&bytes);

	source->big_endian = bytes.big_endian = magic == __builtin_bswap64(PERFDATA_MAGIC);
	if ((uint32_t)magic == ZSTD_MAGICNUMBER)
		return error_hint(
			error_create("%s is compressed, and not a perf.data file", source->name),
			"an archive cannot be read from a pipe: save it, and name it with -i");
	if (magic != PERFDATA_MAGIC && !source->big_endian)
		return error_create("%s is not a perf.data file", source->name);

	uint64_t size = cursor_u64(&bytes);

	if (bytes.overrun)
		return error_create("%s: the file ends before the end of its header", source->name);
	if (size >= OLDEST_HEADER_SIZE)
		return read_file_form(framer, size, metadata, features_cut);
	if (size != sizeof(struct perfdata_pipe_header))
		return error_create("%s: the header has the impossible size %" PRIu64, source->name,
				    size);
	framer->data = (struct perfdata_section){ .offset = size, .size = UINT64_MAX };
	source_advance(source, size);
	return NULL;
}
