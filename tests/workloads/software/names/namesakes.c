/* Built twice into one program, which then has two functions called helper. */
static volatile long sink;

__attribute__((noinline)) static void helper(void)
{
	sink++;
}

void other(void);

#ifdef OTHER
void other(void)
{
	for (int i = 0; i < 7; i++)
		helper();
}
#else
int main(void)
{
	for (int i = 0; i < 3; i++)
		helper();
	other();
	return 0;
}
#endif
