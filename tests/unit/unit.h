/* cmocka, with assertions for errors. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "util/base/error.h"

#define TEST(name) static void name(UNUSED void **state)

void check_success(struct error *error, const char *file, int line);
void check_failure(struct error *error, const char *text, const char *file, int line);

#define assert_success(call) check_success(call, __FILE__, __LINE__)
/* @call fails, with @text in its message or its hint. */
#define assert_failure(call, text) check_failure(call, text, __FILE__, __LINE__)

/* The next of a reproducible series of random numbers; any @seed will do. */
uint64_t random_next(uint64_t *seed);
