#include "util/record/trigger.h"

#include <ctype.h>
#include <unistd.h>

#include "util/base/file.h"
#include "util/base/units.h"
#include "util/image/lookup.h"

/* One colon, with a name on either side. C++ names have theirs in pairs. */
static bool names_tracepoint(const char *text)
{
	const char *colon = strchr(text, ':');

	return colon && colon != text && colon[1] && !strchr(colon + 1, ':') &&
	       !strpbrk(text, "@>") && !strstr(text, "[abi:");
}

/* The > before a duration. Those of templates and operators have no number after them. */
static const char *find_duration(const char *text)
{
	const char *mark = strrchr(text, '>');

	if (!mark)
		return NULL;
	if (!strchr(text, '<') && !strstr(text, "operator"))
		return mark;

	char next = mark[1 + strspn(mark + 1, " \t")];

	return next && strchr("0123456789.", next) ? mark : NULL;
}

/* As in GLIBC_2.2.5. */
static bool is_symbol_version(const char *word)
{
	return isupper((uint8_t)*word) && strchr(word, '_') &&
	       !word[strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.")] && access(word, F_OK);
}

/* The @ before a file. A symbol may have its own: NAME@plt, NAME@VERSION or NAME@@VERSION. */
static const char *find_file(const char *text, size_t length)
{
	AUTO_FREE char *copy = xstrndup(text, length);
	char *rest = copy;

	strsep(&rest, "@");
	if (!rest)
		return NULL;

	bool is_default = *rest == '@';

	rest += is_default;

	const char *word = strsep(&rest, "@");

	if (!is_default && strcmp(word, "plt") != 0 && !is_symbol_version(word))
		return text + (word - copy) - 1;
	return rest ? text + (rest - copy) - 1 : NULL;
}

static struct error *parse_function(struct trigger *trigger, const char *text)
{
	const char *duration = find_duration(text);
	size_t length = duration ? (size_t)(duration - text) : strlen(text);
	const char *at = find_file(text, length);
	size_t name_length = at ? (size_t)(at - text) : length;

	if (!name_length || (at && name_length + 1 == length))
		return error_hint(error_usage("--snapshot-on: '%s' is not a trigger", text),
				  "use crash, SYMBOL[@FILE], SYMBOL>DURATION or SYSTEM:TRACEPOINT");
	if (duration)
		TRY(parse_duration("--snapshot-on", duration + 1, &trigger->duration_ns));
	trigger->kind = duration ? TRIGGER_DURATION : TRIGGER_FUNCTION;
	trigger->name = xstrndup(text, name_length);
	trigger->file = at ? xstrndup(at + 1, length - name_length - 1) : NULL;

	uint64_t address;
	const char *suffix = name_address_suffix(trigger->name, &address);

	if (!at && suffix && memchr(trigger->name, '/', suffix - trigger->name))
		trigger->file = xstrndup(trigger->name, suffix - trigger->name);
	return NULL;
}

static void trim_in_place(char *text)
{
	const char *trimmed = text_trim(text);

	memmove(text, trimmed, strlen(trimmed) + 1);
}

struct error *trigger_parse(struct trigger *trigger, const char *text)
{
	AUTO_FREE char *copy = xstrdup(text);
	const char *trimmed = text_trim(copy);

	*trigger = (struct trigger){ .kind = TRIGGER_CRASH, .text = text };
	if (!strcmp(trimmed, "crash"))
		return NULL;
	if (names_tracepoint(trimmed)) {
		trigger->kind = TRIGGER_TRACEPOINT;
		trigger->name = xstrdup(trimmed);
		return NULL;
	}
	TRY(parse_function(trigger, trimmed));
	trim_in_place(trigger->name);
	if (trigger->file)
		trim_in_place(trigger->file);
	return NULL;
}

void trigger_deinit(struct trigger *trigger)
{
	free(trigger->name);
	free(trigger->file);
}
