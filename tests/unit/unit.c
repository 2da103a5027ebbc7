#include "tests/unit/unit.h"

#include <string.h>

void check_success(struct error *error, const char *file, int line)
{
	if (error) {
		print_error("unexpected error: %s\n", error->message);
		_fail(file, line);
	}
}

void check_failure(struct error *error, const char *text, const char *file, int line)
{
	if (!error ||
	    !(strstr(error->message, text) || (error->hint && strstr(error->hint, text)))) {
		print_error("expected an error with '%s', got: %s\n", text,
			    error ? error->message : "success");
		_fail(file, line);
	}
	error_destroy(error);
}

/* SplitMix64. */
uint64_t random_next(uint64_t *seed)
{
	uint64_t value = *seed += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}
