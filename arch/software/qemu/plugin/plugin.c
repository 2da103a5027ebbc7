/* The emulated trace unit: a plugin for QEMU's user mode that writes Intel PT or ETMv4. */

#include <stdlib.h>

#include "arch/software/qemu/plugin/signals.h"
#include "arch/software/qemu/plugin/startup.h"
#include "arch/software/qemu/plugin/system_call.h"
#include "arch/software/qemu/plugin/translate.h"

int qemu_plugin_version = 1;

/* No version is accepted by both QEMU 7 and QEMU 9, though nothing that is used here differs. */
__attribute__((constructor)) static void choose_version(void)
{
	if (qemu_plugin_scoreboard_new)
		qemu_plugin_version = 2;
}

static void register_callbacks(uint64_t id);

static void on_system_call(UNUSED uint64_t id, UNUSED unsigned int cpu, int64_t number, uint64_t a0,
			   uint64_t a1, uint64_t a2, uint64_t a3, UNUSED uint64_t a4,
			   UNUSED uint64_t a5, UNUSED uint64_t a6, UNUSED uint64_t a7)
{
	system_call_enter(number, (uint64_t[SYSTEM_CALL_ARGUMENTS]){ a0, a1, a2, a3 });
}

static void on_system_call_return(uint64_t id, UNUSED unsigned int cpu, int64_t number,
				  int64_t result)
{
	if (system_call_return(number, result))
		qemu_plugin_reset(id, register_callbacks);
}

static void register_callbacks(uint64_t id)
{
	qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
	qemu_plugin_register_vcpu_syscall_ret_cb(id, on_system_call_return);
	qemu_plugin_register_vcpu_tb_trans_cb(id, translate_block);
}

static const char *find_argument(int argc, char **argv, const char *key)
{
	size_t length = strlen(key);

	for (int i = 0; i < argc; i++) {
		if (!strncmp(argv[i], key, length) && argv[i][length] == '=')
			return argv[i] + length + 1;
	}
	return NULL;
}

int qemu_plugin_install(uint64_t id, const struct qemu_information *qemu, int argc, char **argv)
{
	struct guest_process *process = &this_process;
	const char *settings = find_argument(argc, argv, "settings");
	const char *name = find_argument(argc, argv, "name");
	const char *program = find_argument(argc, argv, "program");

	if (find_argument(argc, argv, "probe"))
		_exit(PLUGIN_PROBE_STATUS);
	if (!settings || !name || !program)
		return -1;

	/* If the recording has just ended, the program still has to run, with its environment. */
	link_open(&process->link, strtol(settings, NULL, 10));
	process->guest.isa = guest_isa_named(qemu->target_name);
	process->program = xstrdup(program);
	process_init(process);
	startup_process(process, name);
	signals_catch_death();
	register_callbacks(id);
	return 0;
}
