#include <errno.h>
#include <zstd.h>

#include "util/archive/tar.h"
#include "util/base/cursor.h"
#include "util/base/file.h"
#include "util/base/memory.h"

#define STEP (256 * KIB)
#define LARGEST_EXTENSION (64 * KIB)
#define BINARY_NUMBER 0x80 /* GNU's mark for a big-endian number in place of octal text */

struct tar_reader {
	int fd;
	const char *path;
	ZSTD_DCtx *zstd;
	ZSTD_inBuffer input;
	bool in_frame;
	uint64_t position; /* after decompression */
	uint64_t left;	   /* of the member's content */
	char *name, *target;
	uint64_t size; /* from a pax record, or 0 */
	uint8_t compressed[STEP], plain[STEP];
};

bool tar_is_compressed(int fd)
{
	uint8_t magic[sizeof(uint32_t)];

	return pread(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
	       load_le(magic, sizeof(magic)) == ZSTD_MAGICNUMBER;
}

struct tar_reader *tar_reader_create(int fd, const char *path)
{
	struct tar_reader *reader = xcalloc(1, sizeof(*reader));

	reader->fd = fd;
	reader->path = path;
	reader->zstd = ZSTD_createDCtx();
	if (!reader->zstd)
		memory_exhausted();
	return reader;
}

void tar_reader_destroy(struct tar_reader *reader)
{
	free(reader->name);
	free(reader->target);
	ZSTD_freeDCtx(reader->zstd);
	free(reader);
}

static struct error *damaged(const struct tar_reader *reader, const char *reason)
{
	return error_create("%s is not a whole archive: %s", reader->path, reason);
}

/* Adds to @output, or gets further in the input. */
static struct error *decompress(struct tar_reader *reader, ZSTD_outBuffer *output)
{
	size_t before = output->pos;

	if (reader->input.pos == reader->input.size) {
		ssize_t got = TEMP_FAILURE_RETRY(read(reader->fd, reader->compressed, STEP));

		if (got < 0)
			return error_errno(errno, "cannot read %s", reader->path);
		reader->input = (ZSTD_inBuffer){ reader->compressed, got, 0 };
	}

	size_t wanted = ZSTD_decompressStream(reader->zstd, output, &reader->input);

	if (ZSTD_isError(wanted))
		return damaged(reader, ZSTD_getErrorName(wanted));
	if (!reader->input.size && output->pos == before)
		return damaged(reader, "it ends early");
	reader->in_frame = wanted;
	return NULL;
}

static struct error *read_plain(struct tar_reader *reader, void *bytes, size_t size)
{
	for (ZSTD_outBuffer output = { bytes, size, 0 }; output.pos < size;)
		TRY(decompress(reader, &output));
	reader->position += size;
	return NULL;
}

/* With an @fd of -1, it only skips the content. */
struct error *tar_extract(struct tar_reader *reader, int fd, const char *path)
{
	while (reader->left) {
		size_t size = min_u64(reader->left, STEP);

		TRY(read_plain(reader, reader->plain, size));
		if (fd >= 0)
			TRY(file_write_all(fd, path, reader->plain, size));
		reader->left -= size;
	}
	return NULL;
}

/* The checksum of all that was read comes at the end of the frame. */
static struct error *read_to_end(struct tar_reader *reader)
{
	while (reader->in_frame)
		TRY(decompress(reader, &(ZSTD_outBuffer){ reader->plain, STEP, 0 }));
	return NULL;
}

static uint64_t get_number(const char *field, size_t size)
{
	char text[sizeof(((struct tar_header *)NULL)->size) + 1] = "";

	if ((uint8_t)*field == BINARY_NUMBER)
		return __builtin_bswap64(load_le64(field + size - sizeof(uint64_t)));
	return strtoull(memcpy(text, field, size), NULL, 8);
}

static struct error *read_header(struct tar_reader *reader, struct tar_header *header, bool *ended)
{
	static const struct tar_header blank;

	TRY(tar_extract(reader, -1, NULL));
	TRY(read_plain(reader, reader->plain, -reader->position % TAR_BLOCK_SIZE));
	TRY(read_plain(reader, header, sizeof(*header)));
	*ended = !memcmp(header, &blank, sizeof(blank));
	if (!*ended &&
	    get_number(header->checksum, sizeof(header->checksum)) != tar_checksum(header))
		return damaged(reader, "it is not a tar file, or has a bad header");
	reader->left = get_number(header->size, sizeof(header->size));
	return NULL;
}

static void replace_text(char **text, const char *value)
{
	free(*text);
	*text = value ? xstrdup(value) : NULL;
}

/* Each is "LENGTH KEY=VALUE\n". */
static struct error *take_pax_records(struct tar_reader *reader, char *text)
{
	while (*text) {
		char *key;
		size_t length = strtoul(text, &key, 10);

		if (*key++ != ' ' || length > strlen(text) || text + length <= key)
			return damaged(reader, "it has a bad pax record");
		text += length;
		text[-1] = '\0';

		const char *name = strsep(&key, "=");
		const char *value = key ?: "";

		if (!strcmp(name, "path"))
			replace_text(&reader->name, value);
		else if (!strcmp(name, "linkpath"))
			replace_text(&reader->target, value);
		else if (!strcmp(name, "size"))
			reader->size = strtoull(value, NULL, 10);
	}
	return NULL;
}

/* Reads a member that describes the next one. */
static struct error *read_extension(struct tar_reader *reader, char type)
{
	char *text = (char *)reader->plain;

	if (reader->left > LARGEST_EXTENSION)
		return damaged(reader, "a name in it is too long");
	TRY(read_plain(reader, text, reader->left));
	text[reader->left] = '\0';
	reader->left = 0;
	if (type == TAR_PAX)
		return take_pax_records(reader, text);
	replace_text(type == TAR_GNU_LONG_NAME ? &reader->name : &reader->target, text);
	return NULL;
}

static void describe_member(struct tar_reader *reader, const struct tar_header *header,
			    struct tar_member *member)
{
	bool has_prefix = !memcmp(header->magic, TAR_MAGIC, sizeof(TAR_MAGIC)) && *header->prefix;

	if (!reader->name)
		reader->name = xasprintf("%.*s%s%.*s", has_prefix ? (int)sizeof(header->prefix) : 0,
					 header->prefix, has_prefix ? "/" : "",
					 (int)sizeof(header->name), header->name);
	if (!reader->target)
		reader->target =
			xstrndup(header->target, strnlen(header->target, sizeof(header->target)));
	reader->left = reader->size ?: reader->left;
	*member = (struct tar_member){ header->type == TAR_OLD_FILE ? TAR_FILE : header->type,
				       reader->name, reader->target, reader->left };
}

struct error *tar_next(struct tar_reader *reader, struct tar_member *member)
{
	struct tar_header header;
	bool ended;

	*member = (struct tar_member){ 0 };
	replace_text(&reader->name, NULL);
	replace_text(&reader->target, NULL);
	reader->size = 0;
	for (;;) {
		TRY(read_header(reader, &header, &ended));
		if (ended)
			return read_to_end(reader);
		if (header.type != TAR_PAX && header.type != TAR_GNU_LONG_NAME &&
		    header.type != TAR_GNU_LONG_TARGET)
			break;
		TRY(read_extension(reader, header.type));
	}
	describe_member(reader, &header, member);
	return NULL;
}
