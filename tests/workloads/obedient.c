/* Obeys one letter a line from stdin, and answers with that letter. It exits with 7 at the end. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline)) void
#define CALLS 5000

static volatile unsigned int total;

static FUNCTION apple(void)
{
	total += 1;
}

static FUNCTION banana(void)
{
	total += 2;
}

static FUNCTION serve(unsigned int microseconds)
{
	if (microseconds)
		usleep(microseconds);
	total += 3;
}

static void repeat(void (*volatile function)(void))
{
	for (int i = 0; i < CALLS; i++)
		function();
}

static void answer(int letter)
{
	printf("%c\n", letter);
	fflush(stdout);
}

static void obey(int letter)
{
	if (letter == 'a')
		repeat(apple);
	if (letter == 'b')
		repeat(banana);
	if (letter == 'c')
		repeat((void (*)(void))16);
	if (letter == 'i')
		signal(SIGTERM, SIG_IGN);
	if (letter == 'q' || letter == 's')
		serve(letter == 's' ? 600000 : 0);
	answer(letter);
	if (letter != 'l')
		return;
	for (;;)
		repeat(apple);
}

int main(void)
{
	answer('r');
	for (int letter; (letter = getchar()) != EOF;) {
		if (letter != '\n')
			obey(letter);
	}
	return 7;
}
