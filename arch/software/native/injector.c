#include "arch/software/native/injector.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "arch/software/native/runtime/layout.h"
#include "util/base/memory.h"
#include "util/record/kernel/proc.h"

#define EXEC_STOP (SIGTRAP | PTRACE_EVENT_EXEC << 8)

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

enum tracee_status tracee_poll(pid_t tid, pid_t command, bool waits)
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

#define VDSO_SONAME "linux-vdso.so.1"
/* Linux 5.13 and later. Its answer begins with the area's address. */
#define REQUEST_RSEQ_CONFIGURATION 0x420f

__asm__(".pushsection .rodata\n"
	"runtime_image: .incbin \"" RUNTIME_IMAGE "\"\n"
	"runtime_image_end:\n"
	".popsection");
extern const uint8_t runtime_image[] __attribute__((visibility("hidden")));
extern const uint8_t runtime_image_end[] __attribute__((visibility("hidden")));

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
		/* On AMD's processors before Zen 3, pdep is slow microcode. */
		.has_fast_pdep = !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h"),
		.has_protection_keys = ecx & bit_OSPKE,
	};
	/* Mode 0755, since a traced process may change its user id. */
	TRY(segment_init(&injector->image, runtime_image_end - runtime_image, 0755));
	memcpy(injector->image.memory, runtime_image, runtime_image_end - runtime_image);
	return NULL;
}

static size_t image_room(void)
{
	return align_up(runtime_image_end - runtime_image, GUEST_PAGE_SIZE);
}

static long map_memory(struct remote *remote, size_t size)
{
	return remote_call(remote, SYS_mmap,
			   (uint64_t[4]){ 0, size, PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE });
}

/* On success the process's state is at *@image plus image_room(), and is zero. */
static struct error *load_runtime(const struct injector *injector, struct remote *remote,
				  struct runtime_header *header, uint64_t *image)
{
	size_t size = image_room() + RUNTIME_STATE_SIZE;
	long start = map_memory(remote, size);

	if (start < 0)
		return error_errno(-start, "it has no memory for the unit");

	long attached = remote_call(
		remote, SYS_shmat,
		(uint64_t[4]){ injector->image.id, start, SHM_RDONLY | SHM_EXEC | SHM_REMAP });
	long threads =
		attached < 0 ? 0 : map_memory(remote, header->thread_count * header->thread_size);

	if (threads > 0) {
		*image = start;
		header->threads = threads;
		header->entry_point = remote->entry_point;
		if (injector->clock_offset)
			header->clock_gettime = remote->vdso + injector->clock_offset;
		return NULL;
	}
	remote_call(remote, SYS_munmap, (uint64_t[4]){ start, size });
	if (attached < 0)
		return error_errno(-attached, "it cannot attach the recorder's shared memory");
	return error_hint(error_errno(-threads, "it has no memory for its rings"),
			  "use smaller ones, as -m,256K");
}

/*
 * Signals are blocked only after the pc has been set: should the recorder die in between, the
 * thread must already be in the runtime, which restores its mask.
 */
static void start_in_runtime(const struct stopped_thread *thread, uint64_t image, uint64_t memory)
{
	struct user_regs_struct state = stopped_thread_rewound(thread);
	unsigned long long *registers[] = ALL_REGISTERS(state);
	struct boot boot = { .flags = state.eflags,
			     .pc = state.rip,
			     .signal_mask = thread->signal_mask,
			     .restart = stopped_thread_restart(thread),
			     .header = image + image_room() };

	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		boot.registers[i] = *registers[i];
	ptrace(REQUEST_RSEQ_CONFIGURATION, thread->tid, sizeof(boot.rseq), &boot.rseq);
	remote_write(thread->tid, memory, &boot, sizeof(boot));
	state.rip = image;
	state.rdi = memory;
	state.rsp = memory + BOOT_STACK_SIZE;
	state.eflags &= ~(uint64_t)FLAGS_UNFIT_FOR_C;
	ptrace(PTRACE_SETREGS, thread->tid, NULL, &state);
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(uint64_t), &(uint64_t){ UINT64_MAX });
}

struct error *injector_hand_over(const struct injector *injector,
				 const struct stopped_thread *threads, size_t count,
				 bool has_executed)
{
	pid_t tid = threads->tid;
	struct runtime_header header = {
		.magic = RUNTIME_MAGIC,
		.phase = RUNTIME_LOADING,
		.settings_id = injector->settings->settings_id,
		.thread_count = count,
		.thread_size = THREAD_PRIVATE_SIZE +
			       align_up(shared_thread_size(injector->settings), GUEST_PAGE_SIZE),
		.has_executed = has_executed,
		.has_fast_pdep = injector->has_fast_pdep,
		.has_protection_keys = injector->has_protection_keys,
		.locks_memory = !has_executed && proc_status_id(tid, "VmLck") > 0,
	};
	struct remote remote;
	uint64_t image = 0;

	if (!segment_is_within_reach_of(tid))
		return error_create("it is in another IPC namespace");
	TRY(remote_begin(&remote, threads));

	struct error *error = load_runtime(injector, &remote, &header, &image);

	remote_end(&remote);
	if (error)
		return error;
	remote_write(tid, image + image_room(), &header, sizeof(header));
	for (size_t i = 0; i < count; i++)
		start_in_runtime(&threads[i], image, header.threads + i * header.thread_size);
	/* The commit: if the recorder dies before this store, every thread goes straight back. */
	header.phase = RUNTIME_BOOTING;
	remote_write(tid, image + image_room() + offsetof(struct runtime_header, phase),
		     &header.phase, sizeof(uint64_t));
	return NULL;
}

struct error *injector_take_over(const struct injector *injector, pid_t tid)
{
	struct stopped_thread thread = { .tid = tid };

	/* The exec's result is stored after this stop, so the thread has to go on to the next. */
	if (ptrace(PTRACE_SYSCALL, tid, NULL, NULL) ||
	    remote_peek_status(tid, true).si_code != CLD_TRAPPED || !stopped_thread_read(&thread))
		return NULL;

	struct error *error = thread.state.cs == USER_CODE_SEGMENT ?
				      injector_hand_over(injector, &thread, 1, true) :
				      error_create("it is a 32-bit program");

	if (!ptrace(PTRACE_DETACH, tid, NULL, NULL))
		return error;
	/* One that has been killed meanwhile has run nothing. */
	error_destroy(error);
	return NULL;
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
