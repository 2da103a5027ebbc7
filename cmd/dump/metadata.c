#include "cmd/dump/metadata.h"

static void write_events(struct fields *fields, const struct perfdata_metadata *metadata)
{
	fields_open(fields, "events", '[');
	for (size_t i = 0; i < metadata->events.count; i++) {
		const struct perfdata_event *event = metadata->events.items[i];

		fields_open(fields, NULL, '{');
		fields_string(fields, "name", event->name);
		fields_number(fields, "type", event->attr.type);
		fields_hex(fields, "config", event->attr.config);
		fields_hex(fields, "sample_type", event->attr.sample_type);
		fields_close(fields, '}');
	}
	fields_close(fields, ']');
}

static void write_command_line(struct fields *fields, const struct perfdata_metadata *metadata)
{
	fields_open(fields, "command_line", '[');
	for (size_t i = 0; i < metadata->command_line.count; i++)
		fields_string(fields, NULL, metadata->command_line.items[i]);
	fields_close(fields, ']');
}

static void write_build_ids(struct fields *fields, const struct perfdata_metadata *metadata)
{
	fields_open(fields, "build_ids", '[');
	for (size_t i = 0; i < metadata->build_ids.count; i++) {
		const struct perfdata_build_id *build_id = &metadata->build_ids.items[i];

		fields_open(fields, NULL, '{');
		fields_bytes(fields, "build_id", build_id->bytes, build_id->size);
		fields_string(fields, "path", build_id->path);
		fields_close(fields, '}');
	}
	fields_close(fields, ']');
}

static void write_machine(struct fields *fields, const struct perfdata_metadata *metadata)
{
	fields_string(fields, "hostname", metadata->hostname);
	fields_string(fields, "os_release", metadata->os_release);
	fields_string(fields, "arch", metadata->arch);
	fields_string(fields, "writer_version", metadata->version);
	fields_string(fields, "cpu_description", metadata->cpu_description);
	fields_string(fields, "cpuid", metadata->cpuid);
	fields_number(fields, "cpus", metadata->cpus_online);
}

void metadata_write(struct fields *fields, const struct perfdata_metadata *metadata)
{
	static void (*const parts[])(struct fields *, const struct perfdata_metadata *) = {
		write_machine, write_command_line, write_events, write_build_ids
	};

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (!fields->json) {
			output_char(fields->output, '#');
			fields->separate = true;
		}
		parts[i](fields, metadata);
		output_char(fields->output, '\n');
	}
}
