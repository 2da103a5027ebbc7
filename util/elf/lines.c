#include "util/elf/lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "util/base/bisect.h"
#include "util/base/hashmap.h"
#include "util/elf/line_scan.h"
#include "util/elf/symbol.h"

#define DEEPEST_SCOPE 256

/* The rows of one line program. */
struct rows {
	Dwarf_Lines *lines;
	size_t count;
	Dwarf_Files *files;
};

/* A unit with its functions, or a function or block with the scopes directly inside it. */
struct scope {
	uint64_t offset; /* of its DIE */
	struct spans inner;
};

/* A name that libdw owns, and what it is shown as. */
struct dwarf_name {
	const char *raw;
	char *shown; /* NULL for the same */
};

struct lines {
	const struct binary *binary;
	struct hashmap names;

	/* The short cut for a compressed file: a second copy that shows libdw only the lines. */
	struct binary *bare_binary;
	Dwarf *bare;
	struct line_scan scan;

	bool opened; /* what follows */
	Dwarf *dwarf;
	struct spans unit_spans;
	struct hashmap scopes;
};

static void hide_all_but_lines(const struct binary *binary)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = binary_next_section(binary, section, &header));) {
		const char *name = binary_section_name(binary, &header);

		if (header.sh_flags & SHF_COMPRESSED && strcmp(name, ".debug_line") != 0 &&
		    strcmp(name, ".debug_line_str") != 0) {
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		}
	}
}

static void open_bare(struct lines *lines)
{
	struct binary *binary = binary_open_build(lines->binary->path, &lines->binary->build_id);
	GElf_Shdr header;

	if (!binary)
		return;
	hide_all_but_lines(binary);
	lines->bare_binary = binary;
	lines->bare = dwarf_begin_elf(binary->elf, DWARF_C_READ, NULL);

	Elf_Data *data = elf_getdata(binary_section_named(binary, ".debug_line", &header), NULL);
	struct cursor section = cursor_over(data ? data->d_buf : NULL, data ? data->d_size : 0);

	section.big_endian = binary->header.e_ident[EI_DATA] == ELFDATA2MSB;
	if (!line_scan_init(&lines->scan, section)) {
		dwarf_end(lines->bare);
		lines->bare = NULL;
	}
}

struct lines *lines_create(const struct binary *binary)
{
	struct lines *lines = xcalloc(1, sizeof(*lines));
	GElf_Shdr header;

	lines->binary = binary;
	hashmap_init(&lines->names, sizeof(const char *), sizeof(struct dwarf_name));
	hashmap_init(&lines->scopes, sizeof(uint64_t), sizeof(struct scope));
	if (binary_section_named(binary, ".debug_info", &header) &&
	    header.sh_flags & SHF_COMPRESSED)
		open_bare(lines);
	return lines;
}

void lines_destroy(struct lines *lines)
{
	if (!lines)
		return;
	hashmap_for_each(struct scope, scope, &lines->scopes)
		spans_deinit(&scope->inner);
	hashmap_deinit(&lines->scopes);
	spans_deinit(&lines->unit_spans);
	dwarf_end(lines->dwarf);
	line_scan_deinit(&lines->scan);
	dwarf_end(lines->bare);
	binary_close(lines->bare_binary);
	hashmap_for_each(struct dwarf_name, name, &lines->names)
		free(name->shown);
	hashmap_deinit(&lines->names);
	free(lines);
}

static void add_spans_of(struct spans *spans, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
		spans_add(spans, start, end, dwarf_dieoffset(die));
}

/* It asks the units themselves, since clang writes no .debug_aranges. */
static void open_units(struct lines *lines)
{
	Dwarf_Die die;

	if (lines->opened)
		return;
	lines->opened = true;
	lines->dwarf = dwarf_begin_elf(lines->binary->elf, DWARF_C_READ, NULL);
	for (Dwarf_CU *unit = NULL;
	     lines->dwarf && !dwarf_get_units(lines->dwarf, unit, &unit, NULL, NULL, &die, NULL);) {
		if (die.addr)
			add_spans_of(&lines->unit_spans, &die);
	}
	spans_sort(&lines->unit_spans);
}

Dwarf_CFI *lines_debug_frame(struct lines *lines)
{
	GElf_Shdr header;

	if (!lines->opened && !binary_section_named(lines->binary, ".debug_frame", &header) &&
	    !binary_section_named(lines->binary, ".zdebug_frame", &header))
		return NULL;
	open_units(lines);
	return dwarf_getcfi(lines->dwarf);
}

/* What read_rows() takes: the offset of a line program, or else that of a unit. */
static const struct spans *row_spans(struct lines *lines)
{
	if (lines->bare)
		return line_scan_all(&lines->scan);
	open_units(lines);
	return &lines->unit_spans;
}

static bool read_rows(const struct lines *lines, uint64_t offset, struct rows *rows)
{
	Dwarf_CU *no_unit = NULL;
	Dwarf_Off next;
	Dwarf_Die unit;

	if (lines->bare) {
		return !dwarf_next_lines(lines->bare, offset, &next, &no_unit, &rows->files, NULL,
					 &rows->lines, &rows->count);
	}
	return dwarf_offdie(lines->dwarf, offset, &unit) &&
	       !dwarf_getsrclines(&unit, &rows->lines, &rows->count) &&
	       !dwarf_getsrcfiles(&unit, &rows->files, NULL);
}

/* A relative name starts from the directory of the compilation, unless that is relative too. */
static const char *full_file_name(struct lines *lines, Dwarf_Files *files, const char *file)
{
	const char *const *directories;
	size_t count;

	if (!file || *file == '/' || dwarf_getsrcdirs(files, &directories, &count) || !count ||
	    !directories[0] || *directories[0] != '/')
		return file;

	struct dwarf_name *name = hashmap_insert(&lines->names, &file);

	if (!name->shown)
		name->shown =
			xasprintf("%s/%s", directories[0], file + (strncmp(file, "./", 2) ? 0 : 2));
	return name->shown;
}

static uint64_t row_address(const struct rows *rows, size_t index)
{
	Dwarf_Addr address = 0;

	dwarf_lineaddr(dwarf_onesrcline(rows->lines, index), &address);
	return address;
}

/* The index of the first row after @address. */
static size_t rows_after(const struct rows *rows, uint64_t address)
{
	return bisect(i, rows->count, row_address(rows, i) <= address);
}

static bool row_source(struct lines *lines, const struct rows *rows, size_t index,
		       struct source_line *source)
{
	Dwarf_Line *row = dwarf_onesrcline(rows->lines, index);
	bool ends;
	int number;

	if (dwarf_lineendsequence(row, &ends) || ends || dwarf_lineno(row, &number) || number <= 0)
		return false;
	source->file = full_file_name(lines, rows->files, dwarf_linesrc(row, NULL, NULL));
	source->line = number;
	return source->file;
}

bool lines_find(struct lines *lines, uint64_t address, struct source_line *source)
{
	const struct span *span = lines->bare ? line_scan_find(&lines->scan, address) :
						spans_find(row_spans(lines), address);
	struct rows rows;

	if (!span || !read_rows(lines, span->offset, &rows))
		return false;

	size_t after = rows_after(&rows, address);

	return after && row_source(lines, &rows, after - 1, source);
}

static void collect_span(struct lines *lines, const struct span *span, struct line_ranges *all)
{
	struct rows rows;

	if (!read_rows(lines, span->offset, &rows))
		return;
	for (size_t next = max_u64(rows_after(&rows, span->start), 1); next < rows.count; next++) {
		struct line_range range = {
			.start = max_u64(row_address(&rows, next - 1), span->start),
			.end = min_u64(row_address(&rows, next), span->end),
		};

		if (range.start >= span->end)
			break;
		if (range.start < range.end && row_source(lines, &rows, next - 1, &range.source))
			array_push(&all->ranges, range);
	}
}

void lines_collect(struct lines *lines, struct line_ranges *all)
{
	const struct spans *spans = row_spans(lines);

	array_for_each(span, &spans->all)
		collect_span(lines, span, all);
}

static int index_function(Dwarf_Die *function, void *spans)
{
	add_spans_of(spans, function);
	return DWARF_CB_OK;
}

static void index_functions(struct spans *spans, Dwarf_Die *unit)
{
	dwarf_getfuncs(unit, index_function, spans, 0);
}

static void index_children(struct spans *spans, Dwarf_Die *parent)
{
	Dwarf_Die child;

	for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child))
		add_spans_of(spans, &child);
}

/*
 * Moves @die to the scope inside it that holds @address. A function can have thousands of inlined
 * calls, so they are listed once, by @index, and not walked for each address.
 */
static bool enter_scope(struct lines *lines, Dwarf_Die *die, uint64_t address,
			void (*index)(struct spans *, Dwarf_Die *))
{
	uint64_t offset = dwarf_dieoffset(die);
	struct scope *scope = hashmap_find(&lines->scopes, &offset);

	if (!scope) {
		scope = hashmap_insert(&lines->scopes, &offset);
		index(&scope->inner, die);
		spans_sort(&scope->inner);
	}

	const struct span *span = spans_find(&scope->inner, address);

	return span && dwarf_offdie(lines->dwarf, span->offset, die);
}

static bool find_function(struct lines *lines, uint64_t address, Dwarf_Die *die)
{
	open_units(lines);

	const struct span *span = spans_find(&lines->unit_spans, address);

	return span && dwarf_offdie(lines->dwarf, span->offset, die) &&
	       enter_scope(lines, die, address, index_functions);
}

static const char *function_name(struct lines *lines, Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	const char *linkage =
		dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));

	if (linkage) {
		struct dwarf_name *name = hashmap_insert(&lines->names, &linkage);

		if (!name->shown)
			name->shown = demangle(linkage);
		if (name->shown)
			return name->shown;
	}
	return dwarf_diename(function);
}

static struct source_line call_site(struct lines *lines, Dwarf_Die *inlined)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;
	Dwarf_Die unit;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) ||
	    dwarf_getsrcfiles(dwarf_diecu(inlined, &unit, NULL, NULL), &files, NULL))
		return (struct source_line){ 0 };
	return (struct source_line){
		.file = full_file_name(lines, files, dwarf_filesrc(files, file, NULL, NULL)),
		.line = line,
	};
}

/* The function at @address and those inlined into it there, from the outside in. */
static size_t find_functions(struct lines *lines, uint64_t address, Dwarf_Die *functions)
{
	Dwarf_Die scope;
	size_t count = 0;

	if (!find_function(lines, address, &scope))
		return 0;
	functions[count++] = scope;
	while (count < DEEPEST_SCOPE && enter_scope(lines, &scope, address, index_children)) {
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			functions[count++] = scope;
	}
	return count;
}

size_t lines_find_frames(struct lines *lines, uint64_t address, struct source_frame *frames,
			 size_t capacity)
{
	Dwarf_Die functions[DEEPEST_SCOPE];
	size_t depth = find_functions(lines, address, functions);
	size_t count = min_u64(depth, capacity);

	frames[0] = (struct source_frame){ 0 };

	bool has_line = lines_find(lines, address, &frames[0].source);

	for (size_t i = 0; i < count; i++) {
		frames[i].function = function_name(lines, &functions[depth - 1 - i]);
		if (i)
			frames[i].source = call_site(lines, &functions[depth - i]);
	}
	return count ?: has_line;
}
