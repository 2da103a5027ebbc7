/*
 * Runs the code of random_x86.py, and prints its state.
 * Arguments: the rounds; then "writable" to make that code so, and "timer" for a hail of signals.
 */

#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#include "counted.h"

#define STATE_WORDS 64

extern char random_start[], random_end[], __executable_start[], __etext[];
extern uint64_t state[STATE_WORDS];
void run_random(void);

static volatile long signals, strays;
static volatile int is_running;

/* No handler may ever see an address of the translation. */
static void on_timer(int number, siginfo_t *info, void *context)
{
	char *pc = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];

	signals++;
	if (is_running && number == info->si_signo && (pc < random_start || pc >= random_end))
		strays += (pc < __executable_start || pc >= __etext);
}

static void start_timer(void)
{
	struct sigaction action = { .sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART };

	CHECK(!sigaction(SIGALRM, &action, NULL));
	CHECK(!setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 53 }, { 0, 53 } }, NULL));
}

int main(int argc, char **argv)
{
	long rounds = atol(argv[1]);

	for (int i = 2; i < argc; i++) {
		if (!strcmp(argv[i], "timer"))
			start_timer();
		else
			CHECK(!mprotect(random_start, random_end - random_start,
					PROT_READ | PROT_WRITE | PROT_EXEC));
	}
	is_running = 1;
	while (rounds--)
		run_random();
	is_running = 0;
	signal(SIGALRM, SIG_IGN);
	for (int i = 0; i < STATE_WORDS; i++)
		printf("%lx\n", state[i]);
	fprintf(stderr, "%ld signals, %ld strays\n", signals, strays);
	return 0;
}
