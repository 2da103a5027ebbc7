// Each way of leaving a function without returning. After each, mark() shows who is on the stack.
#include <csetjmp>
#include <csignal>
#include <unistd.h>

#if __has_attribute(noipa)
#define KEEP __attribute__((noipa))
#else
#define KEEP __attribute__((noinline))
#endif

static const int ROUNDS = 20;
static volatile int sink;
static sigjmp_buf landing;

KEEP static void mark()
{
	sink++;
}

KEEP static void pong(int left);

KEEP static void ping(int left)
{
	if (left)
		pong(left - 1);
}

KEEP static void pong(int left)
{
	ping(left);
}

KEEP static void tail_calls()
{
	ping(50);
	mark();
	sink++;
}

KEEP static void dive(int depth, void (*escape)())
{
	if (depth)
		dive(depth - 1, escape);
	else
		escape();
	sink++;
}

KEEP static void jump_out()
{
	siglongjmp(landing, 1);
}

KEEP static void long_jumps()
{
	if (!sigsetjmp(landing, 1))
		dive(5, jump_out);
	mark();
	sink++;
}

namespace space
{
template <typename A, typename B> struct Thrower {
	KEEP static void go()
	{
		throw A();
	}
};
} // namespace space

KEEP static void exceptions()
{
	try {
		dive(5, space::Thrower<int, char>::go);
	} catch (int) {
		sink++;
	}
	mark();
	sink++;
}

KEEP static void sometimes_throw(int number)
{
	if (number % 10 == 5)
		throw number;
}

KEEP static void catching_loop(int count)
{
	for (int i = 0; i < count; i++) {
		try {
			sometimes_throw(i);
		} catch (int) {
			sink--;
		}
		sink++;
	}
}

KEEP static void handler(int number)
{
	mark();
	if (number == SIGUSR1)
		siglongjmp(landing, 1);
	sink++;
}

KEEP static void signals()
{
	kill(getpid(), SIGURG);
	mark();
	if (!sigsetjmp(landing, 1))
		kill(getpid(), SIGUSR1);
	mark();
	sink++;
}

KEEP static void last()
{
	for (int i = 0; i < 100000; i++)
		sink++;
}

int main()
{
	signal(SIGURG, handler);
	signal(SIGUSR1, handler);
	for (int i = 0; i < ROUNDS; i++) {
		tail_calls();
		long_jumps();
		exceptions();
		signals();
	}
	catching_loop(30);
	last();
	return 0;
}
