#include "util/etm/encoder.h"

#include <string.h>

#define GROUP_BITS 7
#define GROUP_MASK 0x7f
#define TIMESTAMP_GROUPS 8 /* and then a whole byte */

/* An address's first byte has bits 8:2. The second has 16:9 in a short one, else 15:9. */
#define ADDRESS_FIRST_SHIFT 2
#define ADDRESS_SECOND_SHIFT 9
#define SHORT_ADDRESS_BITS 17
#define ADDRESS_BYTES_SHIFT 16

#define PATTERN_BITS 5

struct atom_packet {
	uint8_t header;
	uint8_t count;
};

/* The first three atoms of a pattern, which go into the header in the opposite order. */
#define THREE_OF(bits)                                                              \
	{                                                                           \
		ETM_HEADER_ATOM_3 | (bits) >> 4 | ((bits) >> 2 & 2) | ((bits)&4), 3 \
	}

/* The packet that takes the most of the next five atoms, where they do not start with EEE. */
static const struct atom_packet patterns[] = {
	{ ETM_HEADER_ATOM_5_NNNNN, 5 },
	{ ETM_HEADER_ATOM_4_NNNN, 4 },
	THREE_OF(2),
	THREE_OF(3),
	THREE_OF(4),
	THREE_OF(5),
	THREE_OF(6),
	THREE_OF(7),
	THREE_OF(8),
	THREE_OF(9),
	{ ETM_HEADER_ATOM_5_NENEN, 5 },
	{ ETM_HEADER_ATOM_4_NENE, 4 },
	THREE_OF(12),
	THREE_OF(13),
	{ ETM_HEADER_ATOM_4_NEEE, 4 },
	{ ETM_HEADER_ATOM_5_NEEEE, 5 },
	THREE_OF(16),
	THREE_OF(17),
	THREE_OF(18),
	THREE_OF(19),
	{ ETM_HEADER_ATOM_4_ENEN, 4 },
	{ ETM_HEADER_ATOM_5_ENENE, 5 },
	THREE_OF(22),
	THREE_OF(23),
	THREE_OF(24),
	THREE_OF(25),
	THREE_OF(26),
	THREE_OF(27),
};

/* The oldest of @count atoms is the top bit of @atoms, and zeros follow the newest. */
static struct atom_packet choose_atom_packet(uint64_t atoms, unsigned int count)
{
	unsigned int run = min_u64(__builtin_clzll(~atoms), count - 1);
	unsigned int pattern = atoms >> (64 - PATTERN_BITS);

	if (run >= ETM_ATOM_6_LEAST_RUN) {
		run = min_u64(run, ETM_ATOM_6_LONGEST_RUN);

		uint8_t format = atoms << run >> 63 ? ETM_HEADER_ATOM_6 : ETM_HEADER_ATOM_6_THEN_N;

		return (struct atom_packet){ format | (run - ETM_ATOM_6_LEAST_RUN), run + 1 };
	}
	if (count >= PATTERN_BITS)
		return patterns[pattern];

	static const uint8_t formats[] = { 0, ETM_HEADER_ATOM_1, ETM_HEADER_ATOM_2,
					   ETM_HEADER_ATOM_3, ETM_HEADER_ATOM_3 };
	struct atom_packet three = THREE_OF(pattern);

	return (struct atom_packet){ formats[count] | (three.header - ETM_HEADER_ATOM_3),
				     min_u64(count, three.count) };
}

uint8_t *etm_encode_atoms(uint8_t *out, uint64_t atoms)
{
	unsigned int count = 63 - __builtin_clzll(atoms);

	for (atoms = atoms << (63 - count) << 1; count;) {
		struct atom_packet packet = choose_atom_packet(atoms, count);

		*out++ = packet.header;
		atoms <<= packet.count;
		count -= packet.count;
	}
	return out;
}

static void remember_address(struct etm_encoder *encoder, uint64_t address)
{
	for (size_t i = ETM_ADDRESS_HISTORY - 1; i > 0; i--)
		encoder->addresses[i] = encoder->addresses[i - 1];
	encoder->addresses[0] = address;
}

static uint8_t *encode_long_address(uint8_t *out, uint8_t header, unsigned int bits,
				    uint64_t address)
{
	*out++ = header;
	*out++ = address >> ADDRESS_FIRST_SHIFT & GROUP_MASK;
	*out++ = address >> ADDRESS_SECOND_SHIFT & GROUP_MASK;
	for (unsigned int shift = ADDRESS_BYTES_SHIFT; shift < bits; shift += 8)
		*out++ = address >> shift;
	return out;
}

static uint8_t *encode_address(const struct etm_encoder *encoder, uint8_t *out, uint64_t address)
{
	uint64_t changed = address ^ encoder->addresses[0];

	for (size_t i = 0; i < ETM_ADDRESS_HISTORY; i++) {
		if (encoder->addresses[i] == address) {
			*out = ETM_HEADER_ADDRESS_MATCH | i;
			return out + 1;
		}
	}
	if (changed >> 32)
		return encode_long_address(out, ETM_HEADER_ADDRESS_64_IS0, 64, address);
	if (changed >> SHORT_ADDRESS_BITS)
		return encode_long_address(out, ETM_HEADER_ADDRESS_32_IS0, 32, address);

	bool continued = changed >> ADDRESS_SECOND_SHIFT;

	*out++ = ETM_HEADER_ADDRESS_SHORT_IS0;
	*out++ = (address >> ADDRESS_FIRST_SHIFT & GROUP_MASK) | (continued ? ETM_CONTINUED : 0);
	if (continued)
		*out++ = address >> ADDRESS_SECOND_SHIFT;
	return out;
}

uint8_t *etm_encode_target(struct etm_encoder *encoder, uint8_t *out, uint64_t address)
{
	out = encode_address(encoder, out, address);
	remember_address(encoder, address);
	return out;
}

uint8_t *etm_encode_exception(struct etm_encoder *encoder, uint8_t *out, enum etm_exception type,
			      uint64_t address)
{
	*out++ = ETM_HEADER_EXCEPTION;
	*out++ = ETM_EXCEPTION_INFO(type);
	remember_address(encoder, address);
	return encode_long_address(out, ETM_HEADER_ADDRESS_64_IS0, 64, address);
}

uint8_t *etm_encode_position(struct etm_encoder *encoder, uint8_t *out, uint64_t address)
{
	remember_address(encoder, address);
	out = encode_long_address(out, ETM_HEADER_ADDRESS_CONTEXT_64_IS0, 64, address);
	*out = ETM_CONTEXT_AARCH64 | ETM_CONTEXT_NON_SECURE;
	return out + 1;
}

uint8_t *etm_encode_sync(struct etm_encoder *encoder, uint8_t *out)
{
	static const uint8_t sync[] = {
		[ETM_ASYNC_SIZE - 1] = ETM_ASYNC_END, ETM_HEADER_TRACE_INFO, ETM_INFO_HAS_FLAGS, 0
	};

	*encoder = (struct etm_encoder){ 0 };
	return mempcpy(out, sync, sizeof(sync));
}

uint8_t *etm_encode_trace_on(uint8_t *out)
{
	*out = ETM_HEADER_TRACE_ON;
	return out + 1;
}

uint8_t *etm_encode_filler(uint8_t *out)
{
	*out = ETM_HEADER_SAME_CONTEXT;
	return out + 1;
}

/* A timestamp leaves out the upper groups that it shares with the last one. */
uint8_t *etm_encode_time(struct etm_encoder *encoder, uint8_t *out, uint64_t time)
{
	uint64_t changed = encoder->has_time ? time ^ encoder->time : UINT64_MAX;

	encoder->time = time;
	encoder->has_time = true;
	*out++ = ETM_HEADER_TIMESTAMP;
	for (size_t i = 0; i < TIMESTAMP_GROUPS; i++, time >>= GROUP_BITS) {
		changed >>= GROUP_BITS;
		*out++ = (time & GROUP_MASK) | (changed ? ETM_CONTINUED : 0);
		if (!changed)
			return out;
	}
	*out = time;
	return out + 1;
}
