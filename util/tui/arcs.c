#include "util/tui/arcs.h"

#include "util/base/escape.h"
#include "util/base/units.h"

#define LEAST_NAME_WIDTH 24
/* What a line leaves for all but the name. */
#define FACTS_WIDTH 28

static const struct call_arc *arcs_at(const struct arcs *arcs, uint32_t arc)
{
	return arcs->view->rows.items[arc].item;
}

const struct function *arcs_function(const struct arcs *arcs, uint32_t arc, enum arc_end end)
{
	return end == ARC_CALLER ? arcs_at(arcs, arc)->key.caller : arcs_at(arcs, arc)->key.callee;
}

static void arcs_link(struct arcs *arcs, enum arc_end end, enum arc_end other)
{
	uint32_t *first = xcalloc(arcs->function_count, sizeof(*first));
	uint32_t *next = xcalloc(arcs->view->rows.count, sizeof(*next));

	for (size_t i = 0; i < arcs->function_count; i++)
		first[i] = NO_ARC;
	for (uint32_t arc = arcs->view->rows.count; arc--;) {
		if (!arcs_function(arcs, arc, ARC_CALLER))
			continue;

		uint32_t *head = &first[arcs_function(arcs, arc, other)->index];

		next[arc] = *head;
		*head = arc;
	}
	arcs->first[end] = first;
	arcs->next[end] = next;
}

void arcs_init(struct arcs *arcs, struct view *view)
{
	*arcs = (struct arcs){ .view = view,
			       .function_count = function_table_count(&view->profile->functions) };
	arcs_link(arcs, ARC_CALLEE, ARC_CALLER);
	arcs_link(arcs, ARC_CALLER, ARC_CALLEE);
}

void arcs_deinit(struct arcs *arcs)
{
	view_destroy(arcs->view);
	for (enum arc_end end = 0; end < ARC_ENDS; end++) {
		free(arcs->first[end]);
		free(arcs->next[end]);
	}
	*arcs = (struct arcs){ 0 };
}

uint32_t arcs_first(const struct arcs *arcs, const struct function *function, enum arc_end end)
{
	return function->index < arcs->function_count ? arcs->first[end][function->index] : NO_ARC;
}

void arcs_write(struct output *output, const struct arcs *arcs, uint32_t arc, enum arc_end end,
		const struct text_style *style)
{
	static const char *const leads[ARC_ENDS] = { STYLE_CYAN "calls", STYLE_YELLOW "from " };
	const struct function *function = arcs_function(arcs, arc, end);
	uint64_t calls = arcs_at(arcs, arc)->calls;
	AUTO_FREE char *label = function_label(function);
	AUTO_FREE char *name = name_fold(label, style_ellipsis(style));

	output_printf(output, "%s" STYLE_PLAIN " %6.2f%%  ", leads[end],
		      children_share_column.get(arcs->view, &arcs->view->rows.items[arc]).real);
	output_fitted(output, name,
		      max_u64(style->width, LEAST_NAME_WIDTH + FACTS_WIDTH) - FACTS_WIDTH, style);
	output_string(output, STYLE_DIM "  ");
	if (arcs_function(arcs, arc, ARC_CALLEE)->is_inlined)
		output_string(output, "inlined, ");
	else if (calls)
		output_printf(output, "%s call%s, ", format_count(calls).text, plural(calls));
	escape_text(output, short_path(function_dso(function) ?: UNKNOWN_NAME));
}
