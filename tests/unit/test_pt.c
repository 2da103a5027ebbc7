#include "tests/unit/unit.h"
#include "util/base/avx2.h"
#include "util/base/buffer.h"
#include "util/pt/ring.h"
#include "util/pt/state.h"

static const struct pt_clock_config clock_config = {
	.conv = { .multiplier = 1, .has_zero = true },
	.tsc_ticks = 100,
	.crystal_ticks = 1,
	.mtc_shift = 3,
	.nominal_ratio = 24,
};

TEST(the_clock_follows_mtc_across_its_wrap_and_cyc_across_a_change_of_ratio)
{
	struct pt_clock clock = { 0 };

	assert_int_equal(pt_clock_time(&clock, &clock_config), 0);
	pt_clock_take_tsc(&clock, 1000000, 0);
	/* 5 crystal ticks into period 0xff, and 40 TSC ticks into that one. */
	pt_clock_take_tma(&clock, &clock_config, (0xff << 3 | 5) | UINT64_C(40) << 24);
	pt_clock_take_mtc(&clock, 0x01);
	assert_int_equal(pt_clock_time(&clock, &clock_config), 1000000 - 40 + 11 * 100);

	pt_clock_take_cbr(&clock, &clock_config, 48);
	clock.cycles += 100;
	pt_clock_take_cbr(&clock, &clock_config, 12);
	clock.cycles += 400;
	assert_int_equal(pt_clock_time(&clock, &clock_config), 1001060 + 50 + 800);

	/* The cycles overshot the next MTC. */
	pt_clock_take_mtc(&clock, 0x02);
	assert_int_equal(pt_clock_time(&clock, &clock_config), 1001910);
}

TEST(the_reference_gives_the_top_byte_of_a_tsc)
{
	const uint64_t wrap = UINT64_C(1) << 56;
	struct pt_clock clock = { 0 };

	pt_clock_take_tsc(&clock, wrap - 5, 3 * wrap + 7);
	assert_int_equal(clock.tsc, 3 * wrap - 5);
	pt_clock_take_tsc(&clock, wrap - 5, 0);
	assert_int_equal(clock.tsc, wrap - 5);
}

TEST(a_psb_is_the_end_of_a_run_of_its_pattern)
{
	static const char bytes[] = "\x2d\x02\x82" PT_PSB_BYTES "\x02\x23";

	assert_int_equal(pt_find_psb((const uint8_t *)bytes, sizeof(bytes) - 1), 3);
	assert_int_equal(pt_find_psb((const uint8_t *)bytes, 16), 16);
}

/* Segments of 100 bytes, each with its own time. */
static void add_segments(struct buffer *trace, unsigned int count)
{
	for (uint64_t i = 1; i <= count; i++) {
		buffer_append(trace, PT_PSB_BYTES, PT_PSB_SIZE);
		buffer_append_u64(trace, htole64(i << 8 | PT_OP_TSC));
		memset(buffer_extend(trace, 76), 0xfe, 76);
	}
}

TEST(overlap_is_found_with_any_padding)
{
	CLEANUP(buffer_deinit) struct buffer trace = { 0 };

	add_segments(&trace, 8);
	for (size_t padding = 0; padding <= PT_MAX_PADDING; padding++) {
		uint8_t older[460] = { 0 };

		memcpy(older, trace.bytes, 450);

		struct pt_overlap overlap =
			pt_find_overlap(older, 450 + padding, trace.bytes + 230, 500);

		assert_true(overlap.found);
		assert_int_equal(overlap.older_end, 450);
		assert_int_equal(overlap.newer_start, 220);
	}
	assert_false(pt_find_overlap(trace.bytes, 450, trace.bytes + 470, 330).found);
}

/* A packet that the scanners know, with a random payload, or now and then another. */
static void add_random_packet(struct buffer *trace, uint64_t *seed, bool is_mostly_tips)
{
	static const uint8_t forms[] = { 1, 2, 3, 4, 6 };
	static const uint8_t opcodes[] = { PT_OP_TIP, PT_OP_TIP_PGE, PT_OP_TIP_PGD };
	uint8_t bytes[16];
	uint64_t choice = random_next(seed);
	size_t size = 1;

	/* Payloads are rich in bytes that look like the start of a packet. */
	for (size_t i = 0; i < sizeof(bytes); i++) {
		uint64_t value = random_next(seed);

		bytes[i] = value % 2 ? value >> 8 :
				       (uint8_t) "\x02\x07\x0f\x2d\x59\x19\xf3\x01\x71"[value % 9];
	}
	switch (is_mostly_tips && choice >> 60 ? 0 : choice % 8) {
	case 0:
		bytes[0] = forms[choice / 8 % 5] << PT_IP_FORM_SHIFT | opcodes[choice / 40 % 3];
		if (choice / 120 % 8 < (is_mostly_tips ? 7 : 1))
			bytes[0] = PT_OP_TIP_PGD;
		size += pt_ip_size(bytes[0] >> PT_IP_FORM_SHIFT);
		break;
	case 1:
		bytes[0] = choice / 8 % 4 ? PT_OP_MTC : PT_OP_TSC;
		size = bytes[0] == PT_OP_MTC ? PT_MTC_SIZE : PT_TSC_SIZE;
		/* At a leap, the rig would need a walker that can follow its queue. */
		if (size == PT_TSC_SIZE)
			memcpy(bytes + 1, &(uint64_t){ htole64(trace->size) }, sizeof(uint64_t));
		break;
	case 2:
	case 3:
		bytes[0] |= PT_OP_CYC;
		bytes[1] &= choice / 8 % 16 ? 0xfe : 0xff;
		bytes[2] &= 0xfe;
		bytes[2] %= PT_CLOCK_LEAP >> 11;
		size += bytes[0] & PT_CYC_CONTINUES ? 1 + (bytes[1] & 1) : 0;
		break;
	case 4:
		if (choice / 8 % 64 == 0) {
			memcpy(bytes, (uint8_t[]){ PT_OP_EXTENDED, PT_EXT_TNT_LONG, bytes[2] | 1 },
			       3);
			size = PT_LONG_TNT_SIZE;
			break;
		}
		__attribute__((fallthrough));
	default:
		bytes[0] = (bytes[0] & 0xfe) == PT_OP_EXTENDED ? PT_OP_PAD : bytes[0] & 0xfe;
		break;
	}
	buffer_append(trace, bytes, size);
}

struct rig {
	struct pt_config config;
	struct pt_decoder decoder;
	struct walker walker;
};

static void rig_init(struct rig *rig)
{
	memset(rig, 0, sizeof(*rig));
	pt_config_init(&rig->config, true);
	rig->config.clock = clock_config;
	rig->decoder.base = (struct decoder){ .walker = &rig->walker, .coarse_time = true };
	rig->decoder.config = &rig->config;
	rig->decoder.mode = rig->walker.mode = ISA_X86_64;
	rig->decoder.next_time_position = UINT64_MAX;
	flow_queue_clear(&rig->walker.queue);
	rig->walker.context.until = UINT64_MAX;
	pt_clock_take_tma(&rig->decoder.clock, &clock_config, 0);
}

/* Takes the packets up to @end, with @scan wherever that goes, if it is not NULL. */
static void rig_feed(struct rig *rig, pt_scanner *scan, const uint8_t *bytes, size_t end,
		     size_t *scanned)
{
	for (size_t used = 0; used < end;) {
		size_t step = scan ? scan(&rig->decoder, bytes + used, end - used, used) : 0;
		struct pt_packet packet;

		*scanned += step;
		used += step;
		assert_int_equal(
			pt_packet_parse(&rig->decoder.context, bytes + used, end - used, &packet),
			PT_PARSED);
		pt_decoder_take(&rig->decoder, &packet, used);
		used += packet.size;
	}
}

static void assert_same_state(const struct rig *a, const struct rig *b)
{
	const struct flow_queue *first = &a->walker.queue;
	const struct flow_queue *second = &b->walker.queue;

	assert_int_equal(first->tail.outcomes, second->tail.outcomes);
	assert_memory_equal(first->bits, second->bits, sizeof(first->bits));
	assert_int_equal(first->tail.targets, second->tail.targets);
	assert_memory_equal(first->addresses, second->addresses,
			    first->tail.targets * sizeof(first->addresses[0]));
	assert_memory_equal(first->marks, second->marks,
			    first->tail.targets * sizeof(first->marks[0]));
	assert_int_equal(a->decoder.clock.tsc, b->decoder.clock.tsc);
	assert_int_equal(a->decoder.clock.mtc_periods, b->decoder.clock.mtc_periods);
	assert_int_equal(a->decoder.clock.cycles, b->decoder.clock.cycles);
}

static void assert_scanner_agrees(pt_scanner *scan)
{
	AUTO_FREE struct rig *rigs = xcalloc(2, sizeof(*rigs));
	size_t scanned = 0;
	size_t total = 0;

	for (uint64_t round = 0, seed = 1; round < 2000; round++) {
		CLEANUP(buffer_deinit) struct buffer trace = { 0 };

		while (trace.size < 100 + round % 600)
			add_random_packet(&trace, &seed, round % 7 == 0);
		rig_init(&rigs[0]);
		rig_init(&rigs[1]);
		rig_feed(&rigs[0], NULL, trace.bytes, trace.size, &scanned);
		rig_feed(&rigs[1], scan, trace.bytes, trace.size, &scanned);
		assert_same_state(&rigs[0], &rigs[1]);
		total += trace.size;
	}
	assert_true(scanned > total / 2);
}

TEST(the_plain_scanner_does_what_packet_by_packet_does)
{
	assert_scanner_agrees(pt_scan_plainly);
}

#ifdef __x86_64__
#define ON_X86(scanner) scanner
#else
#define ON_X86(scanner) NULL
#endif

static void assert_vector_scanner_agrees(pt_scanner *scan, bool can_run, const char *features)
{
	if (can_run) {
		assert_scanner_agrees(scan);
		return;
	}
	print_message("this processor has no %s\n", features);
	skip();
}

TEST(the_avx2_scanner_does_what_packet_by_packet_does)
{
	assert_vector_scanner_agrees(ON_X86(pt_scan_avx2), cpu_has_avx2(), "AVX2 and BMI2");
}

TEST(the_avx512_scanner_does_what_packet_by_packet_does)
{
	assert_vector_scanner_agrees(ON_X86(pt_scan_avx512), cpu_has_avx512(),
				     "AVX-512 with VBMI2");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			the_clock_follows_mtc_across_its_wrap_and_cyc_across_a_change_of_ratio),
		cmocka_unit_test(the_reference_gives_the_top_byte_of_a_tsc),
		cmocka_unit_test(a_psb_is_the_end_of_a_run_of_its_pattern),
		cmocka_unit_test(overlap_is_found_with_any_padding),
		cmocka_unit_test(the_plain_scanner_does_what_packet_by_packet_does),
		cmocka_unit_test(the_avx2_scanner_does_what_packet_by_packet_does),
		cmocka_unit_test(the_avx512_scanner_does_what_packet_by_packet_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
