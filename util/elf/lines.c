#include "util/elf/lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "util/base/bisect.h"
#include "util/base/hashmap.h"
#include "util/elf/scopes.h"

/* The rows of one line program. */
struct rows {
	Dwarf_Lines *lines;
	size_t count;
	Dwarf_Files *files;
};

/* Each unit describes an inlined function anew. They agree in its name and where it is declared. */
struct known_function {
	uint64_t hash;
	struct inlined_function *function;
};

struct described_function {
	const void *die;
	const struct inlined_function *function;
};

/* A name that libdw owns, and what it is shown as. */
struct dwarf_name {
	const char *raw;
	char *shown; /* NULL for the same */
};

struct lines {
	const struct binary *binary;
	struct binary *inflated; /* takes the place of a file with zstd sections */
	struct error *problem;
	struct hashmap names;

	/* The short cut for a compressed file: a second copy that shows libdw only the lines. */
	struct binary *bare_binary;
	Dwarf *bare;
	struct line_scan scan;

	bool opened; /* what follows */
	Dwarf *dwarf;
	struct scope_tree tree;
	struct hashmap functions, described;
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

	lines->problem = binary_inflate_zstd(binary, &lines->inflated);
	lines->binary = lines->inflated ?: binary;
	hashmap_init(&lines->names, sizeof(const char *), sizeof(struct dwarf_name));
	hashmap_init(&lines->functions, sizeof(uint64_t), sizeof(struct known_function));
	hashmap_init(&lines->described, sizeof(void *), sizeof(struct described_function));
	if (!lines->problem && binary_section_named(lines->binary, ".debug_info", &header) &&
	    header.sh_flags & SHF_COMPRESSED)
		open_bare(lines);
	return lines;
}

void lines_destroy(struct lines *lines)
{
	if (!lines)
		return;
	hashmap_for_each(struct known_function, known, &lines->functions) {
		free((char *)known->function->symbol.display);
		free(known->function);
	}
	hashmap_deinit(&lines->functions);
	hashmap_deinit(&lines->described);
	scope_tree_deinit(&lines->tree);
	dwarf_end(lines->dwarf);
	binary_close(lines->inflated);
	error_destroy(lines->problem);
	line_scan_deinit(&lines->scan);
	dwarf_end(lines->bare);
	binary_close(lines->bare_binary);
	hashmap_for_each(struct dwarf_name, name, &lines->names)
		free(name->shown);
	hashmap_deinit(&lines->names);
	free(lines);
}

static void open_units(struct lines *lines)
{
	GElf_Shdr header;

	if (lines->opened)
		return;
	lines->opened = true;
	lines->dwarf = dwarf_begin_elf(lines->binary->elf, DWARF_C_READ, NULL);
	if (!lines->dwarf && !lines->problem &&
	    binary_section_named(lines->binary, ".debug_info", &header))
		lines->problem = error_create("cannot read the debug information in %s: %s",
					      lines->binary->path, dwarf_errmsg(-1));
	scope_tree_init(&lines->tree, lines->dwarf);
}

const struct error *lines_problem(struct lines *lines)
{
	if (!lines->problem && lines->tree.missing_file)
		lines->problem = error_hint(
			error_create(
				"cannot read the split DWARF of %s, so inlined functions are "
				"missing: %s is absent, of another build, or compressed with zstd",
				lines->binary->path, lines->tree.missing_file),
			"keep the .dwo files where they were built; a .dwp package is not read");
	return lines->problem;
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

/* What read_rows() takes: the offset of a line program, or else the index of a unit. */
static const struct spans *row_spans(struct lines *lines)
{
	if (lines->bare)
		return line_scan_all(&lines->scan);
	open_units(lines);
	return &lines->tree.units;
}

static bool read_rows(const struct lines *lines, uint64_t offset, struct rows *rows)
{
	Dwarf_CU *no_unit = NULL;
	Dwarf_Off next;

	if (lines->bare) {
		return !dwarf_next_lines(lines->bare, offset, &next, &no_unit, &rows->files, NULL,
					 &rows->lines, &rows->count);
	}

	Dwarf_Die *unit = &lines->tree.scopes.items[offset]->die;

	return !dwarf_getsrclines(unit, &rows->lines, &rows->count) &&
	       !dwarf_getsrcfiles(unit, &rows->files, NULL);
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

/* The number of a file counts in the unit that has the attribute, which need not be @die's. */
static struct source_line source_of(struct lines *lines, Dwarf_Die *die, unsigned int file_name,
				    unsigned int line_name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;
	Dwarf_Die unit;

	if (dwarf_formudata(dwarf_attr_integrate(die, line_name, &attribute), &line) ||
	    dwarf_formudata(dwarf_attr_integrate(die, file_name, &attribute), &file) ||
	    !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
	    dwarf_getsrcfiles(&unit, &files, NULL))
		return (struct source_line){ 0 };
	return (struct source_line){
		.file = full_file_name(lines, files, dwarf_filesrc(files, file, NULL, NULL)),
		.line = line,
	};
}

static struct scope *find_scope(struct lines *lines, uint64_t address)
{
	open_units(lines);
	return scope_tree_find(&lines->tree, address);
}

size_t lines_find_frames(struct lines *lines, uint64_t address, struct source_frame *frames,
			 size_t capacity)
{
	struct source_line source = { 0 };
	bool has_line = lines_find(lines, address, &source);
	size_t count = 0;

	frames[0] = (struct source_frame){ .source = source };
	for (struct scope *scope = find_scope(lines, address);
	     scope && scope->outer && count < capacity; scope = scope->outer) {
		frames[count++] =
			(struct source_frame){ function_name(lines, &scope->die), source };
		source = source_of(lines, &scope->die, DW_AT_call_file, DW_AT_call_line);
	}
	return count ?: has_line;
}

/* gcc gives no linkage name to what is local to a unit, as a lambda and all that takes one. */
static struct inlined_function describe_inlined(struct lines *lines, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	const char *linkage = dwarf_formstring(
		dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute) ?:
			dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
	const char *raw_name = linkage ?: dwarf_diename(die) ?: "[unnamed]";
	Dwarf_Die parent = *die;
	char *name = (linkage ? demangle(linkage) : NULL) ?: die_qualified_name(die, &parent);
	/* Only its closure's type says where a lambda is. */
	Dwarf_Die *declared = dwarf_hasattr_integrate(die, DW_AT_decl_line) ? die : &parent;

	return (struct inlined_function){
		.symbol = { .raw_name = raw_name, .display = name ?: xstrdup(raw_name) },
		.declared = source_of(lines, declared, DW_AT_decl_file, DW_AT_decl_line),
	};
}

static const struct inlined_function *intern_inlined(struct lines *lines, Dwarf_Die *die)
{
	struct inlined_function function = describe_inlined(lines, die);
	const uint64_t parts[] = { hash_string(function.symbol.display), function.declared.line,
				   hash_string(basename(function.declared.file ?: "")) };
	struct known_function *known =
		hashmap_insert(&lines->functions, &(uint64_t){ hash_bytes(parts, sizeof(parts)) });

	if (known->function)
		free((char *)function.symbol.display);
	else
		known->function = xmemdup(&function, sizeof(function));
	return known->function;
}

static const struct inlined_function *inlined_function_of(struct lines *lines, Dwarf_Die *call)
{
	Dwarf_Attribute attribute;
	Dwarf_Die origin;

	if (!dwarf_formref_die(dwarf_attr(call, DW_AT_abstract_origin, &attribute), &origin))
		origin = *call;

	struct described_function *described = hashmap_insert(&lines->described, &origin.addr);

	if (!described->function)
		described->function = intern_inlined(lines, &origin);
	return described->function;
}

const struct inlined_call *lines_find_inlined(struct lines *lines, uint64_t address)
{
	struct scope *innermost = find_scope(lines, address);

	if (!innermost || !scope_is_inlined(innermost))
		return NULL;
	for (struct scope *scope = innermost; scope_is_inlined(scope) && !scope->call.function;
	     scope = scope->outer)
		scope->call = (struct inlined_call){
			inlined_function_of(lines, &scope->die),
			scope_is_inlined(scope->outer) ? &scope->outer->call : NULL,
		};
	return &innermost->call;
}
