#include "util/record/kernel/tracefs.h"

#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

struct error *tracefs_find(const char *root, char **directory)
{
	static const char *const places[] = { "/sys/kernel/tracing", "/sys/kernel/debug/tracing" };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		AUTO_FREE char *events = xasprintf("%s%s/events", root, places[i]);

		if (!access(events, R_OK | X_OK)) {
			*directory = xasprintf("%s%s", root, places[i]);
			return NULL;
		}
		/* debugfs is closed to users whether or not tracefs is in it. */
		if (errno == EACCES && !i)
			return error_hint(error_errno(errno, "cannot read %s", events),
					  "run as root, or 'mount -o remount,mode=755 %s'",
					  places[i]);
	}
	return error_hint(error_create("tracefs, which lists the tracepoints, is not mounted"),
			  "as root, run 'mount -t tracefs tracefs %s'", places[0]);
}

static struct error *match_in_system(const char *events, const char *system, const char *pattern,
				     struct tracepoint_list *list)
{
	CLEANUP(name_list_deinit) struct name_list entries = { 0 };

	sysfs_list(events, system, &entries);
	array_for_each(name, &entries.names) {
		AUTO_FREE char *directory = xasprintf("%s/%s/%s", events, system, *name);

		if (fnmatch(pattern, *name, 0) || !sysfs_exists(directory, "id"))
			continue;

		struct tracepoint tracepoint = { .id = sysfs_number(directory, "id", 10, 0) };

		if (!tracepoint.id)
			return error_hint(error_create("cannot read %s/id", directory),
					  "run as root, or in the group that owns tracefs");
		tracepoint.name = xasprintf("%s:%s", system, *name);
		array_push(&list->found, tracepoint);
	}
	return NULL;
}

struct error *tracefs_match(const char *root, const char *system, const char *name,
			    struct tracepoint_list *list)
{
	CLEANUP(name_list_deinit) struct name_list systems = { 0 };
	AUTO_FREE char *directory = NULL;
	size_t known = list->found.count;

	TRY(error_wrap(tracefs_find(root, &directory), "%s:%s", system, name));

	AUTO_FREE char *events = xasprintf("%s/events", directory);

	sysfs_list(directory, "events", &systems);
	array_for_each(candidate, &systems.names) {
		if (!fnmatch(system, *candidate, 0))
			TRY(match_in_system(events, *candidate, name, list));
	}
	if (list->found.count > known)
		return NULL;
	return error_hint(error_usage("there is no tracepoint %s:%s", system, name),
			  "%s/available_events lists them", directory);
}

void tracepoint_list_deinit(struct tracepoint_list *list)
{
	array_for_each(tracepoint, &list->found)
		free(tracepoint->name);
	array_deinit(&list->found);
}
