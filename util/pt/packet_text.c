#include "util/pt/packet_text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static const char *const names[PT_PACKET_TYPES] = {
	[PT_PAD] = "PAD",
	[PT_TNT] = "TNT",
	[PT_TIP] = "TIP",
	[PT_TIP_PGE] = "TIP.PGE",
	[PT_TIP_PGD] = "TIP.PGD",
	[PT_FUP] = "FUP",
	[PT_MODE_EXEC] = "MODE.Exec",
	[PT_MODE_TSX] = "MODE.TSX",
	[PT_PSB] = "PSB",
	[PT_PSBEND] = "PSBEND",
	[PT_OVF] = "OVF",
	[PT_TRACESTOP] = "TraceSTOP",
	[PT_TSC] = "TSC",
	[PT_TMA] = "TMA",
	[PT_MTC] = "MTC",
	[PT_CYC] = "CYC",
	[PT_CBR] = "CBR",
	[PT_PIP] = "PIP",
	[PT_VMCS] = "VMCS",
	[PT_MNT] = "MNT",
	[PT_PTW] = "PTWRITE",
	[PT_EXSTOP] = "EXSTOP",
	[PT_MWAIT] = "MWAIT",
	[PT_PWRE] = "PWRE",
	[PT_PWRX] = "PWRX",
	[PT_BBP] = "BBP",
	[PT_BIP] = "BIP",
	[PT_BEP] = "BEP",
	[PT_CFE] = "CFE",
	[PT_EVD] = "EVD",
	[PT_TRIG] = "TRIG",
};

const char *pt_packet_name(enum pt_packet_type type)
{
	return names[type];
}

PRINTF_LIKE(1, 2) static struct pt_packet_text text_of(const char *format, ...)
{
	struct pt_packet_text result;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result.text, sizeof(result.text), format, arguments);
	va_end(arguments);
	return result;
}

static unsigned int bits(const struct pt_packet *packet, unsigned int first, unsigned int count)
{
	return packet->payload >> first & low_bits(count);
}

static struct pt_packet_text describe_tnt(uint64_t payload)
{
	struct pt_packet_text result = { 0 };
	int count = 63 - __builtin_clzll(payload);

	for (int i = 0; i < count; i++)
		result.text[i] = payload >> (count - 1 - i) & 1 ? 'T' : 'N';
	return result;
}

static struct pt_packet_text describe_ip(const struct pt_packet *packet, uint64_t *last_ip)
{
	if (packet->detail == PT_IP_SUPPRESSED)
		return text_of("no ip");
	*last_ip = pt_ip_expand(*last_ip, packet->detail, packet->payload);
	return text_of("0x%" PRIx64, *last_ip);
}

static int address_width(uint64_t mode)
{
	if (mode & PT_MODE_EXEC_64)
		return 64;
	return mode & PT_MODE_EXEC_32 ? 32 : 16;
}

/* Power events, PEBS blocks and event trace. */
static struct pt_packet_text describe_event(const struct pt_packet *packet)
{
	switch (packet->type) {
	case PT_PTW:
		return text_of("0x%" PRIx64 " IP:%d", packet->payload, packet->fup_follows);
	case PT_EXSTOP:
	case PT_BEP:
		return text_of("IP:%d", packet->fup_follows);
	case PT_MWAIT:
		return text_of("Hints 0x%x Extensions 0x%x", bits(packet, 0, 8),
			       bits(packet, 32, 2));
	case PT_PWRE:
		return text_of("HW:%u CState:%u Sub-CState:%u", bits(packet, 7, 1),
			       bits(packet, 12, 4), bits(packet, 8, 4));
	case PT_PWRX:
		return text_of("Last CState:%u Deepest CState:%u Wake Reason 0x%x",
			       bits(packet, 4, 4), bits(packet, 0, 4), bits(packet, 8, 4));
	case PT_BBP:
		return text_of("SZ %d-byte Type 0x%x", bits(packet, 7, 1) ? 4 : 8,
			       bits(packet, 0, 5));
	case PT_BIP:
		return text_of("ID 0x%02x Value 0x%" PRIx64, packet->detail, packet->payload);
	case PT_CFE:
		return text_of("IP:%d Type 0x%02x Vector 0x%x", packet->fup_follows,
			       bits(packet, 0, 5), bits(packet, 8, 8));
	case PT_EVD:
		return text_of("Type 0x%02x Payload 0x%" PRIx64, packet->detail, packet->payload);
	default:
		return text_of("0x%" PRIx64, packet->payload);
	}
}

struct pt_packet_text pt_packet_describe(const struct pt_packet *packet, uint64_t *last_ip)
{
	switch (packet->type) {
	case PT_PSB:
	case PT_OVF:
		*last_ip = 0;
		return (struct pt_packet_text){ 0 };
	case PT_PAD:
	case PT_PSBEND:
	case PT_TRACESTOP:
		return (struct pt_packet_text){ 0 };
	case PT_TNT:
		return describe_tnt(packet->payload);
	case PT_TIP:
	case PT_TIP_PGE:
	case PT_TIP_PGD:
	case PT_FUP:
		return describe_ip(packet, last_ip);
	case PT_MODE_EXEC:
		return text_of("IF:%d %d", !!(packet->payload & PT_MODE_EXEC_INTERRUPTS),
			       address_width(packet->payload));
	case PT_MODE_TSX:
		return text_of("TXAbort:%d InTX:%d", !!(packet->payload & PT_MODE_TSX_ABORT),
			       !!(packet->payload & PT_MODE_TSX_ACTIVE));
	case PT_TMA:
		return text_of("CTC 0x%x FC 0x%x", bits(packet, 0, 16), bits(packet, 24, 9));
	case PT_CBR:
		return text_of("0x%x", bits(packet, 0, 8));
	case PT_PIP:
		return text_of("CR3 0x%" PRIx64 " (NR=%u)", packet->payload >> 1 << 5,
			       bits(packet, 0, 1));
	default:
		return describe_event(packet);
	}
}
