#include "cmd/top/scratch.h"

#include <errno.h>
#include <ftw.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "util/base/file.h"
#include "util/base/memory.h"

#define MAX_OPEN_DIRECTORIES 16

struct error *scratch_init(struct scratch *scratch)
{
	const char *parent = file_temporary_directory();
	AUTO_FREE char *path = xasprintf("%s/itrace-top-XXXXXX", parent);

	if (!mkdtemp(path))
		return error_errno(errno, "cannot make a directory in %s", parent);
	*scratch = (struct scratch){ .path = xstrdup(path) };
	return NULL;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
			UNUSED struct FTW *place)
{
	remove(path);
	return 0;
}

static void scratch_remove(const struct scratch *scratch)
{
	nftw(scratch->path, remove_entry, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
}

void scratch_deinit(struct scratch *scratch)
{
	if (scratch->path)
		scratch_remove(scratch);
	if (scratch->sweeper) {
		kill(scratch->sweeper, SIGKILL);
		waitpid(scratch->sweeper, NULL, 0);
	}
	free(scratch->path);
}

static void await_end(int process_fd)
{
	while (poll(&(struct pollfd){ .fd = process_fd, .events = POLLIN }, 1, -1) < 0 &&
	       errno == EINTR)
		continue;
}

/* In a session of its own, it is spared when the whole job is killed. It keeps no pipe open. */
static _Noreturn void scratch_sweep(const struct scratch *scratch, int owner_fd, int writer_fd)
{
	setsid();
	dup2(owner_fd, 0);
	dup2(writer_fd, 1);
	closefrom(2);
	await_end(0);
	await_end(1);
	scratch_remove(scratch);
	_exit(0);
}

/* Linux before 5.3 has no descriptors for processes, and gets no sweeper. */
void scratch_guard(struct scratch *scratch, pid_t writer)
{
	AUTO_CLOSE int owner_fd = (int)syscall(SYS_pidfd_open, getpid(), 0);
	AUTO_CLOSE int writer_fd = (int)syscall(SYS_pidfd_open, writer, 0);
	pid_t pid = owner_fd < 0 || writer_fd < 0 ? -1 : fork();

	if (!pid)
		scratch_sweep(scratch, owner_fd, writer_fd);
	scratch->sweeper = pid > 0 ? pid : 0;
}
