#include "tests/unit/unit.h"
#include "util/base/buffer.h"
#include "util/etm/lister.h"
#include "util/etm/protocol.h"

#define ASYNC 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80

static const struct etm_unit ete = { .protocol = ETM_PROTOCOL_ETE,
				     .trcidr0 = ETM_IDR0_NO_COMMIT_IN_CYCLE_COUNTS,
				     .trcidr2 = 0x1088 };

static void append_packet(void *listing, const struct etm_listed_packet *packet)
{
	buffer_printf(listing, "%s%s%s; ", packet->name, *packet->text ? " " : "", packet->text);
}

/* The listing is the same however the bytes are cut. */
static void check_listing(const char *expected, const uint8_t *bytes, size_t size)
{
	for (size_t step = 1; step <= size; step++) {
		CLEANUP(buffer_deinit) struct buffer listing = {};
		struct etm_lister *lister;

		assert_success(etm_lister_create(&ete, append_packet, &listing, &lister));
		for (size_t at = 0; at < size; at += step)
			etm_lister_push(lister, bytes + at, min_u64(step, size - at));
		etm_lister_destroy(lister);
		assert_string_equal(buffer_string(&listing), expected);
	}
}

#define assert_listing(expected, ...)                                                \
	check_listing("I_ASYNC; " expected, (const uint8_t[]){ ASYNC, __VA_ARGS__ }, \
		      sizeof((const uint8_t[]){ ASYNC, __VA_ARGS__ }))

TEST(atoms)
{
	assert_listing("I_ATOM_F1 E; I_ATOM_F2 EN; I_ATOM_F3 EEN; I_ATOM_F4 NEEE; I_ATOM_F5 NENEN; "
		       "I_ATOM_F6 EEEE; I_ATOM_F6 EEEEEEEEEEEEEEEEEEEEEEEN; ",
		       0xf7, 0xd9, 0xfb, 0xdc, 0xd6, 0xc0, 0xf4);
}

TEST(addresses_build_on_the_history)
{
	assert_listing("I_ADDR_L_64IS0 0xffff000012345678; I_ADDR_S_IS0 0xffff000012345604; "
		       "I_ADDR_S_IS0 0xffff00001235fe08; I_ADDR_MATCH 0xffff000012345678; "
		       "I_ADDR_L_32IS0 0xffff000000400000; I_ADDR_S_IS1 0xffff000000400102 T32; "
		       "I_TRACE_INFO flags=0x0; I_SRC_ADDR_S_IS0 0x4; ",
		       0x9d, 0x1e, 0x2b, 0x34, 0x12, 0, 0, 0xff, 0xff, 0x95, 1, 0x95, 0x82, 0xff,
		       0x92, 0x9a, 0, 0, 0x40, 0, 0x96, 0x81, 1, 0x01, 0, 0xb4, 1);
}

TEST(contexts_and_exceptions)
{
	assert_listing("I_CTXT EL1 AArch64 non-secure vmid=0x7 context-id=0x4d2; I_CTXT; "
		       "I_EXCEPT type=0xe at-branch-target; "
		       "I_ADDR_CTXT_L_32IS0 0x8 EL0 AArch32 secure; I_TRANS_FAIL; I_OVERFLOW; ",
		       0x81, 0xf1, 7, 0, 0, 0, 0xd2, 4, 0, 0, 0x80, 0x06, 0x5c, 0x82, 2, 0, 0, 0, 0,
		       0x06, 0x31, 0x70, 0, 5);
}

TEST(times_and_cycles)
{
	assert_listing("I_TRACE_INFO flags=0x1; I_TIMESTAMP time=0xff00000000000001; "
		       "I_TIMESTAMP time=0xff00000000000005 cycles=129; I_CCNT_F3 cycles=18; "
		       "I_CCNT_F2 cycles=31; I_CCNT_F1 cycles=144; I_CCNT_F1; ",
		       0x01, 0x09, 1, 16, 0x02, 0x81, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80,
		       0xff, 0x03, 5, 0x81, 1, 0x12, 0x0c, 0x0f, 0x0e, 0x80, 1, 0x0f);
}

TEST(a_bad_packet_loses_sync)
{
	assert_listing("I_RESERVED; I_NOT_SYNC; I_ASYNC; I_TRACE_ON; I_INCOMPLETE_EOT; ", 0x84,
		       0xf7, ASYNC, 0x04, 0x9a, 1);
}

TEST(metadata_is_read_as_it_was_written)
{
	struct etm_unit units[] = {
		{ ETM_PROTOCOL_ETMV4, 1, 0x12, -1, .trcconfigr = 1, .trcidr0 = 2, .trcidr2 = 3 },
		{ ETM_PROTOCOL_ETE, 4, 0x18, 1, .trcidr8 = 5, .trcdevarch = 0x47705a13 },
		{ ETM_PROTOCOL_PTM, 5, 0x1a, -1, .etmcr = 6, .etmidr = 0x411cf301 },
	};
	struct etm_info written = { 9, true, { .items = units, .count = ARRAY_SIZE(units) } };
	size_t count = etm_info_word_count(&written);
	AUTO_FREE uint64_t *words = xcalloc(count, sizeof(*words));
	struct etm_info info;

	etm_info_write(&written, words);
	assert_success(etm_info_parse(&info, words, count));
	assert_int_equal(info.pmu_type, 9);
	assert_int_equal(info.units.count, ARRAY_SIZE(units));
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		assert_int_equal(info.units.items[i].protocol, units[i].protocol);
		assert_int_equal(info.units.items[i].cpu, units[i].cpu);
		assert_int_equal(info.units.items[i].trace_id, units[i].trace_id);
		assert_int_equal(info.units.items[i].timestamp_source, units[i].timestamp_source);
	}
	etm_info_deinit(&info);
	while (count--) {
		assert_failure(etm_info_parse(&info, words, count), "cut short");
		etm_info_deinit(&info);
	}
}

TEST(version_0_has_blocks_of_a_fixed_size)
{
	uint64_t words[] = {
		0, 2, 0, ETM_MAGIC_ETMV3, 0, 1, 0x10, 2, 3, ETM_MAGIC_ETMV4, 1, 4, 0x80000012, 5, 6,
		7, 8, 9
	};
	struct etm_info info;

	assert_success(etm_info_parse(&info, words, ARRAY_SIZE(words)));
	assert_int_equal(info.units.items[0].etmidr, 3);
	assert_int_equal(info.units.items[1].trace_id, 0x12);
	assert_int_equal(info.units.items[1].trcidr2, 7);
	etm_info_deinit(&info);
	words[ETM_INFO_VERSION] = 3;
	assert_failure(etm_info_parse(&info, words, ARRAY_SIZE(words)), "unknown version 3");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(atoms),
		cmocka_unit_test(addresses_build_on_the_history),
		cmocka_unit_test(contexts_and_exceptions),
		cmocka_unit_test(times_and_cycles),
		cmocka_unit_test(a_bad_packet_loses_sync),
		cmocka_unit_test(metadata_is_read_as_it_was_written),
		cmocka_unit_test(version_0_has_blocks_of_a_fixed_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
