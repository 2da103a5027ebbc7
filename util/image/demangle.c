#include "util/image/demangle.h"

#include <string.h>

#include "util/base/memory.h"

#if HAVE_LIBIBERTY
/* libiberty's header declares another function of that name. */
#define xmemdup libiberty_xmemdup
#include <libiberty/demangle.h>

char *demangle(const char *name)
{
	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return NULL;

	/* "@plt" or a symbol version */
	const char *suffix = strchrnul(name, '@');
	AUTO_FREE char *mangled = xstrndup(name, suffix - name);
	/* Rust first: its older names are valid C++ names too, with a hash at the end. */
	AUTO_FREE char *plain =
		rust_demangle(mangled, DMGL_NO_OPTS) ?: cplus_demangle_v3(mangled, DMGL_NO_OPTS);

	return plain ? xasprintf("%s%s", plain, suffix) : NULL;
}
#else
char *demangle(UNUSED const char *name)
{
	return NULL;
}
#endif
