/*
 * Causes a known number of page faults in four functions: in the main thread, in a thread that is
 * there from the start, in a later thread and in a child. It prints the first thread's id, and
 * begins at the end of its input.
 */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGES 200

static pthread_barrier_t barrier;
static long page_size;
volatile long stores;

static char *fresh_pages(void)
{
	char *pages = mmap(NULL, PAGES * page_size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(pages, PAGES * page_size, MADV_NOHUGEPAGE);
	return pages;
}

#define TOUCHER(name)                                                               \
	static __attribute__((noinline)) void name(volatile char *pages, long step) \
	{                                                                           \
		for (int page = 0; page < PAGES; page++)                            \
			pages[page * step] = __LINE__;                              \
	}

TOUCHER(in_main)
TOUCHER(in_early_thread)
TOUCHER(in_late_thread)
TOUCHER(in_child)

static void *early_thread(void *unused)
{
	printf("%d\n", gettid());
	fflush(stdout);
	pthread_barrier_wait(&barrier);
	in_early_thread(fresh_pages(), page_size);
	return unused;
}

static void *late_thread(void *unused)
{
	in_late_thread(fresh_pages(), page_size);
	return unused;
}

int main(void)
{
	pthread_t thread;

	page_size = sysconf(_SC_PAGESIZE);
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, early_thread, NULL);
	while (getchar() != EOF)
		;
	pthread_barrier_wait(&barrier);
	pthread_join(thread, NULL);
	in_main(fresh_pages(), page_size);
	for (int i = 0; i < PAGES; i++)
		stores = i;
	pthread_create(&thread, NULL, late_thread, NULL);
	pthread_join(thread, NULL);
	if (!fork())
		in_child(fresh_pages(), page_size);
	else
		wait(NULL);
	return 0;
}
