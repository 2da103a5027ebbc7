/* Calls two of libc's IFUNCs and two of its own 100 times each. Build with -fno-builtin. */
#include <string.h>

#define OWN __attribute__((noinline))

typedef void routine(void);

static char to[4096], from[4096] = "text";
static volatile long sink;
static volatile int is_fast = 1;

OWN static void crunch_fast(void)
{
	sink++;
}

OWN static void crunch_slow(void)
{
	sink += 2;
}

OWN static void listed_fast(void)
{
	sink += 3;
}

__attribute__((used)) static routine *choose_crunch(void)
{
	return is_fast ? crunch_fast : crunch_slow;
}

__attribute__((used)) static routine *choose_from_table(void)
{
	static routine *const table[] = { crunch_slow, listed_fast };

	return table[is_fast];
}

void crunch(void) __attribute__((ifunc("choose_crunch")));
void listed(void) __attribute__((ifunc("choose_from_table")));

int main(void)
{
	for (int i = 0; i < 100; i++) {
		memcpy(to, from, 2000 + i);
		sink += strlen(to);
		crunch();
		listed();
	}
	return 0;
}
