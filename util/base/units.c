#include "util/base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

#define MAX_IDS_IN_RANGE 65536
#define PERCENT_PRECISION 1000000000

struct unit_suffix {
	const char *name;
	uint64_t factor;
};

static const char *skip_spaces(const char *text)
{
	return text + strspn(text, " \t");
}

/* Reads a whole number and the spaces around it. A leading zero does not make it octal. */
static bool scan_number(const char **text, uint64_t *value)
{
	const char *start = skip_spaces(*text);
	char *end;

	if (!isdigit((unsigned char)*start))
		return false;
	errno = 0;
	*value = strtoull(start, &end, strncasecmp(start, "0x", 2) ? 10 : 16);
	*text = skip_spaces(end);
	return !errno;
}

bool scan_fixed_point(const char **text, uint64_t unit, uint64_t *value)
{
	const char *next = *text;
	unsigned __int128 digits = 0;
	uint64_t divisor = 1;
	bool any = false;

	for (; isdigit((unsigned char)*next) && digits <= UINT64_MAX; next++, any = true)
		digits = digits * 10 + (*next - '0');
	if (*next == '.') {
		for (next++; isdigit((unsigned char)*next); next++, any = true) {
			if (divisor > UINT64_MAX / 10 || digits > UINT64_MAX)
				continue;
			digits = digits * 10 + (*next - '0');
			divisor *= 10;
		}
	}
	if (!any || __builtin_mul_overflow(digits, unit, &digits) || digits / divisor > UINT64_MAX)
		return false;
	*value = digits / divisor;
	*text = next;
	return true;
}

/* Parses a decimal number followed by one of @units, whose last has no name. */
static bool parse_with_unit(const char *text, const struct unit_suffix *units, uint64_t *value)
{
	text = skip_spaces(text);

	const char *suffix = skip_spaces(text + strspn(text, "0123456789."));
	size_t length = strcspn(suffix, " \t");

	if (*skip_spaces(suffix + length))
		return false;
	for (const struct unit_suffix *unit = units; unit->name; unit++) {
		if (strlen(unit->name) == length && !strncasecmp(suffix, unit->name, length))
			return scan_fixed_point(&text, unit->factor, value) &&
			       skip_spaces(text) == suffix;
	}
	return false;
}

struct error *parse_number(const char *what, const char *text, uint64_t least, uint64_t most,
			   uint64_t *value)
{
	const char *next = text;

	if (!scan_number(&next, value) || *next)
		return error_usage("%s: '%s' is not a whole number", what, text);
	if (*value < least || *value > most)
		return error_usage("%s: %s is not between %" PRIu64 " and %" PRIu64, what, text,
				   least, most);
	return NULL;
}

struct error *parse_size(const char *what, const char *text, uint64_t *bytes)
{
	static const struct unit_suffix units[] = {
		{ "B", 1 },    { "K", KIB },   { "KB", KIB },  { "KiB", KIB },
		{ "M", MIB },  { "MB", MIB },  { "MiB", MIB }, { "G", GIB },
		{ "GB", GIB }, { "GiB", GIB }, { NULL, 0 },
	};
	const char *next = text;

	if ((scan_number(&next, bytes) && !*next) || parse_with_unit(text, units, bytes))
		return NULL;
	return error_usage("%s: '%s' is not a size such as 4096, 64K or 16M", what, text);
}

struct error *parse_duration(const char *what, const char *text, uint64_t *ns)
{
	static const struct unit_suffix units[] = {
		{ "ns", 1 },
		{ "us", NS_PER_US },
		{ "\u00b5s", NS_PER_US },
		{ "ms", NS_PER_MS },
		{ "s", NS_PER_SECOND },
		{ "m", 60 * NS_PER_SECOND },
		{ "h", 3600 * NS_PER_SECOND },
		{ "d", 86400 * NS_PER_SECOND },
		{ NULL, 0 },
	};

	if (parse_with_unit(text, units, ns))
		return NULL;
	return error_usage("%s: '%s' is not a duration such as 250us, 10ms or 1.5s", what, text);
}

struct error *parse_percent(const char *what, const char *text, double *percent)
{
	static const struct unit_suffix units[] = {
		{ "", PERCENT_PRECISION },
		{ "%", PERCENT_PRECISION },
		{ NULL, 0 },
	};
	uint64_t value;

	if (!parse_with_unit(text, units, &value))
		return error_usage("%s: '%s' is not a percentage such as 5 or 0.5%%", what, text);
	*percent = (double)value / PERCENT_PRECISION;
	return NULL;
}

static int id_compare(const void *a, const void *b)
{
	return compare_u64(*(const int *)a, *(const int *)b);
}

static bool scan_id_range(const char **text, struct id_list *list)
{
	uint64_t first;

	if (!scan_number(text, &first))
		return false;

	uint64_t last = first;

	if (**text == '-') {
		++*text;
		if (!scan_number(text, &last))
			return false;
	}
	if (last > INT_MAX || last < first || last - first >= MAX_IDS_IN_RANGE)
		return false;
	for (uint64_t id = first; id <= last; id++)
		array_push(&list->ids, (int)id);
	return true;
}

static void id_list_normalize(struct id_list *list)
{
	size_t kept = 0;

	array_sort(&list->ids, id_compare);
	array_for_each(id, &list->ids) {
		if (!kept || list->ids.items[kept - 1] != *id)
			list->ids.items[kept++] = *id;
	}
	list->ids.count = kept;
}

struct error *parse_id_list(const char *what, const char *text, struct id_list *list)
{
	/* Blanks separate too, for the output of pidof and pgrep. */
	for (const char *next = text; scan_id_range(&next, list);) {
		next += strspn(next, ",\r\n");
		if (!*next) {
			id_list_normalize(list);
			return NULL;
		}
	}
	return error_usage("%s: '%s' is not a list such as 1,4-7", what, text);
}

bool id_list_contains(const struct id_list *list, int id)
{
	return list->ids.count &&
	       bsearch(&id, list->ids.items, list->ids.count, sizeof(id), id_compare);
}

void id_list_deinit(struct id_list *list)
{
	array_deinit(&list->ids);
}

struct short_text format_count(uint64_t count)
{
	struct short_text digits;
	struct short_text result = { 0 };
	int length = snprintf(digits.text, sizeof(digits.text), "%" PRIu64, count);
	char *next = result.text;

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*next++ = ',';
		*next++ = digits.text[i];
	}
	return result;
}

struct short_text format_size(uint64_t bytes)
{
	static const char *const names[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	struct short_text result;
	size_t name = 0;
	uint64_t unit = 1;

	for (; name + 1 < ARRAY_SIZE(names) && bytes / unit >= KIB; name++)
		unit *= KIB;
	snprintf(result.text, sizeof(result.text), "%.*f %s", bytes % unit ? 1 : 0,
		 (double)bytes / (double)unit, names[name]);
	return result;
}

struct short_text format_duration(double ns)
{
	static const char *const names[] = { "ns", "us", "ms", "s" };
	struct short_text result;
	size_t name = 0;

	for (; name + 1 < ARRAY_SIZE(names) && ns >= 999.5; name++)
		ns /= 1000;
	snprintf(result.text, sizeof(result.text), "%.*f %s", (ns < 9.995) + (ns < 99.95), ns,
		 names[name]);
	return result;
}

uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

struct short_text signal_name(int signal)
{
	const char *abbreviation = sigabbrev_np(signal);
	struct short_text name;

	if (abbreviation)
		snprintf(name.text, sizeof(name.text), "SIG%s", abbreviation);
	else if (signal == SIGRTMIN || signal == SIGRTMAX)
		snprintf(name.text, sizeof(name.text), "SIGRT%s",
			 signal == SIGRTMIN ? "MIN" : "MAX");
	else if (signal > SIGRTMIN && signal <= (SIGRTMIN + SIGRTMAX) / 2)
		snprintf(name.text, sizeof(name.text), "SIGRTMIN+%d", signal - SIGRTMIN);
	else if (signal > SIGRTMIN && signal < SIGRTMAX)
		snprintf(name.text, sizeof(name.text), "SIGRTMAX-%d", SIGRTMAX - signal);
	else
		snprintf(name.text, sizeof(name.text), "signal %d", signal);
	return name;
}
