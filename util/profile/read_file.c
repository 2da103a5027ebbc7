/* Recognises the file of a stored profile, checks it and unpacks its records. */
#include <errno.h>
#include <fcntl.h>
#include <zstd.h>

#include "util/base/cursor.h"
#include "util/base/file.h"
#include "util/profile/stored.h"

#define READ_STEP MIB

/* Copies the first bytes of a pipe, and leaves them in it. */
static ssize_t pipe_peek(int fd, void *bytes, size_t size)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return -1;

	AUTO_CLOSE int reader = ends[0];
	AUTO_CLOSE int writer = ends[1];
	ssize_t copied = tee(fd, writer, size, 0);

	return copied > 0 ? read(reader, bytes, copied) : copied;
}

static ssize_t path_peek(const char *path, void *bytes, size_t size)
{
	AUTO_CLOSE int fd = -1;
	uint64_t file_size;

	if (!strcmp(path, "-")) {
		ssize_t got = pread(STDIN_FILENO, bytes, size, 0);

		return got < 0 ? pipe_peek(STDIN_FILENO, bytes, size) : got;
	}
	error_destroy(file_open_regular(path, &fd, &file_size));
	return fd < 0 ? -1 : read(fd, bytes, size);
}

bool profile_is_stored_at(const char *path)
{
	char magic[PROFILE_MAGIC_SIZE];
	ssize_t got = path_peek(path, magic, sizeof(magic));

	return got > 0 && !memcmp(magic, PROFILE_MAGIC, got);
}

/* Appends up to @size bytes. Room is taken only as they come. */
static struct error *read_up_to(int fd, size_t size, struct buffer *content)
{
	while (content->size < size) {
		size_t step = min_u64(READ_STEP, size - content->size);
		ssize_t got = read(fd, buffer_extend(content, step), step);

		content->size -= step - (got < 0 ? 0 : got);
		if (!got)
			break;
		if (got < 0 && errno != EINTR)
			return error_create("%s", strerror(errno));
	}
	return NULL;
}

static struct error *read_header(int fd, struct profile_header *header)
{
	CLEANUP(buffer_deinit) struct buffer bytes = { 0 };

	TRY(read_up_to(fd, sizeof(*header), &bytes));
	if (!bytes.size ||
	    memcmp(bytes.bytes, PROFILE_MAGIC, min_u64(bytes.size, PROFILE_MAGIC_SIZE)) != 0)
		return error_hint(error_create("it is not a profile"),
				  "make one from a recording with 'itrace export --to profile'");

	struct cursor cursor = cursor_over(bytes.bytes, bytes.size);

	cursor_bytes(&cursor, PROFILE_MAGIC_SIZE);
	header->version = cursor_u32(&cursor);
	header->checksum = cursor_u32(&cursor);
	header->frame_size = cursor_u64(&cursor);
	header->body_size = cursor_u64(&cursor);
	if (cursor.overrun)
		return error_create("the profile is cut short");
	if (header->version != PROFILE_VERSION)
		return error_hint(error_create("the profile has version %u, not %u",
					       header->version, PROFILE_VERSION),
				  "read it with a newer itrace");
	if (header->body_size > PROFILE_MAX_BODY_SIZE ||
	    header->frame_size > ZSTD_compressBound(PROFILE_MAX_BODY_SIZE))
		return error_create("the profile claims to be over the limit of %s",
				    format_size(PROFILE_MAX_BODY_SIZE).text);
	return NULL;
}

static struct error *read_frame(int fd, const struct profile_header *header, struct buffer *frame)
{
	TRY(read_up_to(fd, header->frame_size + 1, frame));
	if (frame->size < header->frame_size)
		return error_create("the profile is cut short");
	if (frame->size > header->frame_size)
		return error_hint(error_create("other data follows the profile"),
				  "profiles are joined with 'itrace merge', not with cat");
	if (profile_checksum(frame->bytes, frame->size) != header->checksum)
		return error_create("the profile is damaged: its checksum is wrong");
	if (ZSTD_getFrameContentSize(frame->bytes, frame->size) != header->body_size)
		return error_create("the profile is damaged: its size is wrong");
	return NULL;
}

static struct error *read_profile(int fd, struct profile *profile)
{
	CLEANUP(buffer_deinit) struct buffer frame = { 0 };
	struct profile_header header = { 0 };

	TRY(read_header(fd, &header));
	TRY(read_frame(fd, &header, &frame));

	AUTO_FREE void *body = xmalloc(header.body_size);
	size_t size = ZSTD_decompress(body, header.body_size, frame.bytes, frame.size);

	if (ZSTD_isError(size))
		return error_create("the profile is damaged: %s", ZSTD_getErrorName(size));
	return profile_parse(profile, body, size);
}

struct error *profile_read(struct profile *profile, const char *path)
{
	if (!strcmp(path, "-"))
		return error_wrap(read_profile(STDIN_FILENO, profile),
				  "cannot read standard input");

	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return error_errno(errno, "cannot open %s", path);
	return error_wrap(read_profile(fd, profile), "cannot read %s", path);
}
