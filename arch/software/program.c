#include "arch/software/program.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "arch/software/privileges.h"
#include "util/base/file.h"

/* The kernel's limits. */
#define SCRIPT_LINE_SIZE 256
#define MAX_SCRIPT_DEPTH 5

#define BLANKS " \t"

union file_start {
	char text[SCRIPT_LINE_SIZE];
	Elf64_Ehdr elf;
};

const char *guest_isa_name(enum guest_isa isa)
{
	return isa == GUEST_X86_64 ? "x86_64" : "aarch64";
}

enum guest_isa guest_isa_named(const char *name)
{
	return strcmp(name, guest_isa_name(GUEST_X86_64)) == 0 ? GUEST_X86_64 : GUEST_AARCH64;
}

static struct error *open_executable(const char *verb, const char *path, int *fd)
{
	struct stat status;

	if (stat(path, &status) || faccessat(AT_FDCWD, path, X_OK, AT_EACCESS))
		return error_errno(errno, "cannot run %s", path);
	if (!S_ISREG(status.st_mode))
		return error_errno(EACCES, "cannot run %s", path);
	*fd = open(path, O_RDONLY | O_CLOEXEC);
	return *fd < 0 ? error_create("cannot %s %s: it is not readable", verb, path) : NULL;
}

/* Replaces the script by its interpreter, which gets the line's argument and the script's path. */
static struct error *take_script(struct program *program, char *line)
{
	char *end = line + strcspn(line, "\n");

	while (end > line && strchr(BLANKS, end[-1]))
		end--;
	*end = '\0';

	char *interpreter = line + strspn(line, BLANKS);
	size_t length = strcspn(interpreter, BLANKS);
	char *argument = interpreter + length + strspn(interpreter + length, BLANKS);

	if (!length)
		return error_errno(ENOEXEC, "cannot run %s", program->path);
	free(program->arguments.list.items[0]);
	program->arguments.list.items[0] = program->path;
	if (*argument)
		words_insert(&program->arguments, 0, xstrdup(argument));
	program->path = xstrndup(interpreter, length);
	words_insert(&program->arguments, 0, xstrdup(program->path));
	return NULL;
}

static char *read_loader(int fd, const Elf64_Ehdr *header)
{
	char path[PATH_MAX] = "";
	Elf64_Phdr segment;

	for (size_t i = 0; i < header->e_phnum; i++) {
		if (pread(fd, &segment, sizeof(segment), header->e_phoff + i * sizeof(segment)) !=
		    sizeof(segment))
			break;
		if (segment.p_type == PT_INTERP &&
		    pread(fd, path, min_u64(segment.p_filesz, PATH_MAX - 1), segment.p_offset) > 0)
			return xstrdup(path);
	}
	return NULL;
}

static bool changes_identity(int fd)
{
	struct stat status;

	return !fstat(fd, &status) &&
	       gains_privileges(&status, geteuid(), getegid(),
				fgetxattr(fd, CAPABILITY_ATTRIBUTE, NULL, 0) > 0);
}

/* QEMU answers for /proc/self/exe with this path, also after a change of directory. */
static void make_absolute(char **path)
{
	AUTO_FREE char *directory = **path == '/' ? NULL : getcwd(NULL, 0);

	if (directory) {
		AUTO_FREE char *relative = *path;

		*path = xasprintf("%s/%s", directory, relative);
	}
}

static struct error *take_elf(struct program *program, const char *verb, int fd,
			      const Elf64_Ehdr *header)
{
	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    (header->e_type != ET_EXEC && header->e_type != ET_DYN))
		return error_errno(ENOEXEC, "cannot run %s", program->path);
	if (header->e_ident[EI_CLASS] != ELFCLASS64 ||
	    (header->e_machine != EM_X86_64 && header->e_machine != EM_AARCH64))
		return error_create("cannot %s %s: it is not an x86-64 or AArch64 program", verb,
				    program->path);
	if (changes_identity(fd))
		return error_create(
			"cannot %s %s: it is set-user-ID or set-group-ID, or has capabilities",
			verb, program->path);
	program->isa = header->e_machine == EM_X86_64 ? GUEST_X86_64 : GUEST_AARCH64;
	program->loader = read_loader(fd, header);
	make_absolute(&program->path);
	return NULL;
}

struct error *program_init(struct program *program, const char *verb, const char *path,
			   char *const *argv)
{
	*program = (struct program){ .path = xstrdup(path) };
	snprintf(program->name, sizeof(program->name), "%s", basename(path));
	words_append_all(&program->arguments, *argv ? argv : (char *[]){ "", NULL });

	for (int depth = 0; depth <= MAX_SCRIPT_DEPTH; depth++) {
		union file_start start = { 0 };
		AUTO_CLOSE int fd = -1;

		TRY(open_executable(verb, program->path, &fd));
		if (read(fd, start.text, sizeof(start.text) - 1) < 0)
			return error_errno(errno, "cannot read %s", program->path);
		program->is_text = !depth && memcmp(start.text, ELFMAG, SELFMAG) != 0;
		if (strncmp(start.text, "#!", 2) != 0)
			return take_elf(program, verb, fd, &start.elf);
		TRY(take_script(program, start.text + 2));
	}
	return error_errno(ELOOP, "cannot run %s", path);
}

void program_deinit(struct program *program)
{
	free(program->path);
	free(program->loader);
	words_deinit(&program->arguments);
}

bool program_finds_loader(const struct program *program, const char *sysroot)
{
	if (!program->loader)
		return true;

	AUTO_FREE char *in_sysroot = xasprintf("%s%s", sysroot, program->loader);

	return !access(in_sysroot, R_OK) || !access(program->loader, R_OK);
}
