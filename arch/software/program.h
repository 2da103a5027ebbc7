/* What the kernel would make of an execve(): the ELF file at the end of any #! lines. */
#pragma once

#include "arch/software/protocol.h"
#include "arch/software/words.h"
#include "util/base/error.h"

struct program {
	char *path; /* of the ELF file, absolute */
	struct words arguments;
	char name[COMM_SIZE];
	enum guest_isa isa;
	char *loader; /* the dynamic linker that it asks for, or NULL */
	bool is_text; /* after ENOEXEC: a shell would take the file for a script */
};

/*
 * Fails if the kernel would, with its errno, or if the program cannot be traced, with an errnum
 * of 0 and the words "cannot @verb". @program needs program_deinit() after that too.
 */
MUST_CHECK struct error *program_init(struct program *program, const char *verb, const char *path,
				      char *const *argv);
void program_deinit(struct program *program);

/* Whether the loader, if the program has one, is under @sysroot or in its usual place. */
bool program_finds_loader(const struct program *program, const char *sysroot);

/* As uname -m and QEMU have it. */
const char *guest_isa_name(enum guest_isa isa);
enum guest_isa guest_isa_named(const char *name);
