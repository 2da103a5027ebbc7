#include "util/record/trigger.h"

#include "util/base/text.h"
#include "util/base/units.h"

/* One colon, with a name on either side. C++ names have theirs in pairs. */
static bool names_tracepoint(const char *text)
{
	const char *colon = strchr(text, ':');

	return colon && colon != text && colon[1] && !strchr(colon + 1, ':') &&
	       !strpbrk(text, "@>");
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

static struct error *parse_function(struct trigger *trigger, const char *text)
{
	const char *duration = find_duration(text);
	size_t length = duration ? (size_t)(duration - text) : strlen(text);
	const char *at = memchr(text, '@', length);
	size_t name_length = at ? (size_t)(at - text) : length;

	if (!name_length || (at && name_length + 1 == length))
		return error_hint(error_usage("--snapshot-on: '%s' is not a trigger", text),
				  "use crash, SYMBOL[@FILE], SYMBOL>DURATION or SYSTEM:TRACEPOINT");
	if (duration)
		TRY(parse_duration("--snapshot-on", duration + 1, &trigger->duration_ns));
	trigger->kind = duration ? TRIGGER_DURATION : TRIGGER_FUNCTION;
	trigger->name = xstrndup(text, name_length);
	trigger->file = at ? xstrndup(at + 1, length - name_length - 1) : NULL;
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
