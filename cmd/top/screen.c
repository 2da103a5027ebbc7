#include "cmd/top/screen.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>

#include "cmd/common/destination.h"
#include "util/base/file.h"
#include "util/base/memory.h"

/* The alternate screen, without a cursor and without wrapping. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
/* CAN first ends a sequence that was only half written. */
#define LEAVE "\030\033[0m\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define CLEAR_TO_LINE_END "\033[K"
#define CLEAR_TO_SCREEN_END "\033[J"

#define DEFAULT_HEIGHT 24
#define PATIENCE_MS 500

/* For an end that comes without warning. */
static const struct screen *volatile taken_screen;

static void restore_and_die(int signal)
{
	const struct screen *screen = taken_screen;

	if (screen && write(screen->fd, LEAVE, strlen(LEAVE)))
		tcsetattr(screen->fd, TCSANOW, &screen->saved);
	raise(signal);
}

static void guard_against_sudden_ends(void)
{
	static const int fatal[] = { SIGSEGV, SIGBUS,  SIGILL,	SIGFPE, SIGABRT,
				     SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU };
	const struct sigaction guard = { .sa_handler = restore_and_die, .sa_flags = SA_RESETHAND };
	struct sigaction old;

	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++) {
		if (!sigaction(fatal[i], NULL, &old) && old.sa_handler == SIG_DFL)
			sigaction(fatal[i], &guard, NULL);
	}
}

/* A terminal is opened anew, so that it can be non-blocking without being so for the shell. */
void screen_init(struct screen *screen, bool plain)
{
	bool is_terminal = isatty(STDOUT_FILENO);

	*screen = (struct screen){
		.fd = is_terminal ?
			      open("/proc/self/fd/1", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC) :
			      -1,
		.is_full = !plain && terminal_is_capable(STDOUT_FILENO),
	};
	if (screen->fd < 0)
		screen->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (screen->fd < 0)
		screen->errnum = errno;
	if (screen->is_full)
		guard_against_sudden_ends();
}

void screen_deinit(struct screen *screen)
{
	screen_give_back(screen);
	file_close(&screen->fd);
	buffer_deinit(&screen->pending);
}

static bool is_in_background(int fd)
{
	pid_t foreground = tcgetpgrp(fd);

	return foreground > 0 && foreground != getpgrp();
}

void screen_take(struct screen *screen)
{
	if (!screen->is_full || is_in_background(screen->fd) ||
	    (!screen->is_taken && tcgetattr(screen->fd, &screen->saved)))
		return;

	struct termios mode = screen->saved;

	mode.c_lflag &= ~(ICANON | ECHO);
	mode.c_cc[VMIN] = 1;
	mode.c_cc[VTIME] = 0;
	screen->is_taken = true;
	taken_screen = screen;
	tcsetattr(screen->fd, TCSANOW, &mode);
	buffer_printf(&screen->pending, ENTER);
	screen_flush(screen, 0);
}

/* Drops what the terminal has not shown, and undoes a Ctrl-S. */
static void screen_unblock(struct screen *screen)
{
	tcflush(screen->fd, TCOFLUSH);
	tcflow(screen->fd, TCOOFF);
	tcflow(screen->fd, TCOON);
}

static bool screen_leave(struct screen *screen)
{
	screen->pending.size = 0;
	buffer_printf(&screen->pending, LEAVE);
	screen_flush(screen, PATIENCE_MS);
	return !screen->pending.size;
}

void screen_give_back(struct screen *screen)
{
	if (!screen->is_taken)
		return;
	if (!screen_leave(screen)) {
		screen_unblock(screen);
		screen_leave(screen);
	}
	tcsetattr(screen->fd, TCSANOW, &screen->saved);
	screen->is_taken = false;
	taken_screen = NULL;
}

unsigned int screen_height(const struct screen *screen)
{
	struct winsize size;

	return ioctl(screen->fd, TIOCGWINSZ, &size) || !size.ws_row ? DEFAULT_HEIGHT : size.ws_row;
}

int screen_read_key(const struct screen *screen)
{
	uint8_t keys[16];
	ssize_t count = read(screen->fd, keys, 1);

	if (count <= 0)
		return count && errno == EAGAIN ? 0 : -1;
	if (keys[0] != '\033')
		return keys[0];

	/* The rest of an arrow or a function key is no key of ours. */
	struct pollfd more = { .fd = screen->fd, .events = POLLIN };

	return poll(&more, 1, 0) > 0 && read(screen->fd, keys, sizeof(keys)) <= 0 ? -1 : 0;
}

static void screen_draw_over(struct screen *screen, const char *frame)
{
	const char *line = frame, *end = frame + strlen(frame);

	buffer_printf(&screen->pending, HOME);
	for (unsigned int left = screen_height(screen); left && line < end; left--) {
		const char *line_end = strchrnul(line, '\n');

		buffer_printf(&screen->pending, "%s" CLEAR_TO_LINE_END "%.*s",
			      line == frame ? "" : "\r\n", (int)(line_end - line), line);
		line = line_end + 1;
		if (line >= end && left > 1)
			buffer_printf(&screen->pending, "\r\n" CLEAR_TO_SCREEN_END);
	}
}

void screen_show(struct screen *screen, const char *frame)
{
	if (screen->is_taken)
		screen_draw_over(screen, frame);
	else
		buffer_append(&screen->pending, frame, strlen(frame));
	screen_flush(screen, 0);
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
void screen_flush(struct screen *screen, int timeout_ms)
{
	struct pollfd room = { .fd = screen->fd, .events = POLLOUT };
	struct buffer *pending = &screen->pending;

	while (pending->size && !screen->errnum && poll(&room, 1, timeout_ms) > 0) {
		ssize_t size = write(screen->fd, pending->bytes, min_u64(pending->size, PIPE_BUF));

		if (size > 0)
			buffer_consume(pending, size);
		else if (errno != EAGAIN)
			screen->errnum = errno;
		else if (timeout_ms >= 0)
			break;
	}
	if (screen->errnum)
		pending->size = 0;
}

bool screen_is_blocked(const struct screen *screen)
{
	return screen->pending.size || !poll(&(struct pollfd){ screen->fd, POLLOUT, 0 }, 1, 0);
}
