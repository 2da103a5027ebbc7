#include "util/base/crc32c.h"

#include "util/base/cursor.h"

#define POLYNOMIAL 0x82f63b78 /* Castagnoli's, with its bits reversed */
/* The instruction takes three cycles, and a new one can start in each. */
#define LANES 4

#if defined(__x86_64__)
#include <nmmintrin.h>
#define USES_INSTRUCTION __attribute__((target("sse4.2")))
#define has_instruction() __builtin_cpu_supports("sse4.2")
#define add_word(state, word) _mm_crc32_u64(state, word)
#elif defined(__aarch64__) && !defined(__clang__)
#include <arm_acle.h>
#include <sys/auxv.h>
#define USES_INSTRUCTION __attribute__((target("+crc")))
#define has_instruction() (getauxval(AT_HWCAP) & HWCAP_CRC32)
#define add_word(state, word) __crc32cd(state, word)
#else
#define USES_INSTRUCTION
#define has_instruction() false
#define add_word(state, word) ((state) ^ (word)) /* never reached */
#endif

#define AFTER_BIT(state) ((state) >> 1 ^ ((state) % 2 ? POLYNOMIAL : 0))
#define AFTER_NIBBLE(state) AFTER_BIT(AFTER_BIT(AFTER_BIT(AFTER_BIT(state))))
#define FOUR_NIBBLES(first)                                                        \
	AFTER_NIBBLE(first), AFTER_NIBBLE((first) + 1), AFTER_NIBBLE((first) + 2), \
		AFTER_NIBBLE((first) + 3)

static uint32_t add_bytes(uint32_t state, const uint8_t *bytes, size_t size)
{
	static const uint32_t nibbles[] = { FOUR_NIBBLES(0U), FOUR_NIBBLES(4U), FOUR_NIBBLES(8U),
					    FOUR_NIBBLES(12U) };

	for (size_t i = 0; i < size; i++) {
		state ^= bytes[i];
		state = state >> 4 ^ nibbles[state % 16];
		state = state >> 4 ^ nibbles[state % 16];
	}
	return state;
}

USES_INSTRUCTION static uint32_t add_words(uint64_t state, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i += sizeof(uint64_t))
		state = add_word(state, load_le64(bytes + i));
	return state;
}

uint32_t crc32c(uint32_t crc, const void *bytes, size_t size)
{
	size_t in_words = has_instruction() ? size & -sizeof(uint64_t) : 0;

	if (!size)
		return crc;
	return ~add_bytes(add_words(~crc, bytes, in_words), (const uint8_t *)bytes + in_words,
			  size - in_words);
}

USES_INSTRUCTION static void sum_side_by_side(const uint8_t *bytes, size_t block_size,
					      uint32_t crcs[LANES])
{
	uint64_t first = UINT32_MAX, second = UINT32_MAX, third = UINT32_MAX, fourth = UINT32_MAX;

	for (size_t i = 0; i < block_size; i += sizeof(uint64_t)) {
		first = add_word(first, load_le64(bytes + i));
		second = add_word(second, load_le64(bytes + block_size + i));
		third = add_word(third, load_le64(bytes + 2 * block_size + i));
		fourth = add_word(fourth, load_le64(bytes + 3 * block_size + i));
	}
	crcs[0] = ~first;
	crcs[1] = ~second;
	crcs[2] = ~third;
	crcs[3] = ~fourth;
}

void crc32c_blocks(const void *bytes, size_t size, size_t block_size, uint32_t *crcs)
{
	const uint8_t *start = bytes;
	size_t done = 0;

	if (has_instruction() && block_size % sizeof(uint64_t) == 0) {
		for (; size - done >= LANES * block_size; done += LANES * block_size)
			sum_side_by_side(start + done, block_size, crcs + done / block_size);
	}
	for (; done < size; done += block_size)
		crcs[done / block_size] = crc32c(0, start + done, min_u64(block_size, size - done));
}
