#include "util/base/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/base/memory.h"

/* The text of a variadic function whose last named parameter is @format. */
#define FORMATTED(format)                                    \
	({                                                   \
		va_list arguments;                           \
		char *text;                                  \
		va_start(arguments, format);                 \
		if (vasprintf(&text, format, arguments) < 0) \
			memory_exhausted();                  \
		va_end(arguments);                           \
		text;                                        \
	})

static struct error *error_adopt(enum error_kind kind, int errnum, char *message)
{
	struct error *error = xmalloc(sizeof(*error));

	*error = (struct error){ .kind = kind, .errnum = errnum, .message = message };
	return error;
}

struct error *error_create(const char *format, ...)
{
	return error_adopt(ERROR_FAILURE, 0, FORMATTED(format));
}

struct error *error_usage(const char *format, ...)
{
	return error_adopt(ERROR_USAGE, 0, FORMATTED(format));
}

struct error *error_errno(int errnum, const char *format, ...)
{
	AUTO_FREE char *what = FORMATTED(format);

	return error_adopt(ERROR_FAILURE, errnum, xasprintf("%s: %s", what, strerror(errnum)));
}

struct error *error_at(const char *path, uint64_t offset, const char *format, ...)
{
	AUTO_FREE char *what = FORMATTED(format);

	return error_create("%s: %s (at byte %" PRIu64 ")", path, what, offset);
}

void error_destroy(struct error *error)
{
	if (!error)
		return;
	free(error->message);
	free(error->hint);
	free(error);
}

struct error *error_hint(struct error *error, const char *format, ...)
{
	if (error) {
		free(error->hint);
		error->hint = FORMATTED(format);
	}
	return error;
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
	if (error) {
		AUTO_FREE char *context = FORMATTED(format);
		AUTO_FREE char *cause = error->message;

		error->message = xasprintf("%s: %s", context, cause);
	}
	return error;
}

struct error *error_first(struct error *first, struct error *second)
{
	if (!first)
		return second;
	error_destroy(second);
	return first;
}

void notify(const struct notifier *notifier, const char *format, ...)
{
	if (notifier && notifier->print) {
		AUTO_FREE char *message = FORMATTED(format);

		notifier->print(notifier->context, message);
	}
}
