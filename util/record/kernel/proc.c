#include "util/record/kernel/proc.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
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

/* Takes the numbers that @text begins with, if there is one. */
static void take_ids(const char *text, struct id_list *ids)
{
	for (char *end; text && isdigit((unsigned char)text[strspn(text, " \t")]); text = end)
		array_push(&ids->ids, strtol(text, &end, 10));
}

static void list_status_ids(pid_t tid, const char *key, struct id_list *ids)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d", tid);
	AUTO_FREE char *status = sysfs_text(directory, "status");
	AUTO_FREE char *label = xasprintf("\n%s:", key);
	const char *line = status ? strstr(status, label) : NULL;

	take_ids(line ? line + strlen(label) : NULL, ids);
}

void proc_list_children(pid_t pid, pid_t tid, struct id_list *pids)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d/task/%d", pid, tid);
	AUTO_FREE char *children = sysfs_text(directory, "children");

	take_ids(children, pids);
}

void proc_list_ids(pid_t tid, struct id_list *ids)
{
	list_status_ids(tid, "NSpid", ids);
}

bool proc_has_thread(pid_t pid, pid_t tid)
{
	return !tgkill(pid, tid, 0) || errno == EPERM;
}

int64_t proc_clock_offset(pid_t tid)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d", tid);
	AUTO_FREE char *offsets = sysfs_text(directory, "timens_offsets");
	char *rest = offsets ? offsets + strcspn(offsets, " ") : "";
	int64_t seconds = strtoll(rest, &rest, 10);

	return seconds * NS_PER_SECOND + strtoll(rest, NULL, 10);
}

pid_t proc_status_id(pid_t tid, const char *key)
{
	CLEANUP(id_list_deinit) struct id_list ids = { 0 };

	list_status_ids(tid, key, &ids);
	return ids.ids.count ? ids.ids.items[0] : -1;
}

uid_t proc_effective_user(pid_t tid)
{
	CLEANUP(id_list_deinit) struct id_list ids = { 0 };

	list_status_ids(tid, "Uid", &ids);
	return ids.ids.count > 1 ? ids.ids.items[1] : -1;
}

/* False unless the line maps code or, @with_files, any part of a file. */
static bool parse_mapping(const char *line, bool with_files, struct code_mapping *mapping)
{
	char access[5] = "";
	int path = 0;

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &mapping->start, &mapping->end, access, &mapping->file_offset, &mapping->major,
		   &mapping->minor, &mapping->inode, &path) < 0 ||
	    !path || (access[2] != 'x' && !(with_files && mapping->inode)))
		return false;
	mapping->protection = (access[2] == 'x' ? PROT_EXEC : 0) |
			      (access[0] == 'r' ? PROT_READ : 0) |
			      (access[1] == 'w' ? PROT_WRITE : 0);
	mapping->flags = access[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
	mapping->path = line[path] && !starts_with(line + path, "[anon:") ? line + path : "//anon";
	return true;
}

void proc_code_init(struct proc_code *code, pid_t pid, pid_t tid, bool with_files)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d/task/%d", pid, tid);
	struct code_mapping mapping;

	*code = (struct proc_code){ .text = sysfs_text(directory, "maps") };
	for (char *rest = code->text, *line; (line = strsep(&rest, "\n"));) {
		if (parse_mapping(line, with_files, &mapping))
			array_push(&code->mappings, mapping);
	}
}

void proc_code_init_first(struct proc_code *code, pid_t pid, pid_t tid, uint64_t address)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/maps", pid, tid);
	FILE *maps = fopen(path, "re");
	struct code_mapping mapping;
	size_t capacity = 0;

	*code = (struct proc_code){ 0 };
	while (maps && !code->mappings.count && getline(&code->text, &capacity, maps) > 0) {
		code->text[strcspn(code->text, "\n")] = '\0';
		if (parse_mapping(code->text, false, &mapping) && mapping.end > address)
			array_push(&code->mappings, mapping);
	}
	if (maps)
		fclose(maps);
}

void proc_code_deinit(struct proc_code *code)
{
	array_deinit(&code->mappings);
	free(code->text);
}
