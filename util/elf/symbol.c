#include "util/elf/symbol.h"

#include <string.h>

#include "util/base/buffer.h"

/* Rust's older names spell "a::cold" as "a..cold". */
const char *cold_suffix(const char *name)
{
	const char *at = strstr(name, COLD_SUFFIX);

	return at && at > name && at[-1] != '.' && strchr(".@", at[strlen(COLD_SUFFIX)]) ? at :
											   NULL;
}

#if HAVE_LIBIBERTY
/* It declares xmalloc() and the like in its own way, so memory.h cannot be used here. */
#include <libiberty/demangle.h>

static void append_piece(const char *text, size_t length, void *buffer)
{
	buffer_append(buffer, text, length);
}

/* Rust first: its older names are valid C++ names too, with a hash at the end. */
static bool demangle_into(const char *mangled, struct buffer *plain)
{
	if (rust_demangle_callback(mangled, DMGL_NO_OPTS, append_piece, plain))
		return true;
	plain->size = 0;
	return cplus_demangle_v3_callback(mangled, DMGL_NO_OPTS, append_piece, plain);
}

char *demangle(const char *name)
{
	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return NULL;

	const char *suffix = strchrnul(name, '@'); /* "@plt" or a symbol version */
	CLEANUP(buffer_deinit) struct buffer mangled = { 0 };
	struct buffer plain = { 0 };

	buffer_append(&mangled, name, suffix - name);
	if (!demangle_into(buffer_string(&mangled), &plain)) {
		buffer_deinit(&plain);
		return NULL;
	}
	buffer_printf(&plain, "%s%s", cold_suffix(name) ? COLD_SUFFIX : "", suffix);
	return buffer_string(&plain);
}
#else
char *demangle(UNUSED const char *name)
{
	return NULL;
}
#endif
