#include "util/record/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "util/base/file.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"
#define STATUS_NOT_RUN 127

/* 0, or the errno that an exec of @path would give. */
static int check_program(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return errno;
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? EISDIR : EACCES;
	return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) ? errno : 0;
}

static char *search_path(const char *name)
{
	const char *variable = getenv("PATH");
	AUTO_FREE char *directories = xstrdup(variable ? variable : DEFAULT_PATH);

	for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
		char *path = xasprintf("%s/%s", *directory ? directory : ".", name);

		if (!check_program(path))
			return path;
		free(path);
	}
	return NULL;
}

struct error *workload_init(struct workload *workload, char *const *argv,
			    const sigset_t *signal_mask)
{
	char *path = strchr(argv[0], '/') ? xstrdup(argv[0]) : search_path(argv[0]);

	*workload = (struct workload){
		.argv = argv,
		.path = path,
		.exec_path = path,
		.exec_argv = argv,
		.exec_environment = environ,
		.signal_mask = *signal_mask,
		.gate_fd = -1,
	};
	if (!path)
		return error_create("cannot run %s: command not found", argv[0]);

	int problem = check_program(path);

	return problem ? error_errno(problem, "cannot run %s", argv[0]) : NULL;
}

static void workload_reap(struct workload *workload)
{
	file_close(&workload->gate_fd);
	kill(workload->pid, SIGKILL);
	waitpid(workload->pid, &workload->wait_status, 0);
	workload->exited = true;
}

void workload_deinit(struct workload *workload)
{
	if (workload->pid && !workload->exited && !workload->released)
		workload_reap(workload);
	array_deinit(&workload->inherited_fds);
	free(workload->path);
}

/* A source may have started threads, so this calls only what is safe in a signal handler. */
static _Noreturn void run_child(const struct workload *workload, int gate_fd,
				const struct sigaction *on_child)
{
	char go;

	if (TEMP_FAILURE_RETRY(read(gate_fd, &go, 1)) != 1)
		_exit(STATUS_NOT_RUN);
	if (workload->stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	array_for_each(fd, &workload->inherited_fds)
		fcntl(*fd, F_SETFD, 0);
	sigaction(SIGCHLD, on_child, NULL);
	sigprocmask(SIG_SETMASK, &workload->signal_mask, NULL);
	/* The path has a slash. This form only adds that a script without #! runs in the shell. */
	execvpe(workload->exec_path, workload->exec_argv, workload->exec_environment);

	int problem = errno;

	send(gate_fd, &problem, sizeof(problem), MSG_NOSIGNAL);
	_exit(STATUS_NOT_RUN);
}

struct error *workload_fork(struct workload *workload)
{
	struct sigaction on_child;
	int gate[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate))
		return error_errno(errno, "cannot start %s", workload->argv[0]);
	/* While SIGCHLD is ignored, which can be inherited, children leave no exit status. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &on_child);

	AUTO_CLOSE int child_end = gate[1];
	pid_t pid = fork();

	if (pid <= 0)
		close(gate[0]);
	if (pid < 0)
		return error_errno(errno, "cannot start %s", workload->argv[0]);
	if (!pid)
		run_child(workload, child_end, &on_child);
	workload->pid = pid;
	workload->gate_fd = gate[0];
	return NULL;
}

void workload_open_gate(struct workload *workload)
{
	if (!workload->is_gate_open)
		workload->is_gate_open = send(workload->gate_fd, "", 1, MSG_NOSIGNAL) == 1;
}

struct error *workload_release(struct workload *workload)
{
	int problem = ESRCH;

	workload_open_gate(workload);
	/* A successful exec closes the other end, so nothing is received. */
	if (workload->is_gate_open &&
	    !TEMP_FAILURE_RETRY(recv(workload->gate_fd, &problem, sizeof(problem), MSG_WAITALL))) {
		file_close(&workload->gate_fd);
		workload->released = true;
		return NULL;
	}
	workload_reap(workload);
	return error_errno(problem, "cannot run %s",
			   workload->exec_path == workload->path ? workload->argv[0] :
								   workload->exec_path);
}

bool workload_poll(struct workload *workload)
{
	siginfo_t status = { 0 };

	/* While a source holds the command with ptrace, its stops show here too, and must stay. */
	if (workload->exited ||
	    (!waitid(P_PID, workload->pid, &status, WEXITED | WNOHANG | WNOWAIT) &&
	     (!status.si_pid || status.si_code == CLD_TRAPPED)))
		return workload->exited;
	workload->exited = waitpid(workload->pid, &workload->wait_status, WNOHANG) != 0;
	return workload->exited;
}

void workload_pass_on(const struct workload *workload, int signal, bool from_terminal)
{
	if (!workload->released || workload->exited)
		return;
	if (!from_terminal || getpgid(workload->pid) != getpgrp())
		kill(workload->pid, signal);
}

int workload_fatal_signal(const struct workload *workload)
{
	return workload->exited && WIFSIGNALED(workload->wait_status) ?
		       WTERMSIG(workload->wait_status) :
		       0;
}
