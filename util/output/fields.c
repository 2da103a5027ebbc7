#include "util/output/fields.h"

#include "util/base/escape.h"

/* Below it a real, when scaled, is still exact in a double. */
#define LARGEST_PLAIN_REAL 1e11

static inline void quote(struct fields *fields)
{
	if (fields_is_json(fields))
		output_char(fields->output, '"');
}

ALWAYS_INLINE void start_value(struct fields *fields, const char *key)
{
	struct output *output = fields->output;
	bool is_spaced = fields->syntax == FIELDS_SPACED_JSON;

	if (fields->separate)
		output_char(output, fields->syntax == FIELDS_WORDS ? ' ' : ',');
	if (unlikely(fields->line_start)) {
		output_char(output, '\n');
		for (; fields->line_start > 1; fields->line_start--)
			output_char(output, ' ');
		fields->line_start = 0;
	} else if (fields->separate && is_spaced) {
		output_char(output, ' ');
	}
	fields->separate = true;
	if (!key || fields->syntax == FIELDS_CSV)
		return;
	quote(fields);
	output_string(output, key);
	if (is_spaced)
		output_string(output, "\": ");
	else if (fields->syntax == FIELDS_JSON)
		output_string(output, "\":");
	else
		output_char(output, '=');
}

void fields_start(struct fields *fields, const char *key)
{
	start_value(fields, key);
}

void fields_null(struct fields *fields, const char *key)
{
	start_value(fields, key);
	if (fields_is_json(fields))
		output_string(fields->output, "null");
	else if (fields->syntax == FIELDS_WORDS)
		output_char(fields->output, '-');
}

void fields_number(struct fields *fields, const char *key, uint64_t value)
{
	start_value(fields, key);
	output_decimal(fields->output, value, 0);
}

void fields_optional(struct fields *fields, const char *key, bool is_known, uint64_t value)
{
	if (is_known)
		fields_number(fields, key, value);
	else
		fields_null(fields, key);
}

void fields_signed(struct fields *fields, const char *key, int64_t value)
{
	start_value(fields, key);
	if (value < 0)
		output_char(fields->output, '-');
	output_decimal(fields->output, value < 0 ? -(uint64_t)value : (uint64_t)value, 0);
}

void fields_fixed(struct fields *fields, const char *key, double value, uint64_t scale)
{
	struct output *output = fields->output;

	start_value(fields, key);
	if (value < 0) {
		output_char(output, '-');
		value = -value;
	}
	if (value > LARGEST_PLAIN_REAL) {
		output_printf(output, "%.3f", value);
		return;
	}

	uint64_t scaled = ((uint64_t)(2 * value * (double)scale) + 1) / 2;

	output_decimal(output, scaled / scale, 0);
	output_char(output, '.');
	for (uint64_t digit = scale / 10; digit; digit /= 10)
		output_char(output, (char)('0' + scaled / digit % 10));
}

void fields_real(struct fields *fields, const char *key, const char *format, double value)
{
	start_value(fields, key);
	output_printf(fields->output, format, value);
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
	if (!value) {
		fields_null(fields, key);
		return;
	}
	start_value(fields, key);
	if (fields_is_json(fields))
		escape_json(fields->output, value);
	else if (fields->syntax == FIELDS_CSV)
		escape_csv(fields->output, value);
	else
		escape_text(fields->output, value);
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

void fields_open_row(struct fields *fields)
{
	if (fields_is_json(fields))
		fields_open(fields, NULL, '{');
}

void fields_close_row(struct fields *fields)
{
	output_char(fields->output, fields_is_json(fields) ? '}' : '\n');
	fields->separate = fields_is_json(fields);
}

void fields_finish(struct fields *fields)
{
	output_string(fields->output, "}\n");
}
