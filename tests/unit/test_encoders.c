/* What the encoders write, the packet parsers read back. */

#include "tests/unit/unit.h"
#include "util/etm/encoder.h"
#include "util/etm/packet.h"
#include "util/pt/encoder.h"

#define ROUNDS 20000
#define ROOM 128

/* Any number of bits under a stop bit: all kinds of runs and patterns come up. */
static uint64_t random_outcomes(uint64_t *seed)
{
	unsigned int count = random_next(seed) % 64;
	uint64_t bits = random_next(seed);

	for (int denser = random_next(seed) % 6; denser > 0; denser--)
		bits |= random_next(seed);
	return UINT64_C(1) << count | (bits & low_bits(count));
}

/* Shares a random number of its upper bits with @last. */
static uint64_t random_near(uint64_t *seed, uint64_t last)
{
	return last ^ (random_next(seed) & low_bits(random_next(seed) % 65));
}

static uint64_t append_outcomes(uint64_t outcomes, uint64_t more)
{
	unsigned int count = 63 - __builtin_clzll(more);

	return outcomes << count | (more & low_bits(count));
}

static struct pt_packet parse_pt(const uint8_t **next, const uint8_t *end)
{
	struct pt_packet_context context = { 0 };
	struct pt_packet packet;

	assert_int_equal(pt_packet_parse(&context, *next, end - *next, &packet), PT_PARSED);
	*next += packet.size;
	return packet;
}

static struct etm_packet parse_etm(struct etm_parser *parser, const uint8_t **next,
				   const uint8_t *end)
{
	struct etm_packet packet;

	assert_true(etm_parse(parser, *next, end - *next, &packet));
	*next += packet.size;
	return packet;
}

static struct etm_parser parser_for_encoder(void)
{
	struct etm_parser parser;

	etm_parser_init(&parser, &(struct etm_unit){ .protocol = ETM_PROTOCOL_ETMV4,
						     .trcidr0 = ETM_ENCODER_TRCIDR0,
						     .trcidr1 = ETM_ENCODER_TRCIDR1,
						     .trcidr2 = ETM_ENCODER_TRCIDR2 });
	return parser;
}

TEST(pt_outcomes_come_back)
{
	uint8_t bytes[ROOM];

	for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
		uint64_t outcomes = random_outcomes(&seed), parsed = 1;
		const uint8_t *end = pt_encode_outcomes(bytes, outcomes);

		for (const uint8_t *next = bytes; next < end;) {
			struct pt_packet packet = parse_pt(&next, end);

			assert_int_equal(packet.type, PT_TNT);
			parsed = append_outcomes(parsed, packet.payload);
		}
		assert_int_equal(parsed, outcomes);
	}
}

TEST(pt_full_tnts_are_those_of_any_outcomes)
{
	const unsigned int count = 10 * PT_SHORT_TNT_BITS;
	uint8_t expected[ROOM], bytes[ROOM];

	for (uint64_t round = 0, seed = 4; round < ROUNDS; round++) {
		uint64_t outcomes =
			UINT64_C(1) << count | (random_outcomes(&seed) & low_bits(count));
		size_t size = pt_encode_outcomes(expected, outcomes) - expected;

		assert_ptr_equal(pt_encode_full_tnts(bytes, outcomes, count), bytes + size);
		assert_memory_equal(bytes, expected, size);
	}
}

TEST(pt_targets_come_back_from_the_fewest_bytes)
{
	struct pt_encoder encoder = { 0 };
	uint8_t bytes[ROOM];

	for (uint64_t round = 0, seed = 2, last = 0; round < ROUNDS; round++) {
		uint64_t ip = random_near(&seed, round % 16 ? last : 0);
		const uint8_t *next = bytes, *end = pt_encode_target(&encoder, bytes, ip);
		struct pt_packet packet = parse_pt(&next, end);

		assert_int_equal(packet.type, PT_TIP);
		assert_ptr_equal(next, end);
		assert_int_equal(pt_ip_expand(last, packet.detail, packet.payload), ip);
		assert_int_equal(packet.size == 3, (ip ^ last) <= UINT16_MAX);
		assert_int_equal(packet.size <= 5, (ip ^ last) <= UINT32_MAX);
		last = ip;
	}
}

TEST(pt_compresses_only_returns_that_every_decoder_can_follow)
{
	struct pt_encoder encoder = { 0 };
	uint8_t bytes[ROOM];

	for (uint64_t call = 0; call <= PT_RETURN_STACK_DEPTH; call++)
		pt_encoder_call(&encoder, call);
	for (uint64_t call = PT_RETURN_STACK_DEPTH; call > 0; call--)
		assert_true(pt_encoder_return(&encoder, call));
	assert_false(pt_encoder_return(&encoder, 0));

	pt_encoder_call(&encoder, 1);
	assert_false(pt_encoder_return(&encoder, 2));
	assert_false(pt_encoder_return(&encoder, 1));

	pt_encoder_call(&encoder, 1);
	pt_encode_sync(&encoder, bytes, 0, 0x1000);
	assert_false(pt_encoder_return(&encoder, 1));
}

TEST(etm_atoms_come_back)
{
	struct etm_parser parser = parser_for_encoder();
	uint8_t bytes[ROOM];

	for (uint64_t round = 0, seed = 3; round < ROUNDS; round++) {
		uint64_t atoms = random_outcomes(&seed), parsed = 1;
		const uint8_t *end = etm_encode_atoms(bytes, atoms);

		for (const uint8_t *next = bytes; next < end;) {
			struct etm_packet packet = parse_etm(&parser, &next, end);

			assert_int_equal(packet.type, ETM_PACKET_ATOMS);
			parsed = parsed << packet.atoms.count | packet.atoms.outcomes;
		}
		assert_int_equal(parsed, atoms);
	}
}

TEST(etm_addresses_and_times_come_back)
{
	struct etm_parser parser = parser_for_encoder();
	struct etm_encoder encoder = { 0 };
	uint8_t bytes[ROOM];
	uint64_t address = 0, time = 0;

	for (uint64_t round = 0, seed = 4; round < ROUNDS; round++) {
		address = round % 5 ? random_near(&seed, address) & ~UINT64_C(3) :
				      encoder.addresses[round % ETM_ADDRESS_HISTORY];
		time = random_near(&seed, time);

		uint8_t *end = round % 50 ? etm_encode_target(&encoder, bytes, address) :
					    etm_encode_position(&encoder, bytes, address);
		const uint8_t *next = bytes;

		end = etm_encode_time(&encoder, end, time);
		assert_int_equal(parse_etm(&parser, &next, end).address, address);
		assert_int_equal(parse_etm(&parser, &next, end).value, time);
		assert_ptr_equal(next, end);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pt_outcomes_come_back),
		cmocka_unit_test(pt_full_tnts_are_those_of_any_outcomes),
		cmocka_unit_test(pt_targets_come_back_from_the_fewest_bytes),
		cmocka_unit_test(pt_compresses_only_returns_that_every_decoder_can_follow),
		cmocka_unit_test(etm_atoms_come_back),
		cmocka_unit_test(etm_addresses_and_times_come_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
