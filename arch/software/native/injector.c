#include "arch/software/native/injector.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "arch/software/native/boot.h"
#include "arch/software/native/runtime/layout.h"
#include "util/base/cursor.h"
#include "util/base/file.h"
#include "util/base/memory.h"
#include "util/record/kernel/proc.h"

#define EXEC_STOP (SIGTRAP | PTRACE_EVENT_EXEC << 8)
#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)

struct error *tracee_seize(pid_t tid)
{
	if (!ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD))
		return NULL;
	return error_errno(errno, "ptrace is refused");
}

/* Gives the code of the thread's stop, 0 if it has not stopped, and -1 if it is gone. */
static int next_stop(pid_t tid, pid_t command, bool waits)
{
	siginfo_t info = { 0 };
	int options = WSTOPPED | WEXITED | __WALL | (waits ? 0 : WNOHANG);

	if (TEMP_FAILURE_RETRY(waitid(P_PID, tid, &info, options | WNOWAIT)))
		return -1;
	if (!info.si_pid)
		return 0;

	bool has_stopped = info.si_code == CLD_TRAPPED;

	/* A tracer has to collect the end of another's child before its parent can. */
	if (has_stopped || tid != command)
		waitid(P_PID, tid, &(siginfo_t){ 0 },
		       (has_stopped ? WSTOPPED : WEXITED) | __WALL | WNOHANG);
	return has_stopped ? info.si_status : -1;
}

/* The signal that a thread has stopped to be given, or 0. */
static long held_signal(int stop)
{
	return stop > 0 && stop < NSIG ? stop : 0;
}

enum tracee_news tracee_poll(pid_t tid, pid_t command, bool waits)
{
	int stop = next_stop(tid, command, waits);
	bool is_group_stop = stop >> 8 == PTRACE_EVENT_STOP && (stop & 0xff) != SIGTRAP;

	if (stop < 0)
		return TRACEE_GONE;
	if (stop == EXEC_STOP)
		return TRACEE_EXECUTED;
	if (stop)
		ptrace(is_group_stop ? PTRACE_LISTEN : PTRACE_CONT, tid, NULL, held_signal(stop));
	return TRACEE_BUSY;
}

bool tracee_is_held(pid_t tid)
{
	return proc_status_id(tid, "TracerPid") == gettid();
}

void tracee_release(pid_t tid, pid_t command)
{
	if (!ptrace(PTRACE_DETACH, tid, NULL, NULL))
		return;

	bool is_held = !ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);

	ptrace(PTRACE_DETACH, tid, NULL, held_signal(next_stop(tid, command, is_held)));
}

struct error *injector_seize_child(pid_t pid)
{
	return error_hint(error_wrap(tracee_seize(pid), "the native unit cannot start a command"),
			  "allow ptrace in the container's seccomp profile, keep "
			  "kernel.yama.ptrace_scope below 2, and run itrace outside of debuggers");
}

/* A child of the recorder's shows what seccomp, Yama or a debugger would make of the command. */
struct error *injector_check_ptrace(void)
{
	int gate[2];

	if (pipe(gate))
		return error_errno(errno, "cannot try ptrace");

	pid_t child = fork();

	if (!child) {
		close(gate[1]);
		_exit(read(gate[0], &(char){ 0 }, 1));
	}

	struct error *error =
		child < 0 ? error_errno(errno, "cannot try ptrace") : injector_seize_child(child);

	if (child > 0) {
		kill(child, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(child, NULL, __WALL));
	}
	close(gate[0]);
	close(gate[1]);
	return error;
}

#ifdef __x86_64__

#include <cpuid.h>

#define USER_CODE_SEGMENT 0x33
#define SYSCALL_INSTRUCTION 0x050f
#define VDSO_SONAME "linux-vdso.so.1"
#define MAX_AUXV_SIZE (4 * KIB)

__asm__(".pushsection .rodata\n"
	"runtime_image: .incbin \"" RUNTIME_IMAGE "\"\n"
	"runtime_image_end:\n"
	".popsection");
extern const uint8_t runtime_image[] __attribute__((visibility("hidden")));
extern const uint8_t runtime_image_end[] __attribute__((visibility("hidden")));

/* The general registers in the order of their encodings. */
#define ALL_REGISTERS(of)                                                                          \
	{                                                                                          \
		&(of).rax, &(of).rcx, &(of).rdx, &(of).rbx, &(of).rsp, &(of).rbp, &(of).rsi,       \
			&(of).rdi, &(of).r8, &(of).r9, &(of).r10, &(of).r11, &(of).r12, &(of).r13, \
			&(of).r14, &(of).r15                                                       \
	}

void tracee_show_program_state(pid_t tid)
{
	struct user_regs_struct state;
	unsigned long long *registers[] = ALL_REGISTERS(state);

	if (ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) || next_stop(tid, tid, true) < 0 ||
	    ptrace(PTRACE_GETREGS, tid, NULL, &state) || !state.gs_base)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		*registers[i] = ptrace(PTRACE_PEEKDATA, tid,
				       state.gs_base + GS_REGISTERS + i * sizeof(uint64_t), NULL);
	state.rip = ptrace(PTRACE_PEEKDATA, tid, state.gs_base + GS_PC, NULL);
	state.eflags = ptrace(PTRACE_PEEKDATA, tid, state.gs_base + GS_FLAGS, NULL);
	state.gs_base = 0;
	ptrace(PTRACE_SETREGS, tid, NULL, &state);
}

struct error *injector_check_processor(void)
{
	if (!__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("sse4.2"))
		return error_hint(
			error_create("the native unit needs a processor with BMI2"),
			"give the virtual machine its host's CPU model, or use -e emulated//");
	return NULL;
}

static uint64_t find_clock_offset(void)
{
	void *vdso = dlopen(VDSO_SONAME, RTLD_LAZY | RTLD_NOLOAD);
	uintptr_t function = vdso ? (uintptr_t)dlsym(vdso, "__vdso_clock_gettime") : 0;

	if (vdso)
		dlclose(vdso);
	return function ? function - getauxval(AT_SYSINFO_EHDR) : 0;
}

struct error *injector_init(struct injector *injector, const struct unit_settings *settings)
{
	unsigned int eax, ebx, ecx, edx;

	__cpuid_count(7, 0, eax, ebx, ecx, edx);
	*injector = (struct injector){
		.settings = settings,
		.clock_offset = find_clock_offset(),
		/* AMD's processors before Zen 3 have it in microcode. */
		.has_fast_pdep = !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h"),
		.has_protection_keys = ecx & bit_OSPKE,
	};
	/* A process that has changed its user id runs it too. */
	TRY(segment_init(&injector->image, runtime_image_end - runtime_image, 0755));
	memcpy(injector->image.memory, runtime_image, runtime_image_end - runtime_image);
	return NULL;
}

/* A stopped thread, with a syscall instruction in place of its next one. */
struct injection {
	pid_t tid;
	struct user_regs_struct state;
	uint64_t signal_mask;
	long signal; /* that came meanwhile, though all are blocked that can be */
};

static bool run_to_system_call_stop(struct injection *injection)
{
	for (int stop = 0; stop != SYSTEM_CALL_STOP;) {
		if (ptrace(PTRACE_SYSCALL, injection->tid, NULL, NULL) ||
		    (stop = next_stop(injection->tid, injection->tid, true)) < 0)
			return false;
		injection->signal = held_signal(stop) ?: injection->signal;
	}
	return true;
}

/* Gives the result, or minus an errno. */
static long inject_call(struct injection *injection, long number, const uint64_t arguments[4])
{
	struct user_regs_struct call = injection->state;

	call.rax = number;
	call.rdi = arguments[0];
	call.rsi = arguments[1];
	call.rdx = arguments[2];
	call.r10 = arguments[3];
	call.r8 = -1;
	call.r9 = 0;
	if (ptrace(PTRACE_SETREGS, injection->tid, NULL, &call) ||
	    !run_to_system_call_stop(injection) || !run_to_system_call_stop(injection) ||
	    ptrace(PTRACE_GETREGS, injection->tid, NULL, &call))
		return -ESRCH;
	return call.rax;
}

static void read_auxiliary_vector(const struct injector *injector, pid_t tid, struct boot *boot)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/auxv", tid);
	CLEANUP(buffer_deinit) struct buffer vector = { 0 };

	error_destroy(file_read_all(path, MAX_AUXV_SIZE, &vector));
	for (struct cursor cursor = cursor_over(vector.bytes, vector.size); cursor_left(&cursor);) {
		uint64_t type = cursor_u64(&cursor), value = cursor_u64(&cursor);

		if (type == AT_ENTRY)
			boot->entry_point = value;
		else if (type == AT_SYSINFO_EHDR && injector->clock_offset)
			boot->clock_gettime = value + injector->clock_offset;
	}
}

static void write_boot(const struct injector *injector, struct injection *injection,
		       uint64_t memory, size_t size)
{
	unsigned long long *registers[] = ALL_REGISTERS(injection->state);
	struct boot boot = { .flags = injection->state.eflags,
			     .pc = injection->state.rip,
			     .signal_mask = injection->signal_mask,
			     .settings_id = injector->settings->settings_id,
			     .memory_size = size,
			     .has_fast_pdep = injector->has_fast_pdep,
			     .has_protection_keys = injector->has_protection_keys };

	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		boot.registers[i] = *registers[i];
	read_auxiliary_vector(injector, injection->tid, &boot);
	for (size_t at = 0; at < sizeof(boot); at += sizeof(uint64_t))
		ptrace(PTRACE_POKEDATA, injection->tid, memory + at, load_le64((char *)&boot + at));
}

/* On success, ->state and ->signal_mask are what the runtime starts with. */
static struct error *load_runtime(const struct injector *injector, struct injection *injection)
{
	size_t size = THREAD_PRIVATE_SIZE +
		      align_up(shared_thread_size(injector->settings), GUEST_PAGE_SIZE);
	long image = inject_call(injection, SYS_shmat,
				 (uint64_t[4]){ injector->image.id, 0, SHM_RDONLY | SHM_EXEC });

	if (image < 0)
		return error_errno(-image, "it cannot attach the recorder's shared memory");
	if ((uint64_t)ptrace(PTRACE_PEEKTEXT, injection->tid, image, NULL) !=
	    load_le64(runtime_image))
		return error_create("it is in another IPC namespace");

	long memory = inject_call(injection, SYS_mmap,
				  (uint64_t[4]){ 0, size, PROT_READ | PROT_WRITE,
						 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE });

	if (memory < 0)
		return error_errno(-memory, "it has no memory for a ring");
	write_boot(injector, injection, memory, size);
	injection->state.rip = image;
	injection->state.rdi = memory;
	injection->state.rsp = memory + BOOT_STACK_SIZE;
	injection->signal_mask = UINT64_MAX;
	return NULL;
}

static struct error *inject(const struct injector *injector, struct injection *injection)
{
	pid_t tid = injection->tid;
	uint64_t pc = injection->state.rip;

	if (injection->state.cs != USER_CODE_SEGMENT)
		return error_create("it is a 32-bit program");
	errno = 0;

	long code = ptrace(PTRACE_PEEKTEXT, tid, pc, NULL);

	if (errno || ptrace(PTRACE_POKETEXT, tid, pc, SYSCALL_INSTRUCTION))
		return error_create("its memory cannot be read");

	struct error *error = load_runtime(injector, injection);

	ptrace(PTRACE_POKETEXT, tid, pc, code);
	return error;
}

struct error *injector_take_over(const struct injector *injector, pid_t tid)
{
	struct injection injection = { .tid = tid };
	const size_t mask_size = sizeof(injection.signal_mask);

	/* The exec's result is stored after this stop, so the thread has to go on to the next. */
	if (ptrace(PTRACE_GETSIGMASK, tid, mask_size, &injection.signal_mask) ||
	    ptrace(PTRACE_SETSIGMASK, tid, mask_size, &(uint64_t){ UINT64_MAX }) ||
	    !run_to_system_call_stop(&injection) ||
	    ptrace(PTRACE_GETREGS, tid, NULL, &injection.state))
		return NULL;

	struct error *error = inject(injector, &injection);

	/* One that has been killed meanwhile has run nothing. */
	if (ptrace(PTRACE_SETREGS, tid, NULL, &injection.state)) {
		error_destroy(error);
		return NULL;
	}
	ptrace(PTRACE_SETSIGMASK, tid, mask_size, &injection.signal_mask);
	ptrace(PTRACE_DETACH, tid, NULL, injection.signal);
	return error;
}

#else

struct error *injector_check_processor(void)
{
	return error_hint(error_create("the native unit needs an x86-64 machine"),
			  "use -e emulated//");
}

struct error *injector_init(UNUSED struct injector *injector,
			    UNUSED const struct unit_settings *settings)
{
	return injector_check_processor();
}

struct error *injector_take_over(UNUSED const struct injector *injector, UNUSED pid_t tid)
{
	return injector_check_processor();
}

void tracee_show_program_state(UNUSED pid_t tid)
{
}

#endif

void injector_deinit(struct injector *injector)
{
	segment_deinit(&injector->image);
}
