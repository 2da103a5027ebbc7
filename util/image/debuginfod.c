#include "util/image/debuginfod.h"

#include <dlfcn.h>

#include "util/base/file.h"
#include "util/base/memory.h"

#define CLIENT_LIBRARY "libdebuginfod.so.1"

static struct binary *download(const char *function, const struct build_id *id)
{
	const char *servers = getenv("DEBUGINFOD_URLS");

	if (!id->size || !servers || !*servers)
		return NULL;

	/* It stays loaded, as the libraries that it brings in cannot all be unloaded. */
	void *library = dlopen(CLIENT_LIBRARY, RTLD_LAZY);

	if (!library)
		return NULL;

	void *(*begin)(void) = dlsym(library, "debuginfod_begin");
	void (*end)(void *) = dlsym(library, "debuginfod_end");
	int (*find)(void *, const uint8_t *, int, char **) = dlsym(library, function);
	void *client = begin && end && find ? begin() : NULL;

	if (!client)
		return NULL;

	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int fd = find(client, id->bytes, id->size, &path);

	end(client);
	return fd < 0 ? NULL : binary_open_build(path, id);
}

struct binary *debuginfod_open_executable(const struct build_id *id)
{
	return download("debuginfod_find_executable", id);
}

struct binary *debuginfod_open_debug_file(const struct build_id *id)
{
	return download("debuginfod_find_debuginfo", id);
}
