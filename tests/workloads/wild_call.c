/* Calls through a pointer that it has corrupted, two functions down. */
#include <stdint.h>

static void harmless(void)
{
}

static void (*volatile handler)(void) = harmless;
static volatile int calls;

__attribute__((noinline)) static void dispatch(void)
{
	handler(); /* the wild call */
	calls++;
}

__attribute__((noinline)) static void serve(void)
{
	dispatch();
	handler = (void (*)(void))(uintptr_t)0xdead0000;
	dispatch(); /* the call that leads to it */
	calls++;
}

int main(void)
{
	serve();
	return calls;
}
