#include "util/perfdata/writer_features.h"

/* perf 6.1 refuses a longer attr, even if the rest is zero. */
#define STORED_ATTR_SIZE 128
#define MAX_BODY_SIZE (PERFDATA_MAX_RECORD_SIZE - 2 * sizeof(struct perf_event_header))
#define IDS_PER_INDEX_RECORD 1024

static void append_zeros(struct buffer *bytes, size_t count)
{
	if (count)
		memset(buffer_extend(bytes, count), 0, count);
}

static void append_padded(struct buffer *bytes, const void *content, size_t size, size_t padded)
{
	buffer_append(bytes, content, size);
	append_zeros(bytes, padded - size);
}

size_t perfdata_begin_record(struct buffer *bytes, uint32_t type, uint16_t misc)
{
	struct perf_event_header header = { .type = type, .misc = misc };

	buffer_append(bytes, &header, sizeof(header));
	return bytes->size - sizeof(header);
}

void perfdata_end_record(struct buffer *bytes, size_t start)
{
	uint16_t size = align_up(bytes->size - start, PERFDATA_ALIGNMENT);

	append_zeros(bytes, start + size - bytes->size);
	memcpy(bytes->bytes + start + offsetof(struct perf_event_header, size), &size,
	       sizeof(size));
}

static void append_string(struct buffer *bytes, const char *string)
{
	if (!string)
		return;

	size_t padded = align_up(strlen(string) + 1, PERFDATA_STRING_ALIGNMENT);

	buffer_append_u32(bytes, padded);
	append_padded(bytes, string, strlen(string), padded);
}

static void append_attr(struct buffer *bytes, const struct perfdata_event_description *event)
{
	struct perf_event_attr attr = *event->attr;

	attr.size = STORED_ATTR_SIZE;
	append_padded(bytes, &attr, min_u64(sizeof(attr), STORED_ATTR_SIZE), STORED_ATTR_SIZE);
}

static void append_ids(struct buffer *bytes, const struct perfdata_event_description *event)
{
	array_for_each(entry, &event->ids)
		buffer_append_u64(bytes, entry->id);
}

static void build_command_line(struct buffer *section, char *const *words)
{
	size_t count = 0;

	while (words[count])
		count++;
	buffer_append_u32(section, count);
	for (size_t i = 0; i < count; i++)
		append_string(section, words[i]);
}

static void build_events(struct buffer *section, const struct perfdata_description *description)
{
	buffer_append_u32(section, description->events.count);
	buffer_append_u32(section, STORED_ATTR_SIZE);
	array_for_each(event, &description->events) {
		append_attr(section, event);
		buffer_append_u32(section, event->ids.count);
		append_string(section, event->name);
		append_ids(section, event);
	}
}

static void build_pmus(struct buffer *section, const struct perfdata_description *description)
{
	uint32_t count = 0;

	array_for_each(event, &description->events)
		count += !!event->pmu;
	if (count)
		buffer_append_u32(section, count);
	array_for_each(event, &description->events) {
		if (!event->pmu)
			continue;
		buffer_append_u32(section, event->attr->type);
		append_string(section, event->pmu);
	}
}

static void build_groups(struct buffer *section, const struct perfdata_description *description)
{
	uint32_t count = 0;

	array_for_each(event, &description->events)
		count += !!event->group_size;
	if (count)
		buffer_append_u32(section, count);
	array_for_each(event, &description->events) {
		if (!event->group_size)
			continue;
		append_string(section, "{anon_group}");
		buffer_append_u32(section, event - description->events.items);
		buffer_append_u32(section, event->group_size);
	}
}

static void build_compression(struct buffer *section, int level)
{
	struct perfdata_compression compression = {
		.type = PERFDATA_COMPRESSION_ZSTD,
		.level = level,
		.mmap_size = 2 * COMPRESSOR_BATCH_SIZE,
	};

	buffer_append(section, &compression, sizeof(compression));
}

void perfdata_features_init(struct perfdata_features *features,
			    const struct perfdata_description *description)
{
	struct buffer *sections = features->sections;

	*features = (struct perfdata_features){ 0 };
	append_string(&sections[PERFDATA_FEATURE_HOSTNAME], description->hostname);
	append_string(&sections[PERFDATA_FEATURE_OSRELEASE], description->os_release);
	append_string(&sections[PERFDATA_FEATURE_VERSION], description->version);
	append_string(&sections[PERFDATA_FEATURE_ARCH], description->machine);
	append_string(&sections[PERFDATA_FEATURE_CPUDESC], description->cpu_name);
	append_string(&sections[PERFDATA_FEATURE_CPUID], description->cpu_id);
	buffer_append_u32(&sections[PERFDATA_FEATURE_NRCPUS], description->cpus_available);
	buffer_append_u32(&sections[PERFDATA_FEATURE_NRCPUS], description->cpus_online);
	build_events(&sections[PERFDATA_FEATURE_EVENT_DESC], description);
	build_pmus(&sections[PERFDATA_FEATURE_PMU_MAPPINGS], description);
	build_groups(&sections[PERFDATA_FEATURE_GROUP_DESC], description);
	if (description->command_line)
		build_command_line(&sections[PERFDATA_FEATURE_CMDLINE], description->command_line);
	if (description->tracing_data)
		buffer_append(&sections[PERFDATA_FEATURE_TRACING_DATA],
			      description->tracing_data->bytes, description->tracing_data->size);
	if (description->compression_level)
		build_compression(&sections[PERFDATA_FEATURE_COMPRESSED],
				  description->compression_level);
}

void perfdata_features_deinit(struct perfdata_features *features)
{
	for (size_t i = 0; i < ARRAY_SIZE(features->sections); i++)
		buffer_deinit(&features->sections[i]);
}

void perfdata_build_file_start(struct buffer *bytes, const struct perfdata_description *description,
			       struct perfdata_file_header *header)
{
	struct perfdata_section ids = { .offset = sizeof(*header) };

	*header = (struct perfdata_file_header){
		.magic = PERFDATA_MAGIC,
		.size = sizeof(*header),
		.attr_size = STORED_ATTR_SIZE + sizeof(ids),
	};
	buffer_extend(bytes, sizeof(*header));
	array_for_each(event, &description->events)
		append_ids(bytes, event);
	header->attrs.offset = bytes->size;
	array_for_each(event, &description->events) {
		ids.size = event->ids.count * sizeof(uint64_t);
		append_attr(bytes, event);
		buffer_append(bytes, &ids, sizeof(ids));
		ids.offset += ids.size;
	}
	header->attrs.size = bytes->size - header->attrs.offset;
	header->data.offset = bytes->size;
	memcpy(bytes->bytes, header, sizeof(*header));
}

void perfdata_build_file_end(struct buffer *bytes, const struct perfdata_features *features,
			     struct perfdata_file_header *header)
{
	struct perfdata_section place = { .offset = header->data.offset + header->data.size };
	const struct buffer *sections = features->sections;

	for (size_t i = 0; i < PERFDATA_FEATURE_LAST; i++)
		place.offset += sections[i].size ? sizeof(place) : 0;
	for (size_t i = 0; i < PERFDATA_FEATURE_LAST; i++) {
		if (!sections[i].size)
			continue;
		header->features[0] |= UINT64_C(1) << i;
		place.size = sections[i].size;
		buffer_append(bytes, &place, sizeof(place));
		place.offset += place.size;
	}
	for (size_t i = 0; i < PERFDATA_FEATURE_LAST; i++)
		buffer_append(bytes, sections[i].bytes, sections[i].size);
}

static struct error *append_attr_record(struct buffer *bytes,
					const struct perfdata_event_description *event)
{
	if (STORED_ATTR_SIZE + event->ids.count * sizeof(uint64_t) > MAX_BODY_SIZE)
		return error_hint(error_create("%s is open %zu times, too many for a pipe",
					       event->name, event->ids.count),
				  "record to a file, or use --per-thread");

	size_t start = perfdata_begin_record(bytes, PERFDATA_RECORD_ATTR, 0);

	append_attr(bytes, event);
	append_ids(bytes, event);
	perfdata_end_record(bytes, start);
	return NULL;
}

static void append_name_record(struct buffer *bytes, const struct perfdata_event_description *event)
{
	if (!event->ids.count)
		return;

	size_t start = perfdata_begin_record(bytes, PERFDATA_RECORD_EVENT_UPDATE, 0);

	buffer_append_u64(bytes, PERFDATA_UPDATE_NAME);
	buffer_append_u64(bytes, event->ids.items[0].id);
	buffer_printf(bytes, "%.1000s%c", event->name, '\0');
	perfdata_end_record(bytes, start);
}

static void append_feature_record(struct buffer *bytes, uint64_t feature,
				  const struct buffer *section)
{
	size_t start = perfdata_begin_record(bytes, PERFDATA_RECORD_FEATURE, 0);

	buffer_append_u64(bytes, feature);
	buffer_append(bytes, section->bytes, section->size);
	perfdata_end_record(bytes, start);
}

static void append_tracing_data_record(struct buffer *bytes, const struct buffer *section)
{
	struct perfdata_tracing_data_record record = {
		.header = { .type = PERFDATA_RECORD_TRACING_DATA, .size = sizeof(record) },
		.size = align_up(section->size, PERFDATA_ALIGNMENT),
	};

	if (!section->size)
		return;
	buffer_append(bytes, &record, sizeof(record));
	append_padded(bytes, section->bytes, section->size, record.size);
}

struct error *perfdata_build_pipe_start(struct buffer *bytes,
					const struct perfdata_description *description,
					const struct perfdata_features *features)
{
	struct perfdata_pipe_header header = { .magic = PERFDATA_MAGIC, .size = sizeof(header) };

	buffer_append(bytes, &header, sizeof(header));
	array_for_each(event, &description->events)
		TRY(append_attr_record(bytes, event));
	/* A feature too large for a record is left out. The events' names follow in any case. */
	for (size_t i = PERFDATA_FEATURE_HOSTNAME; i < PERFDATA_FEATURE_LAST; i++) {
		const struct buffer *section = &features->sections[i];

		if (section->size && section->size + sizeof(uint64_t) <= MAX_BODY_SIZE)
			append_feature_record(bytes, i, section);
	}
	append_feature_record(bytes, PERFDATA_FEATURE_LAST, &(struct buffer){ 0 });
	append_tracing_data_record(bytes, &features->sections[PERFDATA_FEATURE_TRACING_DATA]);
	array_for_each(event, &description->events)
		append_name_record(bytes, event);
	return NULL;
}

void perfdata_build_id_index(struct buffer *bytes, const struct perfdata_description *description)
{
	array_for_each(event, &description->events) {
		for (size_t done = 0; done < event->ids.count; done += IDS_PER_INDEX_RECORD) {
			size_t count = min_u64(event->ids.count - done, IDS_PER_INDEX_RECORD);
			size_t start = perfdata_begin_record(bytes, PERFDATA_RECORD_ID_INDEX, 0);

			buffer_append_u64(bytes, count);
			buffer_append(bytes, event->ids.items + done,
				      count * sizeof(*event->ids.items));
			perfdata_end_record(bytes, start);
		}
	}
}
