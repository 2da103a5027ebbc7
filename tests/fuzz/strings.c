/* Events, filters and the other small languages of the command line. */
#include "tests/fuzz/targets.h"
#include "tests/unit/fake_root.h"
#include "util/output/script/options.h"
#include "util/pt/filter.h"
#include "util/record/kernel/event.h"
#include "util/record/kernel/filter.h"
#include "util/session/selection.h"

static void parse_events(struct fake_root *root, const char *text)
{
	error_destroy(events_parse(fake_root_new_plan(root), text));
	error_destroy(record_plan_parse_snapshot(&root->plan, text));
}

/* As the user types them, and as a recording has them. */
static void parse_filters(const struct fake_root *root, const char *text)
{
	CLEANUP(filter_list_deinit) struct filter_list typed = { 0 };
	CLEANUP(pt_filters_deinit) struct pt_filters recorded = { 0 };

	error_destroy(filter_list_parse(&typed, root->path, text));
	free(filter_list_format(&typed));
	pt_filters_parse(&recorded, text);
}

static void parse_trigger(const char *text)
{
	CLEANUP(trigger_deinit) struct trigger trigger = { 0 };

	error_destroy(trigger_parse(&trigger, text));
}

static void parse_selection(const char *text)
{
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	uint64_t until;

	error_destroy(parse_id_list("--pid", text, &selection.pids));
	error_destroy(selection_parse_times(&selection, text));
	selection_has_time(&selection, (struct time_span){ 1, INT64_MAX }, 2, &until);
}

static void parse_script_options(const char *text)
{
	struct script_options options = { 0 };

	field_choices_init(&options.fields);
	error_destroy(field_choices_parse(&options.fields, text));
	error_destroy(itrace_options_parse(&options.itrace, text));
}

static void parse_quantities(const char *text)
{
	uint64_t number;
	double percent;

	error_destroy(parse_size("size", text, &number));
	error_destroy(parse_duration("duration", text, &number));
	error_destroy(parse_percent("percent", text, &percent));
}

void fuzz_strings(const uint8_t *bytes, size_t size)
{
	static void *root;
	AUTO_FREE char *text = xstrndup(size ? (const char *)bytes : "", size);

	if (!root)
		fake_root_create(&root);
	parse_events(root, text);
	parse_filters(root, text);
	parse_trigger(text);
	parse_selection(text);
	parse_script_options(text);
	parse_quantities(text);
}
