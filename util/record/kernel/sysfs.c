#include "util/record/kernel/sysfs.h"

#include <dirent.h>

#include "util/base/file.h"

#define MAX_TEXT_SIZE (64 * MIB)

void name_list_deinit(struct name_list *list)
{
	array_for_each(name, &list->names)
		free(*name);
	array_deinit(&list->names);
}

char *name_list_join(const struct name_list *list)
{
	struct buffer text = { 0 };

	array_for_each(name, &list->names)
		buffer_printf(&text, "%s%s", text.size ? ", " : "", *name);
	return text.size ? buffer_string(&text) : xstrdup("none");
}

bool sysfs_exists(const char *directory, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", directory, name);

	return !access(path, F_OK);
}

char *sysfs_text(const char *directory, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
	CLEANUP(buffer_deinit) struct buffer content = { 0 };
	struct error *error = file_read_all(path, MAX_TEXT_SIZE, &content);

	if (error) {
		error_destroy(error);
		return NULL;
	}
	if (content.size && content.bytes[content.size - 1] == '\n')
		content.size--;
	return xstrdup(buffer_string(&content));
}

uint64_t sysfs_number(const char *directory, const char *name, int base, uint64_t fallback)
{
	AUTO_FREE char *text = sysfs_text(directory, name);
	char *end;

	if (!text)
		return fallback;

	uint64_t value = strtoull(text, &end, base);

	return end == text ? fallback : value;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

void sysfs_list(const char *directory, const char *name, struct name_list *list)
{
	AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(path, &entries, is_visible, versionsort);

	for (int i = 0; i < count; i++) {
		array_push(&list->names, xstrdup(entries[i]->d_name));
		free(entries[i]);
	}
}

struct error *sysfs_online_cpus(const char *root, struct id_list *cpus)
{
	AUTO_FREE char *text = sysfs_text(root, "sys/devices/system/cpu/online");

	if (!text)
		return error_hint(
			error_create("cannot read %s/sys/devices/system/cpu/online", root),
			"mount sysfs with 'mount -t sysfs sysfs /sys'");
	return parse_id_list("online CPUs", text, cpus);
}
