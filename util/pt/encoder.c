#include "util/pt/encoder.h"

static uint8_t *encode_pair(uint8_t *out, uint8_t first, uint8_t second)
{
	out[0] = first;
	out[1] = second;
	return out + 2;
}

static uint8_t *encode_64_bit_mode(uint8_t *out)
{
	return encode_pair(out, PT_OP_MODE, PT_MODE_LEAF_EXEC | PT_MODE_EXEC_64);
}

uint8_t *pt_encode_time(uint8_t *out, uint64_t tsc)
{
	uint64_t packet = htole64(tsc << 8 | PT_OP_TSC);

	return mempcpy(out, &packet, PT_TSC_SIZE);
}

uint8_t *pt_encode_whole_ip(struct pt_encoder *encoder, uint8_t *out, uint8_t opcode, uint64_t ip)
{
	bool canonical = (uint64_t)sign_extend(ip, 48) == ip;

	return pt_encode_ip(encoder, out, opcode, canonical ? PT_IP_EXTEND_48 : PT_IP_FULL, ip);
}

static uint8_t *begin_sync(struct pt_encoder *encoder, uint8_t *out, uint64_t tsc)
{
	encoder->last_ip = 0;
	pt_encoder_forget_calls(encoder);
	return pt_encode_time(mempcpy(out, PT_PSB_BYTES, PT_PSB_SIZE), tsc);
}

uint8_t *pt_encode_idle_sync(struct pt_encoder *encoder, uint8_t *out, uint64_t tsc)
{
	return encode_pair(begin_sync(encoder, out, tsc), PT_OP_EXTENDED, PT_EXT_PSBEND);
}

/* The first IP after a PSB is always whole: perf 6.1 does not clear its last IP there. */
uint8_t *pt_encode_sync(struct pt_encoder *encoder, uint8_t *out, uint64_t tsc, uint64_t ip)
{
	out = encode_64_bit_mode(begin_sync(encoder, out, tsc));
	out = pt_encode_whole_ip(encoder, out, PT_OP_FUP, ip);
	return encode_pair(out, PT_OP_EXTENDED, PT_EXT_PSBEND);
}

uint8_t *pt_encode_enable(struct pt_encoder *encoder, uint8_t *out, uint64_t ip)
{
	/* A decoder that starts at an idle sync point has not been told the mode. */
	if (!encoder->last_ip)
		out = encode_64_bit_mode(out);
	return pt_encode_whole_ip(encoder, out, PT_OP_TIP_PGE, ip);
}

uint8_t *pt_encode_disable(uint8_t *out)
{
	*out = PT_OP_TIP_PGD | PT_IP_SUPPRESSED << PT_IP_FORM_SHIFT;
	return out + 1;
}

uint8_t *pt_encode_interrupt(struct pt_encoder *encoder, uint8_t *out, uint64_t ip)
{
	return pt_encode_disable(pt_encode_whole_ip(encoder, out, PT_OP_FUP, ip));
}
