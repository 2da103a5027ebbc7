/*
 * The command line and the environment that run a program under QEMU with the plugin.
 *
 * QEMU hands its own environment to the program. Variables that would act on QEMU itself, such as
 * LD_PRELOAD, travel in disguise, and the plugin restores them before the program starts.
 */
#pragma once

#include "arch/software/program.h"

struct launch {
	struct words arguments;
	struct words environment;
};

void launch_init(struct launch *launch, const struct unit_settings *settings,
		 struct program *program, char *const *environment);
void launch_deinit(struct launch *launch);

/* The value of -plugin that makes QEMU exit with PLUGIN_PROBE_STATUS. The caller frees it. */
char *launch_probe_option(const char *plugin);

/* Undoes the disguise of a "NAME=VALUE", if it has one. */
void launch_restore_variable(char *variable);
