/* Numbers, sizes, durations and lists, as users type and read them. */
#pragma once

#include "util/base/array.h"
#include "util/base/error.h"

/* Each parser takes all of @text. Its error is a usage error that starts with @what, as "-m". */

/* Decimal, or hexadecimal after 0x, from @least to @most. */
MUST_CHECK struct error *parse_number(const char *what, const char *text, uint64_t least,
				      uint64_t most, uint64_t *value);
/* Bytes, with an optional B, K, M or G in either case; KB and KiB mean K. */
MUST_CHECK struct error *parse_size(const char *what, const char *text, uint64_t *bytes);
/* A decimal number, which may have a fraction, with ns, us, ms, s, m, h or d. */
MUST_CHECK struct error *parse_duration(const char *what, const char *text, uint64_t *ns);
/* From 0 up, with an optional fraction and an optional %. */
MUST_CHECK struct error *parse_percent(const char *what, const char *text, double *percent);

struct id_list {
	ARRAY(int) ids; /* ascending, without repeats */
};

/* Adds CPUs or process ids, as "0,2-5", to @list. */
MUST_CHECK struct error *parse_id_list(const char *what, const char *text, struct id_list *list);
bool id_list_contains(const struct id_list *list, int id);
void id_list_deinit(struct id_list *list);

/*
 * Reads DIGITS[.DIGITS] in units of @unit, exactly, and moves *@text past it. Returns false if
 * there is no number or it does not fit.
 */
bool scan_fixed_point(const char **text, uint64_t unit, uint64_t *value);

/* Returned by value, so that format_size(n).text can stand in an argument list. */
struct short_text {
	char text[32];
};

struct short_text format_count(uint64_t count); /* 1,234,567 */
struct short_text format_size(uint64_t bytes);	/* 4 MiB, 1.5 KiB */
struct short_text format_duration(double ns);	/* 1.25 ms */
struct short_text signal_name(int signal);	/* SIGSEGV */

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* CLOCK_MONOTONIC. */
uint64_t monotonic_ns(void);
