#include "util/record/control.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "util/base/file.h"
#include "util/base/units.h"

/* perf sends the NUL too, and its clients read five bytes. */
static const char acknowledgement[] = "ack\n";

static const char *const verbs[] = {
	[CONTROL_ENABLE] = "enable", [CONTROL_DISABLE] = "disable", [CONTROL_SNAPSHOT] = "snapshot",
	[CONTROL_EVLIST] = "evlist", [CONTROL_STOP] = "stop",	    [CONTROL_PING] = "ping",
};

/* For reading and writing: then it opens at once, and outlives each client. */
static struct error *open_fifo(const char *path, int *fd)
{
	struct stat status;

	if (!stat(path, &status) && !S_ISFIFO(status.st_mode))
		return error_create("--control: %s is not a FIFO", path);
	*fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (*fd >= 0)
		return NULL;

	struct error *error = error_errno(errno, "--control: cannot open %s", path);

	return error->errnum == ENOENT ? error_hint(error, "create it with mkfifo") : error;
}

static struct error *adopt_descriptor(const char *text, int *fd)
{
	uint64_t number;

	TRY(parse_number("--control", text, 0, INT_MAX, &number));
	*fd = fcntl(number, F_DUPFD_CLOEXEC, 0);
	return *fd < 0 ? error_errno(errno, "--control: cannot use descriptor %s", text) : NULL;
}

struct error *control_init(struct control *control, const char *text)
{
	*control = (struct control){ .fd = -1, .ack_fd = -1 };
	if (!text)
		return NULL;

	AUTO_FREE char *copy = xstrdup(text);
	char *ack = copy;
	const char *kind = strsep(&ack, ":");
	const char *commands = strsep(&ack, ",");
	bool is_fifo = !strcmp(kind, "fifo");

	if (!commands || (!is_fifo && strcmp(kind, "fd") != 0))
		return error_usage("--control: '%s' is not fifo:CTL[,ACK] or fd:CTL[,ACK]", text);

	struct error *(*connect)(const char *, int *) = is_fifo ? open_fifo : adopt_descriptor;

	TRY(connect(commands, &control->fd));
	return ack && *ack ? connect(ack, &control->ack_fd) : NULL;
}

void control_deinit(struct control *control)
{
	file_close(&control->fd);
	file_close(&control->ack_fd);
}

static bool is_ready(int fd, short events)
{
	return poll(&(struct pollfd){ .fd = fd, .events = events }, 1, 0) > 0;
}

static struct control_command take_line(struct control *control)
{
	while (control->length && strchr(" \t\r", control->line[control->length - 1]))
		control->length--;
	control->line[control->length] = '\0';
	control->length = 0;

	const char *line = control->line + strspn(control->line, " \t");
	size_t length = strcspn(line, " \t");

	for (enum control_verb verb = CONTROL_ENABLE; verb < ARRAY_SIZE(verbs); verb++) {
		if (strlen(verbs[verb]) == length && !strncmp(line, verbs[verb], length))
			return (struct control_command){
				verb, line + length + strspn(line + length, " \t")
			};
	}
	return (struct control_command){ *line ? CONTROL_UNKNOWN : CONTROL_NONE, line };
}

/* Byte by byte, so that the descriptor stays readable while another command waits. */
struct control_command control_read(struct control *control)
{
	for (int i = 0; i < CONTROL_LINE_SIZE && control->fd >= 0 && !control->ended &&
			is_ready(control->fd, POLLIN);
	     i++) {
		char character;
		ssize_t got = read(control->fd, &character, 1);

		if (got < 0 && errno == EAGAIN)
			break;
		control->ended = got <= 0;
		if (control->ended || character == '\n' || character == '\0')
			return take_line(control);
		if (control->length < CONTROL_LINE_SIZE - 1)
			control->line[control->length++] = character;
	}
	return (struct control_command){ CONTROL_NONE, "" };
}

void control_acknowledge(const struct control *control)
{
	if (control->ack_fd >= 0 && is_ready(control->ack_fd, POLLOUT))
		error_destroy(file_write_all(control->ack_fd, "the acknowledgement",
					     acknowledgement, sizeof(acknowledgement)));
}
