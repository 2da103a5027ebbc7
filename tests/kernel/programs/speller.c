/*
 * The program that the guest tests trace. It spells numbers, counting up from 0 (see spell.h), and
 * its arguments are steps that say when and where: `speller cpu=1 spell=100 crash`.
 *
 * It appends a line "TID NUMBER" to the file `traced` for each number that a trace unit took.
 */
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tests/kernel/module/spell.h"

#define A64_ROUTINE_SIZE 32
/* Only ends a hung test. */
#define PATIENCE_SECONDS 60

struct speller {
	int device;
	const char *a64_routines;
	FILE *log;
	const char *gate;
	pid_t tid;
	unsigned int next;
	/* The unit's count of reads when the last number had been spelled. */
	int reads;
};

struct thread {
	pthread_t id;
	struct speller speller;
	const char *count;
};

unsigned int spell_even(unsigned int number);
unsigned int spell_odd(unsigned int number);
unsigned int call_spell_even(unsigned int number);
void milestone(long microseconds);

static long number_of(const char *text)
{
	return strtol(text, NULL, 0);
}

static void spell_next(struct speller *speller, struct spell_request request)
{
	bool odd = speller->next % 2 && !request.x86_call;
	unsigned int (*routine)(unsigned int) = odd ? spell_odd : spell_even;
	int traced;

	request.number = speller->next++;
	request.x86_routine = (uintptr_t)routine;
	request.a64_routine = (uintptr_t)speller->a64_routines + odd * A64_ROUTINE_SIZE;
	(request.x86_call ? call_spell_even : routine)(request.number);
	while ((traced = ioctl(speller->device, SPELL_TRACE, &request)) < 0) {
		if (errno != EAGAIN)
			err(1, "cannot spell");
		usleep(1000);
	}
	if (traced)
		fprintf(speller->log, "%d %u\n", speller->tid, request.number);
}

/* Adds the thread to the file `waiting`, and sleeps until the gate, a FIFO, has a writer. */
static void pass_gate(const struct speller *speller)
{
	FILE *waiting = fopen("waiting", "a");

	if (!waiting || fprintf(waiting, "%d\n", speller->tid) < 0 || fclose(waiting) ||
	    close(open(speller->gate, O_RDONLY)))
		err(1, "cannot wait at %s", speller->gate);
}

static void spell_many(struct speller *speller, const char *count, struct spell_request request)
{
	if (speller->gate)
		pass_gate(speller);
	for (long left = number_of(count); left > 0; left--)
		spell_next(speller, request);
	speller->reads = ioctl(speller->device, SPELL_COUNT_READS);
	fflush(speller->log);
}

/* Waits for the reader where the ring is nearly full, so that nothing is lost. */
static void step_spell(struct speller *speller, const char *count)
{
	spell_many(speller, count, (struct spell_request){ .patient = true });
}

static void step_flood(struct speller *speller, const char *count)
{
	spell_many(speller, count, (struct spell_request){ .patient = false });
}

static void step_kernel(struct speller *speller, const char *count)
{
	spell_many(speller, count, (struct spell_request){ .patient = true, .in_kernel = true });
}

/* All by spell_even, with its caller traced too. */
static void step_call(struct speller *speller, const char *count)
{
	spell_many(speller, count,
		   (struct spell_request){ .x86_call = (uintptr_t)call_spell_even });
}

static void step_vmx(struct speller *speller, const char *on)
{
	if (ioctl(speller->device, SPELL_SET_VMX, number_of(on)))
		err(1, "cannot switch VMX");
}

static void step_from(struct speller *speller, const char *number)
{
	speller->next = number_of(number);
}

static void step_gate(struct speller *speller, const char *fifo)
{
	speller->gate = fifo;
}

static void step_cpu(struct speller *speller, const char *cpu)
{
	cpu_set_t set;

	(void)speller;
	CPU_ZERO(&set);
	CPU_SET(number_of(cpu), &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "cannot move to CPU %s", cpu);
}

/* Takes a CPU for itself: from now on this thread leaves it only when it sleeps. */
static void step_own(struct speller *speller, const char *cpu)
{
	struct sched_param parameters = { .sched_priority = 1 };

	step_cpu(speller, cpu);
	if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &parameters))
		err(1, "cannot take CPU %s", cpu);
}

/* Spins, mostly in user mode, while the unit gives the same answer. */
static void spin_while(const struct speller *speller, unsigned long question, int answer)
{
	time_t deadline = time(NULL) + PATIENCE_SECONDS;

	while (ioctl(speller->device, question) == answer) {
		for (unsigned int i = 0; i < 100; i++)
			spell_even(i);
		if (time(NULL) > deadline)
			errx(1, "the recorder has not %s",
			     question == SPELL_IS_TRACING ? "resumed" : "read the trace");
	}
}

/* "trace": until the unit runs. "read": until a sample or a snapshot has been taken. */
static void step_await(struct speller *speller, const char *what)
{
	if (!strcmp(what, "read"))
		spin_while(speller, SPELL_COUNT_READS, speller->reads);
	else
		spin_while(speller, SPELL_IS_TRACING, false);
}

/* Signals the recorder, which is the parent. */
static void step_signal(struct speller *speller, const char *name)
{
	(void)speller;
	for (int number = 1; number < SIGRTMIN; number++)
		if (sigabbrev_np(number) && !strcmp(sigabbrev_np(number), name) &&
		    !kill(getppid(), number))
			return;
	errx(1, "cannot send SIG%s", name);
}

static void step_shell(struct speller *speller, const char *command)
{
	char line[1024];

	(void)speller;
	snprintf(line, sizeof(line), ". /.guest/functions; %s", command);
	if (system(line))
		errx(1, "failed: %s", command);
}

static void *spell_in_thread(void *argument)
{
	struct thread *thread = argument;

	thread->speller.tid = gettid();
	step_cpu(&thread->speller, "1");
	step_spell(&thread->speller, thread->count);
	return NULL;
}

/* Spells the next numbers on CPU 0 while a new thread spells as many after them on CPU 1. */
static void step_pair(struct speller *speller, const char *count)
{
	struct thread thread = { .speller = *speller, .count = count };

	thread.speller.next += number_of(count);
	if (pthread_create(&thread.id, NULL, spell_in_thread, &thread))
		errx(1, "cannot start a thread");
	step_cpu(speller, "0");
	step_spell(speller, count);
	pthread_join(thread.id, NULL);
	speller->next = thread.speller.next;
}

static long microseconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* A function for triggers to watch. A slow call keeps its CPU, and ends with a quick call. */
__attribute__((noinline)) void milestone(long microseconds) /* NOLINT(misc-no-recursion) */
{
	long end = microseconds_now() + microseconds;

	while (microseconds_now() < end)
		continue;
	if (microseconds)
		milestone(0);
}

static void step_milestone(struct speller *speller, const char *microseconds)
{
	(void)speller;
	milestone(number_of(microseconds));
}

/* A system call for tracepoints to watch, which nothing else in the guest makes. */
static void step_getsid(struct speller *speller, const char *pid)
{
	(void)speller;
	if (getsid(number_of(pid)) < 0)
		err(1, "getsid");
}

/* Another. */
static void step_sync(struct speller *speller, const char *unused)
{
	(void)speller, (void)unused;
	sync();
}

static void step_crash(struct speller *speller, const char *unused)
{
	(void)speller, (void)unused;
	__builtin_trap();
}

static const struct {
	const char *name;
	void (*take)(struct speller *speller, const char *argument);
} steps[] = {
	{ "spell", step_spell }, { "flood", step_flood },   { "kernel", step_kernel },
	{ "pair", step_pair },	 { "from", step_from },	    { "cpu", step_cpu },
	{ "own", step_own },	 { "await", step_await },   { "signal", step_signal },
	{ "shell", step_shell }, { "getsid", step_getsid }, { "milestone", step_milestone },
	{ "crash", step_crash }, { "gate", step_gate },	    { "call", step_call },
	{ "vmx", step_vmx },	 { "sync", step_sync },
};

static void take_step(struct speller *speller, char *word)
{
	const char *name = strsep(&word, "=");

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
		if (!strcmp(steps[i].name, name))
			return steps[i].take(speller, word ? word : "");
	errx(2, "there is no step '%s'", name);
}

/* Their file is linked so that its addresses are its offsets. */
static const char *map_a64_routines(void)
{
	int file = open(A64_ROUTINES, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (file < 0 || fstat(file, &status))
		err(1, A64_ROUTINES);
	const Elf64_Ehdr *elf =
		mmap(NULL, status.st_size, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
	if (elf == MAP_FAILED)
		err(1, A64_ROUTINES);
	close(file);
	return (const char *)elf + elf->e_entry;
}

int main(int argc, char **argv)
{
	/* Large enough that two processes never write parts of lines. */
	static char log_buffer[1 << 20];
	struct speller speller = {
		.device = open("/dev/" SPELL_DEVICE, O_RDONLY | O_CLOEXEC),
		.a64_routines = map_a64_routines(),
		.log = fopen("traced", "ae"),
		.tid = gettid(),
	};

	if (speller.device < 0 || !speller.log)
		err(1, "cannot open /dev/" SPELL_DEVICE " or the log");
	setvbuf(speller.log, log_buffer, _IOFBF, sizeof(log_buffer));
	for (int i = 1; i < argc; i++)
		take_step(&speller, argv[i]);
	return fclose(speller.log) != 0;
}
