#include "cmd/common/call_filter.h"

#include "util/base/units.h"

/* Between those of the input and a command's own. */
enum {
	OPTION_GRAPH_FUNCTION = 480,
	OPTION_MAX_STACK,
};

static struct error *call_filter_take_option(void *context, int option, const char *argument)
{
	struct call_filter_options *options = context;

	if (option == OPTION_MAX_STACK)
		return parse_number("--max-stack", argument, 1, INT32_MAX, &options->max_stack);
	if (option == OPTION_GRAPH_FUNCTION)
		options->roots = argument;
	else if (option == 'S')
		options->symbols = argument;
	else
		options->dsos = argument;
	return NULL;
}

struct option_set call_filter_option_set(struct call_filter_options *options)
{
	static const struct option names[] = {
		{ "graph-function", required_argument, NULL, OPTION_GRAPH_FUNCTION },
		{ "symbols", required_argument, NULL, 'S' },
		{ "dsos", required_argument, NULL, 'd' },
		{ "max-stack", required_argument, NULL, OPTION_MAX_STACK },
		{ 0 },
	};

	return (struct option_set){ "S:d:", names, call_filter_take_option, options };
}
