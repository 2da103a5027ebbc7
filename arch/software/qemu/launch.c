#include "arch/software/qemu/launch.h"

#include "util/base/buffer.h"

/* A disguise turns the first letter into its control character, and so keeps the length. */
#define DISGUISE_BIT 0x40

/* Read by the dynamic linker, QEMU, or a library of QEMU's. */
static const char *const sensitive_prefixes[] = { "LD_",     "QEMU_", "GLIBC_TUNABLES=",
						  "MALLOC_", "G_",    "GNUTLS_" };

static void toggle_disguise(char *variable, char expected)
{
	for (size_t i = 0; i < ARRAY_SIZE(sensitive_prefixes); i++) {
		const char *prefix = sensitive_prefixes[i];

		if (variable[0] == (prefix[0] ^ expected) &&
		    starts_with(variable + 1, prefix + 1)) {
			variable[0] ^= DISGUISE_BIT;
			return;
		}
	}
}

void launch_restore_variable(char *variable)
{
	toggle_disguise(variable, DISGUISE_BIT);
}

/* In QEMU's options, a comma that is part of a value is doubled. */
static void append_value(struct buffer *option, const char *key, const char *value)
{
	buffer_printf(option, "%s%s=", option->size ? "," : "", key);
	for (; *value; value++)
		buffer_append(option, *value == ',' ? ",," : value, *value == ',' ? 2 : 1);
}

char *launch_probe_option(const char *plugin)
{
	struct buffer option = { 0 };

	append_value(&option, "file", plugin);
	append_value(&option, "probe", "on");
	return buffer_string(&option);
}

static char *plugin_option(const struct unit_settings *settings, const struct program *program)
{
	struct buffer option = { 0 };

	append_value(&option, "file", settings->emulator.plugin);
	buffer_printf(&option, ",settings=%d", settings->settings_id);
	append_value(&option, "name", program->name);
	append_value(&option, "program", program->path);
	return buffer_string(&option);
}

void launch_init(struct launch *launch, const struct unit_settings *settings,
		 struct program *program, char *const *environment)
{
	const struct emulator *emulator = &settings->emulator;
	AUTO_FREE char *plugin = plugin_option(settings, program);
	char **argv = words_terminated(&program->arguments);
	const char *root = *emulator->sysroot ? emulator->sysroot : "/";
	const char *qemu[] = { emulator->qemu, "-plugin", plugin, "-L",		 root,
			       "-0",	       argv[0],	  "--",	  program->path, NULL };

	*launch = (struct launch){ 0 };
	words_append_all(&launch->arguments, (char *const *)qemu);
	words_append_all(&launch->arguments, argv + 1);
	words_append_all(&launch->environment, environment);
	array_for_each(variable, &launch->environment.list)
		toggle_disguise(*variable, 0);
}

void launch_deinit(struct launch *launch)
{
	words_deinit(&launch->arguments);
	words_deinit(&launch->environment);
}
