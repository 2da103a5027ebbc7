/*
 * Recursion, indirect branches and a rep prefix, the same on every CPU. The C library picks its
 * code by the CPU, so this does without it, unless WITH_LIBC is defined.
 */
#define COUNT 40
#define NOINLINE __attribute__((noinline))

static NOINLINE unsigned int ackermann(unsigned int m, unsigned int n) // NOLINT(misc-no-recursion)
{
	if (!m)
		return n + 1;
	return ackermann(m - 1, n ? ackermann(m, n - 1) : 1);
}

/* The switch becomes an indirect jump. */
static NOINLINE unsigned int scramble(unsigned int value, unsigned int step)
{
	switch (step % 7) {
	case 0:
		return value * 2654435761u + 1;
	case 1:
		return value ^ value >> 13;
	case 2:
		return value + ackermann(1, step);
	case 3:
		return ~value;
	case 4:
		return value << 3 | value >> 29;
	case 5:
		return value / 3;
	default:
		return value - step;
	}
}

static int is_less(unsigned int a, unsigned int b)
{
	return a < b;
}

static int (*volatile precedes)(unsigned int a, unsigned int b) = is_less;

static NOINLINE void sort(unsigned int *values)
{
	for (int i = 1; i < COUNT; i++) {
		for (int j = i; j && precedes(values[j], values[j - 1]); j--) {
			unsigned int value = values[j];

			values[j] = values[j - 1];
			values[j - 1] = value;
		}
	}
}

static NOINLINE void clear(void *bytes, unsigned long size)
{
	__asm__ volatile("rep stosb" : "+D"(bytes), "+c"(size) : "a"(0) : "memory");
}

int main(void)
{
	unsigned int values[COUNT];
	unsigned int value = ackermann(2, COUNT);

	for (unsigned int i = 0; i < COUNT; i++)
		values[i] = value = scramble(value, i);
	sort(values);
	clear(values, 0);
	clear(values, sizeof(values));
	return values[0];
}

#ifndef WITH_LIBC
__asm__(".text; .globl _start\n"
	"_start: call main\n"
	"mov %eax, %edi\n"
	"mov $231, %eax\n" /* exit_group */
	"syscall\n");
#endif
