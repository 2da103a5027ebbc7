/* Intel PT packets, as the Intel SDM's chapter on Processor Trace defines them. */
#pragma once

#include "util/base/cursor.h"

/* First bytes. Any other even byte is a short TNT. */
#define PT_OP_PAD 0x00
#define PT_OP_EXTENDED 0x02
#define PT_OP_TSC 0x19
#define PT_OP_MTC 0x59
#define PT_OP_MODE 0x99
#define PT_OP_TRIG 0xd9
#define PT_OP_CYC_MASK 0x03
#define PT_OP_CYC 0x03
#define PT_CYC_SHIFT 3
#define PT_CYC_CONTINUES 0x04 /* in later bytes it is bit 0 */
#define PT_OP_BIP_MASK 0x07   /* only between BBP and BEP, where it displaces TNT */
#define PT_OP_BIP 0x04

/* First bytes of packets with an IP. The upper three bits are an enum pt_ip_form. */
#define PT_OP_IP_MASK 0x1f
#define PT_OP_TIP_PGD 0x01
#define PT_OP_TIP 0x0d
#define PT_OP_TIP_PGE 0x11
#define PT_OP_FUP 0x1d
#define PT_IP_FORM_SHIFT 5

/* Second bytes, after PT_OP_EXTENDED. */
#define PT_EXT_CBR 0x03
#define PT_EXT_CFE 0x13
#define PT_EXT_PWRE 0x22
#define PT_EXT_PSBEND 0x23
#define PT_EXT_BEP 0x33
#define PT_EXT_PIP 0x43
#define PT_EXT_EVD 0x53
#define PT_EXT_EXSTOP 0x62
#define PT_EXT_BBP 0x63
#define PT_EXT_TMA 0x73
#define PT_EXT_PSB 0x82
#define PT_EXT_TRACESTOP 0x83
#define PT_EXT_PWRX 0xa2
#define PT_EXT_TNT_LONG 0xa3
#define PT_EXT_MWAIT 0xc2
#define PT_EXT_MNT 0xc3
#define PT_EXT_VMCS 0xc8
#define PT_EXT_OVF 0xf3
#define PT_EXT_PTW 0x12
#define PT_EXT_PTW_WIDE 0x20
#define PT_EXT_FUP_FOLLOWS 0x80 /* in PTW, EXSTOP and BEP, and in CFE's third byte */

/* MODE's second byte. */
#define PT_MODE_LEAF_MASK 0xe0
#define PT_MODE_LEAF_EXEC 0x00
#define PT_MODE_LEAF_TSX 0x20
#define PT_MODE_EXEC_64 0x01
#define PT_MODE_EXEC_32 0x02
#define PT_MODE_EXEC_INTERRUPTS 0x04
#define PT_MODE_TSX_ACTIVE 0x01
#define PT_MODE_TSX_ABORT 0x02

#define PT_PSB_BYTES "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define PT_PSB_SIZE 16
#define PT_TSC_SIZE 8
#define PT_MTC_SIZE 2
#define PT_LONG_TNT_SIZE 8
#define PT_PIP_SIZE 8
#define PT_VMCS_SIZE 7
#define PT_MAX_PACKET_SIZE PT_PSB_SIZE
#define PT_SHORT_TNT_BITS 6
#define PT_LONG_TNT_BITS 47
#define PT_RETURN_STACK_DEPTH 64

/* How much of an IP a packet holds. The UPDATE forms replace the low bits of the last IP. */
enum pt_ip_form {
	PT_IP_SUPPRESSED = 0,
	PT_IP_UPDATE_16 = 1,
	PT_IP_UPDATE_32 = 2,
	PT_IP_EXTEND_48 = 3,
	PT_IP_UPDATE_48 = 4,
	PT_IP_FULL = 6,
};

/* The comments say what ->payload holds, where that is not the bytes after the opcode. */
enum pt_packet_type {
	PT_PAD,
	PT_TNT, /* outcomes, oldest highest, under a stop bit */
	PT_TIP,
	PT_TIP_PGE,
	PT_TIP_PGD,
	PT_FUP,
	PT_MODE_EXEC,
	PT_MODE_TSX,
	PT_PSB,
	PT_PSBEND,
	PT_OVF,
	PT_TRACESTOP,
	PT_TSC,
	PT_TMA,
	PT_MTC,
	PT_CYC, /* cycles */
	PT_CBR,
	/* The flow does not depend on the rest. */
	PT_PIP,
	PT_VMCS,
	PT_MNT,
	PT_PTW,
	PT_EXSTOP,
	PT_MWAIT,
	PT_PWRE,
	PT_PWRX,
	PT_BBP,
	PT_BIP,
	PT_BEP,
	PT_CFE,
	PT_EVD, /* without the type byte, which is in ->detail */
	PT_TRIG,
	PT_PACKET_TYPES,
};

struct pt_packet {
	uint64_t payload;
	enum pt_packet_type type;
	uint8_t size;
	uint8_t detail; /* an IP's form; the bytes in a PTW; the id of a BIP; the type of an EVD */
	bool fup_follows; /* the next FUP says where this packet's event happened */
};

/* What parsing must remember between packets. It is zero at a PSB. */
struct pt_packet_context {
	uint8_t block_item_size; /* 4 or 8 inside a PEBS block, else 0 */
};

enum pt_parse_result {
	PT_PARSED,
	PT_TRUNCATED,
	PT_INVALID,
};

/* Parses the packet that starts the @size bytes, of which there is at least one. */
enum pt_parse_result pt_packet_parse(struct pt_packet_context *context, const uint8_t *bytes,
				     size_t size, struct pt_packet *packet);

/* The offset of the first whole PSB, or @size if there is none. */
size_t pt_find_psb(const uint8_t *bytes, size_t size);

/* The payload's size for each form; reserved forms have none either. */
static inline unsigned int pt_ip_size(unsigned int form)
{
	return 0x08066420 >> (4 * form) & 0xf;
}

/* @payload may have other bytes above its own. @form is neither suppressed nor reserved. */
static inline uint64_t pt_ip_expand(uint64_t last_ip, unsigned int form, uint64_t payload)
{
	static const uint64_t masks[8] = {
		[PT_IP_UPDATE_16] = UINT16_MAX,
		[PT_IP_UPDATE_32] = UINT32_MAX,
		[PT_IP_EXTEND_48] = UINT64_MAX >> 16,
		[PT_IP_UPDATE_48] = UINT64_MAX >> 16,
		[PT_IP_FULL] = UINT64_MAX,
	};
	/* Forms alternate at random, so this is written not to branch on them. */
	uint64_t extends = -(uint64_t)(form == PT_IP_EXTEND_48);
	uint64_t upper = (sign_extend(payload, 48) & extends) | (last_ip & ~extends);

	return (upper & ~masks[form]) | (payload & masks[form]);
}
