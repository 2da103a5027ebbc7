#include <lzma.h>

#include "util/base/buffer.h"
#include "util/base/dynamic.h"
#include "util/elf/stripped.h"

#define LIBLZMA_MAJOR 5
#define LARGEST_FILE (256 * MIB)
#define PIECE_SIZE (16 * KIB)

struct liblzma {
	DYNAMIC_MEMBER(lzma_stream_decoder);
	DYNAMIC_MEMBER(lzma_code);
	DYNAMIC_MEMBER(lzma_end);
};

static struct error *decompress(const Elf_Data *data, struct buffer *plain)
{
	struct liblzma lzma;
	const struct dynamic_function functions[] = {
		DYNAMIC_FUNCTION(&lzma, lzma_stream_decoder),
		DYNAMIC_FUNCTION(&lzma, lzma_code),
		DYNAMIC_FUNCTION(&lzma, lzma_end),
	};

	TRY(dynamic_load("liblzma", LIBLZMA_MAJOR, functions, ARRAY_SIZE(functions)));

	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret result = lzma.lzma_stream_decoder(&stream, LARGEST_FILE, 0);
	uint8_t piece[PIECE_SIZE];

	stream.next_in = data->d_buf;
	stream.avail_in = data->d_size;
	while (result == LZMA_OK && plain->size < LARGEST_FILE) {
		stream.next_out = piece;
		stream.avail_out = sizeof(piece);
		result = lzma.lzma_code(&stream, LZMA_FINISH);
		buffer_append(plain, piece, sizeof(piece) - stream.avail_out);
	}
	lzma.lzma_end(&stream);
	if (result == LZMA_STREAM_END && plain->size)
		return NULL;
	return error_create(result == LZMA_OK ? "it is too large" : "it is damaged");
}

struct error *mini_debug_open(const struct binary *binary, struct binary **inner)
{
	CLEANUP(buffer_deinit) struct buffer plain = { 0 };
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(binary_section_named(binary, ".gnu_debugdata", &header), NULL);

	*inner = NULL;
	if (!data || !data->d_buf)
		return NULL;
	TRY(error_wrap(decompress(data, &plain), "its MiniDebugInfo cannot be read"));
	*inner = binary_from_bytes(binary->path, plain.bytes, plain.size);
	return (*inner)->elf ? NULL : error_create("its MiniDebugInfo is not an ELF file");
}
