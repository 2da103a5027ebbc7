#include "util/output/dump.h"

#include <inttypes.h>

#include "util/base/escape.h"
#include "util/output/record_fields.h"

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

/* What a recording says about itself, a line for each thing. In text it starts with #. */
static void metadata_write(struct fields *fields, const struct perfdata_metadata *metadata)
{
	static void (*const parts[])(struct fields *, const struct perfdata_metadata *) = {
		write_machine, write_command_line, write_events, write_build_ids
	};

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (!fields_is_json(fields)) {
			output_char(fields->output, '#');
			fields->separate = true;
		}
		parts[i](fields, metadata);
		output_char(fields->output, '\n');
	}
}

#define SCHEMA_VERSION 1
#define BYTES_SHOWN 16
#define NAME_SIZE 40

struct name_count {
	char name[NAME_SIZE];
	uint64_t count;
};

static void count(struct hashmap *counts, const char *name, uint64_t more)
{
	char key[NAME_SIZE] = { 0 };

	memcpy(key, name, strnlen(name, NAME_SIZE - 1));

	struct name_count *entry = hashmap_insert(counts, key);

	entry->count += more;
}

/* Nothing is printed until there is something to list. */
static void start_document(struct dump_listing *listing)
{
	if (!fields_is_json(&listing->fields) || listing->has_started)
		return;
	listing->has_started = true;
	fields_open(&listing->fields, NULL, '{');
	fields_number(&listing->fields, "schema", SCHEMA_VERSION);
}

static void end_record(struct dump_listing *listing)
{
	if (fields_is_json(&listing->fields) && listing->in_packets)
		fields_close(&listing->fields, ']');
	if (fields_is_json(&listing->fields) && listing->in_record)
		fields_close(&listing->fields, '}');
	if (listing->in_record)
		output_char(listing->output, '\n');
	listing->in_packets = false;
}

static void end_records(struct dump_listing *listing)
{
	end_record(listing);
	if (fields_is_json(&listing->fields) && listing->in_record)
		fields_close(&listing->fields, ']');
	listing->in_record = false;
}

void dump_listing_metadata(struct dump_listing *listing, const struct perfdata_metadata *metadata)
{
	if (listing->only_counts)
		return;
	start_document(listing);
	end_records(listing);
	metadata_write(&listing->fields, metadata);
}

static void start_record(struct dump_listing *listing, uint64_t position, const char *name)
{
	struct fields *fields = &listing->fields;

	start_document(listing);
	end_record(listing);
	if (fields_is_json(fields)) {
		if (!listing->in_record)
			fields_open(fields, "records", '[');
		fields_open(fields, NULL, '{');
		fields_number(fields, "position", position);
		fields_string(fields, "type", name);
	} else {
		output_printf(listing->output, "0x%06" PRIx64 " %s", position, name);
		fields->separate = true;
	}
	listing->in_record = true;
}

void dump_listing_record(struct dump_listing *listing, const struct perfdata_record *record)
{
	const char *name = perfdata_record_name(record->type);

	count(&listing->record_counts, name ?: "UNKNOWN", 1);
	if (listing->only_counts)
		return;
	start_record(listing, record->position, name ?: "UNKNOWN");
	if (!name)
		fields_number(&listing->fields, "number", record->type);
	fields_number(&listing->fields, "size", record->size);
	record_write_fields(&listing->fields, record);
}

static void sink_file(struct packet_sink *sink, const char *path)
{
	struct dump_listing *listing = container_of(sink, struct dump_listing, sink);

	if (listing->only_counts)
		return;
	start_record(listing, 0, "TRACE");
	fields_string(&listing->fields, "path", path);
}

static void print_packet_text(struct output *output, const struct listed_packet *packet)
{
	size_t shown = min_u64(packet->size, BYTES_SHOWN);

	output_char(output, '\n');
	if (packet->trace_id != PACKET_NO_TRACE_ID) {
		output_string(output, "  id ");
		output_hex_byte(output, packet->trace_id);
	}
	output_hex(output, packet->offset, 10);
	output_char(output, ':');
	for (size_t i = 0; i < shown; i++) {
		output_char(output, ' ');
		output_hex_byte(output, packet->bytes[i]);
	}
	output_repeat(output, ' ', 3 * (BYTES_SHOWN - shown) + 2);
	output_string(output, packet->name);
	if (*packet->text)
		output_char(output, ' ');
	escape_text(output, packet->text);
}

static void print_packet_json(struct dump_listing *listing, const struct listed_packet *packet)
{
	struct fields *fields = &listing->fields;

	if (!listing->in_packets)
		fields_open(fields, "packets", '[');
	listing->in_packets = true;
	output_char(listing->output, '\n');
	fields_open(fields, NULL, '{');
	if (packet->trace_id != PACKET_NO_TRACE_ID)
		fields_number(fields, "trace_id", packet->trace_id);
	fields_number(fields, "offset", packet->offset);
	fields_bytes(fields, "bytes", packet->bytes, packet->size);
	fields_string(fields, "name", packet->name);
	fields_string(fields, "text", packet->text);
	fields_close(fields, '}');
}

static void sink_packet(struct packet_sink *sink, const struct listed_packet *packet)
{
	struct dump_listing *listing = container_of(sink, struct dump_listing, sink);

	if (listing->only_counts)
		count(&listing->packet_counts, packet->name, 1);
	else if (fields_is_json(&listing->fields))
		print_packet_json(listing, packet);
	else
		print_packet_text(listing->output, packet);
}

static void sink_count(struct packet_sink *sink, const char *name, uint64_t more)
{
	count(&container_of(sink, struct dump_listing, sink)->packet_counts, name, more);
}

void dump_listing_init(struct dump_listing *listing, struct output *output, bool json,
		       bool only_counts)
{
	*listing = (struct dump_listing){
		.sink = { .packet = sink_packet,
			  .file = sink_file,
			  .count = only_counts ? sink_count : NULL,
			  .output = output },
		.output = output,
		.fields = { .output = output, .syntax = json ? FIELDS_JSON : FIELDS_WORDS },
		.only_counts = only_counts,
	};
	hashmap_init(&listing->record_counts, NAME_SIZE, sizeof(struct name_count));
	hashmap_init(&listing->packet_counts, NAME_SIZE, sizeof(struct name_count));
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct name_count *)a)->name, ((const struct name_count *)b)->name);
}

static void print_count(struct dump_listing *listing, const char *indent, const char *name,
			uint64_t value)
{
	if (fields_is_json(&listing->fields))
		fields_number(&listing->fields, name, value);
	else
		output_printf(listing->output, "%s%-*s %12" PRIu64 "\n", indent,
			      (int)(24 - strlen(indent)), name, value);
}

/* Sorting spoils the table for look-ups, which are over. */
static void print_counts(struct dump_listing *listing, const char *title, struct hashmap *counts)
{
	if (counts->count)
		qsort(counts->entries, counts->count, counts->entry_size, compare_names);
	if (fields_is_json(&listing->fields))
		fields_open(&listing->fields, title, '{');
	else if (counts->count)
		output_printf(listing->output, "%s\n", title);
	hashmap_for_each(struct name_count, entry, counts)
		print_count(listing, "  ", entry->name, entry->count);
	if (fields_is_json(&listing->fields))
		fields_close(&listing->fields, '}');
}

void dump_listing_finish(struct dump_listing *listing, bool is_complete)
{
	if (is_complete)
		start_document(listing);
	end_records(listing);
	if (listing->only_counts && is_complete) {
		print_counts(listing, "records", &listing->record_counts);
		print_counts(listing, "packets", &listing->packet_counts);
		print_count(listing, "", "trace_bytes", listing->sink.trace_bytes);
		print_count(listing, "", "skipped_bytes", listing->sink.skipped_bytes);
	}
	if (listing->has_started)
		fields_finish(&listing->fields);
	hashmap_deinit(&listing->record_counts);
	hashmap_deinit(&listing->packet_counts);
}
