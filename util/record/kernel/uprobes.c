#include "util/record/kernel/uprobes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>

#include "util/base/file.h"
#include "util/perfdata/note.h"
#include "util/record/kernel/tracefs.h"

/* A recorder's probes are in a group of their own, which ends in its pid. */
#define GROUP_PREFIX "itrace_"

/* Appends: to truncate the file would remove everybody's probes. */
static struct error *send_command(const struct uprobes *uprobes, const char *command)
{
	AUTO_FREE char *path = xasprintf("%s/uprobe_events", uprobes->tracefs);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd >= 0)
		return file_write_all(fd, path, command, strlen(command));

	const char *cure = errno == ENOENT ? "it needs a kernel built with CONFIG_UPROBE_EVENTS" :
					     "run as root";

	return error_hint(error_errno(errno, "cannot open %s", path), "%s", cure);
}

/* The kernel refuses while the probe is in use. */
static void remove_probe(const struct uprobes *uprobes, const char *name)
{
	AUTO_FREE char *command = xasprintf("-:%s\n", name);

	error_destroy(send_command(uprobes, command));
}

/* Each line starts with "p:GROUP/NAME " or "r:GROUP/NAME ". */
static void remove_orphans(const struct uprobes *uprobes)
{
	AUTO_FREE char *probes = sysfs_text(uprobes->tracefs, "uprobe_events");

	for (char *rest = probes, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		if (!line || !starts_with(line, GROUP_PREFIX))
			continue;

		pid_t owner = atoi(line + strlen(GROUP_PREFIX));

		if (owner == getpid() || (owner > 0 && kill(owner, 0) && errno == ESRCH))
			remove_probe(uprobes, strsep(&line, " "));
	}
}

struct error *uprobes_init(struct uprobes *uprobes, const char *root)
{
	*uprobes = (struct uprobes){ 0 };

	struct error *error = tracefs_find(root, &uprobes->tracefs);

	if (error && error->errnum == EACCES)
		return error_hint(error, "run as root");
	return error ? error : send_command(uprobes, "");
}

void uprobes_deinit(struct uprobes *uprobes)
{
	array_for_each(name, &uprobes->defined.names)
		remove_probe(uprobes, *name);
	name_list_deinit(&uprobes->defined);
	buffer_deinit(&uprobes->notes);
	free(uprobes->tracefs);
}

/* The descriptor's link names the file as the kernel does in mappings. */
static struct error *note_probe(struct uprobes *uprobes, int fd, uint64_t offset)
{
	AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
	char path[PATH_MAX] = "";

	if (readlink(link, path, sizeof(path) - 1) < 0)
		return error_errno(errno, "cannot read %s", link);
	note_build(&uprobes->notes, &(struct note){ NOTE_PROBE, .probe = { offset, path } });
	return NULL;
}

struct error *uprobes_define(struct uprobes *uprobes, const char *file, uint64_t offset,
			     bool on_return, uint64_t *id)
{
	AUTO_CLOSE int fd = -1;
	uint64_t size;

	if (!uprobes->defined.names.count)
		remove_orphans(uprobes);
	/* By descriptor, since a definition cannot hold a path with a space. */
	TRY(file_open_regular(file, &fd, &size));

	AUTO_FREE char *name =
		xasprintf(GROUP_PREFIX "%d/probe%zu", getpid(), uprobes->defined.names.count);
	AUTO_FREE char *directory = xasprintf("%s/events/%s", uprobes->tracefs, name);
	AUTO_FREE char *command = xasprintf("%c:%s /proc/self/fd/%d:0x%" PRIx64 "\n",
					    on_return ? 'r' : 'p', name, fd, offset);

	TRY(error_wrap(send_command(uprobes, command), "cannot define a uprobe in %s", file));
	array_push(&uprobes->defined.names, xstrdup(name));
	if (!on_return)
		TRY(note_probe(uprobes, fd, offset));
	*id = sysfs_number(directory, "id", 10, 0);
	return *id ? NULL : error_create("cannot read %s/id", directory);
}
