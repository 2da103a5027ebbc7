#include "util/pt/packet.h"

#define MNT_THIRD_BYTE 0x88
#define BBP_SMALL_ITEMS 0x80
#define TRIG_FUP_FOLLOWS 0x80
#define TRIG_HAS_COUNT 0x40
#define MAX_CYC_SIZE 10

struct packet_shape {
	uint8_t type;
	uint8_t size;	/* 0: there is no such packet */
	uint8_t header; /* the bytes before the payload */
	bool fup_follows;
};

static const struct packet_shape extended_shapes[256] = {
	[PT_EXT_CBR] = { PT_CBR, 4, 2, false },
	[PT_EXT_CFE] = { PT_CFE, 4, 2, false },
	[PT_EXT_PWRE] = { PT_PWRE, 4, 2, false },
	[PT_EXT_PSBEND] = { PT_PSBEND, 2, 2, false },
	[PT_EXT_BEP] = { PT_BEP, 2, 2, false },
	[PT_EXT_BEP | PT_EXT_FUP_FOLLOWS] = { PT_BEP, 2, 2, true },
	[PT_EXT_PIP] = { PT_PIP, PT_PIP_SIZE, 2, false },
	[PT_EXT_EVD] = { PT_EVD, 11, 3, false },
	[PT_EXT_EXSTOP] = { PT_EXSTOP, 2, 2, false },
	[PT_EXT_EXSTOP | PT_EXT_FUP_FOLLOWS] = { PT_EXSTOP, 2, 2, true },
	[PT_EXT_BBP] = { PT_BBP, 3, 2, false },
	[PT_EXT_TMA] = { PT_TMA, 7, 2, false },
	[PT_EXT_PSB] = { PT_PSB, PT_PSB_SIZE, PT_PSB_SIZE, false },
	[PT_EXT_TRACESTOP] = { PT_TRACESTOP, 2, 2, false },
	[PT_EXT_PWRX] = { PT_PWRX, 7, 2, false },
	[PT_EXT_TNT_LONG] = { PT_TNT, PT_LONG_TNT_SIZE, 2, false },
	[PT_EXT_MWAIT] = { PT_MWAIT, 10, 2, false },
	[PT_EXT_MNT] = { PT_MNT, 11, 3, false },
	[PT_EXT_VMCS] = { PT_VMCS, PT_VMCS_SIZE, 2, false },
	[PT_EXT_OVF] = { PT_OVF, 2, 2, false },
	[PT_EXT_PTW] = { PT_PTW, 6, 2, false },
	[PT_EXT_PTW | PT_EXT_FUP_FOLLOWS] = { PT_PTW, 6, 2, true },
	[PT_EXT_PTW | PT_EXT_PTW_WIDE] = { PT_PTW, 10, 2, false },
	[PT_EXT_PTW | PT_EXT_PTW_WIDE | PT_EXT_FUP_FOLLOWS] = { PT_PTW, 10, 2, true },
};

/* One load and a mask where @room allows, since a loop's length could not be predicted. */
static inline uint64_t load_payload(const uint8_t *bytes, size_t size, size_t room)
{
	return room >= sizeof(uint64_t) ? load_le64(bytes) & low_bits(8 * size) :
					  load_le(bytes, size);
}

static inline enum pt_parse_result parse_shape(struct packet_shape shape, const uint8_t *bytes,
					       size_t size, struct pt_packet *packet)
{
	if (!shape.size)
		return PT_INVALID;
	if (size < shape.size)
		return PT_TRUNCATED;
	*packet = (struct pt_packet){
		.payload = load_payload(bytes + shape.header, shape.size - shape.header,
					size - shape.header),
		.type = shape.type,
		.size = shape.size,
		.fup_follows = shape.fup_follows,
	};
	return PT_PARSED;
}

static enum pt_parse_result parse_plain(enum pt_packet_type type, unsigned int packet_size,
					const uint8_t *bytes, size_t size, struct pt_packet *packet)
{
	return parse_shape((struct packet_shape){ type, packet_size, 1, false }, bytes, size,
			   packet);
}

static enum pt_parse_result parse_extended(const uint8_t *bytes, size_t size,
					   struct pt_packet *packet)
{
	if (size < 2)
		return PT_TRUNCATED;

	enum pt_parse_result result = parse_shape(extended_shapes[bytes[1]], bytes, size, packet);

	if (result != PT_PARSED)
		return result;
	switch (packet->type) {
	case PT_PSB:
		return memcmp(bytes, PT_PSB_BYTES, PT_PSB_SIZE) != 0 ? PT_INVALID : PT_PARSED;
	case PT_TNT:
		return packet->payload ? PT_PARSED : PT_INVALID;
	case PT_MNT:
		return bytes[2] == MNT_THIRD_BYTE ? PT_PARSED : PT_INVALID;
	case PT_PTW:
		packet->detail = packet->size - 2;
		break;
	case PT_EVD:
		packet->detail = bytes[2];
		break;
	case PT_CFE:
		packet->fup_follows = bytes[2] & PT_EXT_FUP_FOLLOWS;
		break;
	default:
		break;
	}
	return PT_PARSED;
}

static enum pt_parse_result parse_cyc(const uint8_t *bytes, size_t size, struct pt_packet *packet)
{
	bool continues = bytes[0] & PT_CYC_CONTINUES;

	*packet = (struct pt_packet){ .payload = bytes[0] >> PT_CYC_SHIFT,
				      .type = PT_CYC,
				      .size = 1 };
	for (unsigned int shift = 8 - PT_CYC_SHIFT; continues; shift += 7) {
		if (packet->size == MAX_CYC_SIZE)
			return PT_INVALID;
		if (packet->size == size)
			return PT_TRUNCATED;
		continues = bytes[packet->size] & 1;
		packet->payload |= (uint64_t)(bytes[packet->size++] >> 1) << shift;
	}
	return PT_PARSED;
}

static enum pt_parse_result parse_ip(enum pt_packet_type type, const uint8_t *bytes, size_t size,
				     struct pt_packet *packet)
{
	unsigned int form = bytes[0] >> PT_IP_FORM_SHIFT;

	if (form != PT_IP_SUPPRESSED && !pt_ip_size(form))
		return PT_INVALID;

	enum pt_parse_result result = parse_plain(type, 1 + pt_ip_size(form), bytes, size, packet);

	packet->detail = form;
	return result;
}

static enum pt_parse_result parse_mode(const uint8_t *bytes, size_t size, struct pt_packet *packet)
{
	if (size < 2)
		return PT_TRUNCATED;
	switch (bytes[1] & PT_MODE_LEAF_MASK) {
	case PT_MODE_LEAF_EXEC:
		return parse_plain(PT_MODE_EXEC, 2, bytes, size, packet);
	case PT_MODE_LEAF_TSX:
		return parse_plain(PT_MODE_TSX, 2, bytes, size, packet);
	default:
		return PT_INVALID;
	}
}

static enum pt_parse_result parse_trig(const uint8_t *bytes, size_t size, struct pt_packet *packet)
{
	if (size < 2)
		return PT_TRUNCATED;

	struct packet_shape shape = { PT_TRIG, bytes[1] & TRIG_HAS_COUNT ? 5 : 3, 1,
				      bytes[1] & TRIG_FUP_FOLLOWS };

	return parse_shape(shape, bytes, size, packet);
}

static enum pt_parse_result parse_odd(const uint8_t *bytes, size_t size, struct pt_packet *packet)
{
	if ((bytes[0] & PT_OP_CYC_MASK) == PT_OP_CYC)
		return parse_cyc(bytes, size, packet);
	switch (bytes[0] & PT_OP_IP_MASK) {
	case PT_OP_TIP:
		return parse_ip(PT_TIP, bytes, size, packet);
	case PT_OP_TIP_PGE:
		return parse_ip(PT_TIP_PGE, bytes, size, packet);
	case PT_OP_TIP_PGD:
		return parse_ip(PT_TIP_PGD, bytes, size, packet);
	case PT_OP_FUP:
		return parse_ip(PT_FUP, bytes, size, packet);
	default:
		break;
	}
	switch (bytes[0]) {
	case PT_OP_TSC:
		return parse_plain(PT_TSC, PT_TSC_SIZE, bytes, size, packet);
	case PT_OP_MTC:
		return parse_plain(PT_MTC, PT_MTC_SIZE, bytes, size, packet);
	case PT_OP_MODE:
		return parse_mode(bytes, size, packet);
	case PT_OP_TRIG:
		return parse_trig(bytes, size, packet);
	default:
		return PT_INVALID;
	}
}

static enum pt_parse_result parse_in_context(const struct pt_packet_context *context,
					     const uint8_t *bytes, size_t size,
					     struct pt_packet *packet)
{
	if (bytes[0] & 1)
		return parse_odd(bytes, size, packet);
	if (bytes[0] == PT_OP_EXTENDED)
		return parse_extended(bytes, size, packet);
	if (context->block_item_size && (bytes[0] & PT_OP_BIP_MASK) == PT_OP_BIP) {
		enum pt_parse_result result =
			parse_plain(PT_BIP, 1 + context->block_item_size, bytes, size, packet);

		packet->detail = bytes[0] >> 3;
		return result;
	}
	*packet = (struct pt_packet){
		.payload = bytes[0] >> 1,
		.type = bytes[0] == PT_OP_PAD ? PT_PAD : PT_TNT,
		.size = 1,
	};
	return PT_PARSED;
}

/* Timing and power packets, and the FUPs that go with them, may stand inside a PEBS block. */
static bool may_stand_in_block(enum pt_packet_type type)
{
	const uint64_t types = 1 << PT_PAD | 1 << PT_BIP | 1 << PT_FUP | 1 << PT_TSC | 1 << PT_TMA |
			       1 << PT_MTC | 1 << PT_CYC | 1 << PT_CBR | 1 << PT_MNT |
			       1 << PT_EXSTOP | 1 << PT_PWRE | 1 << PT_PWRX;

	return types >> type & 1;
}

enum pt_parse_result pt_packet_parse(struct pt_packet_context *context, const uint8_t *bytes,
				     size_t size, struct pt_packet *packet)
{
	enum pt_parse_result result = parse_in_context(context, bytes, size, packet);

	if (result != PT_PARSED)
		return result;
	if (packet->type == PT_BBP)
		context->block_item_size = packet->payload & BBP_SMALL_ITEMS ? 4 : 8;
	else if (!may_stand_in_block(packet->type))
		context->block_item_size = 0;
	return PT_PARSED;
}

size_t pt_find_psb(const uint8_t *bytes, size_t size)
{
	const uint8_t *found = size ? memmem(bytes, size, PT_PSB_BYTES, PT_PSB_SIZE) : NULL;

	if (!found)
		return size;

	/* The packet before may end in the same pattern; a PSB is the last 16 bytes of a run. */
	size_t offset = found - bytes;

	while (size - offset >= PT_PSB_SIZE + 2 &&
	       !memcmp(bytes + offset + PT_PSB_SIZE, PT_PSB_BYTES, 2))
		offset += 2;
	return offset;
}
