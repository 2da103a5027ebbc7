#include "util/output/fields.h"

#include "util/base/escape.h"

static void quote(struct fields *fields)
{
	if (fields->json)
		output_char(fields->output, '"');
}

static void start_value(struct fields *fields, const char *key)
{
	if (fields->separate)
		output_char(fields->output, fields->json ? ',' : ' ');
	fields->separate = true;
	if (!key)
		return;
	quote(fields);
	output_string(fields->output, key);
	quote(fields);
	output_char(fields->output, fields->json ? ':' : '=');
}

void fields_number(struct fields *fields, const char *key, uint64_t value)
{
	start_value(fields, key);
	output_decimal(fields->output, value, 0);
}

void fields_signed(struct fields *fields, const char *key, int64_t value)
{
	start_value(fields, key);
	if (value < 0)
		output_char(fields->output, '-');
	output_decimal(fields->output, value < 0 ? -(uint64_t)value : (uint64_t)value, 0);
}

void fields_hex(struct fields *fields, const char *key, uint64_t value)
{
	start_value(fields, key);
	quote(fields);
	output_string(fields->output, "0x");
	output_hex(fields->output, value, 0);
	quote(fields);
}

void fields_bool(struct fields *fields, const char *key, bool value)
{
	start_value(fields, key);
	output_string(fields->output, value ? "true" : "false");
}

void fields_string(struct fields *fields, const char *key, const char *value)
{
	start_value(fields, key);
	if (fields->json)
		escape_json(fields->output, value);
	else
		escape_text(fields->output, value ?: "-");
}

void fields_bytes(struct fields *fields, const char *key, const uint8_t *bytes, size_t size)
{
	start_value(fields, key);
	quote(fields);
	for (size_t i = 0; i < size; i++)
		output_hex_byte(fields->output, bytes[i]);
	quote(fields);
}

void fields_open(struct fields *fields, const char *key, char bracket)
{
	start_value(fields, key);
	output_char(fields->output, bracket);
	fields->separate = false;
}

void fields_close(struct fields *fields, char bracket)
{
	output_char(fields->output, bracket);
	fields->separate = true;
}
