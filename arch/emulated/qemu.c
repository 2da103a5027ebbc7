#include "arch/emulated/qemu.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "arch/emulated/launch.h"
#include "util/base/file.h"

#define PLUGIN_NAME "itrace-plugin.so"
#define DEFAULT_SEARCH_PATH "/usr/local/bin:/usr/bin:/bin"
#define INSTALL_HINT "install the package qemu-user of Debian 12: 'sudo apt install qemu-user'"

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

/* Whether the plugin, when QEMU is run on it, gives its own exit status. */
static bool loads_plugin(const struct emulator *emulator)
{
	AUTO_FREE char *option = launch_probe_option(emulator->plugin);
	const char *argv[] = { emulator->qemu, "-plugin", option, "/", NULL };
	posix_spawn_file_actions_t actions;
	int status = 0;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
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

struct error *qemu_find(struct emulator *emulator)
{
	AUTO_FREE char *name = xasprintf("qemu-%s", guest_isa_name(emulator->isa));

	TRY(find_in_path(name, emulator->qemu));
	TRY(find_plugin(emulator->plugin));
	if (loads_plugin(emulator))
		return NULL;
	return error_hint(error_create("%s cannot load plugins, which the emulated unit needs",
				       emulator->qemu),
			  "a static QEMU cannot, such as qemu-user-static, or Debian's qemu-user "
			  "from 9.1 on\n" INSTALL_HINT);
}
