#include "util/perfdata/source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "util/base/file.h"
#include "util/base/memory.h"

#define READ_SIZE (64 * KIB)
/* After a jump over trace, mostly a few records come and then more trace. */
#define FIRST_READ_SIZE (2 * KIB)

static void source_init(struct source *source, const char *name)
{
	*source = (struct source){
		.name = xstrdup(name), .fd = -1, .end = UINT64_MAX, .read_size = READ_SIZE
	};
}

void source_deinit(struct source *source)
{
	if (source->name)
		file_close(&source->fd);
	buffer_deinit(&source->buffer);
	free(source->name);
}

struct error *source_open_regular(struct source *source, const char *path)
{
	source_init(source, path);
	TRY(file_open_regular(path, &source->fd, &source->size));
	source->seekable = true;
	source->end = source->size;
	return NULL;
}

struct error *source_open(struct source *source, const char *path)
{
	bool is_stdin = !strcmp(path, "-");
	struct stat status;

	source_init(source, is_stdin ? "stdin" : path);
	source->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
				open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (source->fd < 0 || fstat(source->fd, &status))
		return error_errno(errno, "cannot open %s", source->name);
	if (isatty(source->fd))
		return error_create("%s is a terminal, not a recording", source->name);

	source->seekable = S_ISREG(status.st_mode) && lseek(source->fd, 0, SEEK_CUR) == 0;
	if (source->seekable)
		source->size = source->end = status.st_size;
	return NULL;
}

/* Appends what one read gives, which is nothing at the end. */
static struct error *read_more(struct source *source, size_t *count)
{
	struct buffer *buffer = &source->buffer;
	uint64_t offset = source->position + (buffer->size - source->used);
	size_t wanted = min_u64(source->read_size, source->end - offset);

	*count = 0;
	source->read_size = min_u64(2 * source->read_size, READ_SIZE);
	if (!wanted)
		return NULL;

	void *space = buffer_extend(buffer, wanted);

	buffer->size -= wanted;
	if (source->output && !source->seekable)
		output_flush(source->output);
	for (;;) {
		ssize_t result = source->seekable ? pread(source->fd, space, wanted, offset) :
						    read(source->fd, space, wanted);

		if (result >= 0) {
			*count = result;
			buffer->size += result;
			return NULL;
		}
		if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = source->fd, .events = POLLIN }, 1, -1);
		else if (errno != EINTR)
			return error_errno(errno, "cannot read %s", source->name);
	}
}

static struct error *fill(struct source *source, uint64_t size)
{
	buffer_consume(&source->buffer, source->used);
	source->used = 0;
	for (size_t count = 1; count && source->buffer.size < size;)
		TRY(read_more(source, &count));
	return NULL;
}

struct error *source_peek(struct source *source, uint64_t size, struct cursor *bytes)
{
	if (source->buffer.size - source->used < size)
		TRY(fill(source, size));
	size = min_u64(size, source->buffer.size - source->used);
	*bytes = cursor_over(size ? source->buffer.bytes + source->used : NULL, size);
	bytes->big_endian = source->big_endian;
	return NULL;
}

void source_advance(struct source *source, uint64_t size)
{
	if (size > source->buffer.size - source->used)
		source->read_size = FIRST_READ_SIZE;
	source->used += min_u64(size, source->buffer.size - source->used);
	source->position += size;
}

static struct error *copy_rest(struct source *source, int fd)
{
	for (;;) {
		struct cursor bytes;

		TRY(source_peek(source, READ_SIZE, &bytes));
		if (!cursor_left(&bytes))
			return NULL;
		TRY(file_write_all(fd, "a temporary copy of the input", bytes.next,
				   cursor_left(&bytes)));
		source_advance(source, cursor_left(&bytes));
	}
}

struct error *source_spool(struct source *source)
{
	AUTO_CLOSE int copy = -1;

	TRY(file_create_temporary(&copy));
	TRY(copy_rest(source, copy));

	file_close(&source->fd);
	source->fd = copy;
	copy = -1;
	source->seekable = true;
	source->size = source->position;
	source_select(source, 0, source->size);
	return NULL;
}

void source_select(struct source *source, uint64_t offset, uint64_t size)
{
	source->position = min_u64(offset, source->size);
	source->end = source->position + min_u64(size, source->size - source->position);
	source->buffer.size = source->used = 0;
}
