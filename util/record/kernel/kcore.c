#include "util/record/kernel/kcore.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

#include "util/base/file.h"
#include "util/base/hashmap.h"
#include "util/isa/isa.h"
#include "util/record/kernel/layout.h"
#include "util/record/kernel/ring_set.h"

#define COPY_STEP MIB
#define MAX_LIST_SIZE (256 * MIB)

typedef ElfW(Ehdr) elf_header;
typedef ElfW(Phdr) elf_segment;

struct extent {
	uint64_t start, end;
};

struct copy {
	char *from_path, *to_path;
	int from, to;
	elf_header header;
	ARRAY(elf_segment) memory; /* the original's */
	ARRAY(struct extent) code;
	ARRAY(elf_segment) segments; /* of the copy, but with offsets into the original */
};

static void copy_deinit(struct copy *copy)
{
	free(copy->from_path);
	free(copy->to_path);
	file_close(&copy->from);
	file_close(&copy->to);
	array_deinit(&copy->memory);
	array_deinit(&copy->code);
	array_deinit(&copy->segments);
}

static struct error *open_kcore(const char *path, int *fd)
{
	*fd = open(path, O_RDONLY | O_CLOEXEC);
	if (*fd >= 0)
		return NULL;

	const char *cure = errno == ENOENT ? "it needs a kernel built with CONFIG_PROC_KCORE" :
					     "run as root, on a kernel that is not locked down";

	return error_hint(error_errno(errno, "cannot open %s", path), "%s", cure);
}

struct error *kcore_check(const char *root)
{
	AUTO_FREE char *path = xasprintf("%s/proc/kcore", root);
	AUTO_CLOSE int fd = -1;

	return open_kcore(path, &fd);
}

/* Kernel memory is for the owner's eyes only. */
static struct error *create_private(const char *path, int *fd)
{
	unlink(path);
	*fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
	return *fd < 0 ? error_errno(errno, "cannot create %s", path) : NULL;
}

/* A kernel without modules has no list of them, but perf expects one. */
static struct error *save_list(const char *root, const char *directory, const char *name)
{
	AUTO_FREE char *from = xasprintf("%s/proc/%s", root, name);
	AUTO_FREE char *to = xasprintf("%s/%s", directory, name);
	CLEANUP(buffer_deinit) struct buffer content = { 0 };
	AUTO_CLOSE int fd = -1;

	if (!access(from, F_OK))
		TRY(file_read_all(from, MAX_LIST_SIZE, &content));
	TRY(create_private(to, &fd));
	return file_write_all(fd, to, content.bytes, content.size);
}

static void add_code(struct copy *copy, uint64_t start, uint64_t size)
{
	array_push(&copy->code, (struct extent){ start & ~(page_size() - 1),
						 align_up(start + size, page_size()) });
}

static int extent_compare(const void *a, const void *b)
{
	return compare_u64(((const struct extent *)a)->start, ((const struct extent *)b)->start);
}

static void merge_code(struct copy *copy)
{
	size_t last = 0;

	array_sort(&copy->code, extent_compare);
	array_for_each(extent, &copy->code) {
		struct extent *merged = &copy->code.items[last];

		if (extent->start <= merged->end)
			merged->end = max_u64(merged->end, extent->end);
		else
			copy->code.items[++last] = *extent;
	}
	copy->code.count = last + 1;
}

static int extent_locate(const void *address, const void *extent)
{
	const struct extent *code = extent;

	return *(const uint64_t *)address < code->start ? -1 :
							  *(const uint64_t *)address >= code->end;
}

/* Replaces @bytes by up to @size bytes of memory: by none, if they cannot be read. */
static void read_memory(const struct copy *copy, uint64_t address, uint64_t size,
			struct buffer *bytes)
{
	bytes->size = 0;
	array_for_each(memory, &copy->memory) {
		uint64_t offset = address - memory->p_vaddr;

		if (offset >= memory->p_filesz)
			continue;
		size = min_u64(size, memory->p_filesz - offset);

		ssize_t got = pread(copy->from, buffer_extend(bytes, size), size,
				    memory->p_offset + offset);

		bytes->size = got > 0 ? got : 0;
		return;
	}
}

/* Adds to @pages those outside the known code that a function's direct branches lead to. */
static void find_targets(const struct copy *copy, uint64_t address, const uint8_t *code,
			 size_t size, struct hashmap *pages)
{
	struct instruction found;

	for (size_t at = 0; at < size && isa_decode_x86(ISA_X86_64, code + at, size - at,
							address + at, &found) == ISA_DECODED;
	     at += found.length) {
		if (found.kind != BRANCH_CONDITIONAL && found.kind != BRANCH_JUMP &&
		    found.kind != BRANCH_CALL)
			continue;

		uint64_t page = found.target & ~(page_size() - 1);

		if (!bsearch(&page, copy->code.items, copy->code.count, sizeof(struct extent),
			     extent_locate))
			hashmap_insert(pages, &page);
	}
}

/* Memory that is not mapped, as that of init code that has been freed, reads as zeros. */
static bool has_content(const struct buffer *bytes)
{
	for (size_t i = 0; i < bytes->size; i++) {
		if (bytes->bytes[i])
			return true;
	}
	return false;
}

/*
 * Against Indirect Target Selection, x86 patches indirect branches into direct ones to thunks,
 * in pages that belong to no symbol or module.
 */
static void add_thunks(struct copy *copy, const struct kernel_layout *layout)
{
	CLEANUP(hashmap_deinit) struct hashmap pages;
	CLEANUP(buffer_deinit) struct buffer bytes = { 0 };
	const struct kernel_symbol *symbol = layout->symbols.items;
	const struct kernel_symbol *end = symbol + layout->symbols.count;

	hashmap_init(&pages, sizeof(uint64_t), sizeof(uint64_t));
	array_for_each(extent, &copy->code) {
		read_memory(copy, extent->start, extent->end - extent->start, &bytes);
		for (; symbol < end && symbol->address < extent->end; symbol++) {
			uint64_t at = symbol->address - extent->start;

			if (at < bytes.size)
				find_targets(copy, symbol->address, bytes.bytes + at,
					     min_u64(symbol->size, bytes.size - at), &pages);
		}
	}
	hashmap_for_each(uint64_t, page, &pages) {
		read_memory(copy, *page, page_size(), &bytes);
		if (has_content(&bytes))
			add_code(copy, *page, page_size());
	}
	merge_code(copy);
}

static bool has_thunk_pages(const char *root)
{
	AUTO_FREE char *state = sysfs_text(
		root, "sys/devices/system/cpu/vulnerabilities/indirect_target_selection");

	return state && strstr(state, "thunks");
}

static void find_code(struct copy *copy, const struct kernel_layout *layout)
{
	add_code(copy, layout->text_start, layout->text_end - layout->text_start);
	array_for_each(module, &layout->modules)
		add_code(copy, module->address, module->size);
	array_for_each(symbol, &layout->symbols) {
		if (kernel_symbol_is_generated(symbol))
			add_code(copy, symbol->address, symbol->size);
	}
	merge_code(copy);
}

static void add_code_of_segment(struct copy *copy, const elf_segment *memory)
{
	array_for_each(extent, &copy->code) {
		uint64_t start = max_u64(extent->start, memory->p_vaddr);
		uint64_t end = min_u64(extent->end, memory->p_vaddr + memory->p_filesz);
		elf_segment segment = { .p_type = PT_LOAD,
					.p_flags = PF_R | PF_W | PF_X,
					.p_offset = memory->p_offset + (start - memory->p_vaddr),
					.p_vaddr = start,
					.p_filesz = end - start,
					.p_memsz = end - start,
					.p_align = page_size() };

		if (start >= end)
			continue;
		array_push(&copy->segments, segment);
		/* Segments may overlap; the first one with an address serves it. */
		if (start == extent->start)
			extent->start = end;
	}
}

static struct error *read_headers(struct copy *copy)
{
	elf_header *header = &copy->header;

	TRY(file_read_at(copy->from, copy->from_path, header, sizeof(*header), 0));
	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_phentsize != sizeof(elf_segment))
		return error_create("%s is not an ELF file of this program's word size",
				    copy->from_path);
	for (size_t i = 0; i < header->e_phnum; i++) {
		elf_segment segment;

		TRY(file_read_at(copy->from, copy->from_path, &segment, sizeof(segment),
				 header->e_phoff + i * sizeof(segment)));
		if (segment.p_type == PT_LOAD)
			array_push(&copy->memory, segment);
	}
	return NULL;
}

static struct error *choose_segments(struct copy *copy)
{
	array_for_each(memory, &copy->memory)
		add_code_of_segment(copy, memory);
	if (!copy->segments.count)
		return error_create("%s does not hold the kernel's code", copy->from_path);
	return NULL;
}

static struct error *write_headers(const struct copy *copy)
{
	CLEANUP(buffer_deinit) struct buffer bytes = { 0 };
	elf_header header = copy->header;
	uint64_t offset =
		align_up(sizeof(header) + copy->segments.count * sizeof(elf_segment), page_size());

	header.e_phoff = sizeof(header);
	header.e_phnum = copy->segments.count;
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	buffer_append(&bytes, &header, sizeof(header));
	array_for_each(original, &copy->segments) {
		elf_segment segment = *original;

		segment.p_offset = offset;
		offset += segment.p_filesz;
		buffer_append(&bytes, &segment, sizeof(segment));
	}
	buffer_pad(&bytes, page_size());
	return file_write_all(copy->to, copy->to_path, bytes.bytes, bytes.size);
}

static struct error *write_segment(const struct copy *copy, const elf_segment *segment)
{
	AUTO_FREE void *bytes = xmalloc(COPY_STEP);

	for (uint64_t done = 0; done < segment->p_filesz; done += COPY_STEP) {
		size_t size = min_u64(COPY_STEP, segment->p_filesz - done);

		TRY(file_read_at(copy->from, copy->from_path, bytes, size,
				 segment->p_offset + done));
		TRY(file_write_all(copy->to, copy->to_path, bytes, size));
	}
	return NULL;
}

struct error *kcore_save(const char *root, const char *directory)
{
	CLEANUP(kernel_layout_deinit) struct kernel_layout layout = { 0 };
	CLEANUP(copy_deinit) struct copy copy = { .from = -1, .to = -1 };

	copy.from_path = xasprintf("%s/proc/kcore", root);
	copy.to_path = xasprintf("%s/kcore", directory);
	TRY(open_kcore(copy.from_path, &copy.from));
	TRY(kernel_layout_read(&layout, root));
	TRY(read_headers(&copy));
	find_code(&copy, &layout);
	if (has_thunk_pages(root))
		add_thunks(&copy, &layout);
	TRY(choose_segments(&copy));

	TRY(file_make_directories(directory, S_IRWXU));
	TRY(save_list(root, directory, "kallsyms"));
	TRY(save_list(root, directory, "modules"));
	TRY(create_private(copy.to_path, &copy.to));
	TRY(write_headers(&copy));
	array_for_each(segment, &copy.segments)
		TRY(write_segment(&copy, segment));
	return NULL;
}
