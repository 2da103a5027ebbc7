/* Decodes Intel PT with libipt, Intel's reference decoder. */
#include <stdio.h>

#include "tests/oracle/libipt/decode.h"
#include "tests/oracle/libipt/profile.h"
#include "tests/oracle/libipt/reencode.h"

static const char usage[] =
	"usage: libipt ACTION PERF_DATA\n"
	"       libipt ACTION RAW_TRACE CODE@ADDRESS...\n"
	"  instructions  count each instruction, with the instruction decoder\n"
	"  blocks        the same, with the block decoder\n"
	"  flow          print the address of each instruction in turn\n"
	"  reencode      encode the same execution with hardware's mix of packets\n"
	"  filter        the same, with address filters that leave out the C library\n"
	"  long          the same, with long TNTs and deferred TIPs, and without CYC\n";

static void print_address(void *context UNUSED, const struct pt_insn *instruction)
{
	printf("%" PRIx64 "\n", instruction->ip);
}

static void ignore_event(void *context UNUSED, const struct pt_event *event UNUSED)
{
}

static void print_flow(const struct recording *recording)
{
	hashmap_for_each(struct stream, stream, &recording->streams)
		decode_instructions(recording, stream, print_address, ignore_event, NULL);
}

static const struct action {
	const char *name;
	void (*run)(const struct recording *recording);
} actions[] = {
	{ "instructions", profile_by_instructions },
	{ "blocks", profile_by_blocks },
	{ "flow", print_flow },
	{ "reencode", reencode },
	{ "filter", reencode_filtered },
	{ "long", reencode_long },
};

static const struct action *find_action(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
		if (!strcmp(name, actions[i].name))
			return &actions[i];
	}
	return NULL;
}

int main(int argc, char **argv)
{
	const struct action *action = argc >= 3 ? find_action(argv[1]) : NULL;
	struct recording recording;

	if (!action) {
		fputs(usage, stderr);
		return 2;
	}
	recording_init(&recording);
	if (argc == 3)
		recording_load_perf_data(&recording, argv[2]);
	else
		recording_load_raw_trace(&recording, argv[2]);
	for (int i = 3; i < argc; i++)
		recording_load_raw_image(&recording, argv[i]);
	action->run(&recording);
	recording_deinit(&recording);
	return fflush(stdout) != 0;
}
