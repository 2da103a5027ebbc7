#include "cmd/dump/listing.h"

#include <inttypes.h>

#include "cmd/common/destination.h"
#include "cmd/dump/metadata.h"
#include "util/base/escape.h"
#include "util/output/record_fields.h"

#define SCHEMA_VERSION 1
#define BYTES_SHOWN 16
#define NAME_SIZE 40

struct name_count {
	char name[NAME_SIZE];
	uint64_t count;
};

static void count(struct table *counts, const char *name, uint64_t more)
{
	char key[NAME_SIZE] = { 0 };

	memcpy(key, name, strnlen(name, NAME_SIZE - 1));

	struct name_count *entry = table_insert(counts, key);

	entry->count += more;
}

void listing_open(struct listing *listing, bool json, bool only_counts)
{
	*listing = (struct listing){ .fields = { .output = &listing->output, .json = json },
				     .only_counts = only_counts };
	standard_output_open(&listing->output);
	table_init(&listing->record_counts, NAME_SIZE, sizeof(struct name_count));
	table_init(&listing->packet_counts, NAME_SIZE, sizeof(struct name_count));
}

/* Nothing is printed until there is something to list. */
static void start_document(struct listing *listing)
{
	if (!listing->fields.json || listing->has_started)
		return;
	listing->has_started = true;
	fields_open(&listing->fields, NULL, '{');
	fields_number(&listing->fields, "schema", SCHEMA_VERSION);
}

static void end_record(struct listing *listing)
{
	if (listing->fields.json && listing->in_packets)
		fields_close(&listing->fields, ']');
	if (listing->fields.json && listing->in_record)
		fields_close(&listing->fields, '}');
	if (listing->in_record)
		output_char(&listing->output, '\n');
	listing->in_packets = false;
}

static void end_records(struct listing *listing)
{
	end_record(listing);
	if (listing->fields.json && listing->in_record)
		fields_close(&listing->fields, ']');
	listing->in_record = false;
}

void listing_metadata(struct listing *listing, const struct perfdata_metadata *metadata)
{
	if (listing->only_counts)
		return;
	start_document(listing);
	end_records(listing);
	metadata_write(&listing->fields, metadata);
}

static void start_record(struct listing *listing, uint64_t position, const char *name)
{
	struct fields *fields = &listing->fields;

	start_document(listing);
	end_record(listing);
	if (fields->json) {
		if (!listing->in_record)
			fields_open(fields, "records", '[');
		fields_open(fields, NULL, '{');
		fields_number(fields, "position", position);
		fields_string(fields, "type", name);
	} else {
		output_printf(&listing->output, "0x%06" PRIx64 " %s", position, name);
		fields->separate = true;
	}
	listing->in_record = true;
}

void listing_record(struct listing *listing, const struct perfdata_record *record)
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

void listing_trace_file(struct listing *listing, const char *path)
{
	if (listing->only_counts)
		return;
	start_record(listing, 0, "TRACE");
	fields_string(&listing->fields, "path", path);
}

static void print_packet_text(struct output *output, const struct listed_packet *packet)
{
	size_t shown = min_u64(packet->size, BYTES_SHOWN);

	output_char(output, '\n');
	if (packet->trace_id != LISTING_NO_ID) {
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

static void print_packet_json(struct listing *listing, const struct listed_packet *packet)
{
	struct fields *fields = &listing->fields;

	if (!listing->in_packets)
		fields_open(fields, "packets", '[');
	listing->in_packets = true;
	output_char(&listing->output, '\n');
	fields_open(fields, NULL, '{');
	if (packet->trace_id != LISTING_NO_ID)
		fields_number(fields, "trace_id", packet->trace_id);
	fields_number(fields, "offset", packet->offset);
	fields_bytes(fields, "bytes", packet->bytes, packet->size);
	fields_string(fields, "name", packet->name);
	fields_string(fields, "text", packet->text);
	fields_close(fields, '}');
}

void listing_packet(struct listing *listing, const struct listed_packet *packet)
{
	if (listing->only_counts)
		count(&listing->packet_counts, packet->name, 1);
	else if (listing->fields.json)
		print_packet_json(listing, packet);
	else
		print_packet_text(&listing->output, packet);
}

void listing_count_packets(struct listing *listing, const char *name, uint64_t more)
{
	if (more)
		count(&listing->packet_counts, name, more);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct name_count *)a)->name, ((const struct name_count *)b)->name);
}

static void print_count(struct listing *listing, const char *indent, const char *name,
			uint64_t value)
{
	if (listing->fields.json)
		fields_number(&listing->fields, name, value);
	else
		output_printf(&listing->output, "%s%-*s %12" PRIu64 "\n", indent,
			      (int)(24 - strlen(indent)), name, value);
}

/* Sorting spoils the table for look-ups, which are over. */
static void print_counts(struct listing *listing, const char *title, struct table *counts)
{
	if (counts->count)
		qsort(counts->entries, counts->count, counts->entry_size, compare_names);
	if (listing->fields.json)
		fields_open(&listing->fields, title, '{');
	else if (counts->count)
		output_printf(&listing->output, "%s\n", title);
	table_for_each(struct name_count, entry, counts)
		print_count(listing, "  ", entry->name, entry->count);
	if (listing->fields.json)
		fields_close(&listing->fields, '}');
}

struct error *listing_close(struct listing *listing, bool is_complete)
{
	if (is_complete)
		start_document(listing);
	end_records(listing);
	if (listing->only_counts && is_complete) {
		print_counts(listing, "records", &listing->record_counts);
		print_counts(listing, "packets", &listing->packet_counts);
		print_count(listing, "", "trace_bytes", listing->trace_bytes);
		print_count(listing, "", "skipped_bytes", listing->skipped_bytes);
	}
	if (listing->has_started)
		output_string(&listing->output, "}\n");
	table_deinit(&listing->record_counts);
	table_deinit(&listing->packet_counts);
	return output_close(&listing->output);
}
