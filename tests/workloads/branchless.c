/* Calls a function without branches ten times. */
static volatile int sum;

__attribute__((noinline)) static void add(int value)
{
	sum += value;
}

int main(void)
{
	for (int i = 0; i < 10; i++)
		add(i);
	return 0;
}
