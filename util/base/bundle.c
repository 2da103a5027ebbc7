#include "util/base/bundle.h"

#include <stdio.h>
#include <string.h>

#include "util/base/array.h"
#include "util/base/file.h"
#include "util/base/hashmap.h"

struct member {
	uint64_t name_hash;
	char path[sizeof("/proc/self/fd/2147483647")];
};

struct bundle {
	struct hashmap members;
	ARRAY(int) fds;
};

struct bundle *bundle_create(void)
{
	struct bundle *bundle = xcalloc(1, sizeof(*bundle));

	hashmap_init(&bundle->members, sizeof(uint64_t), sizeof(struct member));
	/* Every file stays open, and a system-wide recording can have thousands. */
	file_allow_many();
	return bundle;
}

void bundle_destroy(struct bundle *bundle)
{
	if (!bundle)
		return;
	array_for_each(fd, &bundle->fds)
		file_close(fd);
	array_deinit(&bundle->fds);
	hashmap_deinit(&bundle->members);
	free(bundle);
}

char *bundle_name(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	struct buffer name = { 0 };
	char *rest;

	for (char *part = strtok_r(copy, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
		if (!strcmp(part, "..")) {
			while (name.size && name.bytes[--name.size] != '/')
				continue;
		} else if (strcmp(part, ".") != 0) {
			buffer_printf(&name, "%s%s", name.size ? "/" : "", part);
		}
	}
	return buffer_string(&name);
}

static uint64_t hash_name(const char *path)
{
	AUTO_FREE char *name = bundle_name(path);

	return hash_string(name);
}

static struct member *insert(struct bundle *bundle, const char *name)
{
	return hashmap_insert(&bundle->members, &(uint64_t){ hash_name(name) });
}

struct error *bundle_add(struct bundle *bundle, const char *name, int *fd)
{
	TRY(file_create_temporary(fd));
	array_push(&bundle->fds, *fd);

	struct member *member = insert(bundle, name);

	snprintf(member->path, sizeof(member->path), "/proc/self/fd/%d", *fd);
	return NULL;
}

bool bundle_link(struct bundle *bundle, const char *name, const char *target)
{
	if (!bundle_path(bundle, target))
		return false;

	struct member *member = insert(bundle, name);

	memmove(member->path, bundle_path(bundle, target), sizeof(member->path));
	return true;
}

const char *bundle_path(const struct bundle *bundle, const char *name)
{
	const struct member *member =
		bundle ? hashmap_find(&bundle->members, &(uint64_t){ hash_name(name) }) : NULL;

	return member ? member->path : NULL;
}
