#include "arch/software/qemu/qemu.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "arch/software/qemu/launch.h"
#include "util/base/file.h"

#define STEP_SIZE 256
#define MESSAGE_SIZE 1024
#define PLUGIN_NAME "itrace-plugin.so"
#define DEFAULT_SEARCH_PATH "/usr/local/bin:/usr/bin:/bin"
#define INSTALL_HINT "on Debian 12, 'sudo apt install qemu-user'; Debian 13's cannot load plugins"

/* From the program's own folder: where it is built, and where it is installed. */
static const char *const plugin_places[] = { PLUGIN_NAME, "../lib/itrace/" PLUGIN_NAME };

static struct error *find_plugin(char *path)
{
	AUTO_FREE char *program = realpath("/proc/self/exe", NULL);

	if (!program)
		return error_errno(errno, "cannot find the emulator's plugin: /proc/self/exe");
	*strrchr(program, '/') = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(plugin_places); i++) {
		AUTO_FREE char *candidate = xasprintf("%s/%s", program, plugin_places[i]);

		if (realpath(candidate, path))
			return NULL;
	}
	return error_hint(error_create("cannot find " PLUGIN_NAME " in %s or %s/../lib/itrace",
				       program, program),
			  "install itrace again, with 'make install'");
}

/* Links are not followed: a program may go by its name. */
static struct error *find_in_path(const char *name, char *path)
{
	AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: DEFAULT_SEARCH_PATH);

	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *real = realpath(*folder ? folder : ".", NULL);

		if (real && snprintf(path, PATH_MAX, "%s/%s", real, name) < PATH_MAX &&
		    !access(path, X_OK))
			return NULL;
	}
	return error_hint(error_create("the emulated unit needs %s, which is not in $PATH", name),
			  INSTALL_HINT);
}

/* Whether the plugin, when QEMU is run on it, gives its own exit status. QEMU's stderr is @log. */
static bool loads_plugin(const struct emulator *emulator, int log)
{
	AUTO_FREE char *option = launch_probe_option(emulator->plugin);
	const char *argv[] = { emulator->qemu, "-plugin", option, "/", NULL };
	posix_spawn_file_actions_t actions;
	int status = 0;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

	int errnum = posix_spawn(&pid, argv[0], &actions, NULL, (char **)argv, (char *[]){ NULL });

	posix_spawn_file_actions_destroy(&actions);
	if (errnum)
		return false;
	/* With SIGCHLD ignored there is no status to be had. */
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return true;
	return WIFEXITED(status) && WEXITSTATUS(status) == PLUGIN_PROBE_STATUS;
}

/* A QEMU without plugins does not know the option. One with them says why it refuses ours. */
static struct error *explain_refusal(const struct emulator *emulator, int log)
{
	char message[MESSAGE_SIZE] = { 0 };

	if (pread(log, message, sizeof(message) - 1, 0) <= 0 || strstr(message, "unknown option"))
		return error_hint(
			error_create("%s cannot load plugins, which the emulated unit needs",
				     emulator->qemu),
			"a static QEMU cannot, such as qemu-user-static, or Debian's qemu-user "
			"from 9.1 on\n" INSTALL_HINT);
	*strchrnul(message, '\n') = '\0';

	bool is_mismatch = strstr(message, "API version") || strstr(message, "undefined symbol");

	return error_hint(
		error_create("%s does not load itrace's plugin: %s", emulator->qemu, message),
		"%s" INSTALL_HINT,
		is_mismatch ? "its plugin interface is not one that this itrace knows\n" : "");
}

/* Fills in the paths of QEMU and the plugin, if the one can load the other. */
static struct error *find_emulator(struct emulator *emulator, enum guest_isa isa)
{
	AUTO_FREE char *name = xasprintf("qemu-%s", guest_isa_name(isa));

	TRY(find_in_path(name, emulator->qemu));
	TRY(find_plugin(emulator->plugin));

	AUTO_CLOSE int log = memfd_create("qemu-stderr", MFD_CLOEXEC);

	if (log < 0)
		return error_errno(errno, "cannot try %s", emulator->qemu);
	return loads_plugin(emulator, log) ? NULL : explain_refusal(emulator, log);
}

static struct error *check_emulator(enum guest_isa isa, struct buffer *found)
{
	struct emulator emulator = { 0 };

	TRY(find_emulator(&emulator, isa));
	buffer_printf(found, "with %s", emulator.qemu);
	return NULL;
}

struct error *qemu_check_x86_64(struct buffer *found)
{
	return check_emulator(GUEST_X86_64, found);
}

struct error *qemu_check_aarch64(struct buffer *found)
{
	return check_emulator(GUEST_AARCH64, found);
}

static struct error *accept_program(struct unit *unit)
{
	struct emulator *emulator = &unit->settings.emulator;
	const struct program *program = &unit->program;
	const char *sysroot = unit->plan->options.sysroot;

	if (sysroot && !realpath(sysroot, emulator->sysroot))
		return error_errno(errno, "--sysroot %s", sysroot);
	if (!program_finds_loader(program, emulator->sysroot))
		return error_hint(
			error_create("cannot run %s: its dynamic linker %s is missing",
				     program->path, program->loader),
			"name the root of its libraries, as in --sysroot /usr/%s-linux-gnu",
			guest_isa_name(program->isa));
	return find_emulator(emulator, program->isa);
}

static struct error *prepare(struct unit *unit)
{
	struct workload *workload = unit->plan->workload;
	struct launch *launch = unit->state_of_ops;

	launch_init(launch, &unit->settings, &unit->program, workload->exec_environment);
	workload->exec_path = unit->settings.emulator.qemu;
	workload->exec_argv = words_terminated(&launch->arguments);
	workload->exec_environment = words_terminated(&launch->environment);
	return NULL;
}

static void deinit(struct unit *unit)
{
	launch_deinit(unit->state_of_ops);
}

const struct unit_ops qemu_unit = {
	.name = "emulated",
	.verb = "emulate",
	.kind = NOTE_UNIT_QEMU,
	.step_size = STEP_SIZE,
	.state_size = sizeof(struct launch),
	.accept_program = accept_program,
	.prepare = prepare,
	.deinit = deinit,
};
