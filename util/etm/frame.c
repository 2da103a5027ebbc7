#include "util/etm/frame.h"

#include "util/base/avx2.h"
#include "util/base/cursor.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define FLAGS_BYTE (ETM_FRAME_SIZE - 1)
#define EVEN_BYTES_BIT_0 UINT64_C(0x0001000100010001)
#define TWO_FULL_SYNCS (ETM_FRAME_FULL_SYNC * UINT64_C(0x100000001))
/* Room is made for this many at a time, so that a stream's buffer stays near its content. */
#define FRAMES_AT_ONCE 256

/* Moves four flags to bit 0 of four even bytes. */
static inline uint64_t spread_flags(unsigned int flags)
{
	return flags * UINT64_C(0x0000200040008001) & EVEN_BYTES_BIT_0;
}

size_t etm_copy_plain_frames(const uint8_t *frames, size_t count, uint8_t *data)
{
	for (size_t i = 0; i < count; i++, frames += ETM_FRAME_SIZE, data += ETM_FRAME_PAYLOAD) {
		uint64_t low = load_le64(frames);
		uint64_t high = load_le64(frames + sizeof(low));

		if ((low | high) & EVEN_BYTES_BIT_0)
			return i;
		low = htole64(low | spread_flags(frames[FLAGS_BYTE] & 0xf));
		high = htole64(high | spread_flags(frames[FLAGS_BYTE] >> 4));
		memcpy(data, &low, sizeof(low));
		memcpy(data + sizeof(low), &high, sizeof(high));
	}
	return count;
}

#ifdef __x86_64__
/* Two frames a step: each one's flags go to all its bytes, and each even byte picks its own. */
static FOR_AVX2 size_t copy_plain_frames_avx2(const uint8_t *frames, size_t count, uint8_t *data)
{
	const __m256i bit_0 = _mm256_set1_epi16(1);
	const __m256i own_flag =
		_mm256_broadcastsi128_si256(_mm_setr_epi16(1, 2, 4, 8, 16, 32, 64, 128));
	size_t done = 0;

	for (; count - done >= 2; done += 2) {
		__m256i pair = _mm256_loadu_si256((const void *)(frames + done * ETM_FRAME_SIZE));
		__m256i flags = _mm256_shuffle_epi8(pair, _mm256_set1_epi8(FLAGS_BYTE));
		uint8_t *out = data + done * ETM_FRAME_PAYLOAD;

		if (!_mm256_testz_si256(pair, bit_0))
			break;
		pair |= _mm256_min_epu8(flags & own_flag, bit_0);
		_mm_storeu_si128((void *)out, _mm256_castsi256_si128(pair));
		_mm_storeu_si128((void *)(out + ETM_FRAME_PAYLOAD),
				 _mm256_extracti128_si256(pair, 1));
	}
	return done + etm_copy_plain_frames(frames + done * ETM_FRAME_SIZE, count - done,
					    data + done * ETM_FRAME_PAYLOAD);
}
#endif

void etm_deformatter_init(struct etm_deformatter *deformatter, enum etm_framing framing)
{
	*deformatter = (struct etm_deformatter){ .framing = framing,
						 .copy_plain_frames = etm_copy_plain_frames };
#ifdef __x86_64__
	if (cpu_has_avx2())
		deformatter->copy_plain_frames = copy_plain_frames_avx2;
#endif
}

void etm_deformatter_deinit(struct etm_deformatter *deformatter)
{
	for (size_t id = 0; id < ETM_TRACE_ID_COUNT; id++)
		buffer_deinit(&deformatter->streams[id]);
}

void etm_deformatter_restart(struct etm_deformatter *deformatter, enum etm_framing framing,
			     uint8_t id)
{
	deformatter->framing = framing;
	deformatter->id = id;
	deformatter->filled = 0;
	deformatter->port_aligned = false;
	deformatter->port_recent = 0;
}

/* The ids above the last valid one mark triggers and flushes, which are not trace. */
static void add_data(struct etm_deformatter *deformatter, const uint8_t *data, size_t size)
{
	if (etm_trace_id_is_valid(deformatter->id))
		buffer_append(&deformatter->streams[deformatter->id], data, size);
}

static void take_frame(struct etm_deformatter *deformatter, const uint8_t *frame)
{
	uint8_t data[ETM_FRAME_SIZE];
	size_t size = 0;

	for (size_t at = 0; at < ETM_FRAME_PAYLOAD; at += 2) {
		bool flag = frame[FLAGS_BYTE] >> at / 2 & 1;
		bool odd_byte_left = at + 1 < ETM_FRAME_PAYLOAD;

		if (!(frame[at] & ETM_FRAME_NEW_ID)) {
			data[size++] = frame[at] | flag;
		} else {
			if (flag && odd_byte_left) {
				data[size++] = frame[at + 1];
				odd_byte_left = false;
			}
			if (frame[at] >> 1 != deformatter->id) {
				add_data(deformatter, data, size);
				size = 0;
				deformatter->id = frame[at] >> 1;
			}
		}
		if (odd_byte_left)
			data[size++] = frame[at + 1];
	}
	add_data(deformatter, data, size);
}

static bool is_barrier(const uint8_t *frame)
{
	return load_le64(frame) == TWO_FULL_SYNCS &&
	       load_le64(frame + sizeof(uint64_t)) == TWO_FULL_SYNCS;
}

static void take_frame_or_barrier(struct etm_deformatter *deformatter, const uint8_t *frame)
{
	deformatter->at_barrier = is_barrier(frame);
	if (deformatter->at_barrier)
		deformatter->id = ETM_FRAME_NULL_ID;
	else
		take_frame(deformatter, frame);
}

/* Takes at least one of @count frames, and returns how many. */
static size_t take_frames(struct etm_deformatter *deformatter, const uint8_t *frames, size_t count)
{
	struct buffer *stream = &deformatter->streams[deformatter->id];
	size_t kept = stream->size;
	size_t plain = deformatter->copy_plain_frames(
		frames, count, buffer_extend(stream, count * ETM_FRAME_SIZE));

	stream->size = kept;
	if (etm_trace_id_is_valid(deformatter->id))
		stream->size += plain * ETM_FRAME_PAYLOAD;
	if (plain == count)
		return count;
	take_frame_or_barrier(deformatter, frames + plain * ETM_FRAME_SIZE);
	return plain + 1;
}

/* Adds a byte to the unfinished frame. */
static void take_byte(struct etm_deformatter *deformatter, uint8_t byte)
{
	deformatter->frame[deformatter->filled++] = byte;
	if (deformatter->filled == ETM_FRAME_SIZE) {
		deformatter->filled = 0;
		take_frame_or_barrier(deformatter, deformatter->frame);
	}
}

/* Both syncs would be the reserved id 0x7f, so frames never hold them by chance. */
static void take_port_byte(struct etm_deformatter *deformatter, uint8_t byte)
{
	deformatter->port_recent = deformatter->port_recent >> 8 | (uint32_t)byte << 24;
	if (deformatter->port_recent == ETM_FRAME_FULL_SYNC) {
		deformatter->port_aligned = true;
		deformatter->filled = 0;
	} else if (deformatter->filled % 2 &&
		   deformatter->port_recent >> 16 == ETM_FRAME_HALF_SYNC) {
		deformatter->filled--;
	} else if (deformatter->port_aligned) {
		take_byte(deformatter, byte);
	}
}

size_t etm_deformat(struct etm_deformatter *deformatter, const uint8_t *bytes, size_t size)
{
	size_t at = 0;

	deformatter->at_barrier = false;
	while (at < size && !deformatter->at_barrier) {
		size_t frames = min_u64((size - at) / ETM_FRAME_SIZE, FRAMES_AT_ONCE);

		if (deformatter->framing == ETM_FRAMING_PORT)
			take_port_byte(deformatter, bytes[at++]);
		else if (deformatter->filled || !frames)
			take_byte(deformatter, bytes[at++]);
		else
			at += take_frames(deformatter, bytes + at, frames) * ETM_FRAME_SIZE;
	}
	return at;
}

enum etm_framing etm_detect_framing(const uint8_t *bytes, size_t size)
{
	const uint32_t sync = htole32(ETM_FRAME_FULL_SYNC);
	const uint8_t *found;

	for (size_t at = 0;
	     at < size && (found = memmem(bytes + at, size - at, &sync, sizeof(sync)));
	     at += ETM_FRAME_SIZE) {
		at = found - bytes;
		if (at % ETM_FRAME_SIZE || size - at < ETM_FRAME_SIZE || !is_barrier(found))
			return ETM_FRAMING_PORT;
	}
	return ETM_FRAMING_MEMORY;
}
