#include "util/output/script/options.h"

#include <ctype.h>

#include "util/base/buffer.h"
#include "util/base/units.h"

#define DEFAULT_PERIOD_NS (100 * NS_PER_US)
#define DEFAULT_CALLCHAIN_SIZE 16
#define DEFAULT_BRANCH_STACK_SIZE 64
#define DEFAULT_LETTERS "cxwp"

static bool take_text(const char **text, const char *wanted)
{
	if (strncmp(*text, wanted, strlen(wanted)) != 0)
		return false;
	*text += strlen(wanted);
	return true;
}

/* Leaves *@value alone if no number follows. */
static struct error *take_number(const char **text, uint64_t least, uint64_t most, uint64_t *value)
{
	size_t length = strspn(*text, "0123456789");
	AUTO_FREE char *digits = xstrndup(*text, length);

	*text += length;
	return length ? parse_number("--itrace", digits, least, most, value) : NULL;
}

static struct error *take_period(struct itrace_options *options, const char **text)
{
	options->wanted |= SYNTH_INSTRUCTIONS;
	options->period_unit = PERIOD_NS;
	options->period = DEFAULT_PERIOD_NS;
	if (!isdigit((unsigned char)**text))
		return NULL;
	TRY(take_number(text, 0, UINT64_MAX / NS_PER_SECOND, &options->period));
	if (take_text(text, "i"))
		options->period_unit = PERIOD_INSTRUCTIONS;
	else if (take_text(text, "t"))
		options->period_unit = PERIOD_TICKS;
	else if (take_text(text, "ms"))
		options->period *= NS_PER_MS;
	else if (take_text(text, "us"))
		options->period *= NS_PER_US;
	else
		take_text(text, "ns");
	if (!options->period) {
		options->period = 1;
		options->period_unit = PERIOD_INSTRUCTIONS;
	}
	return NULL;
}

static struct error *take_stack_size(const char **text, uint64_t size, unsigned int *result)
{
	TRY(take_number(text, 1, ITRACE_MAX_STACK, &size));
	*result = size;
	return NULL;
}

static void take_error_flags(struct itrace_options *options, const char **text)
{
	options->wanted |= SYNTH_ERRORS;
	for (;;) {
		if (take_text(text, "-o"))
			options->hide_overflows = true;
		else if (take_text(text, "-l"))
			options->hide_losses = true;
		else
			return;
	}
}

static struct error *take_letter(struct itrace_options *options, const char **text)
{
	static const unsigned int plain[128] = {
		['b'] = SYNTH_BRANCHES,
		['c'] = SYNTH_BRANCHES | SYNTH_CALLS,
		['r'] = SYNTH_BRANCHES | SYNTH_RETURNS,
		['x'] = SYNTH_TRANSACTIONS,
		['w'] = SYNTH_PTWRITES,
		['p'] = SYNTH_POWER,
		['Z'] = SYNTH_TIMELESS,
	};
	unsigned char letter = *(*text)++;

	switch (letter) {
	case ' ':
	case ',':
		return NULL;
	case 'i':
		return take_period(options, text);
	case 'e':
		take_error_flags(options, text);
		return NULL;
	case 'g':
		return take_stack_size(text, DEFAULT_CALLCHAIN_SIZE, &options->callchain_size);
	case 'l':
		return take_stack_size(text, DEFAULT_BRANCH_STACK_SIZE,
				       &options->branch_stack_size);
	case 's':
		if (!isdigit((unsigned char)**text))
			return error_usage("--itrace: a number must follow 's'");
		return take_number(text, 0, UINT64_MAX, &options->skip);
	default:
		if (letter >= ARRAY_SIZE(plain) || !plain[letter])
			return error_hint(
				error_usage("--itrace: the letter '%c' is not supported", letter),
				"the letters are i, b, c, r, x, w, p, e, g, l, s and Z");
		options->wanted |= plain[letter];
		return NULL;
	}
}

struct error *itrace_options_parse(struct itrace_options *options, const char *text)
{
	options->period = options->period ?: 1;
	if (!text || !*text)
		text = DEFAULT_LETTERS;
	while (*text)
		TRY(take_letter(options, &text));
	return NULL;
}

/* In the order of their bits. */
static const char *const field_names[] = {
	"comm", "pid",	   "tid",     "cpu",	 "time",  "period", "event",
	"ip",	"addr",	   "sym",     "symoff",	 "dso",	  "flags",  "callindent",
	"insn", "insnlen", "srcline", "brstack", "synth", "trace",  "disasm",
};

static const char *const class_names[CLASS_OTHER] = {
	[CLASS_HARDWARE] = "hw:", [CLASS_SOFTWARE] = "sw:",	 [CLASS_TRACEPOINT] = "trace:",
	[CLASS_RAW] = "raw:",	  [CLASS_BREAKPOINT] = "break:", [CLASS_SYNTH] = "synth:",
};

void field_choices_init(struct field_choices *choices)
{
	const uint32_t start = FIELD_COMM | FIELD_TID | FIELD_CPU | FIELD_TIME | FIELD_EVENT;
	const uint32_t place = FIELD_IP | FIELD_SYM | FIELD_SYMOFF | FIELD_DSO;

	for (int i = 0; i < EVENT_CLASSES; i++)
		choices->of[i] = (struct field_choice){ .fields = start | FIELD_PERIOD | place };
	choices->of[CLASS_RAW].fields |= FIELD_ADDR;
	choices->of[CLASS_TRACEPOINT].fields = start | FIELD_TRACE;
	choices->of[CLASS_SYNTH].fields = start | place | FIELD_SYNTH;
}

static struct error *find_field(const char *name, uint32_t *field)
{
	CLEANUP(buffer_deinit) struct buffer known = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(field_names); i++) {
		*field = 1U << i;
		if (!strcmp(name, field_names[i]))
			return NULL;
		buffer_printf(&known, "%s%s", i ? ", " : "", field_names[i]);
	}
	return error_hint(error_usage("-F: the field '%s' is not supported", name),
			  "the fields are %s", buffer_string(&known));
}

static struct error *parse_field_list(struct field_choice *choice, const char *text)
{
	AUTO_FREE char *copy = xstrdup(text);
	bool replaces = *text != '+' && *text != '-';

	if (replaces)
		*choice = (struct field_choice){ .is_changed = true };
	for (char *rest = *text ? copy : NULL, *word; (word = strsep(&rest, ","));) {
		bool has_sign = *word == '+' || *word == '-';
		uint32_t field;

		if (has_sign == replaces)
			return error_usage("-F: either every field has a + or a -, or none has");
		TRY(find_field(word + has_sign, &field));
		choice->fields = *word == '-' ? choice->fields & ~field : choice->fields | field;
		choice->asked = (choice->asked | field) & choice->fields;
		choice->is_changed |= field != FIELD_FLAGS;
	}
	return NULL;
}

struct error *field_choices_parse(struct field_choices *choices, const char *text)
{
	for (int i = 0; i < CLASS_OTHER; i++) {
		if (take_text(&text, class_names[i]))
			return parse_field_list(&choices->of[i], text);
	}
	if (strchr(text, ':'))
		return error_hint(error_usage("-F: '%.*s' is not a class of events",
					      (int)strcspn(text, ":"), text),
				  "the classes are hw, sw, trace, raw, break and synth");
	if (!*text)
		return error_usage("-F: the list of fields is empty");
	for (int i = 0; i < EVENT_CLASSES; i++)
		TRY(parse_field_list(&choices->of[i], text));
	return NULL;
}

bool script_prints_field(const struct script_options *options, uint32_t fields)
{
	for (int i = 0; i < EVENT_CLASSES; i++) {
		if (options->fields.of[i].fields & fields)
			return true;
	}
	return false;
}
