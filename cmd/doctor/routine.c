#include "cmd/doctor/routine.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "itrace/itrace.h"
#include "util/base/file.h"

#define LOAD_ADDRESS 0x400000
/* Of the largest pages that a host may have. */
#define SEGMENT_ALIGNMENT (64 * KIB)

#define TEXT_OF(number) #number
#define NUMBER(macro) TEXT_OF(macro)

/* clang-format off */
#if defined(__x86_64__)
#define MACHINE EM_X86_64
#define START		"sub $16, %rsp; 0: mov $4 * " NUMBER(ROUTINE_ROUNDS) ", %edi; lea 4f(%rip), %rdx"
#define HEAD		"1: test $3, %dil; jnz 2f"
#define INDIRECT_CALL	"call *%rdx; jmp 3f"
#define DIRECT_CALL	"2: call 4f; nop"
#define TAIL		"3: dec %edi; jnz 1b"
#define END		"mov $" NUMBER(SYS_clock_gettime) ", %eax; mov $" NUMBER(CLOCK_THREAD_CPUTIME_ID) ", %edi;" \
			"mov %rsp, %rsi; syscall; imul $1000000000, (%rsp), %rax; add 8(%rsp), %rax;" \
			"cmp 5f(%rip), %rax; jb 0b; mov $" NUMBER(SYS_exit_group) ", %eax; xor %edi, %edi; syscall"
#define CALLEE		"4: inc %esi; ret"
#elif defined(__aarch64__)
#define MACHINE EM_AARCH64
#define START		"sub sp, sp, 16; 0: mov w0, 4 * " NUMBER(ROUTINE_ROUNDS) "; adr x2, 4f"
#define HEAD		"1: tst w0, 3; b.ne 2f"
#define INDIRECT_CALL	"blr x2; b 3f"
#define DIRECT_CALL	"2: bl 4f; nop"
#define TAIL		"3: subs w0, w0, 1; b.ne 1b"
#define END		"mov x8, " NUMBER(SYS_clock_gettime) "; mov x0, " NUMBER(CLOCK_THREAD_CPUTIME_ID) ";" \
			"mov x1, sp; svc 0; ldp x0, x1, [sp]; mov x2, 1000; mul x0, x0, x2; mul x0, x0, x2;" \
			"madd x0, x0, x2, x1; ldr x1, 5f; cmp x0, x1; b.lo 0b;" \
			"mov x8, " NUMBER(SYS_exit_group) "; mov x0, 0; svc 0"
#define CALLEE		"4: add w1, w1, 1; ret"
#else
#define MACHINE EM_NONE
#define START ""
#define HEAD ""
#define INDIRECT_CALL ""
#define DIRECT_CALL ""
#define TAIL ""
#define END ""
#define CALLEE ""
#endif

/* The code is only data here. The word after it is the CPU time to run for. */
__asm__(".pushsection .rodata; .balign 8\n"
	"routine_code: " START "\n"
	".Lhead: " HEAD "\n"
	".Lindirect_call: " INDIRECT_CALL "\n"
	".Ldirect_call: " DIRECT_CALL "\n"
	".Ltail: " TAIL "\n"
	".Lend: " END "\n"
	".Lcallee: " CALLEE "\n"
	".Lcallee_end: .balign 8\n"
	"5:\n"
	"routine_code_size: .long 5b - routine_code\n"
	"routine_places: .long .Lhead - routine_code, .Lindirect_call - .Lhead\n"
	".long .Lindirect_call - routine_code, .Ldirect_call - .Lindirect_call\n"
	".long .Ldirect_call - routine_code, .Ltail - .Ldirect_call\n"
	".long .Ltail - routine_code, .Lend - .Ltail\n"
	".long .Lcallee - routine_code, .Lcallee_end - .Lcallee\n"
	".popsection");
/* clang-format on */

#pragma GCC visibility push(hidden)
extern const uint8_t routine_code[];
extern const uint32_t routine_code_size;
extern const struct {
	uint32_t offset, size;
} routine_places[ROUTINE_PARTS];
#pragma GCC visibility pop

struct headers {
	Elf64_Ehdr file;
	Elf64_Phdr code, stack;
};

struct part_facts routine_part(enum routine_part part)
{
	static const uint64_t instructions[ROUTINE_PARTS] = {
		[PART_HEAD] = 8, [PART_INDIRECT_CALL] = 2, [PART_DIRECT_CALL] = 6,
		[PART_TAIL] = 8, [PART_CALLEE] = 8,
	};

	return (struct part_facts){ sizeof(struct headers) + routine_places[part].offset,
				    routine_places[part].size, instructions[part] };
}

static struct headers make_headers(uint64_t file_size)
{
	return (struct headers){
		.file = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				       EV_CURRENT },
			  .e_type = ET_EXEC,
			  .e_machine = MACHINE,
			  .e_version = EV_CURRENT,
			  .e_entry = LOAD_ADDRESS + sizeof(struct headers),
			  .e_phoff = offsetof(struct headers, code),
			  .e_ehsize = sizeof(Elf64_Ehdr),
			  .e_phentsize = sizeof(Elf64_Phdr),
			  .e_phnum = 2 },
		.code = { .p_type = PT_LOAD,
			  .p_flags = PF_R | PF_X,
			  .p_vaddr = LOAD_ADDRESS,
			  .p_filesz = file_size,
			  .p_memsz = file_size,
			  .p_align = SEGMENT_ALIGNMENT },
		.stack = { .p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W },
	};
}

struct error *routine_write(const char *path, uint64_t cpu_ns)
{
	if (!routine_code_size)
		return error_create("--test has a routine only for x86-64 and AArch64");

	struct headers headers = make_headers(sizeof(headers) + routine_code_size + sizeof(cpu_ns));
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRWXU);

	if (fd < 0)
		return error_errno(errno, "cannot create %s", path);
	TRY(file_write_all(fd, path, &headers, sizeof(headers)));
	TRY(file_write_all(fd, path, routine_code, routine_code_size));
	TRY(file_write_all(fd, path, &cpu_ns, sizeof(cpu_ns)));
	if (access(path, X_OK))
		return error_hint(error_errno(errno, "cannot run %s", path),
				  "set TMPDIR to a folder that is not mounted noexec");
	return NULL;
}

/* A piece may begin and end in the middle of a round, but even a small one has hundreds. */
#define PIECE_TOLERANCE_DIVISOR 50
#define LEAST_ROUNDS_IN_PIECES 200

struct routine_counts {
	uint64_t parts[ROUTINE_PARTS]; /* instructions */
	struct itrace_summary summary;
};

static void add_block(struct routine_counts *counts, const struct itrace_block *block,
		      const char *program)
{
	struct itrace_location location = { .size = sizeof(location) };

	itrace_resolve(block->place, &location);
	if (!location.dso || strcmp(location.dso, program) != 0)
		return;
	for (enum routine_part part = 0; part < ROUTINE_PARTS; part++) {
		if (block->place.offset - routine_part(part).offset < routine_part(part).size)
			counts->parts[part] += block->instructions;
	}
}

static struct error *count(const char *path, const char *program, struct routine_counts *counts)
{
	struct itrace_recording *recording = NULL;
	const struct itrace_summary *summary;
	const struct itrace_block *block;
	struct itrace_error *failure = itrace_open(path, NULL, &recording);
	struct error *error = NULL;

	if (!failure)
		failure = itrace_count(recording, &summary);
	if (failure) {
		error = error_create("%s", itrace_error_message(failure));
		itrace_error_free(failure);
	} else {
		counts->summary = *summary;
		for (uint64_t rank = 0; (block = itrace_block_at(recording, rank)); rank++)
			add_block(counts, block, program);
	}
	if (recording)
		itrace_close(recording);
	return error;
}

static void compare(struct verdict *verdict, uint64_t expected, uint64_t counted,
		    uint64_t tolerance)
{
	verdict->expected += expected;
	verdict->counted += counted;
	verdict->is_right &= max_u64(expected, counted) - min_u64(expected, counted) <= tolerance;
}

static void judge(const struct routine_counts *counts, enum routine_coverage coverage,
		  struct verdict *verdict)
{
	uint64_t rounds = ROUTINE_ROUNDS;

	if (coverage == COVERS_PIECES)
		rounds = max_u64(counts->parts[PART_HEAD] / routine_part(PART_HEAD).instructions,
				 LEAST_ROUNDS_IN_PIECES);
	for (enum routine_part part = 0; part < ROUTINE_PARTS; part++) {
		uint64_t expected = rounds * routine_part(part).instructions;

		/* A filter of CoreSight may let through what is next to its range, but not the
		 * loop's head. */
		if (coverage != COVERS_CALLEE || part == PART_CALLEE)
			compare(verdict, expected, counts->parts[part],
				coverage == COVERS_PIECES ? expected / PIECE_TOLERANCE_DIVISOR : 0);
		else if (part == PART_HEAD)
			compare(verdict, 0, counts->parts[part], 0);
	}
}

struct error *verdict_reach(const char *recording, const char *program,
			    enum routine_coverage coverage, struct verdict *verdict)
{
	struct routine_counts counts = { 0 };

	TRY(count(recording, program, &counts));
	*verdict = (struct verdict){ .is_right = !counts.summary.gaps[ITRACE_GAP_BAD_PACKET] };
	for (size_t kind = 0; kind < ARRAY_SIZE(counts.summary.gaps); kind++)
		verdict->gaps += counts.summary.gaps[kind];
	judge(&counts, coverage, verdict);
	return NULL;
}
