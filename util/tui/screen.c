#include "util/tui/screen.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "util/base/file.h"

#define DEFAULT_WIDTH 80
#define DEFAULT_HEIGHT 24
/* ncurses keeps several copies of each cell, and anyone can set a terminal's size. */
#define MAX_SIDE 2000
#define PATIENCE_MS 500

/* For an end that comes without warning. */
static struct screen *volatile taken_screen;

static void screen_hold_notices(struct screen *screen)
{
	AUTO_CLOSE int held = isatty(STDERR_FILENO) ? memfd_create("notices", MFD_CLOEXEC) : -1;

	if (held < 0)
		return;
	screen->notices_seen = 0;
	screen->stderr_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (screen->stderr_fd >= 0)
		dup2(held, STDERR_FILENO);
}

/* A signal handler may call it. */
static void screen_release_notices(struct screen *screen)
{
	char text[PIPE_BUF];
	ssize_t size;

	if (screen->stderr_fd < 0)
		return;
	for (off_t done = 0; (size = pread(STDERR_FILENO, text, sizeof(text), done)) > 0;
	     done += size) {
		if (write(screen->stderr_fd, text, size) != size)
			break;
	}
	dup2(screen->stderr_fd, STDERR_FILENO);
	file_close(&screen->stderr_fd);
}

char *screen_read_notices(struct screen *screen)
{
	char text[PIPE_BUF];
	ssize_t size = screen->stderr_fd < 0 ? 0 :
					       pread(STDERR_FILENO, text, sizeof(text),
						     (off_t)screen->notices_seen);

	if (size <= 0)
		return NULL;
	screen->notices_seen += size;
	return xstrndup(text, size);
}

static void restore_at_once(void)
{
	struct screen *screen = taken_screen;

	if (!screen)
		return;
	taken_screen = NULL;
	poll(&(struct pollfd){ screen->fd, POLLOUT, 0 }, 1, PATIENCE_MS);
	if (write(screen->fd, screen->farewell.bytes, screen->farewell.size))
		tcsetattr(screen->fd, TCSANOW, &screen->saved);
	screen_release_notices(screen);
}

static void restore_and_die(int signal)
{
	restore_at_once();
	raise(signal);
}

static void guard_against_signals(void)
{
	static const int fatal[] = { SIGINT,  SIGTERM, SIGHUP,	SIGQUIT, SIGPIPE,
				     SIGSEGV, SIGBUS,  SIGILL,	SIGFPE,	 SIGABRT,
				     SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGXFSZ };
	struct sigaction guard = { .sa_handler = restore_and_die, .sa_flags = SA_RESETHAND };
	struct sigaction old;

	sigfillset(&guard.sa_mask);
	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++) {
		if (!sigaction(fatal[i], NULL, &old) && old.sa_handler == SIG_DFL)
			sigaction(fatal[i], &guard, NULL);
	}
}

/* A terminal is opened anew, so that it can be non-blocking without being so for the shell. */
void screen_init(struct screen *screen)
{
	*screen = (struct screen){
		.fd = isatty(STDOUT_FILENO) ?
			      open("/proc/self/fd/1", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC) :
			      -1,
		.stderr_fd = -1,
	};
	if (screen->fd < 0)
		screen->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (screen->fd < 0)
		screen->errnum = errno;
}

void screen_deinit(struct screen *screen)
{
	screen_give_back(screen);
	canvas_destroy(screen->canvas);
	file_close(&screen->fd);
	buffer_deinit(&screen->pending);
	buffer_deinit(&screen->farewell);
}

struct error *screen_make_full(struct screen *screen, const char *type, struct text_style style)
{
	CLEANUP(buffer_deinit) struct buffer rehearsal = { 0 };

	style.width = 0;
	TRY(canvas_create(type, screen->fd, &style, &screen->canvas));
	screen->style = style;
	/* A signal handler cannot call ncurses, so it is asked now how to leave. */
	canvas_enter(screen->canvas, &rehearsal);
	canvas_draw(screen->canvas, "", screen_width(screen), screen_height(screen), &rehearsal);
	canvas_leave(screen->canvas, &screen->farewell);
	return NULL;
}

static bool is_in_background(int fd)
{
	pid_t foreground = tcgetpgrp(fd);

	return foreground > 0 && foreground != getpgrp();
}

void screen_take(struct screen *screen)
{
	if (!screen_is_full(screen) || is_in_background(screen->fd) ||
	    (!screen->is_taken && tcgetattr(screen->fd, &screen->saved)))
		return;

	struct termios mode = screen->saved;

	mode.c_lflag &= ~(ICANON | ECHO);
	/* ncurses moves the cursor straight down with a line feed. */
	mode.c_oflag &= ~ONLCR;
	mode.c_cc[VMIN] = 1;
	mode.c_cc[VTIME] = 0;
	if (screen->is_taken)
		canvas_leave(screen->canvas, &screen->pending);
	else
		screen_hold_notices(screen);
	screen->is_taken = true;
	taken_screen = screen;
	guard_against_signals();
	memory_on_exhaustion(restore_at_once);
	tcsetattr(screen->fd, TCSANOW, &mode);
	canvas_enter(screen->canvas, &screen->pending);
	screen_flush(screen, 0);
}

/* Drops what the terminal has not shown, and undoes a Ctrl-S. */
static void screen_unblock(struct screen *screen)
{
	tcflush(screen->fd, TCOFLUSH);
	tcflow(screen->fd, TCOOFF);
	tcflow(screen->fd, TCOON);
}

static bool screen_send(struct screen *screen, const struct buffer *bytes)
{
	screen->pending.size = 0;
	buffer_append(&screen->pending, bytes->bytes, bytes->size);
	screen_flush(screen, PATIENCE_MS);
	return !screen->pending.size;
}

void screen_give_back(struct screen *screen)
{
	CLEANUP(buffer_deinit) struct buffer farewell = { 0 };

	if (!screen->is_taken)
		return;
	canvas_leave(screen->canvas, &farewell);
	if (!screen_send(screen, &farewell)) {
		screen_unblock(screen);
		screen_send(screen, &farewell);
	}
	tcsetattr(screen->fd, TCSANOW, &screen->saved);
	screen->is_taken = false;
	taken_screen = NULL;
	screen_release_notices(screen);
}

void screen_suspend(struct screen *screen)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTSTP);
	screen_give_back(screen);
	raise(SIGTSTP);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
}

static struct winsize screen_size(const struct screen *screen)
{
	struct winsize size;

	return ioctl(screen->fd, TIOCGWINSZ, &size) ? (struct winsize){ 0 } : size;
}

unsigned int screen_width(const struct screen *screen)
{
	return min_u64(screen_size(screen).ws_col ?: DEFAULT_WIDTH, MAX_SIDE);
}

unsigned int screen_height(const struct screen *screen)
{
	return min_u64(screen_size(screen).ws_row ?: DEFAULT_HEIGHT, MAX_SIDE);
}

int screen_read_key(struct screen *screen)
{
	struct pollfd state = { .fd = screen->fd };

	if (!screen->is_taken)
		return PRESS_NONE;
	return poll(&state, 1, 0) > 0 ? -1 : canvas_read_key(screen->canvas);
}

void screen_show(struct screen *screen, const char *frame)
{
	if (screen->is_taken)
		canvas_draw(screen->canvas, frame, screen_width(screen), screen_height(screen),
			    &screen->pending);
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
