#include "cmd/top/transcript.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "cmd/common/command.h"
#include "util/base/file.h"
#include "util/base/units.h"

#define KEPT_SIZE (64 * KIB)

void transcript_init(struct transcript *transcript)
{
	*transcript = (struct transcript){ .read_fd = -1, .write_fd = -1 };
}

void transcript_deinit(struct transcript *transcript)
{
	file_close(&transcript->read_fd);
	file_close(&transcript->write_fd);
	buffer_deinit(&transcript->text);
}

struct error *transcript_open(struct transcript *transcript)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return error_errno(errno, "cannot make a pipe");
	transcript->read_fd = ends[0];
	transcript->write_fd = ends[1];
	return NULL;
}

/* Drops whole lines where it can. */
static void transcript_trim(struct transcript *transcript)
{
	struct buffer *text = &transcript->text;
	const uint8_t *start = text->bytes + text->size - KEPT_SIZE;
	const uint8_t *line_end = memchr(start, '\n', KEPT_SIZE - 1);
	size_t excess = (line_end ? line_end + 1 : start) - text->bytes;

	buffer_consume(text, excess);
	transcript->dropped += excess;
}

void transcript_read(struct transcript *transcript)
{
	struct buffer *text = &transcript->text;
	int waiting;

	if (transcript->read_fd < 0 || ioctl(transcript->read_fd, FIONREAD, &waiting) || !waiting)
		return;

	ssize_t size = read(transcript->read_fd, buffer_extend(text, waiting), waiting);

	text->size -= waiting - (size > 0 ? size : 0);
	if (text->size > KEPT_SIZE)
		transcript_trim(transcript);
}

static bool ends_line(uint8_t byte)
{
	return byte == '\n' || byte == '\r';
}

char *transcript_last_line(const struct transcript *transcript)
{
	const uint8_t *text = transcript->text.bytes;
	size_t end = transcript->text.size;

	while (end && ends_line(text[end - 1]))
		end--;

	size_t start = end;

	while (start && !ends_line(text[start - 1]))
		start--;
	return xstrndup(end ? (const char *)text + start : "", end - start);
}

void transcript_print(const struct transcript *transcript)
{
	const struct buffer *text = &transcript->text;

	if (transcript->dropped)
		notify(&stderr_notifier, "the first %s of the command's output were not kept",
		       format_size(transcript->dropped).text);
	error_destroy(file_write_all(STDERR_FILENO, "standard error", text->bytes, text->size));
	if (text->size && text->bytes[text->size - 1] != '\n')
		error_destroy(file_write_all(STDERR_FILENO, "standard error", "\n", 1));
}
