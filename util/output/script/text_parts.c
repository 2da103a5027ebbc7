#include "util/output/script/text_parts.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "util/base/escape.h"
#include "util/output/location.h"
#include "util/output/script/line_cache.h"
#include "util/output/script/payload.h"

#define SECONDS_WIDTH 5
#define PAYLOAD_WIDTH 34

void text_symbol(struct output *output, struct place place, bool with_offset)
{
	struct location location = place_locate(place);

	if (location.symbol && with_offset)
		location_write(output, &location);
	else
		escape_text(output, location.symbol ?: UNKNOWN_NAME);
}

static void text_source(struct output *output, struct place place)
{
	struct source_line source = place_source(place);

	if (!place.region)
		return;
	output_string(output, "\n  ");
	if (source.file) {
		escape_text(output, basename(source.file));
		output_printf(output, ":%u", source.line);
	} else {
		escape_text(output, basename(place.region->image->path));
		output_printf(output, "[%" PRIx64 "]", place_locate(place).address);
	}
}

void text_place(struct output *output, struct place place, uint32_t style)
{
	bool is_user = place.region && (int64_t)place.address >= 0;

	if (style == FIELD_SRCLINE) {
		text_source(output, place);
		return;
	}
	output_hex(output,
		   style & STYLE_IN_CALLCHAIN && is_user ?
			   region_offset(place.region, place.address) :
			   place.address,
		   ADDRESS_WIDTH);
	if (style & FIELD_SYM) {
		output_char(output, ' ');
		text_symbol(output, place, style & FIELD_SYMOFF);
	}
	if (style & FIELD_DSO) {
		output_string(output, " (");
		escape_text(output, place_dso(place));
		output_char(output, ')');
	}
}

size_t text_time(struct output *output, uint64_t time, bool nanoseconds)
{
	size_t count = nanoseconds ? NANOSECOND_DIGITS : MICROSECOND_DIGITS;
	char digits[NANOSECOND_DIGITS];

	write_fraction(digits, count, time);
	output_decimal(output, time / NS_PER_SECOND, SECONDS_WIDTH);
	output_char(output, '.');
	output_bytes(output, digits, count);
	return count;
}

/* A payload of nothing but printable characters is also shown as text. */
static void payload_as_text(uint64_t payload, char *text)
{
	char *next = text;

	for (; payload && isprint(payload & 0xff); payload >>= 8)
		*next++ = payload & 0xff;
	*(payload ? text : next) = '\0';
}

static int describe_payload(char *text, size_t size, const struct line *line,
			    const struct trace_facts *facts)
{
	struct payload_values values = payload_values(line, facts);
	const struct payload_value *item = values.items;
	char characters[sizeof(line->payload) + 1];

	switch (line->kind) {
	case LINE_PTWRITE:
		payload_as_text(line->payload, characters);
		return snprintf(text, size, " IP: %d payload: %#" PRIx64 " %s ",
				line->has_own_address, line->payload, characters);
	case LINE_PSB:
		return snprintf(text, size, " psb offs: %#" PRIx64, line->payload);
	case LINE_CBR:
		return snprintf(text, size,
				facts->nominal_ratio ? " cbr: %2u freq: %4u MHz (%3u%%) " :
						       " cbr: %2u freq: %4u MHz ",
				item[0].value, item[1].value, item[2].value);
	case LINE_MWAIT:
		return snprintf(text, size, " hints: %#x extensions: %#x ", item[0].value,
				item[1].value);
	case LINE_PWRE:
		return snprintf(text, size, " hw: %u cstate: %u sub-cstate: %u ", item[0].value,
				item[1].value, item[2].value);
	case LINE_EXSTOP:
		return snprintf(text, size, " IP: %d ", line->has_own_address);
	case LINE_PWRX:
		return snprintf(text, size, " deepest cstate: %u last cstate: %u wake reason: %#x ",
				item[0].value, item[1].value, item[2].value);
	default:
		return 0;
	}
}

void text_payload(struct output *output, const struct line *line, const struct trace_facts *facts)
{
	char text[96];
	int length = describe_payload(text, sizeof(text), line, facts);

	output_bytes(output, text, length);
	if (length && length < PAYLOAD_WIDTH)
		output_repeat(output, ' ', PAYLOAD_WIDTH - length);
}

static void text_branch_end(struct output *output, struct place place, uint32_t fields)
{
	output_string(output, "0x");
	output_hex(output, place.address, 0);
	if (fields & FIELD_DSO) {
		output_char(output, '(');
		escape_text(output, place_dso(place));
		output_char(output, ')');
	}
	output_char(output, '/');
}

static void text_branch_facts(struct output *output, const struct perfdata_branch *facts)
{
	static const char *const types[] = { "",       "COND",	    "UNCOND",	"IND",
					     "CALL",   "IND_CALL",  "RET",	"SYSCALL",
					     "SYSRET", "COND_CALL", "COND_RET", "ERET",
					     "IRQ",    "SERROR",    "NO_TX",	"" };
	char letters[] = "-/-/-/";

	if (facts->predicted || facts->mispredicted)
		letters[0] = facts->predicted ? 'P' : 'M';
	if (facts->in_transaction)
		letters[2] = 'X';
	if (facts->aborted)
		letters[4] = 'A';
	output_string(output, letters);
	output_decimal(output, facts->cycles, 0);
	output_char(output, '/');
	output_string(output, types[facts->type]);
}

void text_branch_stack(struct output *output, const struct line_stacks *stacks, uint32_t fields)
{
	array_for_each(branch, &stacks->branches) {
		output_char(output, ' ');
		text_branch_end(output, branch->from, fields);
		text_branch_end(output, branch->to, fields);
		text_branch_facts(output, &branch->facts);
		output_char(output, ' ');
	}
}

void text_instruction(struct output *output, const struct line *line, uint32_t fields)
{
	const uint8_t *bytes;
	size_t size = line_instruction(line, &bytes);

	if (fields & FIELD_INSNLEN) {
		output_string(output, " ilen: ");
		output_decimal(output, size, 0);
	}
	if (!(fields & FIELD_INSN) || !size)
		return;
	output_string(output, " insn:");
	for (size_t i = 0; i < size; i++) {
		output_char(output, ' ');
		output_hex_byte(output, bytes[i]);
	}
}

void text_gap(struct output *output, const struct line *line)
{
	struct gap_text text = line_gap_text(line->cause);

	output_string(output, " instruction trace error type 1 time ");
	if (line->time)
		output_printf(output, "%" PRIu64 ".%09" PRIu64, line->time / NS_PER_SECOND,
			      line->time % NS_PER_SECOND);
	else
		output_char(output, '0');
	output_printf(output, " cpu %d pid %d tid %d ip %#" PRIx64 " code %u: %s\n", line->cpu,
		      line->thread ? line->thread->pid : -1, line->thread ? line->thread->tid : -1,
		      line->from.address, text.code, text.message);
}
