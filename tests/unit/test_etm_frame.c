#include "tests/unit/unit.h"
#include "util/etm/frame.h"

#define ID(id) ((id) << 1 | ETM_FRAME_NEW_ID)
#define FULL_SYNC 0xff, 0xff, 0xff, 0x7f
#define HALF_SYNC 0xff, 0x7f
#define BARRIER FULL_SYNC, FULL_SYNC, FULL_SYNC, FULL_SYNC
/* The bytes 1 to 14 for id 0x10. */
#define FIRST_FRAME ID(0x10), 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 0

#define assert_stream(deformatter, id, ...)                                     \
	do {                                                                    \
		const uint8_t expected[] = { __VA_ARGS__ };                     \
		const struct buffer *stream = &(deformatter).streams[id];       \
		assert_int_equal(stream->size, sizeof(expected));               \
		assert_memory_equal(stream->bytes, expected, sizeof(expected)); \
	} while (0)

#define DEFORMATTER(name, framing)                                   \
	CLEANUP(etm_deformatter_deinit) struct etm_deformatter name; \
	etm_deformatter_init(&(name), framing)

TEST(flags_complete_data_and_delay_ids)
{
	static const uint8_t frames[][ETM_FRAME_SIZE] = {
		{ 2, 2, ID(0x10), 1, 2, 4, ID(0x11), 5, 6, 7, ID(0), 0, 0, 0, ID(0x10), 0x0c },
		{ 8, 9, ID(0x7d), 0, ID(0x11), 3, ID(0), 0 },
	};
	DEFORMATTER(deformatter, ETM_FRAMING_MEMORY);

	assert_int_equal(etm_deformat(&deformatter, *frames, sizeof(frames)), sizeof(frames));
	assert_stream(deformatter, 0x10, 1, 3, 4, 5, 8, 9);
	assert_stream(deformatter, 0x11, 6, 7, 3);
	assert_int_equal(deformatter.streams[0].size + deformatter.streams[0x7d].size, 0);
}

TEST(a_barrier_stops_the_call_and_forgets_the_id)
{
	static const uint8_t frames[3][ETM_FRAME_SIZE] = { { FIRST_FRAME }, { BARRIER }, { 2, 2 } };
	DEFORMATTER(deformatter, ETM_FRAMING_MEMORY);

	assert_int_equal(etm_detect_framing((const uint8_t *)frames, sizeof(frames)),
			 ETM_FRAMING_MEMORY);
	assert_int_equal(etm_deformat(&deformatter, (const uint8_t *)frames, sizeof(frames)),
			 2 * ETM_FRAME_SIZE);
	assert_true(deformatter.at_barrier);
	assert_int_equal(etm_deformat(&deformatter, frames[2], ETM_FRAME_SIZE), ETM_FRAME_SIZE);
	assert_false(deformatter.at_barrier);
	assert_int_equal(deformatter.streams[0x10].size, 14);
}

TEST(a_port_capture_is_aligned_by_its_syncs)
{
	static const uint8_t bytes[] = { 9, 9, 9, FULL_SYNC, BARRIER,	ID(0x10), 1, HALF_SYNC,
					 2, 3, 4, 0xff,	     HALF_SYNC, ID(0),	  0, 0,
					 0, 0, 0, 0,	     0,		0,	  0, FULL_SYNC };
	DEFORMATTER(deformatter, ETM_FRAMING_PORT);

	assert_int_equal(etm_detect_framing(bytes, sizeof(bytes)), ETM_FRAMING_PORT);
	assert_int_equal(etm_deformat(&deformatter, bytes, sizeof(bytes)), sizeof(bytes));
	assert_stream(deformatter, 0x10, 1, 2, 3, 4, 0xff);
}

/* Whole, in pieces without vectors, and byte by byte, which has no fast path at all. */
TEST(every_path_gives_the_same_streams)
{
	uint8_t frames[600 * ETM_FRAME_SIZE];
	uint64_t seed = 1;
	DEFORMATTER(whole, ETM_FRAMING_MEMORY);
	DEFORMATTER(portable, ETM_FRAMING_MEMORY);
	DEFORMATTER(bytewise, ETM_FRAMING_MEMORY);

	for (size_t at = 0; at < sizeof(frames); at++) {
		frames[at] = random_next(&seed);
		if (at % 2 == 0)
			frames[at] = random_next(&seed) % 60 ? frames[at] & ~1 : ID(frames[at] % 4);
		etm_deformat(&bytewise, &frames[at], 1);
	}
	etm_deformat(&whole, frames, sizeof(frames));
	portable.copy_plain_frames = etm_copy_plain_frames;
	for (size_t at = 0; at < sizeof(frames);)
		at += etm_deformat(&portable, frames + at,
				   min_u64(random_next(&seed) % 200, sizeof(frames) - at));
	for (size_t id = 1; id < 4; id++) {
		const struct buffer *expected = &bytewise.streams[id];

		assert_true(expected->size > 500);
		assert_int_equal(whole.streams[id].size, expected->size);
		assert_int_equal(portable.streams[id].size, expected->size);
		assert_memory_equal(whole.streams[id].bytes, expected->bytes, expected->size);
		assert_memory_equal(portable.streams[id].bytes, expected->bytes, expected->size);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(flags_complete_data_and_delay_ids),
		cmocka_unit_test(a_barrier_stops_the_call_and_forgets_the_id),
		cmocka_unit_test(a_port_capture_is_aligned_by_its_syncs),
		cmocka_unit_test(every_path_gives_the_same_streams),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
