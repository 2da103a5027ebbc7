#include "util/image/image.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "util/elf/elf_symbols.h"
#include "util/elf/frame_rules.h"
#include "util/elf/lines.h"
#include "util/elf/stripped.h"
#include "util/image/kinds.h"
#include "util/image/locate.h"

/* Where nothing tells the end of the code, as in anonymous memory. */
#define LONGEST_FUNCTION (64 * KIB)

static void unnamed_init(struct unnamed_functions *unnamed)
{
	*unnamed = (struct unnamed_functions){ .unwound.origin = SYMBOL_UNWOUND };
	hashmap_init(&unnamed->entries, sizeof(uint64_t), sizeof(uint64_t));
}

static void unnamed_deinit(struct unnamed_functions *unnamed)
{
	symbol_table_deinit(&unnamed->unwound);
	hashmap_deinit(&unnamed->entries);
	array_for_each(table, &unnamed->tables) {
		symbol_table_deinit(*table);
		free(*table);
	}
	array_deinit(&unnamed->tables);
}

static void unnamed_add_entry(struct unnamed_functions *unnamed, uint64_t offset)
{
	size_t known = unnamed->entries.count;

	hashmap_insert(&unnamed->entries, &offset);
	if (unnamed->entries.count > known)
		atomic_store_explicit(&unnamed->called, NULL, memory_order_relaxed);
}

static void add_called(struct image_state *state, struct symbol_table *table, uint64_t start)
{
	const struct image_extent *extent = layout_extent(&state->layout, start);
	uint64_t size = extent ? extent->size - (start - extent->offset) : LONGEST_FUNCTION;

	if (symbol_table_find(&state->symbols, start) ||
	    symbol_table_find(&state->unnamed.unwound, start))
		return;
	size = min_u64(size, symbol_table_next_start(&state->symbols, start) - start);
	size = min_u64(size, symbol_table_next_start(&state->unnamed.unwound, start) - start);
	symbol_table_add(table, (struct symbol_entry){ start, size, "", .open_ended = true });
}

static const struct symbol_table *called_functions(struct image_state *state)
{
	struct unnamed_functions *unnamed = &state->unnamed;
	struct symbol_table *table = atomic_load(&unnamed->called);

	if (table)
		return table;
	pthread_mutex_lock(&state->lock);
	table = unnamed->called;
	if (!table) {
		table = xcalloc(1, sizeof(*table));
		table->origin = SYMBOL_CALLED;
		hashmap_for_each(const uint64_t, entry, &unnamed->entries)
			add_called(state, table, *entry);
		symbol_table_settle(table);
		array_push(&unnamed->tables, table);
		unnamed->called = table;
	}
	pthread_mutex_unlock(&state->lock);
	return table;
}

/* A large library has 100,000 such functions, so each gets its label when it is first found. */
static void give_label(struct image *image, const struct symbol *symbol)
{
	const char *none = NULL;
	char *label = xasprintf("%s+0x%" PRIx64, basename(image->path),
				image_address(image, symbol->start));

	if (!atomic_compare_exchange_strong(&((struct symbol *)symbol)->display, &none, label))
		free(label);
}

/* The one that holds @offset, which no symbol does, or NULL. All of @state has been loaded. */
static const struct symbol *unnamed_find(struct image_state *state, uint64_t offset)
{
	const struct symbol *symbol = symbol_table_find(&state->unnamed.unwound, offset) ?:
					      symbol_table_find(called_functions(state), offset);

	if (!symbol || atomic_load(&symbol->display))
		return symbol;
	/* It is the rest of a function whose symbol is too short. */
	if (symbol_table_find(&state->symbols, symbol->start))
		return NULL;
	give_label(&state->image, symbol);
	return symbol;
}

struct image_state *image_state_create(const struct image_kind *kind, const char *path,
				       const char *identity)
{
	struct image_state *state = xcalloc(1, sizeof(*state));

	state->image = (struct image){ .path = xstrdup(path),
				       .identity = xstrdup(identity),
				       .base = &state->image };
	state->kind = kind;
	unnamed_init(&state->unnamed);
	pthread_mutex_init(&state->lock, NULL);
	return state;
}

void image_state_destroy(struct image_state *state)
{
	frame_table_destroy(state->frames);
	lines_destroy(state->lines);
	symbol_table_deinit(&state->symbols);
	unnamed_deinit(&state->unnamed);
	error_destroy(state->symbol_problem);
	binary_close(state->mini_debug);
	binary_close(state->debug);
	binary_close(state->binary);
	array_deinit(&state->layout.extents);
	error_destroy(state->problem);
	pthread_mutex_destroy(&state->lock);
	free(state->detail);
	free(state->memory);
	array_for_each(path, &state->other_paths)
		free(*path);
	array_deinit(&state->other_paths);
	free((char *)state->image.identity);
	free((char *)state->image.path);
	free(state);
}

static bool has_elf(const struct image_state *state)
{
	return state->binary && state->binary->elf;
}

static struct error *collect_from_stripped(struct image_state *state)
{
	TRY(mini_debug_open(state->binary, &state->mini_debug));
	if (state->mini_debug)
		elf_symbols_collect(state->mini_debug, SHT_SYMTAB, &state->layout, &state->symbols);
	return go_functions_collect(state->binary, &state->layout, &state->symbols);
}

void image_state_collect_elf_symbols(struct image_state *state)
{
	if (!has_elf(state))
		return;

	bool separate = state->debug && binary_has_symbol_table(state->debug);

	elf_symbols_collect(state->binary, SHT_DYNSYM, &state->layout, &state->symbols);
	elf_symbols_collect(separate ? state->debug : state->binary, SHT_SYMTAB, &state->layout,
			    &state->symbols);
	if (!separate && !binary_has_symbol_table(state->binary))
		state->symbol_problem = collect_from_stripped(state);
}

static void load_symbols(struct image_state *state)
{
	if (has_elf(state) &&
	    !(binary_has_symbol_table(state->binary) && binary_has_lines(state->binary)))
		state->debug = locate_debug_file(state->search, state->image.path, state->binary);
	if (state->kind->collect_symbols)
		state->kind->collect_symbols(state);
	symbol_table_settle(&state->symbols);
}

static struct image_state *load(struct image *image, enum image_stage stage)
{
	struct image_state *state = image_state(image);

	if (likely(atomic_load_explicit(&state->stage, memory_order_acquire) >= stage))
		return state;
	pthread_mutex_lock(&state->lock);
	if (state->stage < STAGE_CODE) {
		state->problem = state->kind->open ? state->kind->open(state) : NULL;
		state->stage = STAGE_CODE;
	}
	if (state->stage < STAGE_SYMBOLS && stage >= STAGE_SYMBOLS) {
		load_symbols(state);
		state->stage = STAGE_SYMBOLS;
	}
	if (state->stage < stage) {
		if (state->kind->collect_unnamed)
			state->kind->collect_unnamed(state);
		symbol_table_settle(&state->unnamed.unwound);
		state->stage = STAGE_UNNAMED;
	}
	pthread_mutex_unlock(&state->lock);
	return state;
}

int image_compare(const struct image *a, const struct image *b)
{
	return a == b ? 0 : strcmp(a->identity, b->identity);
}

size_t image_code(struct image *image, uint64_t offset, const uint8_t **bytes)
{
	const struct image_extent *extent = layout_extent(&load(image, STAGE_CODE)->layout, offset);

	*bytes = NULL;
	if (!extent || !extent->bytes)
		return 0;
	*bytes = extent->bytes + (offset - extent->offset);
	return extent->size - (offset - extent->offset);
}

void image_overwrite(struct image *image, uint64_t offset, const void *bytes, size_t size)
{
	const uint8_t *code;

	if (size && image_code(image, offset, &code) >= size)
		memcpy((uint8_t *)code, bytes, size);
}

const struct error *image_problem(struct image *image)
{
	return load(image, STAGE_CODE)->problem;
}

const char *image_file(struct image *image)
{
	const struct image_state *state = load(image->base, STAGE_CODE);

	return state->binary ? state->binary->path : NULL;
}

const char *image_debug_file(struct image *image)
{
	const struct image_state *state = load(image->base, STAGE_SYMBOLS);

	return state->debug ? state->debug->path : NULL;
}

unsigned int image_elf_machine(struct image *image)
{
	const struct image_state *state = load(image->base, STAGE_CODE);

	return has_elf(state) ? state->binary->header.e_machine : EM_NONE;
}

unsigned int image_elf_class(struct image *image)
{
	const struct image_state *state = load(image->base, STAGE_CODE);

	return has_elf(state) ? state->binary->header.e_ident[EI_CLASS] : ELFCLASSNONE;
}

uint64_t image_address(struct image *image, uint64_t offset)
{
	const struct image_extent *extent =
		layout_extent(&load(image->base, STAGE_CODE)->layout, offset);

	return extent ? offset - extent->offset + extent->address : offset;
}

bool image_offset(struct image *image, uint64_t address, uint64_t *offset)
{
	const struct image_layout *layout = &load(image->base, STAGE_CODE)->layout;

	*offset = address;
	return !layout->extents.count || layout_offset(layout, address, offset);
}

const struct symbol_table *image_symbol_table(struct image *image)
{
	struct image *owner = image_state(image)->kind->collect_symbols ? image : image->base;

	return &load(owner, STAGE_SYMBOLS)->symbols;
}

const struct symbol *image_named_symbol_at(struct image *image, uint64_t offset)
{
	return symbol_table_find(image_symbol_table(image), offset);
}

const struct symbol *image_symbol_at(struct image *image, uint64_t offset)
{
	return image_named_symbol_at(image, offset) ?:
		       unnamed_find(load(image->base, STAGE_UNNAMED), offset);
}

void image_add_entry(struct image *image, uint64_t offset)
{
	unnamed_add_entry(&image_state(image->base)->unnamed, offset);
}

const struct error *image_symbol_problem(struct image *image)
{
	return load(image->base, STAGE_SYMBOLS)->symbol_problem;
}

size_t image_symbols(struct image *image, const struct symbol **symbols)
{
	const struct symbol_table *table = image_symbol_table(image);

	*symbols = table->symbols.items;
	return table->symbols.count;
}

const struct symbol *image_symbol_named(struct image *image, const char *name,
					const struct symbol *previous)
{
	return symbol_table_find_name(image_symbol_table(image), name, previous);
}

/* Returns with the lock held, or NULL if there is no line table. */
static struct image_state *lock_lines(struct image *image)
{
	struct image_state *state = load(image->base, STAGE_SYMBOLS);

	/* The addresses in a kernel module's file are not yet relocated. */
	if (!has_elf(state) || state->binary->header.e_type == ET_REL)
		return NULL;
	pthread_mutex_lock(&state->lock);
	if (!state->lines)
		state->lines = lines_create(state->debug ?: state->binary);
	return state;
}

bool image_line(struct image *image, uint64_t offset, struct source_line *source)
{
	struct image_state *state = lock_lines(image);

	*source = (struct source_line){ 0 };
	if (!state)
		return false;

	bool found = lines_find(state->lines, image_address(image, offset), source);

	pthread_mutex_unlock(&state->lock);
	return found;
}

size_t image_frames(struct image *image, uint64_t offset, struct source_frame *frames,
		    size_t capacity)
{
	struct image_state *state = capacity ? lock_lines(image) : NULL;

	if (!state)
		return 0;

	size_t count =
		lines_find_frames(state->lines, image_address(image, offset), frames, capacity);

	pthread_mutex_unlock(&state->lock);
	return count;
}

const struct inlined_call *image_inlined_at(struct image *image, uint64_t offset)
{
	struct image_state *state = image ? lock_lines(image) : NULL;

	if (!state)
		return NULL;

	const struct inlined_call *call =
		lines_find_inlined(state->lines, image_address(image, offset));

	pthread_mutex_unlock(&state->lock);
	return call;
}

const struct error *image_debug_problem(struct image *image)
{
	struct image_state *state = image_state(image);

	pthread_mutex_lock(&state->lock);

	const struct error *problem = state->lines ? lines_problem(state->lines) : NULL;

	pthread_mutex_unlock(&state->lock);
	return problem;
}

/* Go, and C that was built without unwind tables, have only a .debug_frame. */
static const struct frame_rules *debug_frame_rules(struct image *image, uint64_t address)
{
	struct image_state *state = lock_lines(image);

	if (!state)
		return NULL;

	const struct frame_rules *rules =
		frame_table_find_debug(state->frames, lines_debug_frame(state->lines), address);

	pthread_mutex_unlock(&state->lock);
	return rules;
}

const struct frame_rules *image_frame_rules(struct image *image, uint64_t offset)
{
	struct image_state *state = load(image->base, STAGE_CODE);
	uint64_t address = image_address(image, offset);

	if (!has_elf(state))
		return NULL;
	pthread_mutex_lock(&state->lock);
	if (!state->frames)
		state->frames = frame_table_create(state->binary);

	const struct frame_rules *rules = frame_table_find(state->frames, address);

	pthread_mutex_unlock(&state->lock);
	return rules ?: debug_frame_rules(image, address);
}

void image_for_each_line(struct image *image,
			 void (*visit)(void *context, const struct line_range *range),
			 void *context)
{
	struct image_state *state = lock_lines(image);
	struct line_ranges all = { 0 };

	if (!state)
		return;
	lines_collect(state->lines, &all);
	pthread_mutex_unlock(&state->lock);

	array_for_each(range, &all.ranges) {
		uint64_t size = range->end - range->start;

		if (layout_offset(&state->layout, range->start, &range->start)) {
			range->end = range->start + size;
			visit(context, range);
		}
	}
	array_deinit(&all.ranges);
}

struct location image_locate(struct image *image, uint64_t offset)
{
	if (!image)
		return (struct location){ .address = offset };

	const struct symbol *symbol = image_symbol_at(image, offset);

	return (struct location){ image->path, image_address(image, offset),
				  symbol_own_name(symbol), symbol ? offset - symbol->start : 0,
				  symbol ? symbol_name(symbol) : NULL };
}

struct source_line image_source(struct image *image, uint64_t offset)
{
	struct source_line source;

	return image && image_line(image, offset, &source) ? source : (struct source_line){ 0 };
}
