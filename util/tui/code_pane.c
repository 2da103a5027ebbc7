#include "util/tui/code_pane.h"

#include "util/analysis/inlined.h"
#include "util/base/escape.h"

#define MARGIN "  "
#define NO_LINE SIZE_MAX

static void pane_drop_listing(struct code_pane *pane)
{
	if (pane->is_open)
		listing_deinit(&pane->listing);
	pager_deinit(&pane->pager);
	array_deinit(&pane->lines.list);
	pane->is_open = false;
}

void code_pane_close(struct code_pane *pane)
{
	pane_drop_listing(pane);
	array_for_each(place, &pane->trail)
		free(place->image);
	array_deinit(&pane->trail);
}

void code_pane_deinit(struct code_pane *pane)
{
	code_pane_close(pane);
	routine_list_deinit(&pane->routines);
}

/* The image has its short name, as a whole path would push the counts off the screen. */
static void pane_make_lines(struct code_pane *pane)
{
	CLEANUP(output_close_memory) struct output text;
	CLEANUP(sources_deinit) struct sources sources;
	struct listing_printer printer;

	output_open_memory(&text);
	sources_init(&sources, true);
	listing_printer_init(&printer, &text, &pane->listing, &sources, &pane->style);
	printer.hides_source = pane->hides_source;
	printer.lines = &pane->lines;

	size_t heading =
		listing_print_heading(&printer, short_path(printer.listing->routine->image->path));

	output_string(&text, MARGIN STYLE_BOLD);
	listing_print_titles(&printer);
	listing_print_code(&printer);
	pager_init(&pane->pager, output_text(&text), heading + 1);
}

/* Finding code. */

static bool routine_holds(const struct routine *routine, uint64_t offset)
{
	return offset >= routine->start && offset < routine->end;
}

/* Code that was written over has a routine for each version; the one of @image comes first. */
static struct error *pane_find_routine(struct code_pane *pane, struct image *image, uint64_t offset,
				       struct routine *found)
{
	const struct symbol *symbol = image_symbol_at(image, offset);

	*found = (struct routine){ 0 };
	array_for_each(routine, &pane->routines.routines) {
		if (routine->image->base == image->base && routine->symbol == symbol &&
		    routine_holds(routine, offset) && (!found->image || routine->image == image))
			*found = *routine;
	}
	if (!found->image && symbol && symbol_has_bounds(symbol))
		*found = (struct routine){ .image = image,
					   .symbol = symbol,
					   .start = symbol->start,
					   .end = symbol->start + symbol->size,
					   .mode = image_usual_mode(image) };
	if (found->image && routine_has_code(found))
		return NULL;

	const struct error *problem = image_problem(image);

	if (!problem)
		return error_create("nothing was counted there, and no function is known");

	struct error *error =
		error_create("cannot show the code of %s: %s", image->path, problem->message);

	return problem->hint ? error_hint(error, "%s", problem->hint) : error;
}

static struct error *pane_list(struct code_pane *pane, const struct routine *routine)
{
	if (pane->is_open && pane->routine.image == routine->image &&
	    pane->routine.start == routine->start && pane->routine.end == routine->end)
		return NULL;

	struct listing listing;

	listing_init(&listing, pane->profile, routine);
	if (!listing.instructions.count) {
		listing_deinit(&listing);
		return error_create("there is no code there");
	}
	pane_drop_listing(pane);
	pane->routine = *routine;
	pane->listing = listing;
	pane->listing.routine = &pane->routine;
	pane->is_open = true;
	pane_make_lines(pane);
	return NULL;
}

/* The line of the last instruction that starts at or before @offset. */
static size_t pane_line_at(const struct code_pane *pane, uint64_t offset)
{
	size_t found = 0;

	array_for_each(line, &pane->lines.list) {
		if (pane->listing.instructions.items[line->instruction].offset > offset)
			break;
		if (line->kind == LISTING_INSTRUCTION)
			found = line - pane->lines.list.items;
	}
	return found;
}

struct error *code_pane_show(struct code_pane *pane, struct profile *profile, struct image *image,
			     uint64_t offset)
{
	struct routine routine;

	if (!image)
		return error_create("there is no code: the recording maps nothing there");
	if (!pane->profile)
		routine_list_init(&pane->routines, profile);
	pane->profile = profile;
	TRY(pane_find_routine(pane, image, offset, &routine));
	TRY(pane_list(pane, &routine));
	scroll_jump(&pane->pager.scroll, pane_line_at(pane, offset));
	return NULL;
}

static bool function_holds(struct profile *profile, const struct function *function,
			   struct image *image, uint64_t offset)
{
	if (!function->is_inlined)
		return function_at_offset(&profile->functions, image, offset) == function;
	return image_has_inlined(
		image, offset,
		container_of(function->symbol, const struct inlined_function, symbol));
}

struct error *code_pane_show_function(struct code_pane *pane, struct profile *profile,
				      const struct function *function)
{
	struct image *image = function->image;
	uint64_t hottest = function->symbol ? function->symbol->start : 0, most = 0;

	array_for_each(block, &profile->blocks) {
		uint64_t offset = block->offset;

		if (!block->image || block->image->base != function->image)
			continue;
		for (size_t i = block->first; i < block->first + block->length; i++) {
			/* What ran but took no time is still hotter than nothing. */
			uint64_t heat = profile_instruction_weight(profile, i) + 1;

			if (heat > most &&
			    function_holds(profile, function, block->image, offset)) {
				most = heat;
				image = block->image;
				hottest = offset;
			}
			offset += profile->sizes.items[i];
		}
	}
	if (!most && function->is_inlined)
		return error_create("nothing was counted in the code of this inlined function");
	return code_pane_show(pane, profile, image, hottest);
}

/* The trail. */

static const struct listing_line *pane_line(const struct code_pane *pane)
{
	return &pane->lines.list.items[pane->pager.scroll.cursor];
}

static const struct listed_instruction *pane_instruction(const struct code_pane *pane)
{
	return &pane->listing.instructions.items[pane_line(pane)->instruction];
}

static struct code_place pane_place(const struct code_pane *pane)
{
	const struct scroll *scroll = &pane->pager.scroll;

	return (struct code_place){ xstrdup(pane->routine.image->identity),
				    pane_instruction(pane)->offset,
				    scroll->cursor - min_u64(scroll->cursor, scroll->top) };
}

static struct image *profile_find_image(const struct profile *profile, const char *identity)
{
	for (size_t i = 0; i < image_set_count(profile->images); i++) {
		if (!strcmp(image_set_at(profile->images, i)->identity, identity))
			return image_set_at(profile->images, i);
	}
	return NULL;
}

struct error *code_pane_resume(struct code_pane *pane, struct profile *profile)
{
	if (!pane->trail.count) {
		code_pane_close(pane);
		return NULL;
	}

	struct code_place place = pane->trail.items[--pane->trail.count];
	struct scroll *scroll = &pane->pager.scroll;
	struct error *error = code_pane_show(
		pane, profile, profile_find_image(profile, place.image), place.offset);

	free(place.image);
	if (error)
		code_pane_close(pane);
	scroll->top = scroll->cursor - min_u64(scroll->cursor, place.row);
	scroll->centres = false;
	return error;
}

struct error *code_pane_go_back(struct code_pane *pane)
{
	return code_pane_resume(pane, pane->profile);
}

void code_pane_forget(struct code_pane *pane)
{
	if (pane->is_open)
		array_push(&pane->trail, pane_place(pane));
	pane_drop_listing(pane);
	routine_list_deinit(&pane->routines);
	pane->profile = NULL;
}

/* An indirect branch is taken to where it went most often, unless the cursor is on a target. */
static bool pane_find_target(const struct code_pane *pane, struct image **image, uint64_t *offset)
{
	const struct listed_instruction *instruction = pane_instruction(pane);

	*image = pane->routine.image;
	if (pane_line(pane)->kind == LISTING_SOURCE)
		return false;
	if (branch_is_direct(instruction->kind))
		return image_offset(*image, instruction->target, offset);
	if (!instruction->edges.count)
		return false;
	*image = instruction->edges.items[pane_line(pane)->edge]->to_image;
	*offset = instruction->edges.items[pane_line(pane)->edge]->to_offset;
	return true;
}

struct error *code_pane_follow(struct code_pane *pane)
{
	enum branch_kind kind = pane_line(pane)->kind == LISTING_SOURCE ?
					BRANCH_NONE :
					pane_instruction(pane)->kind;
	struct image *image;
	uint64_t offset;

	if (kind == BRANCH_RETURN)
		return code_pane_go_back(pane);
	if (kind == BRANCH_NONE)
		return error_create("Enter follows a branch or a call, and this is none");
	if (!pane_find_target(pane, &image, &offset))
		return error_create("it is not known where this branch goes");

	struct code_place place = pane_place(pane);
	struct error *error = code_pane_show(pane, pane->profile, image, offset);

	if (error)
		free(place.image);
	else
		array_push(&pane->trail, place);
	return error;
}

/* The instructions of a block weigh the same, but for rounding, so only its first is a stop. */
static bool starts_hot_piece(const struct listing *listing, size_t index)
{
	const struct listed_instruction *instruction = &listing->instructions.items[index];

	if (!instruction->weight)
		return false;
	if (!index || listing->profile->is_sampled || instruction->is_target)
		return true;
	return instruction->count != instruction[-1].count ||
	       instruction->weight > instruction[-1].weight + 1 ||
	       instruction->weight + 1 < instruction[-1].weight;
}

void code_pane_go_to_hot(struct code_pane *pane, int step)
{
	const struct listing *listing = &pane->listing;
	AUTO_FREE struct sort_item *pieces = xcalloc(listing->instructions.count, sizeof(*pieces));
	size_t count = 0, current = SIZE_MAX, place = 0;

	for (size_t i = 0; i < listing->instructions.count; i++) {
		if (!starts_hot_piece(listing, i))
			continue;
		pieces[count++] = (struct sort_item){ ~listing->instructions.items[i].weight, i };
		current = i <= pane_line(pane)->instruction ? i : current;
	}
	if (!count)
		return;
	sort_items(pieces, count);
	for (size_t i = 0; step && i < count; i++)
		place = pieces[i].index == current ? (i + count + step) % count : place;
	scroll_jump(&pane->pager.scroll,
		    pane_line_at(pane, listing->instructions.items[pieces[place].index].offset));
}

/* Writing. */

static const char *arrow_margin(const void *context, size_t line)
{
	/* By whether it may use Unicode, and then by whether the arrow points down. */
	static const char *const tails[2][2] = { { "+-", "+-" }, { "└─", "┌─" } };
	static const char *const heads[2][2] = { { "+>", "+>" }, { "┌>", "└>" } };
	const struct code_pane *pane = context;
	size_t from = pane->arrow_from, to = pane->arrow_to;
	bool unicode = pane->style.unicode;

	if (to == NO_LINE || line < min_u64(from, to) || line > max_u64(from, to))
		return MARGIN;
	if (line == from || line == to)
		return (line == to ? heads : tails)[unicode][to > from];
	return unicode ? "│ " : "| ";
}

void code_pane_write(struct output *output, struct code_pane *pane, size_t height)
{
	struct image *image;
	uint64_t offset;
	bool has_arrow = pane_find_target(pane, &image, &offset) && image == pane->routine.image &&
			 routine_holds(&pane->routine, offset);

	pane->arrow_from = pane->pager.scroll.cursor;
	pane->arrow_to = has_arrow ? pane_line_at(pane, offset) : NO_LINE;
	pager_write(output, &pane->pager, height, arrow_margin, pane);
}
