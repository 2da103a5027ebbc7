#include "cmd/top/loop.h"

static int top_run(int argc, char **argv)
{
	CLEANUP(top_options_deinit) struct top_options options;
	struct error *error = top_options_init(&options, &top_command, argc, argv);
	int status = STATUS_DONE;

	if (!error)
		error = top_loop_run(&options, &status);
	return error ? command_finish(error) : status;
}

const struct command top_command = {
	.name = "top",
	.summary = "watch the hottest code of a command or a process, live",
	.help =
		(const char *const[]){
			"usage: itrace top [OPTIONS] [--] COMMAND [ARGUMENTS]\n"
			"       itrace top [OPTIONS] -p PID | -t TID | -a | -C CPUS [-- COMMAND]\n\n"
			"Lists the hottest code as it runs. It is an estimate, from periodic snapshots of\n"
			"a trace or else from samples. Without a terminal it prints plain frames.\n\n"
			"Options:\n"
			"      --by VIEW          function, block or dso (default: function)\n"
			"      --weight WEIGHT    instructions, samples, or period for the events they stand for\n"
			"  -d, --delay TIME       between refreshes, in seconds or with a unit (default: 1)\n"
			"  -n, --rows N           rows to show; 0 is all (default: what fits, or 20)\n"
			"      --stdio            plain frames on a terminal too\n"
			"\nAs for 'itrace record':\n"
			"  -p, --pid LIST, -t, --tid LIST, -C, --cpu LIST, -a, --all-cpus\n"
			"  -e, --event EVENT      default: trace hardware, else the emulated unit for a\n"
			"                         command, else cpu-clock\n"
			"  -F, --freq N           snapshots or samples a second\n"
			"      --sysroot DIR      the libraries of a program for another architecture\n"
			"\nKeys:\n"
			"  f, b, d, Tab           functions, blocks, images, the next of them\n"
			"  s                      sort by the recent share, or by the overall one\n"
			"  p, Space               pause the display; collection goes on\n"
			"  r                      reset the counts\n"
			"  q                      quit, and end the command\n"
			"\nExamples:\n"
			"  itrace top -- ./server\n"
			"  itrace top -p 1234\n"
			"  itrace top --by block -d 5 -p 1234 -- sleep 60 >frames.txt\n",
			NULL,
		},
	.run = top_run,
};
