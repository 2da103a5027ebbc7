#include "cmd/common/command.h"

#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "util/base/array.h"
#include "util/base/buffer.h"
#include "util/base/escape.h"
#include "util/base/file.h"

/* All the sets of a command, in the form that getopt_long() takes. */
struct getopt_tables {
	struct buffer letters;
	ARRAY(struct option) names;
};

static void getopt_tables_init(struct getopt_tables *tables, const struct option_set *sets,
			       size_t set_count)
{
	*tables = (struct getopt_tables){ 0 };
	buffer_printf(&tables->letters, "%s:h", sets[0].letters[0] == '+' ? "+" : "");
	for (const struct option_set *set = sets; set < sets + set_count; set++) {
		buffer_printf(&tables->letters, "%s", set->letters + (set->letters[0] == '+'));
		for (const struct option *name = set->names; name->name; name++)
			array_push(&tables->names, *name);
	}
	array_push(&tables->names, (struct option){ "help", no_argument, NULL, 'h' });
	array_push(&tables->names, (struct option){ 0 });
}

static void getopt_tables_deinit(struct getopt_tables *tables)
{
	buffer_deinit(&tables->letters);
	array_deinit(&tables->names);
}

static bool option_set_has(const struct option_set *set, int option)
{
	for (const struct option *name = set->names; name->name; name++) {
		if (name->val == option)
			return true;
	}
	return option < 128 && strchr(set->letters, option);
}

static struct error *option_refuse(const struct command *command, int problem, const char *word)
{
	char letter[] = { '-', (char)optopt, '\0' };
	bool is_long = !strncmp(word, "--", 2) && (problem == ':' || !optopt || strchr(word, '='));

	return error_usage("%s '%s'; see 'itrace %s --help'",
			   problem == ':' ? "a value must follow" : "unknown option",
			   is_long ? word : letter, command->name);
}

struct error *command_parse(const struct command *command, int argc, char **argv,
			    const struct option_set *sets, size_t set_count)
{
	CLEANUP(getopt_tables_deinit) struct getopt_tables tables;

	getopt_tables_init(&tables, sets, set_count);
	for (int option; (option = getopt_long(argc, argv, buffer_string(&tables.letters),
					       tables.names.items, NULL)) != -1;) {
		if (option == '?' || option == ':')
			return option_refuse(command, option, argv[optind - 1]);
		if (option == 'h') {
			for (const char *const *part = command->help; *part; part++)
				fputs(*part, stdout);
			exit(STATUS_DONE);
		}

		const struct option_set *set = sets;

		while (!option_set_has(set, option))
			set++;
		TRY(set->take(set->context, option, optarg));
	}
	return NULL;
}

struct error *command_expect_no_operands(int argc, char **argv)
{
	if (optind >= argc)
		return NULL;
	return error_usage("unexpected argument '%s'; see 'itrace %s --help'", argv[optind],
			   argv[0]);
}

struct error *command_choose(const char *what, const char *text, const char *const *choices,
			     size_t count, int *choice)
{
	CLEANUP(buffer_deinit) struct buffer list = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (!strcasecmp(text, choices[i])) {
			*choice = i;
			return NULL;
		}
		buffer_printf(&list, "%s%s", i ? ", " : "", choices[i]);
	}
	return error_usage("%s: '%s' is not one of %s", what, text, buffer_string(&list));
}

/* Messages quote names from files, so all but their line breaks is escaped. */
static void print_lines(const char *first_prefix, const char *text)
{
	AUTO_FREE char *copy = xstrdup(text);
	const char *prefix = first_prefix;
	struct output output;

	output_open(&output, STDERR_FILENO, "standard error");
	for (char *rest = copy, *line; (line = strsep(&rest, "\n")); prefix = "  ") {
		output_string(&output, prefix);
		escape_text(&output, line);
		output_char(&output, '\n');
	}
	error_destroy(output_close(&output));
}

int command_finish(struct error *error)
{
	if (!error)
		return STATUS_DONE;

	int status = error->kind == ERROR_USAGE ? STATUS_USAGE : STATUS_FAILED;

	print_lines("itrace: ", error->message);
	if (error->hint)
		print_lines("  ", error->hint);
	error_destroy(error);
	return status;
}

static void print_notice(UNUSED void *context, const char *message)
{
	print_lines("itrace: ", message);
}

const struct notifier stderr_notifier = { .print = print_notice };
