#include "util/record/chain_mode.h"

#include "util/base/units.h"

#define DEFAULT_STACK_SIZE 8192
/* A record's size has 16 bits. */
#define LARGEST_STACK_SIZE 65528

/* The registers that perf samples too: all general ones, but for x86's data segments. */
#if defined(__x86_64__)
#define SAMPLED_REGISTERS UINT64_C(0xff0fff)
#elif defined(__aarch64__)
#define SAMPLED_REGISTERS UINT64_C(0x1ffffffff)
#else
#define SAMPLED_REGISTERS UINT64_C(0)
#endif

static struct error *choose_dwarf(const char *what, uint64_t size, struct chain_mode *mode)
{
	if (!SAMPLED_REGISTERS)
		return error_usage("%s: stacks are unwound on x86-64 and AArch64 only", what);
	*mode = (struct chain_mode){ true, size };
	return NULL;
}

struct error *chain_mode_parse_size(const char *what, const char *text, struct chain_mode *mode)
{
	uint64_t size;

	TRY(parse_size(what, text, &size));
	if (!size || size > 64 * KIB)
		return error_usage("%s: a stack size of '%s' is not from 1 to 64K", what, text);
	return choose_dwarf(what, min_u64(align_up(size, sizeof(uint64_t)), LARGEST_STACK_SIZE),
			    mode);
}

struct error *chain_mode_parse(const char *what, const char *text, struct chain_mode *mode)
{
	const char *name = text + strspn(text, " ");
	size_t length = strcspn(name, ", ");
	const char *rest = name + length + strspn(name + length, " ");

	if (length == strlen("fp") && !strncasecmp(name, "fp", length) && !*rest) {
		*mode = (struct chain_mode){ .has_chains = true };
		return NULL;
	}
	if (length != strlen("dwarf") || strncasecmp(name, "dwarf", length) != 0 ||
	    (*rest && *rest != ','))
		return error_usage("%s: '%s' is not one of fp, dwarf and dwarf,SIZE", what, text);
	if (*rest)
		return chain_mode_parse_size(what, rest + 1 + strspn(rest + 1, " "), mode);
	return choose_dwarf(what, DEFAULT_STACK_SIZE, mode);
}

void chain_mode_apply(struct chain_mode mode, struct perf_event_attr *attr)
{
	if (mode.has_chains)
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (!mode.stack_size)
		return;
	attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr->sample_regs_user = SAMPLED_REGISTERS;
	attr->sample_stack_user = mode.stack_size;
	attr->exclude_callchain_user = true;
}
