/* At -O2, middle() ends in a jump to leaf(), which crashes. */
static int *volatile nowhere;

__attribute__((noipa)) static int leaf(int value)
{
	return *nowhere + value;
}

__attribute__((noipa)) static int middle(int value)
{
	return leaf(value + 1);
}

int main(void)
{
	return middle(1) + 1;
}
