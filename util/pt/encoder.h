/*
 * Writes Intel PT packets.
 *
 * Each function writes at @out and returns the end of what it wrote. It may overwrite up to
 * PT_ENCODER_SLACK bytes after that end. A zeroed encoder is ready for its first sync point.
 */
#pragma once

#include "util/pt/packet.h"

#define PT_ENCODER_SLACK 8

struct pt_encoder {
	uint64_t last_ip;
	/* The return addresses that a decoder knows too: circular, from ->top down to a 0. */
	uint64_t top;
	uint64_t returns[PT_RETURN_STACK_DEPTH];
};

uint8_t *pt_encode_time(uint8_t *out, uint64_t tsc);
/* A PSB+ while trace is off, and one while it is on and @ip is the next instruction. */
uint8_t *pt_encode_idle_sync(struct pt_encoder *encoder, uint8_t *out, uint64_t tsc);
uint8_t *pt_encode_sync(struct pt_encoder *encoder, uint8_t *out, uint64_t tsc, uint64_t ip);

/* Trace goes on at @ip, in 64-bit code. */
uint8_t *pt_encode_enable(struct pt_encoder *encoder, uint8_t *out, uint64_t ip);
/* Trace goes off at the next far branch. */
uint8_t *pt_encode_disable(uint8_t *out);
/* Trace goes off before the instruction at @ip. It needs nothing from earlier packets. */
uint8_t *pt_encode_interrupt(struct pt_encoder *encoder, uint8_t *out, uint64_t ip);

/* A packet with the IP in a form that does not depend on the last one. */
uint8_t *pt_encode_whole_ip(struct pt_encoder *encoder, uint8_t *out, uint8_t opcode, uint64_t ip);

/* A short TNT packet for the lowest outcomes, of which there are enough to fill it. */
static inline uint8_t pt_full_tnt(uint64_t outcomes)
{
	return (outcomes | 1 << PT_SHORT_TNT_BITS) << 1;
}

/* pt_encode_outcomes() without a branch, for a constant @count that fills its last packet. */
static inline uint8_t *pt_encode_full_tnts(uint8_t *out, uint64_t outcomes, unsigned int count)
{
#pragma GCC unroll 10
	for (; count; count -= PT_SHORT_TNT_BITS)
		*out++ = pt_full_tnt(outcomes >> (count - PT_SHORT_TNT_BITS));
	return out;
}

/* Short TNT packets for @outcomes: any number of bits, oldest highest, under a stop bit. */
static inline uint8_t *pt_encode_outcomes(uint8_t *out, uint64_t outcomes)
{
	if (outcomes >> (PT_SHORT_TNT_BITS + 1)) {
		unsigned int count = 63 - __builtin_clzll(outcomes);

		do {
			count -= PT_SHORT_TNT_BITS;
			*out++ = pt_full_tnt(outcomes >> count);
		} while (count > PT_SHORT_TNT_BITS);
		outcomes = 1 << count | (outcomes & ((1 << count) - 1));
	}
	/* Written even when it is empty, which saves a branch that is hard to predict. */
	*out = outcomes << 1;
	return out + (outcomes > 1);
}

static inline uint8_t *pt_encode_ip(struct pt_encoder *encoder, uint8_t *out, uint8_t opcode,
				    enum pt_ip_form form, uint64_t ip)
{
	uint64_t payload = htole64(ip);

	encoder->last_ip = ip;
	*out = opcode | form << PT_IP_FORM_SHIFT;
	memcpy(out + 1, &payload, sizeof(payload));
	return out + 1 + pt_ip_size(form);
}

static inline bool pt_encoder_is_near(const struct pt_encoder *encoder, uint64_t ip)
{
	return !((ip ^ encoder->last_ip) >> 32);
}

/* pt_encode_target() for an @ip that is near, without a branch. */
static inline uint8_t *pt_encode_near_target(struct pt_encoder *encoder, uint8_t *out, uint64_t ip)
{
	bool wide = (ip ^ encoder->last_ip) > UINT16_MAX;

	return pt_encode_ip(encoder, out, PT_OP_TIP, PT_IP_UPDATE_16 + wide, ip);
}

/* The TIP of an indirect branch, with as few bytes of @ip as it takes. */
static inline uint8_t *pt_encode_target(struct pt_encoder *encoder, uint8_t *out, uint64_t ip)
{
	if (pt_encoder_is_near(encoder, ip))
		return pt_encode_near_target(encoder, out, ip);
	if ((ip ^ encoder->last_ip) >> 48)
		return pt_encode_whole_ip(encoder, out, PT_OP_TIP, ip);
	return pt_encode_ip(encoder, out, PT_OP_TIP, PT_IP_UPDATE_48, ip);
}

/* Notes a call, but not one to the next instruction, which decoders do not count as a call. */
static inline void pt_encoder_call(struct pt_encoder *encoder, uint64_t return_address)
{
	encoder->top = (encoder->top + 1) % PT_RETURN_STACK_DEPTH;
	encoder->returns[encoder->top] = return_address;
}

/*
 * Notes a return to @target. True if it is compressed, to a taken outcome; else it needs a TIP.
 * Decoders disagree on whether such a TIP pops their stack, so nothing older is relied on again.
 */
static inline bool pt_encoder_return(struct pt_encoder *encoder, uint64_t target)
{
	uint64_t expected = encoder->returns[encoder->top];

	encoder->returns[encoder->top] = 0;
	if (unlikely(expected != target || !expected))
		return false;
	encoder->top = (encoder->top - 1) % PT_RETURN_STACK_DEPTH;
	return true;
}

/* No return to a call that was noted so far will be compressed. */
static inline void pt_encoder_forget_calls(struct pt_encoder *encoder)
{
	encoder->returns[encoder->top] = 0;
}
