/*
 * An image is one distinct body of code: an ELF file, the kernel, a module, one version of a piece
 * of JIT code. Its identity is its build id, else a hash of its content. Two paths with one build
 * id are one image; two versions of the code at one address are two.
 *
 * A place in an image is an offset, which does not depend on where the image was loaded: the file
 * offset in a file, the distance from the start in the kernel or a module, the address in
 * anonymous memory.
 *
 * Code, symbols and lines are each loaded at their first use. Any thread may call any function
 * here, and every pointer that one returns lives as long as the image set.
 */
#pragma once

#include "util/base/error.h"
#include "util/elf/symbol.h"

struct image {
	uint32_t index;	  /* dense, from 0, in its image set */
	const char *path; /* as first recorded, or a name such as "[vdso]" */
	/* The build id in hexadecimal; "hash:HEX" without one; "name:PATH" if nothing is known. */
	const char *identity;
	/*
	 * The image itself, except for a patch: code that was written over another image or into
	 * anonymous memory. A patch has the path, offsets, symbols and lines of its base.
	 */
	struct image *base;
};

/* Orders images the same way in every run. */
int image_compare(const struct image *a, const struct image *b);

/* The code from @offset on: returns the number of bytes, which is 0 if there are none. */
size_t image_code(struct image *image, uint64_t offset, const uint8_t **bytes);
/* Why the image has no code, with a hint on how to supply it. NULL if it has code. */
const struct error *image_problem(struct image *image);
/* The ELF file that the code is read from, or NULL. */
const char *image_file(struct image *image);
/* The separate file with its symbols and lines, or NULL. */
const char *image_debug_file(struct image *image);

/* EM_X86_64, EM_AARCH64 and so on, and ELFCLASS32 or ELFCLASS64. Both are 0 if unknown. */
unsigned int image_elf_machine(struct image *image);
unsigned int image_elf_class(struct image *image);

/* The address of @offset as objdump shows it. Where that is unknown, @offset itself. */
uint64_t image_address(struct image *image, uint64_t offset);
/* The reverse. False if no part of the image has that address. */
bool image_offset(struct image *image, uint64_t address, uint64_t *offset);

/* The symbol that holds @offset, or NULL. Among aliases it is the one that perf shows. */
const struct symbol *image_named_symbol_at(struct image *image, uint64_t offset);
/* The same, or else a function without a name (see kinds.h), or NULL. */
const struct symbol *image_symbol_at(struct image *image, uint64_t offset);
/* Notes that a function starts at @offset. No other thread may use the image meanwhile. */
void image_add_entry(struct image *image, uint64_t offset);
/* Why symbols that the file has could not be read, or NULL. */
const struct error *image_symbol_problem(struct image *image);
/* All named symbols of code, one for each start, in ascending order. Returns their number. */
size_t image_symbols(struct image *image, const struct symbol **symbols);
/*
 * The next symbol after @previous, or the first if that is NULL, that has @name as its raw or
 * demangled name or as an alias. A symbol version, as in "memcpy@@GLIBC_2.14", may be left out.
 */
const struct symbol *image_symbol_named(struct image *image, const char *name,
					const struct symbol *previous);

/* The line of the code at @offset; for inlined code, the line in the inlined function. */
bool image_line(struct image *image, uint64_t offset, struct source_line *source);
/*
 * The functions that the code at @offset belongs to: the innermost inlined one first, the real one
 * last. Returns how many it stored, 0 without debug information. It costs more than image_line().
 */
size_t image_frames(struct image *image, uint64_t offset, struct source_frame *frames,
		    size_t capacity);

/* The innermost inlined call that the code at @offset is part of, or NULL. @image may be NULL. */
const struct inlined_call *image_inlined_at(struct image *image, uint64_t offset);
/* Why some debug information that has been asked for so far could not be read, or NULL. */
const struct error *image_debug_problem(struct image *image);

/* How to find the caller of the code at @offset, or NULL; see unwind.h. */
const struct frame_rules *image_frame_rules(struct image *image, uint64_t offset);

/* A place in the code, as people know it. */
struct location {
	const char *dso;    /* NULL where nothing was mapped */
	uint64_t address;   /* as objdump shows it */
	const char *symbol; /* demangled, or NULL */
	uint64_t offset;    /* from the start of the function */
	const char *label;  /* ->symbol, or what a function without one is called, or NULL */
};

/* Without an @image, @offset is an address. */
struct location image_locate(struct image *image, uint64_t offset);
/* As image_line(), but zero if it is unknown. @image may be NULL. */
struct source_line image_source(struct image *image, uint64_t offset);

/* Visits all of the line table. */
void image_for_each_line(struct image *image,
			 void (*visit)(void *context, const struct line_range *range),
			 void *context);
