/*
 * routine PROGRAM [RECORDING]
 *
 * Writes the program of 'itrace doctor --test', or judges a full recording of it. Under qemu-user
 * doctor cannot record, so another itrace does that in between.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "cmd/doctor/routine.h"

int main(int argc, char **argv)
{
	struct verdict verdict = { 0 };

	if (argc != 2 && argc != 3)
		errx(2, "usage: routine PROGRAM [RECORDING]");

	struct error *error = argc == 2 ? routine_write(argv[1], 0) :
					  verdict_reach(argv[2], argv[1], COVERS_ALL, &verdict);

	if (error)
		errx(1, "%s", error->message);
	if (argc == 3)
		printf("%" PRIu64 " %s\n", verdict.counted, verdict.is_right ? "right" : "wrong");
	return 0;
}
