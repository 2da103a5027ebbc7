/* Threads, processes and libraries that come and go. Each process prints its own calls. */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counted.h"

#define MAX_THREADS 1000
#define NOBODY 65534

COUNTED(work)

static char *self;
static char **volatile unmapped = (char **)8;
static pthread_barrier_t all_there;

static void work_times(long count)
{
	while (count--)
		work();
}

static void *work_together(void *unused)
{
	pthread_barrier_wait(&all_there);
	pthread_setname_np(pthread_self(), "helper");
	work_times(100);
	return unused;
}

static void threads(char **arguments)
{
	pthread_t started[MAX_THREADS];
	int count = atoi(arguments[0]);

	pthread_barrier_init(&all_there, NULL, count);
	for (int i = 0; i < count; i++)
		CHECK(!pthread_create(&started[i], NULL, work_together, NULL));
	for (int i = 0; i < count; i++)
		pthread_join(started[i], NULL);
}

static void just_work(char **arguments)
{
	work_times(atol(arguments[0]));
}

static void await(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child && !status);
}

static void forks(char **arguments)
{
	for (int i = atoi(arguments[0]); i > 0; i--) {
		pid_t child = fork();

		if (!child) {
			work_times(i);
			return;
		}
		await(child);
	}
}

static void *exec_self(void *path)
{
	work_times(3);
	PRINT_CALLS(work);
	execl(path, "renamed", "work", "7", NULL);
	exit(97);
}

static void execs(char **arguments)
{
	char *argv[] = { "renamed", "work", "7", NULL };
	pthread_t thread;
	pid_t child;

	CHECK(execv("/no/such/program", argv) < 0 && errno == ENOENT);
	CHECK(execv("/", argv) < 0 && errno == EACCES);
	CHECK(execv(self, unmapped) < 0 && errno == EFAULT);
	CHECK(!posix_spawn(&child, self, NULL, NULL, argv, environ));
	await(child);
	if (!(child = fork()))
		exit(fexecve(open(self, O_RDONLY | O_CLOEXEC), argv, environ));
	await(child);
	CHECK(!chdir("/"));
	if (!arguments[0])
		exec_self("/proc/self/exe");
	pthread_create(&thread, NULL, exec_self, self);
	pause();
}

/* Arguments: a number of rounds, and libraries to load in turn. */
static void libraries(char **arguments)
{
	for (int round = atoi(arguments[0]); round > 0; round--) {
		for (char **path = arguments + 1; *path; path++) {
			void *library = dlopen(*path, RTLD_NOW);

			CHECK(library);
			((void (*)(void))dlsym(library, "enter"))();
			dlclose(library);
			work();
		}
	}
}

/* As a daemon does. */
static void drop_all(char **arguments)
{
	for (int fd = 3; fd < 1024; fd++)
		close(fd);
	CHECK(geteuid() || !setuid(NOBODY));
	threads(arguments);
}

/* Says that it runs, and works until its input ends. */
static void until_input_ends(char **arguments)
{
	char byte;

	fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
	work_times(1000);
	CHECK(write(STDOUT_FILENO, "running\n", 8) == 8);
	while (read(STDIN_FILENO, &byte, 1))
		work_times(1000);
	work_times(100000);
	forks(arguments);
}

/* Works for as many rounds as each line of its input says, and echoes the line. */
static void on_request(char **arguments)
{
	char line[32];

	(void)arguments;
	while (fgets(line, sizeof(line), stdin)) {
		work_times(atol(line));
		fputs(line, stdout);
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "threads", threads },
		{ "work", just_work },
		{ "forks", forks },
		{ "execs", execs },
		{ "libraries", libraries },
		{ "drop-all", drop_all },
		{ "until-input-ends", until_input_ends },
		{ "on-request", on_request },
		{ 0 },
	};

	(void)argc;
	self = argv[0];

	int status = play_scene(scenes, argv);

	PRINT_CALLS(work);
	return status;
}
