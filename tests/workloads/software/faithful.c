/* What a translator could get wrong. Each scene prints what it sees, to be compared with a plain
 * run. */

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "counted.h"

#define PAGE 4096
#define ALL_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)
#define STACK_SIZE (256 * 1024)
#define QUEUED 2000

COUNTED(work)

typedef long code(void);
typedef void handler(int, siginfo_t *, void *);

static sigjmp_buf recovery;
__attribute__((used)) static char alternate[STACK_SIZE];
__attribute__((used)) static volatile long caught;

static void catch (int number, handler *function, int flags)
{
	struct sigaction action = { .sa_sigaction = function, .sa_flags = SA_SIGINFO | flags };

	CHECK(!sigaction(number, &action, NULL));
}

static uint64_t mask_now(void)
{
	uint64_t mask;

	syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof(mask));
	return mask;
}

static void use_alternate_stack(void)
{
	CHECK(!sigaltstack(&(stack_t){ .ss_sp = alternate, .ss_size = STACK_SIZE }, NULL));
}

static void describe(int number, siginfo_t *info, void *context)
{
	stack_t stack;

	sigaltstack(NULL, &stack);
	fprintf(stdout, "signal %d code %d mask %lx back to %lx; stack %d %d; %.1f\n", number,
		info->si_code, mask_now(), *(uint64_t *)&((ucontext_t *)context)->uc_sigmask,
		stack.ss_flags, (size_t)((char *)&stack - alternate) < STACK_SIZE, number / 4.0);
}

static void nest(int number, siginfo_t *info, void *context)
{
	volatile long mine = number;

	raise(SIGUSR2);
	describe(mine, info, context);
	printf("%d %d\n", sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL), errno);
}

static void handlers(UNUSED char **arguments)
{
	struct sigaction old;
	sigset_t set;

	catch (SIGUSR1, describe, SA_RESETHAND | SA_NODEFER);
	raise(SIGUSR1);
	sigaction(SIGUSR1, NULL, &old);
	printf("reset %d %x\n", old.sa_handler == SIG_DFL, old.sa_flags);

	use_alternate_stack();
	catch (SIGUSR1, nest, SA_ONSTACK);
	catch (SIGUSR2, describe, SA_ONSTACK);
	raise(SIGUSR1);

	sigfillset(&set);
	sigprocmask(SIG_BLOCK, &set, NULL);
	raise(SIGUSR2);
	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	printf("suspend %d\n", sigsuspend(&set));
	printf("%ld %d\n", syscall(SYS_rt_sigaction, SIGUSR1, 8, NULL, 8), errno);
}

/* Each faults at the label that it leaves in rbx. */
#define FAULTING(name, before, instruction)                                                      \
	KEEP static void name(void)                                                              \
	{                                                                                        \
		__asm__ volatile("lea 1f(%%rip), %%rbx; mov $11, %%r11d; mov $12, %%ecx;" before \
				 "; 1:" instruction                                              \
				 :                                                               \
				 :                                                               \
				 : "rax", "rbx", "rcx", "rdx", "r11", "memory");                 \
	}

FAULTING(bad_load, "xor %%eax, %%eax", "mov (%%rax), %%r11")
FAULTING(bad_jump, "xor %%eax, %%eax", "jmp *(%%rax)")
FAULTING(bad_call, "", "call *(%%r11)")
FAULTING(bad_push, "xor %%esp, %%esp", "call bad_load")
FAULTING(bad_return, "xor %%esp, %%esp", "ret")
FAULTING(bad_division, "xor %%eax, %%eax", "div %%eax")
FAULTING(bad_opcode, "", ".byte 0x06")
FAULTING(breakpoint, "int3", "nop")
FAULTING(data_as_code, "lea alternate(%%rip), %%rbx; jmp *%%rbx", "")

static void show_fault(int number, siginfo_t *info, void *context)
{
	const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	printf("signal %d code %d: at its place %d, address there %d, r11 %lld, rcx %lld, sp %d\n",
	       number, info->si_code, registers[REG_RIP] == registers[REG_RBX],
	       (greg_t)info->si_addr == registers[REG_RBX], registers[REG_R11], registers[REG_RCX],
	       !registers[REG_RSP]);
	siglongjmp(recovery, 1);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
KEEP static long descend(long depth)
{
	volatile char frame[100];

	frame[0] = depth;
	return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void jump_back(int number, UNUSED siginfo_t *info, UNUSED void *context)
{
	siglongjmp(recovery, number);
}

static void faults(UNUSED char **arguments)
{
	static void (*const faulting[])(void) = { bad_load,   bad_jump,	  bad_call,
						  bad_push,   bad_return, bad_division,
						  bad_opcode, breakpoint, data_as_code };
	static const int numbers[] = { SIGSEGV, SIGFPE, SIGILL, SIGTRAP };

	use_alternate_stack();
	for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
		catch (numbers[i], show_fault, SA_ONSTACK);
	for (volatile size_t i = 0; i < sizeof(faulting) / sizeof(*faulting); i++) {
		if (!sigsetjmp(recovery, 1))
			faulting[i]();
	}
	catch (SIGSEGV, jump_back, SA_ONSTACK);
	if (!sigsetjmp(recovery, 1))
		descend(0);
	puts("overflowed");
}

static void check_order(UNUSED int number, siginfo_t *info, UNUSED void *context)
{
	CHECK(info->si_value.sival_int == caught++);
}

static void *send_in_order(void *receiver)
{
	for (int i = 0; i < QUEUED; i++) {
		while (pthread_sigqueue(*(pthread_t *)receiver, SIGRTMIN, (union sigval){ i }))
			sched_yield();
	}
	return NULL;
}

static void queued(UNUSED char **arguments)
{
	pthread_t self = pthread_self(), sender;

	catch (SIGRTMIN, check_order, 0);
	pthread_create(&sender, NULL, send_in_order, &self);
	while (caught < QUEUED)
		syscall(SYS_sched_yield);
	printf("%ld in order\n", caught);
}

static void count(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
	caught++;
}

/* Three instructions, however the signals fall. */
__asm__(".type own_id, @function; own_id: mov $39, %eax; syscall; ret; .size own_id, . - own_id");
long own_id(void);

static void hail(char **arguments)
{
	int number = atoi(arguments[0]);
	timer_t timer;

	catch (number, count, SA_RESTART);
	CHECK(!timer_create(
		CLOCK_MONOTONIC,
		&(struct sigevent){ .sigev_notify = SIGEV_SIGNAL, .sigev_signo = number }, &timer));
	timer_settime(timer, 0, &(struct itimerspec){ { 0, 100000 }, { 0, 100000 } }, NULL);
	for (long id = getpid(); caught < 2000; work())
		CHECK(own_id() == id);
	timer_delete(timer);
	PRINT_CALLS(work);
}

static int wake_fds[2];

static void wake(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
	if (++caught == 20)
		CHECK(write(wake_fds[1], "x", 1) == 1);
}

static void restarts(UNUSED char **arguments)
{
	char byte;

	CHECK(!pipe(wake_fds));
	catch (SIGALRM, wake, SA_RESTART);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, NULL);
	printf("restarted %zd\n", read(wake_fds[0], &byte, 1));
	catch (SIGALRM, count, 0);
	printf("interrupted %d\n", read(wake_fds[0], &byte, 1) < 0 && errno == EINTR);
	signal(SIGALRM, SIG_IGN);
}

static void spawns(UNUSED char **arguments)
{
	static volatile int shared;
	char *words[] = { "echo", "spawned", NULL };
	int status;
	pid_t child;

	catch (SIGUSR1, describe, 0);
	printf("absent %d\n", posix_spawn(&child, "/absent", NULL, NULL, words, environ));
	printf("no program %d\n", posix_spawn(&child, "/etc/passwd", NULL, NULL, words, environ));
	fflush(stdout);
	CHECK(!posix_spawnp(&child, "echo", NULL, NULL, words, environ));
	waitpid(child, &status, 0);
	/* NOLINTBEGIN: the child changes its parent's memory, but not its handlers. */
	if (!vfork()) {
		shared = 7;
		signal(SIGUSR1, SIG_IGN);
		_exit(3);
	}
	/* NOLINTEND */
	wait(&status);
	printf("shared %d status %x\n", shared, status);
	raise(SIGUSR1);
}

static void write_constant(unsigned char *place, int value)
{
	place[0] = 0xb8; /* mov $VALUE, %eax; ret */
	memcpy(place + 1, &value, sizeof(value));
	place[5] = 0xc3;
}

static void *map(int protection, int flags, int fd)
{
	void *memory = mmap(NULL, PAGE, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Each of these runs 100 versions of two instructions. */
static void two_views(UNUSED char **arguments)
{
	int fd = memfd_create("code", 0);
	long sum = 0;

	CHECK(!ftruncate(fd, PAGE));

	unsigned char *writable = map(PROT_READ | PROT_WRITE, MAP_SHARED, fd);
	code *function = map(PROT_READ | PROT_EXEC, MAP_SHARED, fd);

	for (int i = 0; i < 100; i++, sum += function())
		write_constant(writable, i % 3 + 1);
	printf("%ld\n", sum);
}

static void flips(char **arguments)
{
	unsigned char *memory = map(PROT_NONE, MAP_PRIVATE, -1);
	long sum = 0;

	for (int i = 0; i < 100; i++, sum += ((code *)memory)()) {
		mprotect(memory, PAGE, PROT_READ | PROT_WRITE);
		write_constant(memory, i);
		mprotect(memory, PAGE, arguments[0] ? PROT_EXEC : PROT_READ | PROT_EXEC);
	}
	mprotect(memory, PAGE, PROT_READ);
	catch (SIGSEGV, jump_back, 0);
	printf("%ld, then %s\n", sum,
	       sigsetjmp(recovery, 1) ? "a fault" :
	       ((code *)memory)()     ? "" :
					"?");
}

static void through_proc(UNUSED char **arguments)
{
	code *function = map(PROT_READ | PROT_EXEC, MAP_PRIVATE, -1);
	int directory = open("/proc/self", O_PATH);
	unsigned char bytes[6];
	long sum = 0;

	for (int i = 0; i < 100; i++, sum += function()) {
		int fd = openat(directory, "mem", O_RDWR);

		write_constant(bytes, i);
		CHECK(pwrite(fd, bytes, sizeof(bytes), (off_t)function) == sizeof(bytes));
		close(fd);
	}
	printf("%ld\n", sum);
}

/* The store changes the constant of the instruction after it. */
static void next_instruction(UNUSED char **arguments)
{
	static const unsigned char store[] = { 0x40, 0x88, 0x37 }; /* mov %sil, (%rdi) */
	unsigned char *memory = map(ALL_ACCESS, MAP_PRIVATE, -1);
	long sum = 0;

	write_constant(mempcpy(memory, store, sizeof(store)), 0);
	for (int i = 0; i < 100; i++)
		sum += ((long (*)(void *, int))memory)(memory + sizeof(store) + 1, i);
	printf("%ld\n", sum);
}

/* More code than a small cache holds, run twice, beside a thread that stays in the cache. */
static void *work_until_caught(void *unused)
{
	while (!caught)
		work();
	return unused;
}

static void much_code(UNUSED char **arguments)
{
	enum {
		COUNT = 100000,
		STRIDE = 8
	};
	unsigned char *memory = mmap(NULL, COUNT * STRIDE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t thread;
	long sum = 0;

	for (int i = 0; i < COUNT; i++)
		write_constant(memory + i * STRIDE, i);
	mprotect(memory, COUNT * STRIDE, PROT_READ | PROT_EXEC);
	pthread_create(&thread, NULL, work_until_caught, NULL);
	for (int i = 0; i < 2 * COUNT; i++)
		sum += ((code *)(memory + i % COUNT * STRIDE))();
	caught = 1;
	pthread_join(thread, NULL);
	CHECK(sum == (long)COUNT * (COUNT - 1));
	PRINT_CALLS(work);
}

static void *end_process(void *unused)
{
	kill(getpid(), SIGTERM);
	_exit(!unused);
}

static void killed_by_thread(UNUSED char **arguments)
{
	pthread_t thread;

	pthread_create(&thread, NULL, end_process, NULL);
	pthread_join(thread, NULL);
}

static void *work_once(void *unused)
{
	work();
	return unused;
}

static void *fork_often(void *unused)
{
	for (int i = 0; i < 50; i++) {
		pid_t child = fork();

		if (!child)
			_exit(0);
		waitpid(child, NULL, 0);
	}
	return unused;
}

static void *start_threads(void *unused)
{
	for (int i = 0; i < 100; i++) {
		pthread_t thread;

		pthread_create(&thread, NULL, work_once, NULL);
		pthread_join(thread, NULL);
	}
	return unused;
}

static void forks_beside_threads(UNUSED char **arguments)
{
	pthread_t threads[6];

	for (int i = 0; i < 6; i++)
		pthread_create(&threads[i], NULL, i % 2 ? fork_often : start_threads, NULL);
	for (int i = 0; i < 6; i++)
		pthread_join(threads[i], NULL);
	PRINT_CALLS(work);
}

static void *fail_to_execute(void *unused)
{
	while (execl("/etc/passwd", "passwd", NULL))
		caught++;
	return unused;
}

static void rival_execs(UNUSED char **arguments)
{
	pthread_t thread;

	for (int i = 0; i < 3; i++)
		pthread_create(&thread, NULL, fail_to_execute, NULL);
	while (caught < 20)
		sched_yield();
	execlp("echo", "echo", "first", NULL);
}

static void limits(UNUSED char **arguments)
{
	const rlim_t most = 200 << 20;

	CHECK(!setrlimit(RLIMIT_DATA, &(struct rlimit){ most, most }));
	CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){ most, most }));
	for (rlim_t size = most / 2; size <= most; size *= 2) {
		void *volatile memory = malloc(size);

		printf("%d\n", !memory);
		free(memory);
	}
}

static void machine(UNUSED char **arguments)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long base = 1;
	char line[PAGE];

	while (fgets(line, sizeof(line), maps)) {
		if (strstr(line, " rwx"))
			puts(line);
	}
	syscall(SYS_arch_prctl, 0x1004, &base); /* ARCH_GET_GS */
	printf("gs %lu, avx2 %d, avx512 %d, hwcap %lx, vdso %d\n", base,
	       !!__builtin_cpu_supports("avx2"), !!__builtin_cpu_supports("avx512f"),
	       getauxval(AT_HWCAP2), getauxval(AT_SYSINFO_EHDR) && time(NULL));
	__asm__ volatile("mov %%rsp, %%rax; push $0x2b; push %%rax; pushf; push $0x33;"
			 "lea 1f(%%rip), %%rax; push %%rax; iretq; ud2; 1:"
			 :
			 :
			 : "rax", "memory");
}

/* The count is in a shared page, which outlives the process. */
static void *work_for_ever(void *rounds)
{
	for (;; ++*(volatile long *)rounds)
		work();
}

static void ends_beside_thread(char **arguments)
{
	int fd = open(arguments[1], O_RDWR | O_CREAT, 0600);
	pthread_t thread;

	CHECK(!ftruncate(fd, PAGE));

	volatile long *rounds = map(PROT_READ | PROT_WRITE, MAP_SHARED, fd);

	pthread_create(&thread, NULL, work_for_ever, (void *)rounds);
	while (*rounds < 1000)
		sched_yield();
	if (!strcmp(arguments[0], "exec"))
		execl("/bin/true", "true", NULL);
	if (!strcmp(arguments[0], "signal"))
		kill(getpid(), SIGTERM);
	if (!strcmp(arguments[0], "crash"))
		bad_load();
}

int main(UNUSED int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "handlers", handlers },
		{ "faults", faults },
		{ "queued", queued },
		{ "hail", hail },
		{ "restarts", restarts },
		{ "spawns", spawns },
		{ "two-views", two_views },
		{ "flips", flips },
		{ "through-proc", through_proc },
		{ "next-instruction", next_instruction },
		{ "much-code", much_code },
		{ "killed-by-thread", killed_by_thread },
		{ "forks-beside-threads", forks_beside_threads },
		{ "rival-execs", rival_execs },
		{ "limits", limits },
		{ "machine", machine },
		{ "ends-beside-thread", ends_beside_thread },
		{ 0 },
	};

	return play_scene(scenes, argv);
}
