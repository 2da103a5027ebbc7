/* Every way in which a signal can enter a thread's flow, or end it. */

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "counted.h"

#define PAGE 4096
#define ROUNDS 50
#define WILD_ADDRESS 0x12345678

COUNTED(work)
COUNTED(handled)

static sigjmp_buf recovery;
static char *guarded;
static void (*volatile indirect)(void) = work;

static void catch (int number, void (*handler)(int))
{
	CHECK(!sigaction(number, &(struct sigaction){ .sa_handler = handler }, NULL));
}

KEEP static void on_signal(int number)
{
	if (number)
		handled();
}

static void (*volatile chained)(int) = on_signal;

/* With -O2 this is a jump, which leaves the signal frame as it came. */
KEEP static void pass_on(int number)
{
	chained(number);
}

KEEP static void jump_back(int number)
{
	on_signal(number);
	siglongjmp(recovery, 1);
}

KEEP static void unguard(int number)
{
	on_signal(number);
	mprotect(guarded, PAGE, PROT_READ | PROT_WRITE);
}

/* One block, which faults in its middle. */
KEEP static void store(volatile char *first, volatile char *second)
{
	first[0] = 1;
	second[0] = 2;
	first[1] = 3;
	first[2] = 4;
}

static void work_under_timer(void (*handler)(int))
{
	struct itimerval often = { { 0, 500 }, { 0, 500 } };

	catch (SIGALRM, handler);
	setitimer(ITIMER_REAL, &often, NULL);
	while (__atomic_load_n(&handled_calls, __ATOMIC_RELAXED) < 20) {
		work();
		indirect();
	}
	signal(SIGALRM, SIG_IGN);
}

static void timer(char **arguments)
{
	catch (SIGUSR1, on_signal);
	work_under_timer(arguments[0] ? pass_on : on_signal);
}

/* The handler has run as a function before it becomes one, and is called as one afterwards. */
static void late_handler(char **arguments)
{
	on_signal(!arguments[0]);
	work_under_timer(on_signal);
	for (int i = 0; i < ROUNDS; i++)
		chained(1);
}

static void stacked(char **arguments)
{
	sigset_t both;

	(void)arguments;
	catch (SIGUSR1, on_signal);
	catch (SIGUSR2, pass_on);
	sigemptyset(&both);
	sigaddset(&both, SIGUSR1);
	sigaddset(&both, SIGUSR2);
	for (int i = 0; i < ROUNDS; i++) {
		sigprocmask(SIG_BLOCK, &both, NULL);
		raise(SIGUSR1);
		raise(SIGUSR2);
		sigprocmask(SIG_UNBLOCK, &both, NULL);
		work();
	}
}

static void fault_and_resume(char **arguments)
{
	char bytes[3];

	(void)arguments;
	guarded = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	catch (SIGSEGV, unguard);
	for (int i = 0; i < ROUNDS; i++) {
		mprotect(guarded, PAGE, PROT_NONE);
		store(bytes, guarded);
		work();
	}
}

static char *volatile nowhere;

static void fault(char **arguments)
{
	char bytes[3];

	work();
	if (arguments[0])
		indirect = (void (*)(void))WILD_ADDRESS;
	else
		store(bytes, nowhere);
	indirect();
	work();
}

static void fault_and_jump(char **arguments)
{
	static int round;

	catch (SIGSEGV, jump_back);
	sigsetjmp(recovery, 1);
	if (round++ < ROUNDS)
		fault(arguments);
}

#ifdef __x86_64__
#define VSYSCALL_TIME 0xffffffffff600400

/* Ways out of a block that only x86 has. The last is an atomic that QEMU runs on its own. */
static void *leave_blocks(void *unused)
{
	static _Alignas(64) char line[128];

	for (int i = 0; i < ROUNDS; i++) {
		if (!sigsetjmp(recovery, 1))
			__asm__ volatile("nop; ud2");
		__asm__ volatile("nop; int3; nop");
		((long (*)(long *))VSYSCALL_TIME)(NULL);
		__asm__ volatile("nop; lock incl (%0); nop" : : "r"(line + 62) : "memory");
		work();
	}
	return unused;
}

static void traps(char **arguments)
{
	pthread_t thread;

	catch (SIGILL, jump_back);
	catch (SIGTRAP, on_signal);
	pthread_create(&thread, NULL, leave_blocks, arguments);
	pthread_join(thread, NULL);
}
#endif

static void *kill_later(void *unused)
{
	while (__atomic_load_n(&work_calls, __ATOMIC_RELAXED) < 10000)
		continue;
	kill(getpid(), SIGKILL);
	return unused;
}

/* The count is kept in a file, which outlives the process. */
static void killed(char **arguments)
{
	FILE *file = fopen(arguments[0], "w+");
	pthread_t killer;

	CHECK(file && !ftruncate(fileno(file), PAGE));

	volatile long *rounds =
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);

	pthread_create(&killer, NULL, kill_later, NULL);
	for (;; ++*rounds)
		work();
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "timer", timer },
		{ "late-handler", late_handler },
		{ "stacked", stacked },
		{ "fault-and-resume", fault_and_resume },
		{ "fault", fault },
		{ "fault-and-jump", fault_and_jump },
		{ "killed", killed },
#ifdef __x86_64__
		{ "traps", traps },
#endif
		{ 0 },
	};
	int status = play_scene(scenes, argv);

	(void)argc;
	PRINT_CALLS(work);
	PRINT_CALLS(handled);
	return status;
}
