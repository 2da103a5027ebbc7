#include "util/elf/scopes.h"

#include <dwarf.h>

#include "util/base/buffer.h"

#define DEEPEST_SCOPE 256
#define LONGEST_REFERENCE_CHAIN 8

struct scope_lister {
	struct scope_tree *tree;
	struct scope *outer;
};

static void tree_add(struct scope_tree *tree, struct scope *outer, Dwarf_Die *die)
{
	struct spans *spans = outer ? &outer->inner : &tree->units;
	size_t known = spans->all.count;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
		spans_add(spans, start, end, tree->scopes.count);
	if (spans->all.count > known)
		array_push(&tree->scopes, xmemdup(&(struct scope){ .die = *die, .outer = outer },
						  sizeof(struct scope)));
}

/* It asks the units themselves, since clang writes no .debug_aranges. */
void scope_tree_init(struct scope_tree *tree, Dwarf *dwarf)
{
	Dwarf_Die die;

	*tree = (struct scope_tree){ 0 };
	for (Dwarf_CU *unit = NULL;
	     dwarf && !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL);) {
		if (die.addr)
			tree_add(tree, NULL, &die);
	}
	spans_sort(&tree->units);
}

void scope_tree_deinit(struct scope_tree *tree)
{
	array_for_each(scope, &tree->scopes) {
		spans_deinit(&(*scope)->inner);
		free(*scope);
	}
	array_deinit(&tree->scopes);
	spans_deinit(&tree->units);
}

static int list_function(Dwarf_Die *function, void *context)
{
	const struct scope_lister *lister = context;

	tree_add(lister->tree, lister->outer, function);
	return DWARF_CB_OK;
}

/* With split DWARF, the file has only a skeleton of the unit, which names a file with the rest. */
static void list_functions(struct scope_tree *tree, struct scope *unit)
{
	Dwarf_Die whole = unit->die, split;
	Dwarf_Attribute name;
	uint8_t type;

	if (!dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL) &&
	    type == DW_UT_skeleton) {
		if (split.addr)
			whole = split;
		else if (!tree->missing_file)
			tree->missing_file = dwarf_formstring(
				dwarf_attr(&whole, DW_AT_dwo_name, &name) ?:
					dwarf_attr(&whole, DW_AT_GNU_dwo_name, &name));
	}
	dwarf_getfuncs(&whole, list_function, &(struct scope_lister){ tree, unit }, 0);
}

static void list_inlined_calls(struct scope_tree *tree, struct scope *outer)
{
	Dwarf_Die path[DEEPEST_SCOPE]; /* the next child of each block that has been entered */
	size_t depth = !dwarf_child(&outer->die, &path[0]);

	while (depth) {
		Dwarf_Die die = path[depth - 1];
		int tag = dwarf_tag(&die);

		if (dwarf_siblingof(&die, &path[depth - 1]))
			depth--;
		if (tag == DW_TAG_inlined_subroutine)
			tree_add(tree, outer, &die);
		else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
			  tag == DW_TAG_catch_block) &&
			 depth < DEEPEST_SCOPE && !dwarf_child(&die, &path[depth]))
			depth++;
	}
}

struct scope *scope_tree_find(struct scope_tree *tree, uint64_t address)
{
	const struct span *span = spans_find(&tree->units, address);
	struct scope *scope = NULL;

	for (size_t depth = 0; span && depth < MOST_INLINED_CALLS; depth++) {
		scope = tree->scopes.items[span->offset];
		if (!scope->is_listed) {
			(scope->outer ? list_inlined_calls : list_functions)(tree, scope);
			spans_sort(&scope->inner);
			scope->is_listed = true;
		}
		span = spans_find(&scope->inner, address);
	}
	return scope && scope->outer ? scope : NULL;
}

/* The DIE that stands where the source declares @die. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
	Dwarf_Attribute attribute;
	Dwarf_Die next;

	for (int i = 0; i < LONGEST_REFERENCE_CHAIN &&
			dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute) ?:
						  dwarf_attr(&die, DW_AT_specification, &attribute),
					  &next);
	     i++)
		die = next;
	return die;
}

/* Moves @die to its child that is, or holds, the DIE at @offset. */
static bool descend_towards(Dwarf_Die *die, Dwarf_Off offset)
{
	Dwarf_Die next;

	if (dwarf_child(die, die))
		return false;
	while (!dwarf_siblingof(die, &next) && dwarf_dieoffset(&next) <= offset)
		*die = next;
	return dwarf_dieoffset(die) <= offset;
}

static const char *qualifier_of(Dwarf_Die *die, const char *member)
{
	const char *name = dwarf_diename(die);

	switch (dwarf_tag(die)) {
	case DW_TAG_namespace:
		return name ?: "(anonymous namespace)";
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		return name ?: starts_with(member, "operator()") ? "{lambda}" : "{unnamed type}";
	case DW_TAG_subprogram:
		return name;
	default:
		return NULL;
	}
}

char *die_qualified_name(Dwarf_Die *function, Dwarf_Die *parent)
{
	const char *name = dwarf_diename(function);
	Dwarf_Die declaration = declaration_of(*function), die;
	Dwarf_Off offset = dwarf_dieoffset(&declaration);
	struct buffer text = { 0 };

	if (!name)
		return NULL;
	for (bool goes_on = dwarf_diecu(&declaration, &die, NULL, NULL);
	     goes_on && descend_towards(&die, offset) && dwarf_dieoffset(&die) != offset;) {
		const char *qualifier = qualifier_of(&die, name);

		*parent = die;
		if (qualifier)
			buffer_printf(&text, "%s::", qualifier);
	}
	buffer_printf(&text, "%s", name);
	return buffer_string(&text);
}
