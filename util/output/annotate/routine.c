#include "util/output/annotate/routine.h"

#include "util/analysis/inlined.h"
#include "util/analysis/lookup.h"
#include "util/base/sort.h"
#include "util/base/units.h"

/* Without a symbol, this many bytes that never ran are taken to lie between two routines. */
#define ROUTINE_MAX_HOLE 512

struct symbol_key {
	const struct symbol *symbol;
	uint64_t space;
};

struct symbol_routine {
	struct symbol_key key;
	size_t number; /* the routine's index plus one */
};

struct partition {
	struct routine_list *list;
	struct hashmap by_symbol;
	bool *is_called; /* by the index of a block */
};

void routine_list_widen(struct routine_list *list)
{
	size_t kept = 0;

	array_for_each(routine, &list->routines) {
		const struct routine *same = list->routines.items;

		while (routine->inlined && same < list->routines.items + kept &&
		       (same->image != routine->image || same->symbol != routine->symbol))
			same++;
		if (routine->inlined && same < list->routines.items + kept)
			continue;
		routine->inlined = NULL;
		list->routines.items[kept++] = *routine;
	}
	list->routines.count = kept;
}

bool routine_has_code(const struct routine *routine)
{
	const uint8_t *code;

	return image_code(routine->image, routine->start, &code);
}

static struct routine *partition_named(struct partition *partition, const struct block *block,
				       const struct symbol *symbol, uint64_t offset)
{
	struct routine_list *list = partition->list;
	const struct symbol_key key = { symbol, code_space(block->image->index, block->mode) };
	struct symbol_routine *entry = hashmap_insert(&partition->by_symbol, &key);

	if (!entry->number) {
		struct routine routine = {
			block->image,	     symbol, symbol->start, symbol->start + symbol->size, 0,
			.mode = block->mode,
		};

		if (!symbol_has_bounds(symbol))
			routine.end = offset;
		/* A patch may be only a part of the symbol. */
		if (!routine_has_code(&routine))
			routine.start = offset;
		array_push(&list->routines, routine);
		entry->number = list->routines.count;
	}
	return &list->routines.items[entry->number - 1];
}

/* Whether the nameless instruction at @offset of @block belongs to the @routine before it. */
static bool routine_reaches(const struct routine *routine, const struct block *block,
			    uint64_t offset, bool is_called)
{
	if (routine->symbol || routine->image != block->image || routine->mode != block->mode)
		return false;
	return offset < routine->end || (!is_called && offset - routine->end <= ROUTINE_MAX_HOLE);
}

static struct routine *partition_nameless(struct partition *partition, const struct block *block,
					  uint64_t offset, bool is_called)
{
	struct routine_list *list = partition->list;

	if (!list->routines.count ||
	    !routine_reaches(array_last(&list->routines), block, offset, is_called))
		array_push(&list->routines, (struct routine){ block->image, NULL, offset, offset, 0,
							      .mode = block->mode });
	return array_last(&list->routines);
}

/* A block may run on from one symbol into the next. */
static void partition_add_block(struct partition *partition, const struct profile *profile,
				const struct block *block)
{
	bool is_called = partition->is_called[block - profile->blocks.items];
	struct routine *routine = NULL;
	uint64_t offset = block->offset;

	for (uint32_t i = 0; i < block->length; i++) {
		if (!routine || offset >= routine->end) {
			const struct symbol *symbol = image_symbol_at(block->image, offset);

			routine = symbol ? partition_named(partition, block, symbol, offset) :
					   partition_nameless(partition, block, offset,
							      is_called && !i);
		}
		offset += profile->sizes.items[block->first + i];
		routine->end = max_u64(routine->end, offset);
		routine->weight += profile_instruction_weight(profile, block->first + i);
	}
}

static void routine_list_sort(struct routine_list *list)
{
	size_t count = list->routines.count;
	AUTO_FREE struct sort_item *order = xcalloc(count, sizeof(*order));
	struct routine_list sorted = { 0 };

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ ~list->routines.items[i].weight, i };
	sort_items(order, count);
	for (size_t i = 0; i < count; i++)
		array_push(&sorted.routines, list->routines.items[order[i].index]);
	routine_list_deinit(list);
	*list = sorted;
}

void routine_list_init(struct routine_list *list, struct profile *profile)
{
	AUTO_FREE bool *is_called = xcalloc(profile->blocks.count, sizeof(*is_called));
	struct partition partition = { .list = list, .is_called = is_called };

	*list = (struct routine_list){ 0 };
	profile_find_edges(profile);
	array_for_each(edge, &profile->edges) {
		if (edge->to && branch_is_call(edge->from->kind))
			is_called[edge->to - profile->blocks.items] = true;
	}
	hashmap_init(&partition.by_symbol, sizeof(struct symbol_key),
		     sizeof(struct symbol_routine));
	array_for_each(block, &profile->blocks) {
		if (block->image && block->offset + block->size > block->offset)
			partition_add_block(&partition, profile, block);
	}
	hashmap_deinit(&partition.by_symbol);
	routine_list_sort(list);
}

void routine_list_deinit(struct routine_list *list)
{
	array_deinit(&list->routines);
}

struct query {
	const struct profile *profile;
	const struct routine_list *all;
	const char *name; /* NULL if it asks for ->address */
	const char *file; /* a path or its last part; NULL for any */
	uint64_t address;
};

static bool query_allows(const struct query *query, const struct image *image)
{
	const char *slash = strrchr(image->path, '/');

	return !query->file || !strcmp(query->file, image->path) ||
	       (slash && !strcmp(query->file, slash + 1));
}

/* The next symbol of @image after @previous that the query asks for. */
static const struct symbol *query_symbol(const struct query *query, struct image *image,
					 const struct symbol *previous)
{
	uint64_t offset;

	if (!query_allows(query, image))
		return NULL;
	if (query->name)
		return image_symbol_named(image, query->name, previous);
	return !previous && image_offset(image, query->address, &offset) ?
		       image_symbol_at(image, offset) :
		       NULL;
}

static bool query_admits(const struct query *query, const struct symbol_filter *filter,
			 const struct routine *routine)
{
	if (!query_allows(query, routine->image))
		return false;
	if (query->name)
		return routine->symbol && symbol_filter_admits(filter, routine->symbol);
	return query->address - image_address(routine->image, routine->start) <
	       routine->end - routine->start;
}

static void query_inlined(const struct query *query, struct routine_list *list)
{
	CLEANUP(inlined_uses_deinit) struct inlined_uses uses;

	inlined_uses_find(&uses, query->profile, query->name, query->file);
	array_for_each(use, &uses.list) {
		array_for_each(host, &query->all->routines) {
			if (!use->host || host->symbol != use->host || host->image != use->image)
				continue;
			array_push(&list->routines, *host);
			array_last(&list->routines)->inlined = use->function;
			array_last(&list->routines)->weight = use->weight;
		}
	}
}

static void query_run(const struct query *query, struct routine_list *list)
{
	const struct image_set *images = query->profile->images;
	CLEANUP(symbol_filter_deinit) struct symbol_filter filter;
	struct routine idle = { 0 };
	struct hashmap symbols;

	symbol_filter_init(&filter, query->name);
	symbol_filter_apply(&filter, query->profile, query->file);
	hashmap_init(&symbols, sizeof(const struct symbol *), sizeof(const struct symbol *));
	for (size_t i = 0; i < image_set_count(images); i++) {
		struct image *image = image_set_at(images, i);

		for (const struct symbol *symbol = NULL;
		     (symbol = query_symbol(query, image, symbol));) {
			hashmap_insert(&symbols, &symbol);
			if (!idle.image)
				idle = (struct routine){ image,
							 symbol,
							 symbol->start,
							 symbol->start + symbol->size,
							 0,
							 .mode = image_usual_mode(image) };
		}
	}
	array_for_each(routine, &query->all->routines) {
		if (hashmap_find(&symbols, &routine->symbol) ||
		    query_admits(query, &filter, routine))
			array_push(&list->routines, *routine);
	}
	if (!list->routines.count && filter.names_inlined)
		query_inlined(query, list);
	/* An address is in many files, so a symbol that never ran there says too little. */
	if (!list->routines.count && idle.image && (query->name || query->file))
		array_push(&list->routines, idle);
	hashmap_deinit(&symbols);
}

/* The name of a template or a method is too long to type, so users give a part of it. */
static struct error *error_no_symbol(const struct routine_list *all, const char *text)
{
	struct error *error = error_create("the recorded code has no symbol '%s'", text);

	array_for_each(routine, &all->routines) {
		if (!routine->symbol || !strstr(symbol_name(routine->symbol), text))
			continue;

		AUTO_FREE char *name = name_fold(symbol_name(routine->symbol), "..");

		return error_hint(error, "'*%s*' gives those that have it in their name, as %s",
				  text, name);
	}
	return error_hint(error, "'itrace report --by function' lists what ran; "
				 "for code without symbols, give an address, as 0x4308");
}

static struct error *query_text(const struct profile *profile, const struct routine_list *all,
				const char *text, struct routine_list *list)
{
	AUTO_FREE char *name = xstrdup(text);
	struct query query = { profile, all, .name = name };
	char *at = strrchr(name, '@');

	/* A symbol may have an @ of its own, as puts@plt has. */
	query_run(&query, list);
	if (list->routines.count)
		return NULL;
	if (at) {
		*at = '\0';
		query.file = at + 1;
	}
	if (!strncmp(name, "0x", strlen("0x"))) {
		TRY(parse_number("the address", name, 0, UINT64_MAX, &query.address));
		query.name = NULL;
	}
	query_run(&query, list);
	if (list->routines.count)
		return NULL;
	if (!query.name)
		return error_hint(error_create("nothing was counted at or around %s", text),
				  "give an address as 'itrace report' or objdump shows it");
	return error_no_symbol(all, text);
}

static struct error *error_no_code(const struct routine *routine)
{
	const struct error *problem = image_problem(routine->image);
	struct error *error =
		error_create("cannot show the code of %s: %s", routine->image->path,
			     problem ? problem->message : "it has no code at those addresses");

	return problem && problem->hint ? error_hint(error, "%s", problem->hint) : error;
}

/* Moves the first @limit routines of @found that have code to @list. */
static struct error *keep_those_with_code(const struct routine_list *found, size_t limit,
					  const struct notifier *notifier,
					  struct routine_list *list)
{
	if (!found->routines.count)
		return error_hint(
			error_create("nothing was counted in known code, so there is none to show"),
			"'itrace report' says what is missing");
	array_for_each(routine, &found->routines) {
		if (list->routines.count < limit && routine_has_code(routine))
			array_push(&list->routines, *routine);
	}

	const struct routine *heaviest = found->routines.items;

	if (!list->routines.count)
		return error_no_code(heaviest);
	if (!routine_has_code(heaviest))
		notify(notifier, "a hotter function is left out: there is no code for it in %s",
		       heaviest->image->path);
	return NULL;
}

struct error *query_routines(struct profile *profile, const char *text,
			     const struct notifier *notifier, struct routine_list *list)
{
	CLEANUP(routine_list_deinit) struct routine_list found = { 0 };
	CLEANUP(routine_list_deinit) struct routine_list all;

	routine_list_init(&all, profile);
	if (!text)
		return keep_those_with_code(&all, 1, notifier, list);
	TRY(query_text(profile, &all, text, &found));
	return keep_those_with_code(&found, SIZE_MAX, notifier, list);
}
