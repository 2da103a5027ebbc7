/* At -O2, middle() ends in a jump to leaf(), which crashes. */
#if __has_attribute(noipa)
#define KEEP __attribute__((noipa))
#else
#define KEEP __attribute__((noinline))
#endif

static int *volatile nowhere;

KEEP static int leaf(int value)
{
	return *nowhere + value;
}

KEEP static int middle(int value)
{
	return leaf(value + 1);
}

int main(void)
{
	return middle(1) + 1;
}
