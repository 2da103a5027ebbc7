/* Ways for threads to be found by a snapshot. The argument names one; addresses are printed. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline, used))
#define NO_TAIL_CALL() __asm__ volatile("")

static pthread_mutex_t locks[2] = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
static pthread_barrier_t both_hold_one;
static volatile int is_released;
static volatile long turns;

/* It says so once it has run for long enough to have overwritten a small ring. */
FUNCTION static void spin(void)
{
	while (!is_released) {
		if (++turns == 2000000 && write(STDOUT_FILENO, "r\n", 2) < 0)
			abort();
	}
}

FUNCTION static void wait_until_released(void)
{
	spin();
	NO_TAIL_CALL();
}

FUNCTION static void *take_both(void *first)
{
	pthread_mutex_lock(first);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(first == locks ? locks + 1 : locks);
	return NULL;
}

FUNCTION static void deadlock(void)
{
	char secret[32];
	pthread_t thread;

	/* Made at run time, so that only the stack has it. */
	for (size_t i = 0; i < sizeof(secret); i++)
		((volatile char *)secret)[i] = "SECRET"[i % 6] | ' ';
	pthread_barrier_init(&both_hold_one, NULL, 2);
	for (int i = 0; i < 2; i++)
		pthread_create(&thread, NULL, take_both, &locks[i]);
	printf("%p %p\n", (void *)locks, (void *)(locks + 1));
	fflush(stdout);
	if (read(STDIN_FILENO, secret, 1) >= 0)
		_exit(0);
}

FUNCTION static void store(volatile long *array)
{
	array[2] = 1;
}

FUNCTION static int descend(int depth) /* NOLINT(misc-no-recursion) */
{
	volatile char bytes[64] = { depth };

	return is_released ? 0 : descend(depth + 1) + bytes[0];
}

FUNCTION static void on_fault(int number)
{
	(void)number;
	abort();
}

static void abort_on_another_stack(void)
{
	static char stack[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_fault, .sa_flags = SA_ONSTACK },
		  NULL);
}

int main(int argc, char **argv)
{
	if (!strcmp(argv[1], "spin"))
		wait_until_released();
	if (!strcmp(argv[1], "deadlock"))
		deadlock();
	if (!strcmp(argv[1], "overflow"))
		return descend(0);
	if (!strcmp(argv[1], "handler"))
		abort_on_another_stack();
	if (argc > 2) {
		void *address = (void *)(uintptr_t)strtoull(argv[2], NULL, 0);

		if (!strcmp(argv[1], "protected") &&
		    mmap(address, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
			    address)
			return 1;
		store(address);
	}
	return 0;
}
