#include "util/analysis/lookup.h"

#include <inttypes.h>

#include "util/analysis/inlined.h"
#include "util/image/lookup.h"

#define MOST_CHOICES 16
#define MOST_HOSTS 4

void found_functions_deinit(struct found_functions *found)
{
	array_deinit(&found->list);
}

struct ran_function {
	const struct symbol *symbol;
	struct image *image;
};

/* The functions that ran in a profile. */
struct lookup {
	const struct profile *profile;
	struct hashmap ran;
	ARRAY(struct image *) images; /* that those are in */
};

static void lookup_add(struct lookup *lookup, struct image *image, uint64_t offset)
{
	const struct symbol *symbol = image_symbol_at(image, offset);

	if (symbol)
		((struct ran_function *)hashmap_insert(&lookup->ran, &symbol))->image = image;
}

static void lookup_init(struct lookup *lookup, const struct profile *profile, const char *dsos)
{
	size_t count = image_set_count(profile->images);
	AUTO_FREE bool *is_admitted = xcalloc(count, sizeof(*is_admitted));
	AUTO_FREE bool *has_run = xcalloc(count, sizeof(*has_run));

	*lookup = (struct lookup){ .profile = profile };
	hashmap_init(&lookup->ran, sizeof(struct symbol *), sizeof(struct ran_function));
	for (size_t i = 0; i < count; i++)
		is_admitted[i] = names_admit_image(dsos, profile_image(profile, i)->path);
	hashmap_for_each(const struct run_count, run, &profile->counts.runs) {
		struct image *image = profile_image(profile, run->key.image);

		if (!image || !is_admitted[image->index])
			continue;
		/* A run may go on from one function into the next. */
		lookup_add(lookup, image, run->key.offset);
		lookup_add(lookup, image, run->key.offset + run->key.size - 1);
		has_run[image->base->index] = true;
	}
	for (size_t i = 0; i < count; i++) {
		if (has_run[i])
			array_push(&lookup->images, profile_image(profile, i));
	}
}

static void lookup_deinit(struct lookup *lookup)
{
	hashmap_deinit(&lookup->ran);
	array_deinit(&lookup->images);
}

/* One way to read what the user typed. */
struct reading {
	const char *name;
	const char *file; /* or NULL */
	enum {
		READ_EXACTLY,
		READ_FOLDED, /* without its template arguments */
		READ_CUT,    /* without any part */
	} strictness;
};

static bool reading_allows(const struct reading *reading, const struct image *image)
{
	return !reading->file || image_is_called(image, reading->file);
}

static bool is_at_address(const struct ran_function *function, const char *name)
{
	char *end;

	return !strncasecmp(name, "0x", strlen("0x")) &&
	       strtoull(name, &end, 16) ==
		       image_address(function->image, function->symbol->start) &&
	       !*end;
}

static enum name_match reading_match(const struct reading *reading,
				     const struct ran_function *function)
{
	const char *name = symbol_name(function->symbol);
	bool matches;

	if (reading->strictness == READ_FOLDED)
		matches = name_is_folded_from(reading->name, name);
	else if (reading->strictness == READ_CUT)
		matches = name_is_cut_from(reading->name, name);
	else
		matches = is_at_address(function, reading->name);
	if (matches || reading->strictness != READ_EXACTLY)
		return matches ? NAME_OF_CODE : NAME_OF_OTHER;
	return image_match_name(function->image, function->symbol, reading->name);
}

static bool is_stub_of(const struct symbol *symbol, const char *name)
{
	size_t length = strcspn(name, "@");

	return symbol && !strncmp(symbol_name(symbol), name, length) &&
	       !strcmp(symbol_name(symbol) + length, "@plt");
}

/* A resolver may compute an address, or take it from the vDSO. The PLT shows what it returned. */
static void lookup_add_stub_targets(const struct lookup *lookup, const char *name,
				    struct symbol_list *targets)
{
	const struct profile *profile = lookup->profile;

	hashmap_for_each(const struct edge_count, edge, &profile->counts.edges) {
		struct image *from = profile_image(profile, edge->key.from_image);
		struct image *to = profile_image(profile, edge->key.to_image);

		if (edge->kind != BRANCH_INDIRECT_JUMP || !to ||
		    !is_stub_of(image_named_symbol_at(from, edge->key.from_offset), name))
			continue;

		const struct symbol *target = image_symbol_at(to, edge->key.to_offset);

		/* With lazy binding, the first call goes on within the PLT. */
		if (target && !is_stub_of(target, name) && !starts_with(target->raw_name, ".plt"))
			array_push(&targets->symbols, target);
	}
}

static void lookup_read(const struct lookup *lookup, const struct reading *reading,
			struct found_functions *found)
{
	CLEANUP(symbol_list_deinit) struct symbol_list implementations = { 0 };
	bool is_ifunc = false;

	array_for_each(image, &lookup->images) {
		if (reading->strictness == READ_EXACTLY && reading_allows(reading, *image))
			is_ifunc |=
				image_find_implementations(*image, reading->name, &implementations);
	}
	if (is_ifunc && !reading->file)
		lookup_add_stub_targets(lookup, reading->name, &implementations);
	hashmap_for_each(const struct ran_function, function, &lookup->ran) {
		struct found_function match = { function->image, function->symbol, MEANING_FUNCTION,
						symbol_list_has(&implementations,
								function->symbol) };

		if (!match.is_implementation) {
			enum name_match how = reading_match(reading, function);

			if (how == NAME_OF_OTHER || !reading_allows(reading, function->image))
				continue;
			if (how == NAME_OF_IFUNC)
				match.meaning = MEANING_RESOLVER;
			else if (image_has_copy(function->image, function->symbol))
				match.meaning = MEANING_COPY;
		}
		array_push(&found->list, match);
	}
}

/* A name may have an @ of its own, as puts@plt has, and so may a path. */
static void lookup_read_with_files(const struct lookup *lookup, const char *text, int strictness,
				   struct found_functions *found)
{
	lookup_read(lookup, &(struct reading){ text, NULL, strictness }, found);
	for (const char *at = text; !found->list.count && (at = strchr(at, '@')); at++) {
		AUTO_FREE char *name = xstrndup(text, at - text);

		lookup_read(lookup, &(struct reading){ name, at + 1, strictness }, found);
	}
}

static int found_function_compare(const void *left, const void *right)
{
	const struct found_function *a = left;
	const struct found_function *b = right;

	return compare_u64(a->meaning, b->meaning)		       ?:
		       strcmp(a->image->path, b->image->path)	       ?:
		       compare_u64(a->symbol->start, b->symbol->start) ?:
		       image_compare(a->image, b->image);
}

/* Gives all that @text may mean, the most likely first. */
static void lookup_find(const struct lookup *lookup, const char *text,
			struct found_functions *found)
{
	uint64_t offset;
	const char *suffix = name_address_suffix(text, &offset);
	AUTO_FREE char *function = suffix ? xstrndup(text, suffix - text) : NULL;
	int loosest = name_has_ellipsis(text) ? READ_CUT : READ_EXACTLY;

	for (int strictness = READ_EXACTLY; strictness <= loosest && !found->list.count;
	     strictness++) {
		lookup_read_with_files(lookup, text, strictness, found);
		if (function && !found->list.count)
			lookup_read_with_files(lookup, function, strictness, found);
	}
	array_sort(&found->list, found_function_compare);
}

static bool are_overloads(const struct found_function *a, const struct found_function *b)
{
	return a->image->base == b->image->base &&
	       !strcmp(symbol_name(a->symbol), symbol_name(b->symbol)) &&
	       strcmp(a->symbol->raw_name, b->symbol->raw_name) != 0 &&
	       symbol_name(a->symbol) != a->symbol->raw_name;
}

static bool is_generated(const struct found_function *function)
{
	return function->image != function->image->base;
}

static bool are_one_function(const struct found_function *a, const struct found_function *b)
{
	bool share_path = !strcmp(a->image->path, b->image->path);

	/* glibc keeps an old version of memcpy beside the IFUNC. */
	if (a->is_implementation || b->is_implementation)
		return a->is_implementation == b->is_implementation || share_path;
	if (strcmp(symbol_name(a->symbol), symbol_name(b->symbol)) != 0)
		return false;
	/* Versions of JIT code, or two builds of a file, which no spelling could tell apart. */
	return (is_generated(a) && is_generated(b)) || (share_path && a->image != b->image) ||
	       are_overloads(a, b);
}

static char *list_choices(const struct found_functions *found)
{
	struct buffer text = { 0 };

	for (size_t i = 0; i < min_u64(found->list.count, MOST_CHOICES); i++) {
		const struct found_function *choice = &found->list.items[i];
		uint64_t start = choice->symbol->start;
		struct source_line source = image_source(choice->image, start);

		buffer_printf(&text, "\n%s+0x%" PRIx64 "  %s", basename(choice->image->path),
			      image_address(choice->image, start), symbol_name(choice->symbol));
		if (source.file)
			buffer_printf(&text, " (%s:%u)", basename(source.file), source.line);
	}
	if (found->list.count > MOST_CHOICES)
		buffer_printf(&text, "\nand %zu more", found->list.count - MOST_CHOICES);
	return buffer_string(&text);
}

static struct error *expect_one_function(const struct found_functions *found, const char *text,
					 const struct notifier *notifier)
{
	const struct found_function *first = found->list.items;
	bool is_ambiguous = false, has_overloads = false;

	for (const struct found_function *other = first + 1; other <= array_last(&found->list);
	     other++) {
		is_ambiguous |= !are_one_function(first, other);
		has_overloads |= are_overloads(first, other);
	}

	AUTO_FREE char *choices = is_ambiguous || has_overloads ? list_choices(found) : NULL;

	if (is_ambiguous)
		return error_hint(
			error_create("'%s' names %zu functions that ran", text, found->list.count),
			"choose one by its file and address:%s", choices);
	if (has_overloads)
		notify(notifier, "'%s' takes %zu overloads together; to choose one, give:%s", text,
		       found->list.count, choices);
	if (first->meaning == MEANING_RESOLVER)
		notify(notifier, "'%s' is an IFUNC of which only the resolver ran; this is that",
		       text);
	return NULL;
}

static struct error *error_inlined(const struct inlined_uses *uses, const char *text)
{
	CLEANUP(buffer_deinit) struct buffer hosts = { 0 };

	for (size_t i = 0; i < min_u64(uses->list.count, MOST_HOSTS); i++) {
		const struct symbol *host = uses->list.items[i].host;
		AUTO_FREE char *name = name_fold(host ? symbol_name(host) : UNKNOWN_NAME, "..");

		buffer_printf(&hosts, "%s%s", i ? ", " : "", name);
	}
	return error_hint(
		error_create("'%s' was inlined wherever it ran, so it has no calls", text),
		"take a function that it was inlined into: %s%s\n"
		"or build it with the attribute noinline; 'itrace report --inline' counts it",
		buffer_string(&hosts), uses->list.count > MOST_HOSTS ? ", and more" : "");
}

static struct error *error_none_ran(const struct profile *profile, const char *text)
{
	CLEANUP(inlined_uses_deinit) struct inlined_uses uses;
	const char *at = strrchr(text, '@');
	bool has_file = at && at > text && at[-1] != '@' && strcmp(at, "@plt") != 0;
	AUTO_FREE char *name = has_file ? xstrndup(text, at - text) : xstrdup(text);

	inlined_uses_find(&uses, profile, name, has_file ? at + 1 : NULL);
	if (uses.list.count && !strchr(name, '*'))
		return error_inlined(&uses, name);
	return error_hint(error_create("no function named '%s' ran in the trace%s%s", name,
				       has_file ? " from " : "", has_file ? at + 1 : ""),
			  "'itrace report --by function' lists those that did");
}

struct error *lookup_function(const struct profile *profile, const char *text,
			      const struct notifier *notifier, struct found_functions *found)
{
	CLEANUP(lookup_deinit) struct lookup lookup;

	lookup_init(&lookup, profile, NULL);
	lookup_find(&lookup, text, found);
	if (!found->list.count)
		return error_none_ran(profile, text);
	while (array_last(&found->list)->meaning != found->list.items->meaning)
		found->list.count--;
	return expect_one_function(found, text, notifier);
}

static bool has_original(const struct image_set *images, const char *dsos, const char *name)
{
	for (size_t i = 0; i < image_set_count(images); i++) {
		struct image *image = image_set_at(images, i);
		const struct symbol *symbol = names_admit_image(dsos, image->path) ?
						      image_symbol_named(image, name, NULL) :
						      NULL;

		if (symbol && !image_has_copy(image, symbol))
			return true;
	}
	return false;
}

/* Sets *@is_passed_over if the function has that name, but is not what it means. */
static bool item_admits(const char *item, const struct image_set *images, const char *dsos,
			const struct function *function, bool *is_passed_over)
{
	CLEANUP(symbol_list_deinit) struct symbol_list implementations = { 0 };
	const struct symbol *symbol = function->symbol;
	enum name_match how = image_match_name(function->image, symbol, item);

	if (how == NAME_OF_IFUNC ||
	    (how == NAME_OF_CODE && image_has_copy(function->image, symbol) &&
	     has_original(images, dsos, item))) {
		*is_passed_over = true;
		return false;
	}
	if (how == NAME_OF_CODE || names_admit_symbol(item, symbol) ||
	    (name_has_ellipsis(item) && name_is_cut_from(item, symbol_name(symbol))))
		return true;
	image_find_implementations(function->image, item, &implementations);
	return symbol_list_has(&implementations, symbol);
}

bool lookup_admits(const char *list, const struct image_set *images, const char *dsos,
		   const struct function *function)
{
	bool is_passed_over = false;

	for (const char *rest = function->symbol ? list : NULL; rest;) {
		AUTO_FREE char *item = names_take_item(&rest);

		if (item_admits(item, images, dsos, function, &is_passed_over))
			return true;
	}
	return !is_passed_over && names_admit_symbol(list, function->symbol);
}

struct filter_verdict {
	const struct symbol *symbol;
	bool is_admitted;
};

void symbol_filter_init(struct symbol_filter *filter, const char *list)
{
	*filter = (struct symbol_filter){ .list = list };
	hashmap_init(&filter->verdicts, sizeof(struct symbol *), sizeof(struct filter_verdict));
}

void symbol_filter_deinit(struct symbol_filter *filter)
{
	hashmap_deinit(&filter->verdicts);
}

/* What one name of the list passes over, another may admit. */
static void symbol_filter_judge(struct symbol_filter *filter, const struct symbol *symbol,
				bool is_admitted)
{
	((struct filter_verdict *)hashmap_insert(&filter->verdicts, &symbol))->is_admitted |=
		is_admitted;
}

/* Returns whether @item names a real function. */
static bool symbol_filter_take(struct symbol_filter *filter, const struct lookup *lookup,
			       const char *item)
{
	CLEANUP(found_functions_deinit) struct found_functions found = { 0 };

	lookup_find(lookup, item, &found);
	array_for_each(function, &found.list)
		symbol_filter_judge(filter, function->symbol,
				    function->meaning == found.list.items->meaning);

	bool has_match = found.list.count;

	if (!strchr(item, '*'))
		return has_match;
	hashmap_for_each(const struct ran_function, function, &lookup->ran) {
		if (names_admit_symbol(item, function->symbol)) {
			symbol_filter_judge(filter, function->symbol, true);
			has_match = true;
		}
	}
	return has_match;
}

static void symbol_filter_take_inlined(struct symbol_filter *filter, const struct profile *profile,
				       const char *item, const char *dsos)
{
	CLEANUP(inlined_uses_deinit) struct inlined_uses uses;

	inlined_uses_find(&uses, profile, item, dsos);
	array_for_each(use, &uses.list)
		symbol_filter_judge(filter, &use->function->symbol, true);
	filter->names_inlined |= uses.list.count;
}

void symbol_filter_apply(struct symbol_filter *filter, const struct profile *profile,
			 const char *dsos)
{
	if (!filter->list)
		return;

	CLEANUP(lookup_deinit) struct lookup lookup;

	lookup_init(&lookup, profile, dsos);
	for (const char *rest = filter->list; rest;) {
		AUTO_FREE char *item = names_take_item(&rest);

		/* A shortened name may be that of real and of inlined functions at once. */
		if (!symbol_filter_take(filter, &lookup, item) ||
		    (profile->shows_inlined && name_has_ellipsis(item)))
			symbol_filter_take_inlined(filter, profile, item, dsos);
	}
}

bool symbols_name_inlined(const char *list, const struct profile *profile, const char *dsos)
{
	CLEANUP(symbol_filter_deinit) struct symbol_filter filter;

	symbol_filter_init(&filter, list);
	symbol_filter_apply(&filter, profile, dsos);
	return filter.names_inlined;
}

bool symbol_filter_admits(const struct symbol_filter *filter, const struct symbol *symbol)
{
	const struct filter_verdict *verdict = hashmap_find(&filter->verdicts, &symbol);

	return verdict ? verdict->is_admitted : names_admit_symbol(filter->list, symbol);
}
