/* One libFuzzer program for all targets: itrace-fuzz --target=NAME [LIBFUZZER'S ARGUMENTS] */
#include <sanitizer/lsan_interface.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "tests/fuzz/confine.h"
#include "tests/fuzz/targets.h"
#include "util/base/memory.h"

#define TARGET_OPTION "--target="

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const struct {
	const char *option;
	fuzz_target *run;
} targets[] = {
	{ TARGET_OPTION "perfdata", fuzz_perfdata }, { TARGET_OPTION "pt", fuzz_pt },
	{ TARGET_OPTION "etm", fuzz_etm },	     { TARGET_OPTION "snapshot", fuzz_snapshot },
	{ TARGET_OPTION "jitdump", fuzz_jitdump },   { TARGET_OPTION "archive", fuzz_archive },
	{ TARGET_OPTION "profile", fuzz_profile },   { TARGET_OPTION "strings", fuzz_strings },
};

static fuzz_target *chosen;

/* The library loses a few tokens when it gives up on a damaged format. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
	return "leak:libtraceevent.so";
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
		if (*argc > 1 && !strcmp((*argv)[1], targets[i].option))
			chosen = targets[i].run;
	}
	if (!chosen) {
		fputs("the first argument must be " TARGET_OPTION "NAME; use 'make fuzz'\n",
		      stderr);
		exit(EXIT_FAILURE);
	}
	unsetenv("DEBUGINFOD_URLS");
	setenv("TMPDIR", ".", true);
	/* Else each input pays for clearing the huge pages of every flow cache. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	confine(true);
	chosen(bytes, size);
	confine(false);
	return 0;
}
