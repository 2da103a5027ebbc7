#include "util/base/dynamic.h"

#include <dlfcn.h>
#include <string.h>

#include "util/base/memory.h"

struct error *dynamic_load(const char *name, int major, const struct dynamic_function *functions,
			   size_t count)
{
	AUTO_FREE char *library = xasprintf("%s.so.%d", name, major);
	void *handle = dlopen(library, RTLD_LAZY);

	if (!handle)
		return error_create("cannot load %s", dlerror());
	for (size_t i = 0; i < count; i++) {
		void *address = dlsym(handle, functions[i].name);

		if (!address)
			return error_create("%s has no function %s", library, functions[i].name);
		memcpy(functions[i].pointer, &address, sizeof(address));
	}
	return NULL;
}
