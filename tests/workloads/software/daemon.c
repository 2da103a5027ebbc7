/* Leaves a child behind, which lives until stdin ends. With an argument, it waits for the child. */
#include <sys/wait.h>
#include <unistd.h>

#include "counted.h"

int main(int argc, UNUSED char **argv)
{
	pid_t child = fork();
	char byte;

	if (!child) {
		close(STDOUT_FILENO);
		close(STDERR_FILENO);
		return read(STDIN_FILENO, &byte, 1) != 0;
	}
	printf("%d\n", child);
	if (argc > 1)
		waitpid(child, NULL, 0);
	return 0;
}
