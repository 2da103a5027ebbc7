#include "util/record/kernel/proc.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "util/record/kernel/sysfs.h"

static void list_ids(const char *directory, struct id_list *ids)
{
	CLEANUP(name_list_deinit) struct name_list entries = { 0 };

	sysfs_list(directory, ".", &entries);
	array_for_each(name, &entries.names) {
		if (isdigit((unsigned char)**name))
			array_push(&ids->ids, atoi(*name));
	}
}

void proc_list_processes(struct id_list *pids)
{
	list_ids("/proc", pids);
}

void proc_list_threads(pid_t pid, struct id_list *tids)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d/task", pid);

	list_ids(directory, tids);
}

pid_t proc_status_id(pid_t tid, const char *key)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d", tid);
	AUTO_FREE char *status = sysfs_text(directory, "status");
	AUTO_FREE char *label = xasprintf("\n%s:", key);
	const char *line = status ? strstr(status, label) : NULL;

	return line ? atoi(line + strlen(label)) : -1;
}

/* False unless the line maps code. */
static bool parse_mapping(const char *line, struct code_mapping *mapping)
{
	char access[5] = "";
	int path = 0;

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &mapping->start, &mapping->end, access, &mapping->file_offset, &mapping->major,
		   &mapping->minor, &mapping->inode, &path) < 0 ||
	    !path || access[2] != 'x')
		return false;
	mapping->protection = PROT_EXEC | (access[0] == 'r' ? PROT_READ : 0) |
			      (access[1] == 'w' ? PROT_WRITE : 0);
	mapping->flags = access[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
	mapping->path = line[path] && !starts_with(line + path, "[anon:") ? line + path : "//anon";
	return true;
}

void proc_code_init(struct proc_code *code, pid_t pid, pid_t tid)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d/task/%d", pid, tid);
	struct code_mapping mapping;

	*code = (struct proc_code){ .text = sysfs_text(directory, "maps") };
	for (char *rest = code->text, *line; (line = strsep(&rest, "\n"));) {
		if (parse_mapping(line, &mapping))
			array_push(&code->mappings, mapping);
	}
}

void proc_code_deinit(struct proc_code *code)
{
	array_deinit(&code->mappings);
	free(code->text);
}
