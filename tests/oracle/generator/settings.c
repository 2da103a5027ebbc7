#include "tests/oracle/generator/settings.h"

#include "tests/oracle/tool.h"
#include "util/base/units.h"

/* clang-format off */
#define NUMBER(path, name) { #name, offsetof(struct settings, path name), true }
#define SWITCH(path, name) { #name, offsetof(struct settings, path name), false }
/* clang-format on */

static const struct setting {
	const char *name;
	size_t offset;
	bool is_number;
} known[] = {
	NUMBER(, seed),
	NUMBER(, functions),
	NUMBER(, steps),
	NUMBER(, rounds),
	NUMBER(, cpus),
	NUMBER(, threads),
	SWITCH(, kernel),
	SWITCH(, modes),
	SWITCH(, filter),
	SWITCH(, far),
	SWITCH(, transactions),
	SWITCH(, ptwrite),
	SWITCH(, interrupts),
	SWITCH(, overflows),
	SWITCH(, damage),
	SWITCH(, power),
	SWITCH(, pebs),
	SWITCH(, event_trace),
	SWITCH(, always_on),
	SWITCH(unit., compress_returns),
	SWITCH(unit., stale_returns),
	SWITCH(unit., virtualized),
	NUMBER(unit., sync_least),
	NUMBER(unit., sync_most),
	SWITCH(unit.port., tsc),
	SWITCH(unit.port., mtc),
	SWITCH(unit.port., cyc),
	SWITCH(unit.port., long_tnt),
	SWITCH(unit.port., deferred_tips),
	SWITCH(unit.port., loose_addresses),
	SWITCH(unit.port., padding),
	SWITCH(unit.port., aligned),
};

static void parse_word(struct settings *settings, char *word)
{
	const char *name = strsep(&word, "=");

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		void *member = (char *)settings + known[i].offset;

		if (strcmp(name, known[i].name) != 0 || known[i].is_number != (word != NULL))
			continue;
		if (word)
			must(parse_number(name, word, 0, UINT32_MAX, member));
		else
			*(bool *)member = true;
		return;
	}
	errx(2, "%s: unknown setting", name);
}

void settings_parse(struct settings *settings, char **words)
{
	*settings = (struct settings){ .functions = 12,
				       .steps = 2000,
				       .rounds = 4,
				       .cpus = 1,
				       .threads = 1,
				       .unit = { .sync_least = 1, .sync_most = 400 } };
	for (; *words; words++)
		parse_word(settings, *words);
	if (!settings->functions || settings->threads < settings->cpus)
		errx(2, "there must be a function, and a thread for each CPU");
	if (settings->filter)
		settings->transactions = false;
}
