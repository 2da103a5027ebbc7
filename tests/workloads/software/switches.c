/* Ways to leave a function other than by a return to its caller. The argument names one. */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#if __has_attribute(noipa)
#define KEEP static __attribute__((used, noipa))
#else
#define KEEP static __attribute__((used, noinline))
#endif
#define STACK_SIZE 65536

enum {
	HOME,
	FIRST,
	SECOND,
	CONTEXTS
};

static volatile long sink;
static _Alignas(16) char stacks[CONTEXTS][STACK_SIZE];
static ucontext_t contexts[CONTEXTS];
static void *stack_pointers[CONTEXTS];
static int is_handwritten, rounds = 100;

/* Saves the registers on this stack and its pointer in *@from, and goes on where @to left off. */
void hop(void **from, void *to);
/* Goes to a label of its own by a return. */
void push_return(void);

#ifdef __x86_64__
#define SAVED_WORDS 8
#define RETURN_WORD 6
__asm__(".text; .globl hop; .type hop, @function\n"
	"hop: push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
	"mov %rsp, (%rdi); mov %rsi, %rsp\n"
	"pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n"
	".size hop, . - hop\n"
	".globl push_return; .type push_return, @function\n"
	"push_return: lea 1f(%rip), %rax; push %rax; ret; 1: ret\n"
	".size push_return, . - push_return");
#else
#define SAVED_WORDS 12
#define RETURN_WORD 11
__asm__(".text; .globl hop; .type hop, @function\n"
	"hop: stp x19, x20, [sp, -96]!; stp x21, x22, [sp, 16]; stp x23, x24, [sp, 32]\n"
	"stp x25, x26, [sp, 48]; stp x27, x28, [sp, 64]; stp x29, x30, [sp, 80]\n"
	"mov x2, sp; str x2, [x0]; mov sp, x1\n"
	"ldp x21, x22, [sp, 16]; ldp x23, x24, [sp, 32]; ldp x25, x26, [sp, 48]\n"
	"ldp x27, x28, [sp, 64]; ldp x29, x30, [sp, 80]; ldp x19, x20, [sp], 96; ret\n"
	".size hop, . - hop\n"
	".globl push_return; .type push_return, @function\n"
	"push_return: mov x1, x30; adr x30, 1f; ret; 1: mov x30, x1; ret\n"
	".size push_return, . - push_return");
#endif

KEEP void transfer(int from, int to)
{
	if (is_handwritten)
		hop(&stack_pointers[from], stack_pointers[to]);
	else
		swapcontext(&contexts[from], &contexts[to]);
	sink++;
}

static void create(int number, void (*entry)(void))
{
	void **saved = (void **)&stacks[number][STACK_SIZE] - SAVED_WORDS;

	saved[RETURN_WORD] = entry;
	stack_pointers[number] = saved;
	if (is_handwritten)
		return;
	getcontext(&contexts[number]);
	contexts[number].uc_stack = (stack_t){ .ss_sp = stacks[number], .ss_size = STACK_SIZE };
	makecontext(&contexts[number], entry, 0);
}

KEEP void work(int turns)
{
	while (turns--)
		sink++;
}

/* Both coroutines wait in here, so only its return tells which one came back. */
KEEP void step(int from, int to)
{
	transfer(from, to);
	work(10);
}

KEEP void first(void)
{
	for (;;)
		step(FIRST, SECOND);
}

KEEP void second(void)
{
	for (;;)
		step(SECOND, HOME);
}

KEEP void enter(void)
{
	transfer(HOME, FIRST);
	sink++;
}

static void ring(void)
{
	create(FIRST, first);
	create(SECOND, second);
	for (int i = 0; i < rounds; i++)
		enter();
}

/* It never returns to the entry that called it, so nothing tells its two coroutines apart. */
KEEP void serve(int number)
{
	for (;;)
		step(number, HOME);
}

KEEP void left(void)
{
	serve(FIRST);
	sink++;
}

KEEP void right(void)
{
	serve(SECOND);
	sink++;
}

static void twins(void)
{
	create(FIRST, left);
	create(SECOND, right);
	for (int i = 0; i < rounds; i++)
		transfer(HOME, FIRST + i % 2);
}

static void *run_first(void *unused)
{
	transfer(HOME, FIRST);
	return unused;
}

/* The main thread leaves only the second coroutine, and then resumes the first. */
static void migrate(void)
{
	pthread_t thread;

	create(FIRST, left);
	create(SECOND, right);
	pthread_create(&thread, NULL, run_first, NULL);
	pthread_join(thread, NULL);
	transfer(HOME, SECOND);
	transfer(HOME, FIRST);
}

KEEP void spawn(void)
{
	if (!fork()) {
		work(10);
		_exit(0);
	}
	wait(NULL);
}

KEEP void rescue(void)
{
	work(10);
	_exit(0);
}

KEEP void divert(int signal __attribute__((unused)), siginfo_t *info __attribute__((unused)),
		 void *context)
{
#ifdef __x86_64__
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] = (greg_t)rescue;
#else
	((ucontext_t *)context)->uc_mcontext.pc = (unsigned long)rescue;
#endif
}

KEEP void fault(volatile int *nowhere)
{
	sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = divert, .sa_flags = SA_SIGINFO },
		  NULL);
	*nowhere = 1;
}

KEEP void walk(int depth) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		walk(depth - 1);
	else if (getenv("STOP_AT_THE_BOTTOM"))
		_exit(0);
	sink++;
}

static jmp_buf landing;

KEEP void dive(int depth) /* NOLINT(misc-no-recursion) */
{
	if (!depth)
		longjmp(landing, 1);
	if (depth != 3 || !setjmp(landing))
		dive(depth - 1);
	sink++;
}

static int control, acknowledgement;

KEEP void command(const char *text)
{
	char answer[8];

	if (write(control, text, strlen(text)) < 0 ||
	    read(acknowledgement, answer, sizeof(answer)) < 0)
		exit(1);
}

KEEP void before(void)
{
	command("disable\n");
	sink++;
}

KEEP void after(void)
{
	command("enable\n");
	work(1000);
}

KEEP void phase(int pauses)
{
	if (pauses) {
		before();
		after();
	}
	sink++;
}

KEEP void call_through(void (*function)(int))
{
	function(10);
	sink++;
}

int main(int argc, char **argv)
{
	const char *scene = argv[1];

	is_handwritten = argc > 2;
	if (getenv("MANY_ROUNDS"))
		rounds = 3000;
	if (!strcmp(scene, "ring")) {
		ring();
	} else if (!strcmp(scene, "twins")) {
		twins();
	} else if (!strcmp(scene, "migrate")) {
		migrate();
	} else if (!strcmp(scene, "fork")) {
		spawn();
	} else if (!strcmp(scene, "divert")) {
		fault((int *)argv[argc]);
	} else if (!strcmp(scene, "deep")) {
		walk(100000);
	} else if (!strcmp(scene, "dive")) {
		dive(5);
	} else if (!strcmp(scene, "pause")) {
		control = open("control", O_WRONLY);
		acknowledgement = open("ack", O_RDONLY);
		for (int i = 0; i < 4; i++)
			phase(i % 2);
	} else {
		for (int i = 0; i < rounds; i++) {
			push_return();
			call_through(work);
		}
	}
	return 0;
}
