#include "util/elf/debuginfod.h"

#include "util/base/dynamic.h"
#include "util/base/file.h"
#include "util/base/memory.h"

#define CLIENT_MAJOR 1

static struct binary *download(const char *function, const struct build_id *id)
{
	const char *servers = getenv("DEBUGINFOD_URLS");

	if (!id->size || !servers || !*servers)
		return NULL;

	void *(*begin)(void);
	void (*end)(void *client);
	int (*find)(void *client, const uint8_t *id, int size, char **path);
	const struct dynamic_function functions[] = { { "debuginfod_begin", &begin },
						      { "debuginfod_end", &end },
						      { function, &find } };
	struct error *error =
		dynamic_load("libdebuginfod", CLIENT_MAJOR, functions, ARRAY_SIZE(functions));
	void *client = error ? NULL : begin();

	error_destroy(error);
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
