#include "util/record/kernel/event.h"

#include <ctype.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>

#include "util/base/common.h"
#include "util/record/kernel/terms.h"
#include "util/record/kernel/tracefs.h"

/* The events that have one name on every machine. */

#define MAX_RAW_DIGITS 16
#define CACHE_OPERATION_SHIFT 8
#define CACHE_RESULT_SHIFT 16

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct {
	const char *name;
	uint32_t type;
	uint64_t config;
} named_events[] = {
	{ "cycles", HARDWARE(CPU_CYCLES) },
	{ "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", HARDWARE(INSTRUCTIONS) },
	{ "cache-references", HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", HARDWARE(CACHE_MISSES) },
	{ "branches", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", HARDWARE(BUS_CYCLES) },
	{ "stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "ref-cycles", HARDWARE(REF_CPU_CYCLES) },
	{ "cpu-clock", SOFTWARE(CPU_CLOCK) },
	{ "task-clock", SOFTWARE(TASK_CLOCK) },
	{ "page-faults", SOFTWARE(PAGE_FAULTS) },
	{ "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "alignment-faults", SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", SOFTWARE(EMULATION_FAULTS) },
	{ "dummy", SOFTWARE(DUMMY) },
};

static const char *const caches[] = {
	[PERF_COUNT_HW_CACHE_L1D] = "L1-dcache-", [PERF_COUNT_HW_CACHE_L1I] = "L1-icache-",
	[PERF_COUNT_HW_CACHE_LL] = "LLC-",	  [PERF_COUNT_HW_CACHE_DTLB] = "dTLB-",
	[PERF_COUNT_HW_CACHE_ITLB] = "iTLB-",	  [PERF_COUNT_HW_CACHE_BPU] = "branch-",
	[PERF_COUNT_HW_CACHE_NODE] = "node-",
};

static const char *const cache_outcomes[][PERF_COUNT_HW_CACHE_RESULT_MAX] = {
	[PERF_COUNT_HW_CACHE_OP_READ] = { "loads", "load-misses" },
	[PERF_COUNT_HW_CACHE_OP_WRITE] = { "stores", "store-misses" },
	[PERF_COUNT_HW_CACHE_OP_PREFETCH] = { "prefetches", "prefetch-misses" },
};

static bool find_cache_outcome(const char *name, uint64_t cache, struct perf_event_attr *attr)
{
	for (uint64_t operation = 0; operation < ARRAY_SIZE(cache_outcomes); operation++) {
		for (uint64_t result = 0; result < PERF_COUNT_HW_CACHE_RESULT_MAX; result++) {
			if (strcmp(name, cache_outcomes[operation][result]) != 0)
				continue;
			attr->type = PERF_TYPE_HW_CACHE;
			attr->config = cache | operation << CACHE_OPERATION_SHIFT |
				       result << CACHE_RESULT_SHIFT;
			return true;
		}
	}
	return false;
}

static bool find_cache_event(const char *name, struct perf_event_attr *attr)
{
	for (size_t i = 0; i < ARRAY_SIZE(caches); i++) {
		if (!strncasecmp(name, caches[i], strlen(caches[i])))
			return find_cache_outcome(name + strlen(caches[i]), i, attr);
	}
	return false;
}

static bool parse_raw_event(const char *name, struct perf_event_attr *attr)
{
	char *end;

	if (name[0] != 'r' || !isxdigit((unsigned char)name[1]) ||
	    strlen(name) > 1 + MAX_RAW_DIGITS)
		return false;

	uint64_t config = strtoull(name + 1, &end, 16);

	if (*end)
		return false;
	attr->type = PERF_TYPE_RAW;
	attr->config = config;
	return true;
}

/* Sets the type and config for a name such as cycles, LLC-load-misses or r01c4, if it is one. */
static bool generic_event_find(const char *name, struct perf_event_attr *attr)
{
	for (size_t i = 0; i < ARRAY_SIZE(named_events); i++) {
		if (!strcmp(name, named_events[i].name)) {
			attr->type = named_events[i].type;
			attr->config = named_events[i].config;
			return true;
		}
	}
	return find_cache_event(name, attr) || parse_raw_event(name, attr);
}

#define BREAKPOINT_PREFIX "mem:"
#define MODIFIERS "ukhGHIpDe"
#define MAX_PRECISE_IP 3

/* One event, cut up as NAME[:TRACEPOINT][/TERMS/][:MODIFIERS]. */
struct event_text {
	const char *whole;
	const char *name;
	const char *tracepoint; /* or NULL */
	const char *terms;	/* or NULL */
	const char *modifiers;
};

static bool is_modifiers(const char *text)
{
	return !text[strspn(text, MODIFIERS)];
}

static struct error *apply_modifiers(struct record_event *event, const char *modifiers)
{
	struct perf_event_attr *attr = &event->attr;

	if (!is_modifiers(modifiers))
		return error_hint(error_usage("'%s' is not a list of modifiers", modifiers),
				  "use the letters " MODIFIERS ": u is user code, k the kernel");
	if (strpbrk(modifiers, "ukh")) {
		if (!event->levels_given)
			attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = true;
		event->levels_given = true;
		attr->exclude_user &= !strchr(modifiers, 'u');
		attr->exclude_kernel &= !strchr(modifiers, 'k');
		attr->exclude_hv &= !strchr(modifiers, 'h');
	}
	if (strpbrk(modifiers, "GH")) {
		attr->exclude_guest = !strchr(modifiers, 'G');
		attr->exclude_host = !strchr(modifiers, 'H');
	}
	attr->exclude_idle |= !!strchr(modifiers, 'I');
	attr->pinned |= strchr(modifiers, 'D') && !event->leader;
	attr->exclusive |= strchr(modifiers, 'e') && !event->leader;
	for (const char *letter = modifiers; *letter; letter++)
		attr->precise_ip += *letter == 'p' && attr->precise_ip < MAX_PRECISE_IP;
	return NULL;
}

static struct error *event_finish(const struct pmu *pmu, struct record_event *event,
				  const struct event_text *text)
{
	struct error *error = terms_apply(pmu, event, text->terms ? text->terms : "");

	return error_wrap(error ? error : apply_modifiers(event, text->modifiers), "%s",
			  text->whole);
}

static struct error *parse_access(const char *text, struct perf_event_attr *attr)
{
	attr->bp_type = (strchr(text, 'r') ? HW_BREAKPOINT_R : 0) |
			(strchr(text, 'w') ? HW_BREAKPOINT_W : 0) |
			(strchr(text, 'x') ? HW_BREAKPOINT_X : 0);
	if (text[strspn(text, "rwx")])
		return error_usage("mem: '%s' is not an access such as rw, w or x", text);
	return NULL;
}

/* mem:ADDRESS[/LENGTH][:ACCESS][:MODIFIERS] */
static struct error *add_breakpoint(struct record_plan *plan, const char *whole)
{
	AUTO_FREE char *copy = xstrdup(whole + strlen(BREAKPOINT_PREFIX));
	struct record_event *event = record_plan_add_event(plan, EVENT_ORDINARY, whole);
	struct perf_event_attr *attr = &event->attr;
	char *rest = copy;
	char *length_text = strsep(&rest, ":");
	uint64_t address;

	TRY(parse_number(whole, strsep(&length_text, "/"), 0, UINT64_MAX, &address));
	TRY(parse_access(rest && strspn(rest, "rwx") ? strsep(&rest, ":") : "rw", attr));

	uint64_t length = attr->bp_type == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;

	if (length_text)
		TRY(parse_number(whole, length_text, 1, HW_BREAKPOINT_LEN_8, &length));
	attr->type = PERF_TYPE_BREAKPOINT;
	attr->bp_addr = address;
	attr->bp_len = length;
	return event_finish(NULL, event,
			    &(struct event_text){ .whole = whole, .modifiers = rest ? rest : "" });
}

static struct error *add_tracepoints(struct record_plan *plan, const struct event_text *text)
{
	CLEANUP(tracepoint_list_deinit) struct tracepoint_list matches = { 0 };

	TRY(tracefs_match(plan->root, text->name, text->tracepoint, &matches));
	array_for_each(tracepoint, &matches.found) {
		struct record_event *event =
			record_plan_add_event(plan, EVENT_ORDINARY, tracepoint->name);

		event->attr.type = PERF_TYPE_TRACEPOINT;
		event->attr.config = tracepoint->id;
		TRY(event_finish(NULL, event, text));
		if (strcmp(event->name, tracepoint->name) != 0)
			return error_usage("%s: a tracepoint cannot be renamed", text->whole);
	}
	return NULL;
}

/* The first PMU that defines an event called @name, or NULL. */
static struct pmu *find_definer(const char *root, const char *name)
{
	CLEANUP(name_list_deinit) struct name_list pmus = { 0 };
	AUTO_FREE char *path = xasprintf("events/%s", name);

	pmu_list(root, &pmus);
	array_for_each(candidate, &pmus.names) {
		struct pmu *pmu = pmu_open(root, *candidate);

		if (pmu && sysfs_exists(pmu->directory, path))
			return pmu;
		pmu_close(pmu);
	}
	return NULL;
}

static struct error *unknown_name(const char *root, const struct event_text *text)
{
	struct error *error = pmu_explain_missing(root, text->name);

	if (text->terms || error->kind != ERROR_USAGE)
		return error;
	error_destroy(error);
	return error_hint(error_usage("there is no event '%s'", text->name),
			  "name one as cpu-clock, cycles, PMU/TERMS/ or SYSTEM:TRACEPOINT; "
			  "'itrace doctor' shows what this machine has");
}

static struct error *add_named(struct record_plan *plan, const struct event_text *text)
{
	struct record_event *event = record_plan_add_event(plan, EVENT_ORDINARY, text->whole);

	if (generic_event_find(text->name, &event->attr))
		return event_finish(NULL, event, text);

	AUTO_PMU struct pmu *pmu = pmu_open(plan->root, text->name);

	if (!pmu) {
		pmu = find_definer(plan->root, text->name);
		if (!pmu)
			return unknown_name(plan->root, text);
		TRY(terms_apply(pmu, event, text->name));
	}
	event->pmu = xstrdup(pmu->name);
	event->attr.type = pmu->type;
	return event_finish(pmu, event, text);
}

/* Cuts up @copy, which holds the same as @text->whole. */
static struct error *split_event(char *copy, struct event_text *text)
{
	struct perf_event_attr unused;
	char *tail = copy;
	char *head = strsep(&tail, "/");

	text->name = strsep(&head, ":");
	if (!*text->name)
		return error_usage("an event has no name in '%s'", text->whole);
	if (head && !is_modifiers(head) && !generic_event_find(text->name, &unused))
		text->tracepoint = strsep(&head, ":");
	text->modifiers = head ? head : "";
	if (!tail)
		return NULL;
	text->terms = strsep(&tail, "/");
	if (!tail || head)
		return error_usage("%s: write it as NAME/TERMS/MODIFIERS, with both slashes",
				   text->whole);
	text->modifiers = tail + (*tail == ':');
	return NULL;
}

/* An event ends at a comma or a brace, but not between the slashes around its terms. */
static size_t event_length(const char *text)
{
	bool in_terms = false;
	size_t length = 0;

	for (; text[length] && (in_terms || !strchr(",{}", text[length])); length++)
		in_terms ^= text[length] == '/' && !starts_with(text, BREAKPOINT_PREFIX);
	return length;
}

static struct error *parse_event(struct record_plan *plan, const char **next)
{
	*next += strspn(*next, " ");

	AUTO_FREE char *whole = xstrndup(*next, event_length(*next));
	AUTO_FREE char *copy = xstrdup(whole);
	struct event_text text = { .whole = whole, .modifiers = "" };

	*next += strlen(whole);
	if (!*whole)
		return error_usage("an event is missing from the list");
	if (starts_with(whole, BREAKPOINT_PREFIX))
		return add_breakpoint(plan, whole);
	TRY(split_event(copy, &text));
	return text.tracepoint ? add_tracepoints(plan, &text) : add_named(plan, &text);
}

static struct error *parse_group(struct record_plan *plan, const char **next)
{
	size_t leader = plan->events.count;

	do {
		++*next;
		TRY(parse_event(plan, next));
	} while (**next == ',');
	if (**next != '}')
		return error_usage("a group of events must end with '}', and cannot hold another");
	*next += 1 + ((*next)[1] == ':');

	AUTO_FREE char *modifiers = xstrndup(*next, strcspn(*next, ","));

	*next += strlen(modifiers);
	for (size_t i = leader; i < plan->events.count; i++) {
		plan->events.items[i]->leader = i > leader ? plan->events.items[leader] : NULL;
		TRY(apply_modifiers(plan->events.items[i], modifiers));
	}
	return NULL;
}

struct error *events_parse(struct record_plan *plan, const char *text)
{
	for (const char *next = text;; next++) {
		next += strspn(next, " ");
		TRY(*next == '{' ? parse_group(plan, &next) : parse_event(plan, &next));
		if (!*next)
			return NULL;
		if (*next != ',')
			return error_usage("unexpected '%c' in the events '%s'", *next, text);
	}
}

struct error *events_parse_request(struct record_plan *plan, const struct event_request *request)
{
	size_t first = plan->events.count;
	bool filtered = false;

	TRY(events_parse(plan, request->text));
	for (size_t i = first; request->filter && i < plan->events.count; i++) {
		struct record_event *event = plan->events.items[i];
		AUTO_PMU struct pmu *pmu = event->pmu ? pmu_open(plan->root, event->pmu) : NULL;

		if (event->attr.type == PERF_TYPE_TRACEPOINT ||
		    (pmu && sysfs_exists(pmu->directory, "nr_addr_filters"))) {
			event->filter = xstrdup(request->filter);
			filtered = true;
		}
	}
	if (request->filter && !filtered)
		return error_hint(error_usage("--filter: %s takes no filter", request->text),
				  "put it after a tracepoint, or a trace PMU with address filters");
	return NULL;
}
