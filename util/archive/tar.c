#include "util/archive/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <time.h>
#include <zstd.h>

#include "util/base/cursor.h"
#include "util/base/dynamic.h"
#include "util/base/file.h"
#include "util/base/memory.h"

#define LIBARCHIVE_MAJOR 13
#define STEP (256 * KIB)
#define LONGEST_NAME (64 * KIB)
#define MEMBER_MODE 0600 /* a trace shows all that a program did */

#define LIBARCHIVE_FUNCTIONS(each)                                                                   \
	each(archive_error_string) each(archive_free) each(archive_read_new) each(                   \
		archive_read_support_format_tar) each(archive_read_open)                             \
		each(archive_read_next_header) each(archive_read_data_block) each(                   \
			archive_write_new) each(archive_write_set_format_gnutar)                     \
			each(archive_write_set_bytes_per_block) each(archive_write_open) each(       \
				archive_write_header) each(archive_write_data)                       \
				each(archive_write_close) each(archive_write_fail) each(             \
					archive_entry_new) each(archive_entry_free)                  \
					each(archive_entry_pathname) each(                           \
						archive_entry_hardlink) each(archive_entry_filetype) \
						each(archive_entry_size) each(                       \
							archive_entry_copy_pathname)                 \
							each(archive_entry_copy_hardlink) each(      \
								archive_entry_set_mode)              \
								each(archive_entry_set_size) each(   \
									archive_entry_set_mtime)

#define AS_MEMBER(name) DYNAMIC_MEMBER(name);
#define AS_FUNCTION(name) DYNAMIC_FUNCTION(library, name),

struct libarchive {
	LIBARCHIVE_FUNCTIONS(AS_MEMBER)
};

static struct error *libarchive_load(struct libarchive *library)
{
	const struct dynamic_function functions[] = { LIBARCHIVE_FUNCTIONS(AS_FUNCTION) };
	struct error *error =
		dynamic_load("libarchive", LIBARCHIVE_MAJOR, functions, ARRAY_SIZE(functions));

	return error ? error_hint(error,
				  "archives need libarchive; on Debian, install libarchive13") :
		       NULL;
}

/* Takes the error that a callback left, if any. */
static struct error *take_error(struct error **left)
{
	struct error *error = *left;

	*left = NULL;
	return error;
}

struct tar_writer {
	struct libarchive library;
	struct archive *tar;
	struct output *output;
	ZSTD_CCtx *zstd;
	struct error *error; /* of a callback */
	uint8_t packed[OUTPUT_BUFFER_SIZE];
};

static struct error *compress(struct tar_writer *writer, ZSTD_inBuffer input,
			      ZSTD_EndDirective mode)
{
	size_t pending;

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

static la_ssize_t writer_take_bytes(UNUSED struct archive *tar, void *context, const void *bytes,
				    size_t size)
{
	struct tar_writer *writer = context;

	if (!writer->error)
		writer->error =
			compress(writer, (ZSTD_inBuffer){ bytes, size, 0 }, ZSTD_e_continue);
	return writer->error ? -1 : (la_ssize_t)size;
}

static struct error *writer_check(struct tar_writer *writer, la_ssize_t status)
{
	if (status >= ARCHIVE_OK)
		return NULL;
	return take_error(&writer->error) ?:
					    error_create("cannot write %s: %s", writer->output->name,
							 writer->library.archive_error_string(writer->tar));
}

struct error *tar_writer_create(struct output *output, struct tar_writer **created)
{
	struct tar_writer *writer = *created = xcalloc(1, sizeof(*writer));
	struct libarchive *library = &writer->library;

	TRY(libarchive_load(library));
	writer->output = output;
	writer->tar = library->archive_write_new();
	writer->zstd = ZSTD_createCCtx();
	if (!writer->tar || !writer->zstd)
		memory_exhausted();
	ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_checksumFlag, 1);
	/* GNU's format keeps names as the bytes that they are; pax would convert them to UTF-8. */
	TRY(writer_check(writer, library->archive_write_set_format_gnutar(writer->tar)));
	TRY(writer_check(writer, library->archive_write_set_bytes_per_block(writer->tar, 0)));
	return writer_check(writer, library->archive_write_open(writer->tar, writer, NULL,
								writer_take_bytes, NULL));
}

void tar_writer_destroy(struct tar_writer *writer)
{
	/* Without the first call, an unfinished archive would be given a proper end. */
	if (writer->tar) {
		writer->library.archive_write_fail(writer->tar);
		writer->library.archive_free(writer->tar);
	}
	ZSTD_freeCCtx(writer->zstd);
	error_destroy(writer->error);
	free(writer);
}

static struct error *add_member(struct tar_writer *writer, const char *name, const char *target,
				uint64_t size)
{
	const struct libarchive *library = &writer->library;
	struct archive_entry *entry = library->archive_entry_new();

	if (!entry)
		memory_exhausted();
	library->archive_entry_copy_pathname(entry, name);
	library->archive_entry_copy_hardlink(entry, target);
	library->archive_entry_set_mode(entry, AE_IFREG | MEMBER_MODE);
	library->archive_entry_set_size(entry, (la_int64_t)size);
	library->archive_entry_set_mtime(entry, time(NULL), 0);

	int status = library->archive_write_header(writer->tar, entry);

	library->archive_entry_free(entry);
	return writer_check(writer, status);
}

struct error *tar_add_file(struct tar_writer *writer, const char *name, uint64_t size)
{
	return add_member(writer, name, NULL, size);
}

struct error *tar_add_link(struct tar_writer *writer, const char *name, const char *target)
{
	return add_member(writer, name, target, 0);
}

struct error *tar_write(struct tar_writer *writer, const void *bytes, size_t size)
{
	/* libarchive takes less than 2 GiB in one call. */
	for (size_t done = 0; done < size; done += STEP)
		TRY(writer_check(writer, writer->library.archive_write_data(
						 writer->tar, (const uint8_t *)bytes + done,
						 min_u64(size - done, STEP))));
	return NULL;
}

struct error *tar_finish(struct tar_writer *writer)
{
	TRY(writer_check(writer, writer->library.archive_write_close(writer->tar)));
	return take_error(&writer->error) ?: compress(writer, (ZSTD_inBuffer){ 0 }, ZSTD_e_end);
}

struct tar_reader {
	struct libarchive library;
	struct archive *tar;
	int fd;
	const char *path;
	ZSTD_DCtx *zstd;
	ZSTD_inBuffer input;
	bool in_frame;
	struct error *error; /* of a callback */
	uint8_t compressed[STEP], plain[STEP];
};

bool tar_is_compressed(int fd)
{
	uint8_t magic[sizeof(uint32_t)];

	return pread(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
	       load_le(magic, sizeof(magic)) == ZSTD_MAGICNUMBER;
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

/* A whole tar ends in a mark, past which libarchive does not read. So no end is ever given. */
static la_ssize_t reader_give_bytes(UNUSED struct archive *tar, void *context, const void **bytes)
{
	struct tar_reader *reader = context;
	ZSTD_outBuffer plain = { reader->plain, STEP, 0 };

	while (!plain.pos && !reader->error)
		reader->error = decompress(reader, &plain);
	*bytes = reader->plain;
	return reader->error ? -1 : (la_ssize_t)plain.pos;
}

/*
 * A warning is about a name that is not in the locale's character set, and is passed on as
 * it is.
 */
static struct error *reader_check(struct tar_reader *reader, la_ssize_t status)
{
	if (status >= ARCHIVE_OK || status == ARCHIVE_WARN)
		return NULL;
	return take_error(&reader->error) ?:
		       error_create("%s is not a tar file, or a damaged one: %s", reader->path,
				    reader->library.archive_error_string(reader->tar) ?:
											"bad header");
}

struct error *tar_reader_create(int fd, const char *path, struct tar_reader **created)
{
	struct tar_reader *reader = *created = xcalloc(1, sizeof(*reader));
	struct libarchive *library = &reader->library;

	TRY(libarchive_load(library));
	reader->fd = fd;
	reader->path = path;
	reader->tar = library->archive_read_new();
	reader->zstd = ZSTD_createDCtx();
	if (!reader->tar || !reader->zstd)
		memory_exhausted();
	TRY(reader_check(reader, library->archive_read_support_format_tar(reader->tar)));
	return reader_check(reader, library->archive_read_open(reader->tar, reader, NULL,
							       reader_give_bytes, NULL));
}

void tar_reader_destroy(struct tar_reader *reader)
{
	if (reader->tar)
		reader->library.archive_free(reader->tar);
	ZSTD_freeDCtx(reader->zstd);
	error_destroy(reader->error);
	free(reader);
}

/* The checksum of all that was read comes at the end of the frame. */
static struct error *read_to_end(struct tar_reader *reader)
{
	if (reader->error)
		return take_error(&reader->error);
	while (reader->in_frame)
		TRY(decompress(reader, &(ZSTD_outBuffer){ reader->plain, STEP, 0 }));
	return NULL;
}

struct error *tar_next(struct tar_reader *reader, struct tar_member *member)
{
	const struct libarchive *library = &reader->library;
	struct archive_entry *entry;
	int status = library->archive_read_next_header(reader->tar, &entry);

	*member = (struct tar_member){ 0 };
	if (status == ARCHIVE_EOF)
		return read_to_end(reader);
	TRY(reader_check(reader, status));
	member->name = library->archive_entry_pathname(entry) ?: "";
	member->target = library->archive_entry_hardlink(entry);
	member->is_file = !member->target && library->archive_entry_filetype(entry) == AE_IFREG;
	member->size = library->archive_entry_size(entry);
	return strlen(member->name) > LONGEST_NAME ? damaged(reader, "a name in it is too long") :
						     NULL;
}

/* A few bytes can describe a hole of any size, and nothing that we archive has one. */
struct error *tar_extract(struct tar_reader *reader, int fd, const char *path)
{
	for (la_int64_t written = 0;;) {
		const void *bytes = NULL;
		la_int64_t offset = written;
		size_t size = 0;
		int status = reader->library.archive_read_data_block(reader->tar, &bytes, &size,
								     &offset);

		if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
			return reader_check(reader, ARCHIVE_FATAL);
		if (offset > written)
			return error_hint(error_create("%s has a sparse member", reader->path),
					  "pack it again without tar's --sparse");
		if (status == ARCHIVE_EOF)
			return NULL;
		TRY(file_write_all(fd, path, bytes, size));
		written += size;
	}
}
