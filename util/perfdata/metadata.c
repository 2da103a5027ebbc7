#include "util/perfdata/metadata.h"

#include "util/base/units.h"
#include "util/perfdata/attr.h"
#include "util/perfdata/limits.h"

struct id_entry {
	uint64_t id;
	const struct perfdata_event *event;
	int32_t cpu;
};

void perfdata_metadata_init(struct perfdata_metadata *metadata)
{
	*metadata = (struct perfdata_metadata){ 0 };
	table_init(&metadata->events_by_id, sizeof(uint64_t), sizeof(struct id_entry));
}

static void free_events(struct perfdata_metadata *metadata)
{
	array_for_each(event, &metadata->events) {
		free((*event)->name);
		array_deinit(&(*event)->ids);
		free(*event);
	}
	array_deinit(&metadata->events);
	table_deinit(&metadata->events_by_id);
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
		struct id_entry *entry = table_insert(&metadata->events_by_id, &id);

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
	struct id_entry *entry = table_find(&metadata->events_by_id, &id);

	if (entry)
		entry->cpu = cpu;
}

int32_t perfdata_cpu_of_id(const struct perfdata_metadata *metadata, uint64_t id)
{
	const struct id_entry *entry = table_find(&metadata->events_by_id, &id);

	return entry ? entry->cpu : -1;
}

const struct perfdata_event *perfdata_event_by_id(const struct perfdata_metadata *metadata,
						  uint64_t id)
{
	const struct id_entry *entry = table_find(&metadata->events_by_id, &id);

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
