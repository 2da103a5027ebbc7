#include "util/image/vdso.h"

#include <link.h>
#include <sys/auxv.h>

size_t vdso_of_running_kernel(const void **bytes)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);

	*bytes = header;
	/* The section headers come last. */
	return header ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : 0;
}
