#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <zstd.h>

#include "util/archive/tar.h"
#include "util/base/buffer.h"
#include "util/base/memory.h"

#define LARGEST_PLAIN_SIZE (8 * GIB - 1)
#define MEMBER_MODE 0600 /* a trace shows all that a program did */

struct tar_writer {
	struct output *output;
	ZSTD_CCtx *zstd;
	uint64_t position; /* before compression */
	uint8_t packed[OUTPUT_BUFFER_SIZE];
};

struct tar_writer *tar_writer_create(struct output *output)
{
	struct tar_writer *writer = xcalloc(1, sizeof(*writer));

	writer->output = output;
	writer->zstd = ZSTD_createCCtx();
	if (!writer->zstd)
		memory_exhausted();
	ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_checksumFlag, 1);
	return writer;
}

void tar_writer_destroy(struct tar_writer *writer)
{
	ZSTD_freeCCtx(writer->zstd);
	free(writer);
}

static struct error *compress(struct tar_writer *writer, ZSTD_inBuffer input,
			      ZSTD_EndDirective mode)
{
	size_t pending;

	writer->position += input.size;
	do {
		ZSTD_outBuffer packed = { writer->packed, sizeof(writer->packed), 0 };

		pending = ZSTD_compressStream2(writer->zstd, &packed, &input, mode);
		if (ZSTD_isError(pending))
			return error_create("cannot compress %s: %s", writer->output->name,
					    ZSTD_getErrorName(pending));
		output_bytes(writer->output, packed.dst, packed.pos);
		TRY(output_error(writer->output));
	} while (input.pos < input.size || (mode == ZSTD_e_end && pending));
	return NULL;
}

struct error *tar_write(struct tar_writer *writer, const void *bytes, size_t size)
{
	return compress(writer, (ZSTD_inBuffer){ bytes, size, 0 }, ZSTD_e_continue);
}

static struct error *fill_block(struct tar_writer *writer)
{
	static const uint8_t zeros[TAR_BLOCK_SIZE];

	return tar_write(writer, zeros, -writer->position % TAR_BLOCK_SIZE);
}

static void set_number(char *field, size_t size, uint64_t value)
{
	for (size_t i = size - 1; i--; value /= 8)
		field[i] = '0' + value % 8;
}

static struct error *write_header(struct tar_writer *writer, const struct tar_member *member)
{
	struct tar_header header = { .type = member->type,
				     .magic = TAR_MAGIC,
				     .version = { '0', '0' } };

	memcpy(header.name, member->name, strnlen(member->name, sizeof(header.name)));
	memcpy(header.target, member->target, strnlen(member->target, sizeof(header.target)));
	set_number(header.mode, sizeof(header.mode), MEMBER_MODE);
	set_number(header.uid, sizeof(header.uid), 0);
	set_number(header.gid, sizeof(header.gid), 0);
	set_number(header.size, sizeof(header.size), member->size);
	set_number(header.mtime, sizeof(header.mtime), time(NULL));
	set_number(header.checksum, sizeof(header.checksum), tar_checksum(&header));
	TRY(fill_block(writer));
	return tar_write(writer, &header, sizeof(header));
}

/* "LENGTH KEY=VALUE\n", where the length counts its own digits. */
static void add_pax_record(struct buffer *records, const char *key, const char *value)
{
	size_t rest = strlen(key) + strlen(value) + strlen(" =\n");
	size_t length = rest;

	while (length != rest + snprintf(NULL, 0, "%zu", length))
		length++;
	buffer_printf(records, "%zu %s=%s\n", length, key, value);
}

static struct error *add_member(struct tar_writer *writer, const struct tar_member *member)
{
	CLEANUP(buffer_deinit) struct buffer records = { 0 };
	AUTO_FREE char *size = xasprintf("%" PRIu64, member->size);
	const struct tar_header *header;

	if (strlen(member->name) > sizeof(header->name))
		add_pax_record(&records, "path", member->name);
	if (strlen(member->target) > sizeof(header->target))
		add_pax_record(&records, "linkpath", member->target);
	if (member->size > LARGEST_PLAIN_SIZE)
		add_pax_record(&records, "size", size);
	if (records.size) {
		TRY(write_header(writer, &(struct tar_member){ TAR_PAX, "pax", "", records.size }));
		TRY(tar_write(writer, records.bytes, records.size));
	}
	return write_header(writer, member);
}

struct error *tar_add_file(struct tar_writer *writer, const char *name, uint64_t size)
{
	return add_member(writer, &(struct tar_member){ TAR_FILE, name, "", size });
}

struct error *tar_add_link(struct tar_writer *writer, const char *name, const char *target)
{
	return add_member(writer, &(struct tar_member){ TAR_HARD_LINK, name, target, 0 });
}

struct error *tar_finish(struct tar_writer *writer)
{
	static const uint8_t end[2 * TAR_BLOCK_SIZE];

	TRY(fill_block(writer));
	return compress(writer, (ZSTD_inBuffer){ end, sizeof(end), 0 }, ZSTD_e_end);
}
