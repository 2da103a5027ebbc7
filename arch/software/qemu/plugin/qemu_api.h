/*
 * The part of QEMU's TCG plugin interface that is used here. Debian 12 ships no header for it.
 * These functions are the same in every version of the interface that has them.
 */
#pragma once

#include "util/base/common.h"

struct qemu_plugin_tb;
struct qemu_plugin_insn;

struct qemu_information {
	const char *target_name;
	/* More follows. */
};

#define QEMU_CALLBACK_WITHOUT_REGISTERS 0

typedef void qemu_execute_callback(unsigned int cpu, void *data);
typedef void qemu_translate_callback(uint64_t id, struct qemu_plugin_tb *block);
typedef void qemu_syscall_callback(uint64_t id, unsigned int cpu, int64_t number, uint64_t a0,
				   uint64_t a1, uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5,
				   uint64_t a6, uint64_t a7);
typedef void qemu_syscall_return_callback(uint64_t id, unsigned int cpu, int64_t number,
					  int64_t result);

#pragma GCC visibility push(default)

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, qemu_translate_callback *callback);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, qemu_syscall_callback *callback);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id, qemu_syscall_return_callback *callback);
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *block,
					  qemu_execute_callback *callback, int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_plugin_insn *instruction,
					    qemu_execute_callback *callback, int flags, void *data);
/* Drops all translations and callbacks before this thread's next block, then calls @done. */
void qemu_plugin_reset(uint64_t id, void (*done)(uint64_t id));

size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *block);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *instruction);
void *qemu_plugin_insn_haddr(const struct qemu_plugin_insn *instruction);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *instruction);

/* The bounds of the program's own code. They came with QEMU 7.1. */
__attribute__((weak)) uint64_t qemu_plugin_start_code(void);
__attribute__((weak)) uint64_t qemu_plugin_end_code(void);

/* Never called. It came with version 2 of the interface. */
__attribute__((weak)) void *qemu_plugin_scoreboard_new(size_t element_size);

/* What QEMU looks for in a plugin. */
extern int qemu_plugin_version;
int qemu_plugin_install(uint64_t id, const struct qemu_information *qemu, int argc, char **argv);

#pragma GCC visibility pop
