/*
 * Errors as values.
 *
 * A function that can fail returns a struct error *, which is NULL on success. The caller owns
 * the error and passes it up or frees it; only cmd/ prints one. A message says what failed and
 * why, in lower case without a full stop. A hint says what to do about it.
 */
#pragma once

#include "util/base/common.h"

enum error_kind {
	ERROR_FAILURE,
	ERROR_USAGE, /* the command line is wrong */
};

struct error {
	enum error_kind kind;
	int errnum; /* the errno behind it, or 0 */
	char *message;
	char *hint; /* or NULL */
};

#define ERROR_RESULT __attribute__((returns_nonnull, warn_unused_result))

ERROR_RESULT struct error *error_create(const char *format, ...) PRINTF_LIKE(1, 2);
ERROR_RESULT struct error *error_usage(const char *format, ...) PRINTF_LIKE(1, 2);
/* "MESSAGE: TEXT OF ERRNUM" */
ERROR_RESULT struct error *error_errno(int errnum, const char *format, ...) PRINTF_LIKE(2, 3);
/* "PATH: MESSAGE (at byte OFFSET)", for a fault in a file's content. */
ERROR_RESULT struct error *error_at(const char *path, uint64_t offset, const char *format, ...)
	PRINTF_LIKE(3, 4);
void error_destroy(struct error *error);

/* These two change @error and return it. They pass NULL through. */
MUST_CHECK struct error *error_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* "CONTEXT: MESSAGE" */
MUST_CHECK struct error *error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* For clean-up that runs after a failure too: keeps @first if there is one, else @second. */
MUST_CHECK struct error *error_first(struct error *first, struct error *second);

/* Returns from the calling function if @call fails. */
#define TRY(call)                                \
	do {                                     \
		struct error *failure_ = (call); \
		if (failure_)                    \
			return failure_;         \
	} while (0)

/* How code below cmd/ tells the user something that is not a failure. @print may be NULL. */
struct notifier {
	void (*print)(void *context, const char *message);
	void *context;
};

void notify(const struct notifier *notifier, const char *format, ...) PRINTF_LIKE(2, 3);
