#include "util/etm/packet.h"

/* Format 6: a run of E, and one more atom. */
#define RUN(n, last)                                                        \
	{                                                                   \
		(UINT32_C(2) << ((n) + ETM_ATOM_6_LEAST_RUN)) - 2 + (last), \
			(n) + ETM_ATOM_6_LEAST_RUN + 1                      \
	}
#define SEVEN_RUNS(n, last)                                                       \
	RUN(n, last), RUN((n) + 1, last), RUN((n) + 2, last), RUN((n) + 3, last), \
		RUN((n) + 4, last), RUN((n) + 5, last), RUN((n) + 6, last)
#define ALL_RUNS(last) SEVEN_RUNS(0, last), SEVEN_RUNS(7, last), SEVEN_RUNS(14, last)

/* clang-format off */
const struct etm_atoms etm_atoms[256] = {
	[ETM_HEADER_ATOM_1] = { 0b0, 1 }, { 0b1, 1 },
	[ETM_HEADER_ATOM_2] = { 0b00, 2 }, { 0b10, 2 }, { 0b01, 2 }, { 0b11, 2 },
	[ETM_HEADER_ATOM_3] = { 0b000, 3 }, { 0b100, 3 }, { 0b010, 3 }, { 0b110, 3 },
			      { 0b001, 3 }, { 0b101, 3 }, { 0b011, 3 }, { 0b111, 3 },
	[ETM_HEADER_ATOM_4_NEEE] = { 0b0111, 4 },
	[ETM_HEADER_ATOM_4_NNNN] = { 0b0000, 4 },
	[ETM_HEADER_ATOM_4_NENE] = { 0b0101, 4 },
	[ETM_HEADER_ATOM_4_ENEN] = { 0b1010, 4 },
	[ETM_HEADER_ATOM_5_NNNNN] = { 0b00000, 5 },
	[ETM_HEADER_ATOM_5_NENEN] = { 0b01010, 5 },
	[ETM_HEADER_ATOM_5_ENENE] = { 0b10101, 5 },
	[ETM_HEADER_ATOM_5_NEEEE] = { 0b01111, 5 },
	[ETM_HEADER_ATOM_6] = ALL_RUNS(1),
	[ETM_HEADER_ATOM_6_THEN_N] = ALL_RUNS(0),
};
/* clang-format on */

/* The most bytes of a continued number. */
#define COUNT_BYTES 5
#define CYCLE_BYTES 3
#define TIMESTAMP_GROUPS 8

#define INFO_SECTIONS 5
#define EXCEPTION_NUMBER_BITS 5

enum address_form {
	NO_ADDRESS,
	MATCH,
	SHORT,
	LONG_32,
	LONG_64
};

/* A packet being read, and the parser as it will be after it. */
struct reading {
	struct cursor cursor;
	uint8_t header;
	struct etm_parser parser;
	struct etm_packet *packet;
};

/* What a header means. The payload is the address, if any, and then what @read takes. */
struct packet_form {
	const char *name;
	enum etm_packet_type type;
	void (*read)(struct reading *reading);
	enum address_form address;
	bool thumb;
};

static void become(struct reading *reading, enum etm_packet_type type, const char *name)
{
	reading->packet->type = type;
	reading->packet->name = name;
}

static void become_bad(struct reading *reading)
{
	become(reading, ETM_PACKET_BAD, "I_BAD_SEQUENCE");
}

static uint64_t read_continued(struct reading *reading, unsigned int most_bytes)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < most_bytes; i++) {
		uint8_t byte = cursor_u8(&reading->cursor);

		value |= (uint64_t)(byte & ~ETM_CONTINUED) << 7 * i;
		if (!(byte & ETM_CONTINUED))
			return value;
	}
	become_bad(reading);
	return value;
}

static void set_value(struct reading *reading, uint64_t value)
{
	reading->packet->has_value = true;
	reading->packet->value = value;
}

static void set_cycles(struct reading *reading, uint32_t cycles)
{
	reading->packet->has_cycles = true;
	reading->packet->cycles = cycles;
}

static void read_count(struct reading *reading)
{
	set_value(reading, read_continued(reading, COUNT_BYTES));
}

/* An IS1 address starts with a byte of bits 7:1, and the bytes after it are whole. */
static uint64_t thumb_address_bits(uint64_t payload)
{
	return (payload & ~UINT64_C(0xff)) | (payload & 0x7f) << 1 | 1;
}

/* The newest address with its lowest @count bits taken from @bits. */
static uint64_t expand_address(const struct reading *reading, uint64_t bits, unsigned int count)
{
	return (reading->parser.history.addresses[0] & ~low_bits(count)) | (bits & low_bits(count));
}

static uint64_t read_short_address(struct reading *reading, bool thumb)
{
	uint64_t payload = cursor_u8(&reading->cursor);
	unsigned int width = 9 - thumb;

	if (payload & ETM_CONTINUED) {
		payload |= cursor_u8(&reading->cursor) << 8;
		width += 8;
	}
	return expand_address(reading,
			      thumb ? thumb_address_bits(payload) : etm_low_address_bits(payload),
			      width);
}

static uint64_t read_long_address(struct reading *reading, bool thumb, unsigned int size)
{
	uint64_t payload = cursor_number(&reading->cursor, size);
	uint64_t bits = (payload & ~low_bits(16)) | (etm_low_address_bits(payload) & low_bits(16));

	return expand_address(reading, thumb ? thumb_address_bits(payload) : bits, 8 * size);
}

static void read_address(struct reading *reading, const struct packet_form *form)
{
	uint64_t address;

	if (form->address == MATCH)
		address = reading->parser.history.addresses[reading->header & 3];
	else if (form->address == SHORT)
		address = read_short_address(reading, form->thumb);
	else
		address = read_long_address(reading, form->thumb, form->address == LONG_32 ? 4 : 8);
	etm_history_push(&reading->parser.history, address);
	reading->packet->has_address = true;
	reading->packet->address = address & ~UINT64_C(1);
	reading->packet->thumb = address & 1;
}

static void read_context(struct reading *reading)
{
	uint8_t flags = cursor_u8(&reading->cursor);
	struct etm_context *context = &reading->packet->context;

	reading->packet->has_context = true;
	context->level = flags & ETM_CONTEXT_LEVEL_MASK;
	context->aarch64 = flags & ETM_CONTEXT_AARCH64;
	context->non_secure = flags & ETM_CONTEXT_NON_SECURE;
	context->has_vmid = flags & ETM_CONTEXT_HAS_VMID && reading->parser.vmid_size;
	context->has_id = flags & ETM_CONTEXT_HAS_ID && reading->parser.context_id_size;
	if (context->has_vmid)
		context->vmid = cursor_number(&reading->cursor, reading->parser.vmid_size);
	if (context->has_id)
		context->id = cursor_number(&reading->cursor, reading->parser.context_id_size);
}

static void read_async(struct reading *reading)
{
	size_t size = 2;
	uint8_t byte = 0;

	for (; !byte && size < ETM_ASYNC_SIZE; size++)
		byte = cursor_u8(&reading->cursor);
	if (size < ETM_ASYNC_SIZE || byte != ETM_ASYNC_END)
		become_bad(reading);
}

static void read_extension(struct reading *reading)
{
	switch (cursor_u8(&reading->cursor)) {
	case ETM_EXTENSION_ASYNC:
		read_async(reading);
		break;
	case ETM_EXTENSION_DISCARD:
		become(reading, ETM_PACKET_DISCARD, "I_DISCARD");
		break;
	case ETM_EXTENSION_OVERFLOW:
		become(reading, ETM_PACKET_OVERFLOW, "I_OVERFLOW");
		break;
	default:
		become_bad(reading);
	}
}

static void read_trace_info(struct reading *reading)
{
	uint64_t sections = read_continued(reading, COUNT_BYTES);

	reading->parser.history = (struct etm_history){};
	reading->parser.timestamp = 0;
	reading->parser.cycle_threshold = 0;
	for (unsigned int section = 1; section < 1u << INFO_SECTIONS; section <<= 1) {
		uint64_t value = sections & section ? read_continued(reading, COUNT_BYTES) : 0;

		if (section == ETM_INFO_HAS_FLAGS)
			set_value(reading, value);
		else if (section == ETM_INFO_HAS_SPECULATION)
			reading->packet->speculation_depth = value;
		else if (section == ETM_INFO_HAS_CYCLE_THRESHOLD)
			reading->parser.cycle_threshold = value;
	}
}

static void read_timestamp(struct reading *reading)
{
	uint64_t bits = 0;
	unsigned int width = 0;
	uint8_t byte = ETM_CONTINUED;

	for (; byte & ETM_CONTINUED && width < 7 * TIMESTAMP_GROUPS; width += 7) {
		byte = cursor_u8(&reading->cursor);
		bits |= (uint64_t)(byte & ~ETM_CONTINUED) << width;
	}
	if (byte & ETM_CONTINUED) {
		bits |= (uint64_t)cursor_u8(&reading->cursor) << width;
		width += 8;
	}
	reading->parser.timestamp = (reading->parser.timestamp & ~low_bits(width)) | bits;
	set_value(reading, reading->parser.timestamp);
	if (reading->header & 1)
		set_cycles(reading, read_continued(reading, CYCLE_BYTES));
}

static void read_exception(struct reading *reading)
{
	uint8_t info = cursor_u8(&reading->cursor);
	uint64_t number = info >> 1 & low_bits(EXCEPTION_NUMBER_BITS);
	bool has_no_address =
		reading->parser.is_ete && !(info & ETM_CONTINUED) &&
		(number == ETM_EXCEPTION_RESET || number == ETM_EXCEPTION_TRANSACTION_FAILURE);

	if (has_no_address) {
		cursor_u8(&reading->cursor); /* stands for the address, which counts as 0 */
		etm_history_push(&reading->parser.history, 0);
		if (number == ETM_EXCEPTION_RESET)
			become(reading, ETM_PACKET_RESET, "I_PE_RESET");
		else
			become(reading, ETM_PACKET_TRANSACTION_FAILURE, "I_TRANS_FAIL");
		return;
	}
	if (info & ETM_CONTINUED)
		number |= (cursor_u8(&reading->cursor) & low_bits(EXCEPTION_NUMBER_BITS))
			  << EXCEPTION_NUMBER_BITS;
	set_value(reading, number);
	reading->packet->address_is_target =
		info & ETM_EXCEPTION_ADDRESS_IS_TARGET && !(info & ETM_EXCEPTION_ADDRESS_FOLLOWS);
}

static void set_commits(struct reading *reading, uint64_t count)
{
	if (reading->parser.cycle_counts_commit)
		reading->packet->commits = count;
}

/* Cycle counts give what is above the threshold, after a commit that only speculation needs. */
static void read_cycle_count_1(struct reading *reading)
{
	if (reading->parser.cycle_counts_commit)
		set_commits(reading, read_continued(reading, COUNT_BYTES));
	if (!(reading->header & 1))
		set_cycles(reading,
			   reading->parser.cycle_threshold + read_continued(reading, CYCLE_BYTES));
}

/* The header's low bit makes the commit count down from the unit's greatest depth. */
static void read_cycle_count_2(struct reading *reading)
{
	uint8_t payload = cursor_u8(&reading->cursor);
	uint32_t depth = reading->parser.max_speculation, field = payload >> 4;

	set_commits(reading, reading->header & 1 ? depth - min_u64(15 - field, depth) : field + 1);
	set_cycles(reading, reading->parser.cycle_threshold + (payload & 0xf));
}

static void read_cycle_count_3(struct reading *reading)
{
	set_commits(reading, (reading->header >> 2 & 3) + 1);
	set_cycles(reading, reading->parser.cycle_threshold + (reading->header & 3));
}

static void read_cancel_1(struct reading *reading)
{
	read_count(reading);
	reading->packet->cancels = true;
	reading->packet->mispredicts = reading->header & 1;
}

static void read_mispredict(struct reading *reading)
{
	static const struct etm_atoms atoms[] = { { 0, 0 }, { 0b1, 1 }, { 0b11, 2 }, { 0b0, 1 } };

	reading->packet->atoms =
		atoms[reading->header & (reading->header < ETM_HEADER_CANCEL_3 ? 3 : 1)];
	reading->packet->mispredicts = true;
	reading->packet->cancels = reading->header >= ETM_HEADER_CANCEL_2;
	if (reading->packet->cancels)
		set_value(reading, reading->header < ETM_HEADER_CANCEL_3 ?
					   1 :
					   2 + (reading->header >> 1 & 3));
}

static void read_event(struct reading *reading)
{
	set_value(reading, reading->header & 0xf);
}

static void read_instrumentation(struct reading *reading)
{
	cursor_u8(&reading->cursor); /* the exception level */
	set_value(reading, cursor_u64(&reading->cursor));
}

#define SPAN(first, count) (first)...((first) + (count)-1) /* NOLINT: a range of indices */
/* A packet with an IS0 address, and its twin for IS1 at the next header. */
#define BOTH_SETS(header, is0_name, is1_name, type, read, address) \
	[header] = { is0_name, type, read, address, false },       \
	[(header) + 1] = { is1_name, type, read, address, true }
#define ADDRESSES(header, name, type, read, address) \
	BOTH_SETS(header, name "IS0", name "IS1", type, read, address)

/* clang-format off */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct packet_form forms[256] = {
	[ETM_HEADER_EXTENSION] = { "I_ASYNC", ETM_PACKET_ASYNC, read_extension },
	[ETM_HEADER_TRACE_INFO] = { "I_TRACE_INFO", ETM_PACKET_TRACE_INFO, read_trace_info },
	[SPAN(ETM_HEADER_TIMESTAMP, 2)] = { "I_TIMESTAMP", ETM_PACKET_TIMESTAMP, read_timestamp },
	[ETM_HEADER_TRACE_ON] = { "I_TRACE_ON", ETM_PACKET_TRACE_ON },
	[ETM_HEADER_FUNCTION_RETURN] = { "I_FUNC_RET", ETM_PACKET_REMARK },
	[ETM_HEADER_EXCEPTION] = { "I_EXCEPT", ETM_PACKET_EXCEPTION, read_exception },
	[ETM_HEADER_EXCEPTION_RETURN] = { "I_EXCEPT_RTN", ETM_PACKET_REMARK },
	[ETM_HEADER_INSTRUMENTATION] = { "I_ITE", ETM_PACKET_REMARK, read_instrumentation },
	[ETM_HEADER_TRANSACTION_START] = { "I_TRANS_ST", ETM_PACKET_TRANSACTION_START },
	[ETM_HEADER_TRANSACTION_COMMIT] = { "I_TRANS_COMMIT", ETM_PACKET_TRANSACTION_COMMIT },
	[ETM_HEADER_IGNORE] = { "I_IGNORE", ETM_PACKET_REMARK },
	[SPAN(ETM_HEADER_EVENT, 15)] = { "I_EVENT", ETM_PACKET_REMARK, read_event },
	[ETM_HEADER_TIMESTAMP_MARKER] = { "I_TS_MARKER", ETM_PACKET_REMARK },

	[SPAN(ETM_HEADER_CYCLE_COUNT_1, 2)] = { "I_CCNT_F1", ETM_PACKET_CYCLE_COUNT, read_cycle_count_1 },
	[SPAN(ETM_HEADER_CYCLE_COUNT_2, 2)] = { "I_CCNT_F2", ETM_PACKET_CYCLE_COUNT, read_cycle_count_2 },
	[SPAN(ETM_HEADER_CYCLE_COUNT_3, 16)] = { "I_CCNT_F3", ETM_PACKET_CYCLE_COUNT, read_cycle_count_3 },

	[ETM_HEADER_COMMIT] = { "I_COMMIT", ETM_PACKET_SPECULATION, read_count },
	[ETM_HEADER_CANCEL_1] = { "I_CANCEL_F1", ETM_PACKET_SPECULATION, read_cancel_1 },
	[ETM_HEADER_CANCEL_1 + 1] = { "I_CANCEL_F1_MISPRED", ETM_PACKET_SPECULATION, read_cancel_1 },
	[SPAN(ETM_HEADER_MISPREDICT, 4)] = { "I_MISPREDICT", ETM_PACKET_SPECULATION, read_mispredict },
	[SPAN(ETM_HEADER_CANCEL_2, 4)] = { "I_CANCEL_F2", ETM_PACKET_SPECULATION, read_mispredict },
	[SPAN(ETM_HEADER_CANCEL_3, 8)] = { "I_CANCEL_F3", ETM_PACKET_SPECULATION, read_mispredict },

	[ETM_HEADER_SAME_CONTEXT] = { "I_CTXT", ETM_PACKET_CONTEXT },
	[ETM_HEADER_CONTEXT] = { "I_CTXT", ETM_PACKET_CONTEXT, read_context },
	ADDRESSES(ETM_HEADER_ADDRESS_CONTEXT_32_IS0, "I_ADDR_CTXT_L_32", ETM_PACKET_ADDRESS, read_context, LONG_32),
	ADDRESSES(ETM_HEADER_ADDRESS_CONTEXT_64_IS0, "I_ADDR_CTXT_L_64", ETM_PACKET_ADDRESS, read_context, LONG_64),
	[SPAN(ETM_HEADER_ADDRESS_MATCH, 3)] = { "I_ADDR_MATCH", ETM_PACKET_ADDRESS, NULL, MATCH },
	ADDRESSES(ETM_HEADER_ADDRESS_SHORT_IS0, "I_ADDR_S_", ETM_PACKET_ADDRESS, NULL, SHORT),
	ADDRESSES(ETM_HEADER_ADDRESS_32_IS0, "I_ADDR_L_32", ETM_PACKET_ADDRESS, NULL, LONG_32),
	ADDRESSES(ETM_HEADER_ADDRESS_64_IS0, "I_ADDR_L_64", ETM_PACKET_ADDRESS, NULL, LONG_64),

	[SPAN(ETM_HEADER_SOURCE_MATCH, 3)] = { "I_SRC_ADDR_MATCH", ETM_PACKET_SOURCE_ADDRESS, NULL, MATCH },
	ADDRESSES(ETM_HEADER_SOURCE_SHORT_IS0, "I_SRC_ADDR_S_", ETM_PACKET_SOURCE_ADDRESS, NULL, SHORT),
	ADDRESSES(ETM_HEADER_SOURCE_32_IS0, "I_SRC_ADDR_L_32", ETM_PACKET_SOURCE_ADDRESS, NULL, LONG_32),
	ADDRESSES(ETM_HEADER_SOURCE_64_IS0, "I_SRC_ADDR_L_64", ETM_PACKET_SOURCE_ADDRESS, NULL, LONG_64),

	[SPAN(ETM_HEADER_Q_MATCH, 3)] = { "I_Q", ETM_PACKET_Q, read_count, MATCH },
	BOTH_SETS(ETM_HEADER_Q_SHORT_IS0, "I_Q", "I_Q", ETM_PACKET_Q, read_count, SHORT),
	BOTH_SETS(ETM_HEADER_Q_32_IS0, "I_Q", "I_Q", ETM_PACKET_Q, read_count, LONG_32),
	[ETM_HEADER_Q_COUNT] = { "I_Q", ETM_PACKET_Q, read_count },
	[ETM_HEADER_Q_BARE] = { "I_Q", ETM_PACKET_Q },

	[SPAN(ETM_HEADER_ATOM_1, 2)] = { "I_ATOM_F1", ETM_PACKET_ATOMS },
	[SPAN(ETM_HEADER_ATOM_2, 4)] = { "I_ATOM_F2", ETM_PACKET_ATOMS },
	[SPAN(ETM_HEADER_ATOM_3, 8)] = { "I_ATOM_F3", ETM_PACKET_ATOMS },
	[SPAN(ETM_HEADER_ATOM_4_NEEE, 4)] = { "I_ATOM_F4", ETM_PACKET_ATOMS },
	[SPAN(ETM_HEADER_ATOM_5_NNNNN, 3)] = { "I_ATOM_F5", ETM_PACKET_ATOMS },
	[ETM_HEADER_ATOM_5_NEEEE] = { "I_ATOM_F5", ETM_PACKET_ATOMS },
	[SPAN(ETM_HEADER_ATOM_6, 21)] = { "I_ATOM_F6", ETM_PACKET_ATOMS },
	[SPAN(ETM_HEADER_ATOM_6_THEN_N, 21)] = { "I_ATOM_F6", ETM_PACKET_ATOMS },
};
/* clang-format on */

/* TRCIDR2 gives sizes in bytes; anything above four is reserved. */
static uint8_t identifier_size(uint32_t trcidr2, unsigned int shift)
{
	unsigned int size = trcidr2 >> shift & ETM_IDR2_SIZE_MASK;

	return size <= sizeof(uint32_t) ? size : 0;
}

void etm_parser_init(struct etm_parser *parser, const struct etm_unit *unit)
{
	*parser = (struct etm_parser){
		.vmid_size = identifier_size(unit->trcidr2, ETM_IDR2_VMID_SIZE_SHIFT),
		.context_id_size = identifier_size(unit->trcidr2, ETM_IDR2_CONTEXT_ID_SIZE_SHIFT),
		.max_speculation = unit->trcidr8,
		.cycle_counts_commit = !(unit->trcidr0 & ETM_IDR0_NO_COMMIT_IN_CYCLE_COUNTS),
		.is_ete = unit->protocol == ETM_PROTOCOL_ETE,
	};
}

bool etm_parser_supports(const struct etm_unit *unit)
{
	return unit->protocol == ETM_PROTOCOL_ETE || (unit->protocol == ETM_PROTOCOL_ETMV4 &&
						      !(unit->trcconfigr & ETM_CONFIG_DATA_TRACE));
}

bool etm_parse(struct etm_parser *parser, const uint8_t *bytes, size_t size,
	       struct etm_packet *packet)
{
	struct reading reading = { .cursor = cursor_over(bytes, size),
				   .parser = *parser,
				   .packet = packet };

	reading.header = cursor_u8(&reading.cursor);

	const struct packet_form *form = &forms[reading.header];

	*packet = (struct etm_packet){ .type = form->type,
				       .name = form->name ? form->name : "I_RESERVED",
				       .atoms = etm_atoms[reading.header] };
	if (form->address != NO_ADDRESS)
		read_address(&reading, form);
	if (form->read)
		form->read(&reading);
	if (reading.cursor.overrun)
		return false;
	/* An A-sync may start inside what looked like a packet. */
	packet->size = packet->type == ETM_PACKET_BAD ? 1 : size - cursor_left(&reading.cursor);
	*parser = reading.parser;
	return true;
}

size_t etm_find_async(const uint8_t *bytes, size_t size)
{
	static const uint8_t async[ETM_ASYNC_SIZE] = { [ETM_ASYNC_SIZE - 1] = ETM_ASYNC_END };
	const uint8_t *found = size ? memmem(bytes, size, async, sizeof(async)) : NULL;
	size_t start = size;

	if (found)
		return found - bytes;
	while (start && !bytes[start - 1] && size - start < ETM_ASYNC_SIZE - 1)
		start--;
	return start;
}
