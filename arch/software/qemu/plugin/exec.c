#include "arch/software/qemu/plugin/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "arch/software/qemu/launch.h"
#include "arch/software/qemu/plugin/startup.h"

struct exec {
	char *path;
	struct words arguments;
	struct words environment;
	sigset_t signal_mask;
};

/* A path that means the same to the new QEMU. */
static char *resolve(const struct guest_process *process, int directory, const char *name)
{
	AUTO_FREE char *own = xasprintf("/proc/%d/exe", getpid());

	if (!strcmp(name, "/proc/self/exe") || !strcmp(name, own))
		return xstrdup(process->program);

	char *path = directory == AT_FDCWD || *name == '/' ?
			     xstrdup(name) :
			     xasprintf("/proc/self/fd/%d%s%s", directory, *name ? "/" : "", name);
	char *real = starts_with(path, "/proc/") || starts_with(path, "/dev/fd/") ?
			     realpath(path, NULL) :
			     NULL;

	if (!real)
		return path;
	free(path);
	return real;
}

/* Resets the handlers a moment before the exec would, so that QEMU cannot swallow a signal. */
static int execute(struct launch *launch, const sigset_t *signal_mask)
{
	struct sigaction saved[NSIG] = { 0 };
	bool reset[NSIG] = { false };
	char **argv = words_terminated(&launch->arguments);

	for (int number = 1; number < NSIG; number++) {
		reset[number] = !startup_qemu_needs_signal(number) &&
				!sigaction(number, NULL, &saved[number]) &&
				saved[number].sa_handler != SIG_IGN &&
				signal(number, SIG_DFL) != SIG_ERR;
	}
	pthread_sigmask(SIG_SETMASK, signal_mask, NULL);
	execve(argv[0], argv, words_terminated(&launch->environment));

	int errnum = errno;

	for (int number = 1; number < NSIG; number++) {
		if (reset[number])
			sigaction(number, &saved[number], NULL);
	}
	return errnum;
}

static struct error *launch_program(struct guest_thread *thread, struct program *program,
				    struct exec *exec)
{
	const struct unit_settings *settings = &thread->process->link.settings;
	const struct emulator *emulator = &settings->emulator;
	struct shared_thread *shared = thread->producer.writer.shared;
	struct launch launch;

	if (program->isa != settings->isa)
		return error_create("cannot emulate %s: it is for %s, and this recording is of %s",
				    program->path, guest_isa_name(program->isa),
				    guest_isa_name(settings->isa));
	if (!program_finds_loader(program, emulator->sysroot))
		return error_errno(ENOENT, "cannot run %s", program->path);
	if (starts_with(program->path, "/proc/self/fd/"))
		return error_create("cannot emulate %s: the file has no name", program->path);
	if (access(emulator->plugin, R_OK))
		return error_create("cannot emulate %s: %s is out of its reach", program->path,
				    emulator->plugin);

	launch_init(&launch, settings, program, words_terminated(&exec->environment));
	shared_store(shared->fate, THREAD_EXECUTES);

	int errnum = execute(&launch, &exec->signal_mask);

	shared_store(shared->fate, THREAD_RUNS);
	launch_deinit(&launch);
	if (errnum == E2BIG)
		return error_errno(errnum, "cannot run %s", program->path);
	return error_create("cannot emulate %s: %s: %s", program->path, emulator->qemu,
			    strerror(errnum));
}

static struct error *try_exec(struct guest_thread *thread, struct exec *exec)
{
	CLEANUP(program_deinit) struct program program = { 0 };

	TRY(program_init(&program, "emulate", exec->path, words_terminated(&exec->arguments)));
	if (!link_can_be_inherited(&thread->process->link))
		return error_create("cannot emulate %s: the recorder is out of its reach",
				    exec->path);
	return launch_program(thread, &program, exec);
}

/*
 * While QEMU holds a signal for the program it blocks all others, even one that the C library
 * keeps for itself. It will then deliver the signal and start the system call again.
 */
static bool qemu_holds_signal(const sigset_t *mask)
{
	return *(const uint64_t *)mask >> (__SIGRTMIN - 1) & 1;
}

static void report(struct guest_thread *thread, struct error *error)
{
	/* With an errno, the exec fails for the program too. */
	if (!error->errnum) {
		AUTO_FREE char *text = xasprintf("%s; it runs without trace", error->message);

		producer_send_text(&thread->producer, MESSAGE_LOSS, text);
	}
	error_destroy(error);
}

void exec_follow(struct guest_thread *thread, int directory, uint64_t path, uint64_t argv,
		 uint64_t envp)
{
	const struct guest *guest = &thread->process->guest;
	struct exec exec = { 0 };
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &exec.signal_mask);

	AUTO_FREE char *name = guest_read_string(guest, path);

	if (name && !qemu_holds_signal(&exec.signal_mask) &&
	    guest_read_words(guest, argv, &exec.arguments) &&
	    guest_read_words(guest, envp, &exec.environment)) {
		exec.path = resolve(thread->process, directory, name);
		report(thread, try_exec(thread, &exec));
	}
	free(exec.path);
	words_deinit(&exec.arguments);
	words_deinit(&exec.environment);
	pthread_sigmask(SIG_SETMASK, &exec.signal_mask, NULL);
}
