#include "util/record/kernel/terms.h"

/* The headers of the build may have no name for the word that follows aux_sample_size. */
#define ACTION_OFFSET (offsetof(struct perf_event_attr, aux_sample_size) + sizeof(uint32_t))

enum action {
	ACTION_START_PAUSED = 1 << 0,
	ACTION_PAUSE = 1 << 1,
	ACTION_RESUME = 1 << 2,
};

static uint32_t action_of(const struct record_event *event)
{
	uint32_t action;

	memcpy(&action, (const char *)&event->attr + ACTION_OFFSET, sizeof(action));
	return action;
}

bool aux_action_is_set(const struct record_event *event)
{
	return action_of(event);
}

/* Takes the term's value. */
static struct error *aux_action_parse(struct record_event *event, const char *name,
				      const char *text)
{
	uint32_t action = !strcmp(text, "start-paused") ? ACTION_START_PAUSED :
			  !strcmp(text, "pause")	? ACTION_PAUSE :
			  !strcmp(text, "resume")	? ACTION_RESUME :
							  0;

	if (!action)
		return error_usage("%s is start-paused, pause or resume, not '%s'", name, text);
	memcpy((char *)&event->attr + ACTION_OFFSET, &action, sizeof(action));
	return NULL;
}

static bool is_in_other_group(const struct record_plan *plan, const struct record_event *event,
			      const struct record_event *trace)
{
	array_for_each(other, &plan->events) {
		if ((*other)->leader == event)
			return true;
	}
	return trace->leader || (event->leader && event->leader != trace);
}

static struct error *check_action(const struct record_plan *plan, const struct record_event *event,
				  const struct record_event *trace)
{
	bool starts_paused = action_of(event) == ACTION_START_PAUSED;

	if (!trace)
		return error_hint(
			error_usage("%s: there is no trace to pause or resume", event->name),
			"add intel_pt// or cs_etm// to the events");
	if (event == trace)
		return starts_paused ?
			       NULL :
			       error_usage("%s takes only aux-action=start-paused", event->name);
	if (starts_paused)
		return error_usage("%s: aux-action=start-paused is for the trace event",
				   event->name);
	if (is_in_other_group(plan, event, trace))
		return error_usage(
			"%s: with aux-action it can only be in a group that the trace event leads",
			event->name);
	return NULL;
}

struct error *aux_action_settle(struct record_plan *plan)
{
	struct record_event *trace = record_plan_find_event(plan, EVENT_TRACE);
	ARRAY(struct record_event *) joining = { 0 };

	array_for_each(event, &plan->events) {
		if (action_of(*event))
			TRY(check_action(plan, *event, trace));
	}
	array_for_each(event, &plan->events) {
		if (action_of(*event) && *event != trace && !(*event)->leader)
			array_push(&joining, *event);
	}
	array_for_each(event, &joining)
		record_plan_join_group(plan, *event, trace);
	array_deinit(&joining);
	return NULL;
}

static uint64_t config_get(const struct record_event *event, unsigned int word)
{
	const uint64_t words[PMU_CONFIG_WORDS] = { event->attr.config, event->attr.config1,
						   event->attr.config2, event->config3 };

	return words[word];
}

static void field_set(struct record_event *event, const struct pmu_field *field, uint64_t value)
{
	uint64_t config =
		(config_get(event, field->word) & ~field->mask) | bits_deposit(value, field->mask);

	if (field->word == 0)
		event->attr.config = config;
	else if (field->word == 1)
		event->attr.config1 = config;
	else if (field->word == 2)
		event->attr.config2 = config;
	else
		event->config3 = config;
}

static const struct pmu_field *find_field(const struct pmu *pmu, const char *name)
{
	static const struct pmu_field whole_words[PMU_CONFIG_WORDS] = {
		{ "config", 0, UINT64_MAX },
		{ "config1", 1, UINT64_MAX },
		{ "config2", 2, UINT64_MAX },
		{ "config3", 3, UINT64_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(whole_words); i++) {
		if (!strcmp(name, whole_words[i].name))
			return &whole_words[i];
	}
	return pmu ? pmu_field(pmu, name) : NULL;
}

uint64_t term_get(const struct pmu *pmu, const struct record_event *event, const char *name)
{
	const struct pmu_field *field = find_field(pmu, name);

	return field ? bits_extract(config_get(event, field->word), field->mask) : 0;
}

bool term_is_given(const struct pmu *pmu, const struct record_event *event, const char *name)
{
	const struct pmu_field *field = find_field(pmu, name);

	return field && !field->word && event->user_config & field->mask;
}

void term_set(const struct pmu *pmu, struct record_event *event, const char *name, uint64_t value)
{
	const struct pmu_field *field = find_field(pmu, name);

	if (field)
		field_set(event, field, value);
}

void term_set_default(const struct pmu *pmu, struct record_event *event, const char *name,
		      uint64_t value)
{
	if (!term_is_given(pmu, event, name))
		term_set(pmu, event, name, value);
}

static struct error *apply_field(struct record_event *event, const struct pmu_field *field,
				 const char *text)
{
	uint64_t most = low_bits(__builtin_popcountll(field->mask));
	uint64_t value;

	TRY(parse_number(field->name, text, 0, most, &value));
	field_set(event, field, value);
	if (!field->word)
		event->user_config |= field->mask;
	return NULL;
}

static struct error *apply_sink(const struct pmu *pmu, struct record_event *event, const char *name)
{
	const struct pmu_field *field = find_field(pmu, "sinkid");
	CLEANUP(name_list_deinit) struct name_list sinks = { 0 };

	if (!field)
		return error_usage("@%s: this event has no sinks to choose from", name);

	AUTO_FREE char *path = xasprintf("sinks/%s", name);
	AUTO_FREE char *id = sysfs_text(pmu->directory, path);

	if (id) {
		field_set(event, field, strtoull(id, NULL, 16));
		return NULL;
	}
	sysfs_list(pmu->directory, "sinks", &sinks);

	AUTO_FREE char *names = name_list_join(&sinks);

	return error_hint(error_usage("there is no sink '%s'", name), "the sinks are: %s", names);
}

static struct error *apply_rate(struct record_event *event, const char *name, const char *text)
{
	uint64_t rate;

	TRY(parse_number(name, text, 1, INT64_MAX, &rate));
	event->attr.freq = !strcmp(name, "freq");
	event->attr.sample_period = rate;
	return NULL;
}

static struct error *apply_name(struct record_event *event, UNUSED const char *name,
				const char *text)
{
	free(event->name);
	event->name = xstrdup(text);
	return NULL;
}

static struct error *apply_call_graph(struct record_event *event, const char *name,
				      const char *text)
{
	struct chain_mode mode;

	TRY(chain_mode_parse(name, text, &mode));
	if (!event->attr.sample_stack_user)
		chain_mode_apply(mode, &event->attr);
	return NULL;
}

static struct error *apply_stack_size(struct record_event *event, const char *name,
				      const char *text)
{
	struct chain_mode mode;

	TRY(chain_mode_parse_size(name, text, &mode));
	chain_mode_apply(mode, &event->attr);
	return NULL;
}

static struct error *apply_aux_sample_size(struct record_event *event, const char *name,
					   const char *text)
{
	uint64_t size;

	TRY(parse_number(name, text, 1, UINT16_MAX, &size));
	event->attr.aux_sample_size = size;
	return NULL;
}

static const struct {
	const char *name;
	struct error *(*apply)(struct record_event *event, const char *name, const char *text);
} common_terms[] = {
	{ "period", apply_rate },
	{ "freq", apply_rate },
	{ "name", apply_name },
	{ "call-graph", apply_call_graph },
	{ "stack-size", apply_stack_size },
	{ "aux-sample-size", apply_aux_sample_size },
	{ "aux-action", aux_action_parse },
};

static struct error *unknown_term(const struct pmu *pmu, const char *name)
{
	CLEANUP(name_list_deinit) struct name_list known = { 0 };

	if (pmu) {
		sysfs_list(pmu->directory, "format", &known);
		sysfs_list(pmu->directory, "events", &known);
	}
	array_push(&known.names, xstrdup("config"));
	for (size_t i = 0; i < ARRAY_SIZE(common_terms); i++)
		array_push(&known.names, xstrdup(common_terms[i].name));

	AUTO_FREE char *names = name_list_join(&known);

	return error_hint(error_usage("there is no term '%s'", name), "the terms are: %s", names);
}

/* Applies NAME[=VALUE], which it cuts in two. */
static struct error *apply_term(const struct pmu *pmu, struct record_event *event, char *term)
{
	const char *name = strsep(&term, "=");
	const char *value = term ? term : "1";
	const struct pmu_field *field = find_field(pmu, name);

	if (field)
		return apply_field(event, field, value);
	for (size_t i = 0; i < ARRAY_SIZE(common_terms); i++) {
		if (!strcmp(name, common_terms[i].name))
			return common_terms[i].apply(event, name, value);
	}
	return unknown_term(pmu, name);
}

/* A PMU defines each of its named events as terms. One set to "?" is left to the user. */
static struct error *apply_definition(const struct pmu *pmu, struct record_event *event,
				      char *definition)
{
	for (char *term; (term = strsep(&definition, ","));) {
		if (!strchr(term, '?'))
			TRY(apply_term(pmu, event, term));
	}
	return NULL;
}

static struct error *apply_item(const struct pmu *pmu, struct record_event *event, char *item)
{
	if (*item == '@')
		return apply_sink(pmu, event, item + 1);

	AUTO_FREE char *path = xasprintf("events/%s", item);
	AUTO_FREE char *definition = pmu ? sysfs_text(pmu->directory, path) : NULL;

	return definition ? apply_definition(pmu, event, definition) : apply_term(pmu, event, item);
}

struct error *terms_apply(const struct pmu *pmu, struct record_event *event, const char *terms)
{
	AUTO_FREE char *copy = xstrdup(terms);

	for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
		item += strspn(item, " ");
		if (*item)
			TRY(apply_item(pmu, event, item));
	}
	return NULL;
}
