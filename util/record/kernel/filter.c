#include "util/record/kernel/filter.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "util/base/buffer.h"
#include "util/base/units.h"
#include "util/record/kernel/symbols.h"

#define BLANKS " \t\n"
#define SYNTAX "write 'filter|start|stop|tracestop START [/ SIZE] [@ FILE]'"

static const char *const action_names[] = {
	[FILTER_RANGE] = "filter",
	[FILTER_START] = "start",
	[FILTER_STOP] = "stop",
	[FILTER_TRACESTOP] = "tracestop",
};

/* START or SIZE, before it is looked up. */
struct operand {
	char *text;
	uint64_t choice; /* among symbols of one name, from 1; 0 if there must be only one */
};

static void operand_deinit(struct operand *operand)
{
	free(operand->text);
}

static bool accept(const char **next, char character)
{
	*next += strspn(*next, BLANKS);
	if (**next != character)
		return false;
	++*next;
	return true;
}

static char *take_word(const char **next, const char *ends)
{
	*next += strspn(*next, BLANKS);

	char *word = xstrndup(*next, strcspn(*next, ends));

	*next += strlen(word);
	return word;
}

static struct error *take_operand(const char **next, struct operand *operand)
{
	operand->text = take_word(next, BLANKS ",/@#");
	if (!*operand->text)
		return error_hint(error_usage("an address or a symbol is missing"), SYNTAX);
	if (!accept(next, '#'))
		return NULL;

	AUTO_FREE char *choice = take_word(next, BLANKS ",/@");

	if (!strcasecmp(choice, "g"))
		return NULL;
	return parse_number(operand->text, choice, 0, UINT32_MAX, &operand->choice);
}

static struct error *take_action(const char **next, enum filter_action *action)
{
	AUTO_FREE char *word = take_word(next, BLANKS ",");

	for (size_t i = 0; i < ARRAY_SIZE(action_names); i++) {
		*action = i;
		if (!strcmp(word, action_names[i]))
			return NULL;
	}
	return error_hint(error_usage("'%s' is not an action", word), SYNTAX);
}

static struct error *take_file(const char **next, char **file)
{
	AUTO_FREE char *word = take_word(next, BLANKS ",");

	*file = realpath(word, NULL);
	if (!*file)
		return error_errno(errno, "cannot find the file '%s'", word);
	if (strpbrk(*file, BLANKS ","))
		return error_create("the kernel takes no path with a space or a comma: %s", *file);
	return NULL;
}

static bool is_number(const struct operand *operand)
{
	return isdigit((unsigned char)*operand->text);
}

static struct error *look_up(const char *root, const char *file, const struct operand *operand,
			     struct code_range *range)
{
	CLEANUP(code_ranges_deinit) struct code_ranges found = { 0 };
	const char *name = operand->text;
	const char *where = file ? file : "the kernel";

	if (is_number(operand))
		return parse_number("address", name, 0, UINT64_MAX, &range->start);
	TRY(symbols_find(root, file, strcmp(name, "*") != 0 ? name : NULL, &found));

	size_t count = found.ranges.count;

	if (!count)
		return error_hint(error_create("%s has no function '%s'", where, name), "%s",
				  file ? "if it is stripped, give OFFSET/SIZE instead" :
					 "for a function of a program, add @FILE");
	if (operand->choice > count || (!operand->choice && count > 1))
		return error_hint(error_create("%s has %zu function%s called '%s'", where, count,
					       plural(count), name),
				  "choose one with '%s #N', where N is from 1 to %zu", name, count);
	*range = found.ranges.items[operand->choice ? operand->choice - 1 : 0];
	return NULL;
}

static struct error *resolve(struct address_filter *filter, const char *root,
			     const struct operand *start, const struct operand *size)
{
	bool is_range = filter->action == FILTER_RANGE || filter->action == FILTER_TRACESTOP;
	struct code_range first = { 0 };
	struct code_range last = { 0 };

	TRY(look_up(root, filter->file, start, &first));
	filter->start = first.start;
	filter->size = is_range ? first.size : 0;
	if (size->text) {
		TRY(look_up(root, filter->file, size, &last));
		if (!is_number(size) && last.start < first.start)
			return error_create("'%s' comes before '%s'", size->text, start->text);
		filter->size = is_number(size) ? last.start : last.start + last.size - first.start;
	}
	if (is_range && !filter->size)
		return error_hint(error_usage("the range at %s is empty", start->text),
				  "give its size, as in '%s/0x100'", start->text);
	return NULL;
}

static struct error *parse_filter(struct address_filter *filter, const char *root,
				  const char **next)
{
	CLEANUP(operand_deinit) struct operand start = { 0 };
	CLEANUP(operand_deinit) struct operand size = { 0 };

	TRY(take_action(next, &filter->action));
	TRY(take_operand(next, &start));
	if (accept(next, '/'))
		TRY(take_operand(next, &size));
	if (accept(next, '@'))
		TRY(take_file(next, &filter->file));
	return resolve(filter, root, &start, &size);
}

struct error *filter_list_parse(struct filter_list *list, const char *root, const char *text)
{
	const char *next = text;

	do {
		array_push(&list->filters, (struct address_filter){ 0 });
		TRY(error_wrap(parse_filter(array_last(&list->filters), root, &next), "--filter"));
		next += strspn(next, BLANKS ",");
	} while (*next);
	return NULL;
}

char *filter_list_format(const struct filter_list *list)
{
	struct buffer text = { 0 };

	array_for_each(filter, &list->filters) {
		/* The kernel tells a tracestop from a stop by its size. */
		enum filter_action action =
			filter->action == FILTER_TRACESTOP ? FILTER_STOP : filter->action;

		buffer_printf(&text, "%s%s 0x%" PRIx64, text.size ? "," : "", action_names[action],
			      filter->start);
		if (filter->size)
			buffer_printf(&text, "/0x%" PRIx64, filter->size);
		if (filter->file)
			buffer_printf(&text, "@%s", filter->file);
	}
	return buffer_string(&text);
}

void filter_list_deinit(struct filter_list *list)
{
	array_for_each(filter, &list->filters)
		free(filter->file);
	array_deinit(&list->filters);
}
